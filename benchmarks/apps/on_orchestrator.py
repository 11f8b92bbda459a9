"""The app that a cluster loads. Run as a program, it serves the same graphs in-process."""

import uvloop

import orchestrator
from benchmarks.apps.serve import serve
from benchmarks.apps.shapes import STEP_LIMIT, build, first_state

loop, history, fanout = (
    build(orchestrator, shape).compile(name=shape, max_steps=STEP_LIMIT, max_visits=STEP_LIMIT)
    for shape in ("loop", "history", "fanout")
)


async def run_one(job):
    graph = {"loop": loop, "history": history, "fanout": fanout}[job["shape"]]
    return (await graph.ainvoke(first_state(job)))["count"]


if __name__ == "__main__":
    uvloop.run(serve(run_one))
