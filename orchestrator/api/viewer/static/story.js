// What a run did, built up from its log one event at a time.

export const ENDED = new Set(["succeeded", "failed", "cancelled"]);
export const START = "__start__";
export const END = "__end__";

const lookUp = (map, key, make) => map.get(key) ?? map.set(key, make()).get(key);

export class Story {
  attempts = [];
  /** The attempts of one node in one step. Parallel copies of a subgraph share their steps. */
  groups = new Map();
  checkpoints = new Map();
  replies = new Map();
  /** Pairs of a node that failed and the one that stood in for it. */
  fallbacks = new Map();
  lastAt = 0;
  #byTask = new Map();
  #latestOf = new Map();
  #resultOf = new Map();
  #rootSteps = 0;

  add(event) {
    const { type, data, at } = event;
    this.lastAt = Math.max(this.lastAt, at);
    if (type === "values") return this.#addCheckpoint(data);
    if (type === "task_queued") return this.#begin(event);
    if (type === "status" && ENDED.has(data)) {
      for (const attempt of this.attempts)
        if (!attempt.endedAt) Object.assign(attempt, { status: "cancelled", endedAt: at });
    }
    const tries = this.#byTask.get(event.task_id);
    const attempt = tries?.findLast(({ number }) => number === event.attempt) ?? tries?.at(-1);
    if (!attempt) return;
    if (type.startsWith("task_")) {
      const { queued_seconds: queued, seconds, error, retry_in: retryIn } = data;
      Object.assign(attempt, { status: type.slice("task_".length), endedAt: at, queued, seconds, error, retryIn });
    } else if (type === "usage") {
      attempt.tokens += data.input_tokens + data.output_tokens;
      attempt.spent_usd += data.cost_usd ?? 0;
      attempt.unpriced_calls += data.cost_usd == null;
    } else if (event.message_id && ["prompt", "token", "retract", "model_reply"].includes(type)) {
      this.#addToReply(attempt, event);
    } else if (type === "token") {
      attempt.notes.push({ ...event, data: data.length === 1 ? data[0] : data });
    } else {
      attempt.notes.push(event);
      if (type === "answer" && attempt.status === "interrupted") attempt.status = "answered";
    }
  }

  /** The checkpoint that ended this attempt's step. */
  resultOf(attempt) {
    return this.#resultOf.get(attempt.origin);
  }

  /** For each top-level node: its tasks, and the most pressing status among their last attempts. */
  nodes() {
    const order = ["succeeded", "answered", "cancelled", "failed", "interrupted", "active"];
    const nodes = new Map();
    for (const tries of this.#byTask.values()) {
      for (const attempt of new Map(tries.map((one) => [one.node, one])).values()) {
        const node = lookUp(nodes, attempt.node.split("/")[0], () => ({ tasks: 0, done: 0, status: order[0] }));
        const status = order.includes(attempt.status) ? attempt.status : "interrupted";
        node.isSubgraph = attempt.node.includes("/");
        node.tasks++;
        node.done += status === "succeeded";
        if (order.indexOf(status) > order.indexOf(node.status)) node.status = status;
      }
    }
    return nodes;
  }

  #addCheckpoint(checkpoint) {
    this.checkpoints.set(checkpoint.id, checkpoint);
    this.#latestOf.set(checkpoint.origin, checkpoint.id);
    this.#rootSteps += !checkpoint.path;
    if (checkpoint.source === "step")
      this.#resultOf.set(this.checkpoints.get(checkpoint.parent)?.origin ?? checkpoint.parent, checkpoint);
  }

  #begin({ task_id: taskId, node: name, path, attempt: number, data, at }) {
    const [origin, index] = taskId.split(".");
    const node = [...path, name].join("/");
    const tries = lookUp(this.#byTask, taskId, () => []);
    const before = tries.at(-1);
    const key = `${this.#rootSteps} ${data.step} ${node}`;
    const group =
      before?.node === node
        ? before.group
        : lookUp(this.groups, key, () => ({ id: key, node, step: data.step, attempts: [] }));
    if (before && before.node !== node && path.length === 0)
      this.fallbacks.set(`${before.node} ${node}`, [before.node, node]);
    const attempt = {
      ...{
        id: this.attempts.length,
        taskId,
        origin,
        index: Number(index),
        node,
        number,
        ordinal: before?.node === node ? before.ordinal + 1 : 1,
        group,
        pool: data.pool,
      },
      ...{ checkpoint: this.#latestOf.get(origin) ?? origin, status: "active", queuedAt: at },
      ...{ tokens: 0, spent_usd: 0, unpriced_calls: 0, replies: [], notes: [] },
    };
    for (const list of [tries, group.attempts, this.attempts]) list.push(attempt);
  }

  #addToReply(attempt, { type, data, message_id: id }) {
    const reply = lookUp(this.replies, id, () => ({ id, node: attempt.node, attempt: attempt.id, text: "" }));
    if (!attempt.replies.includes(reply)) attempt.replies.push(reply);
    if (type === "prompt") reply.promptId = data.prompt_id;
    else if (type === "token") reply.text += data.join("");
    else if (type === "retract") reply.retracted = true;
    else reply.bill = data;
  }
}
