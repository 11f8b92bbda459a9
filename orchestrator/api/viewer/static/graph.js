// The graph of a run, with the path that it took.

import { svg } from "./dom.js";
import { number } from "./format.js";
import { curve, layOut, NODE_HEIGHT } from "./layout.js";
import { END, START } from "./story.js";

const LONGEST_NAME = 24;
const CHARACTER_WIDTH = 7.3;
const SMALLEST_SCALE = 0.62;
const edgeKey = (source, target) => JSON.stringify([source, target]);

/** The manifest's edges, and any that a Command or older code took besides, each with `taken`. */
function edgesOf(manifest, story) {
  const edges = new Map(manifest.edges.map((edge) => [edgeKey(edge.source, edge.target), { ...edge }]));
  const take = (source, target) =>
    edges.set(edgeKey(source, target), {
      source,
      target,
      conditional: true,
      ...edges.get(edgeKey(source, target)),
      taken: true,
    });
  const fixed = manifest.edges.filter(({ conditional }) => !conditional);
  const ran = new Set();
  for (const { path, source, after, next } of story.checkpoints.values()) {
    if (path) continue;
    const sources = source === "input" ? [START] : after.filter((name) => name !== "__edit__");
    for (const name of sources) ran.add(name);
    for (const target of next.length ? next.map(([name]) => name) : [END]) {
      const direct = sources.filter((name) => edges.has(edgeKey(name, target)));
      for (const name of direct.length || sources.length > 1 ? direct : sources) take(name, target);
      for (const edge of fixed)
        if (edge.target === target && target !== END && ran.has(edge.source)) take(edge.source, target);
    }
  }
  for (const [failed, fallback] of story.fallbacks.values()) take(failed, fallback);
  // A router with no list of answers may lead anywhere, and drawing all of that would hide the rest.
  const bySource = Map.groupBy(manifest.edges, ({ source }) => source);
  const leadsAnywhere = (source) =>
    bySource.get(source)?.filter(({ conditional }) => conditional).length > manifest.nodes.length;
  return [...edges.values()].filter(
    ({ source, taken, conditional }) => taken || !conditional || !leadsAnywhere(source),
  );
}

/** All that the drawing depends on. */
export function graphFacts(manifest, story, run) {
  const visited = story.nodes();
  const edges = edgesOf(manifest, story);
  const names = new Set([
    START,
    ...manifest.nodes,
    ...visited.keys(),
    ...edges.filter(({ taken }) => taken).flatMap(({ source, target }) => [source, target]),
  ]);
  names.delete(END);
  names.add(END);
  const asking = new Set(run.interrupts.map(({ node }) => node.split("/")[0]));
  const nodes = [...names].map((name) => ({
    name,
    ...visited.get(name),
    ...(asking.has(name) && { status: "interrupted" }),
  }));
  if (story.checkpoints.size) nodes[0].status = "succeeded";
  if (run.status === "succeeded") nodes.at(-1).status = "succeeded";
  return { nodes, edges: edges.filter(({ source, target }) => names.has(source) && names.has(target)) };
}

function labelOf({ name, tasks, done, status, isSubgraph }) {
  if (name === START || name === END) return name.replaceAll("_", "");
  const count = status === "succeeded" ? ` ×${number(tasks)}` : ` ${number(done ?? 0)}/${number(tasks ?? 0)}`;
  return (
    (name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name) +
    (tasks > 1 && !isSubgraph ? count : "")
  );
}

function drawNode(node, { x, y, width }, choose) {
  const description = `${labelOf(node)}: ${node.status ?? "not reached"}`;
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), choose(node.name));
  const asButton = node.tasks
    ? { role: "button", tabindex: 0, onclick: () => choose(node.name), onkeydown }
    : { role: "img" };
  const rx = node.name === START || node.name === END ? NODE_HEIGHT / 2 : 7;
  return svg(
    "g.node",
    { "data-status": node.status, "data-node": node.name, "aria-label": description, ...asButton },
    svg("title", description),
    svg("rect", { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx }),
    svg("text", { x, y }, labelOf(node)),
  );
}

function drawEdge(link) {
  const { source, target, taken, conditional, label } = link.edge;
  const look = {
    "data-taken": taken,
    "data-conditional": conditional && !taken,
    "marker-end": `url(#${taken ? "taken" : "idle"})`,
  };
  return svg(
    "path.edge",
    { d: curve(link), ...look },
    svg("title", `${source} → ${target}${label ? ` (${label})` : ""}`),
  );
}

export function drawGraph({ nodes, edges }, choose) {
  const widths = new Map(nodes.map((node) => [node.name, Math.max(60, labelOf(node).length * CHARACTER_WIDTH + 22)]));
  const { boxes, links, width, height } = layOut(widths, edges);
  const arrow = (id) =>
    svg(
      "marker",
      {
        id,
        viewBox: "0 0 8 8",
        refX: 7,
        refY: 4,
        markerWidth: 8,
        markerHeight: 8,
        markerUnits: "userSpaceOnUse",
        orient: "auto",
      },
      svg("path", { d: "M0,0 L8,4 L0,8z" }),
    );
  return svg(
    "svg.graph",
    { viewBox: `0 0 ${width} ${height}`, style: { maxWidth: `${width}px`, minWidth: `${width * SMALLEST_SCALE}px` } },
    svg("defs", arrow("idle"), arrow("taken")),
    links.toSorted((a, b) => !b.edge.taken - !a.edge.taken).map(drawEdge),
    nodes.map((node) => drawNode(node, boxes.get(node.name), choose)),
  );
}
