"""Every key and channel, without the prefix. The Lua scripts spell the same names.

Per thread
    thread:ID         hash    created_at, user, graph, and `last`: the run whose state is the thread's
    checkpoints:ID    hash    checkpoint id -> Checkpoint; "s:" + id -> a snapshot; and see prompts.py
    answers:ID        hash    interrupt id -> Answer
    turns:ID          list    runs that have not ended; only the first may proceed
Per run
    run:ID            hash    spec, input, status, progress, and what scripts need: thread, lane, created, head
    work:ID           hash    task id -> Task, for the step in progress
    events:ID         list    Event
    journal:TASK      hash    what a pending task has already done
Indexes
    runs, runs:status:S, runs:graph:G, runs:user:U, runs:thread:T, runs:batch:B    run ids by creation time
    runs:fork:T                      runs that were forked from thread T
    threads, threads:user:U          ids of the threads that have `metadata`, by creation time
    api-keys          hash    key id -> KeyRecord
    idempotency       hash    user and key -> run id and a digest of the request
    graphs            hash    name -> Manifest
    cluster           hash    format, max_active_runs, purges, swept_to (retention), the liveness clock
In motion
    backlog:LANE, admitted:LANE      runs that wait for admission, and those that have it; LANE is priority:user
    starts:P, inbox:P  stream        messages for the owner of partition P
    timers            zset    "name run" by due time
    tasks             hash    ticket -> Assignment while queued, then the id of the worker that has it
    celery:POOL       list    Celery messages; other lanes than "normal:" add kombu's separator and their name
    lanes:POOL        zset    lanes with messages, by whose turn it is; `lane-clocks` has each pool's clock
    bell:POOL         list    rung while there is work
    reply:ID          string  a coordinator's reply to a client, beside reply:ID:asked; both expire
    cache:KEY         string  a cached model reply; expires
    importing:TOKEN:KEY              records of an import in progress; expire
    credentials:ID    string  from a submit until the run begins or ends
Limits, spend and configuration
    gate:NAME, gate-turns:NAME       the pace and load of a model or a cap, and the lanes that wait at it; expire
    grants, grant-checks             calls in flight with what they reserved, and when to see if each is lost
    spend:user:U, spend:batch:B      hash    budget and spend; a run's are fields of run:ID
    usage:DAY, usage-of:U, usage-days        spend by user, graph, model and configuration; a user's tokens by day
    metrics           hash    series and cell -> amount
    configs, config-history          versions by id, and the list of changes
    records:NAME:DAY, record-days:NAME, window:NAME      what plugins keep
Processes
    processes         zset    ids by last heartbeat; `process-info` describes each, `workers:POOL` lists workers
    held:ID, sent:ID  hash    a worker's tickets, and its senders' last batches and unfinished replies
    owners            hash    partition -> coordinator; `strikes` counts crashes by the run being decided
Channels
    alive:ID, revoked, changed (runs whose status changed, and replies), logged (runs with new events)
"""

DEFAULT_LANE = "normal:"
LANE_SEPARATOR = "\x06\x16"


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = f"{prefix}:"
        self.celery_prefix = f"{prefix}:celery:"

    def __call__(self, *parts: str) -> str:
        return self.prefix + ":".join(parts)

    def queue(self, pool: str, lane: str = DEFAULT_LANE) -> str:
        return self.celery_prefix + (pool if lane == DEFAULT_LANE else f"{pool}{LANE_SEPARATOR}{lane}")


def lane_of(priority: str, user_id: str | None) -> str:
    return f"{priority}:{user_id or ''}"
