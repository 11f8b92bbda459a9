// Places a directed graph in layers, from top to bottom.

export const NODE_HEIGHT = 32;
const LAYER_HEIGHT = 66;
const GAP = 16;
const MARGIN = 26;
const SWEEPS = 6;

/** The nodes in an order in which only the edges that close a loop point backwards. */
function ordered(names, edges) {
  const targets = Map.groupBy(edges, ({ source }) => source);
  const [seen, finished] = [new Set([names.at(-1)]), [names.at(-1)]];
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    for (const { target } of (targets.get(name) ?? []).toReversed()) visit(target);
    finished.push(name);
  };
  seen.add(names[0]);
  for (const { target } of (targets.get(names[0]) ?? []).toReversed()) visit(target);
  names.forEach(visit);
  return [names[0], ...finished.reverse()];
}

function spread(layer) {
  let x = 0;
  for (const box of layer) [box.x, x] = [x + box.width / 2, x + box.width + GAP];
  for (const box of layer) box.x -= (x - GAP) / 2;
}

/** `widths` maps each name to its width, with the entry first and the exit last. A long edge gets a point in each layer. */
export function layOut(widths, edges) {
  const order = ordered([...widths.keys()], edges);
  const boxes = new Map(
    order.map((name, index) => [name, { index, rank: index && 1, width: widths.get(name), near: [] }]),
  );
  const links = edges.map((edge) => {
    const [upper, lower] = [boxes.get(edge.source), boxes.get(edge.target)].sort((a, b) => a.index - b.index);
    return { edge, upper, lower, isBack: upper !== boxes.get(edge.source) };
  });
  for (const { upper, lower } of links.toSorted((a, b) => a.upper.index - b.upper.index)) {
    if (upper !== lower) lower.rank = Math.max(lower.rank, upper.rank + 1);
  }
  boxes.get(order.at(-1)).rank = Math.max(...order.slice(0, -1).map((name) => boxes.get(name).rank)) + 1;

  const layers = [];
  const place = (box) => ((layers[box.rank] ??= []).push(box), box);
  boxes.forEach(place);
  for (const link of links) {
    link.points = [link.upper];
    for (let rank = link.upper.rank + 1; rank < link.lower.rank; rank++)
      link.points.push(place({ rank, width: 0, near: [] }));
    link.points.push(link.lower);
    link.points
      .slice(1)
      .forEach((box, index) => (box.near.push(link.points[index]), link.points[index].near.push(box)));
  }
  layers.forEach(spread);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    layers.forEach((layer) => {
      for (const box of layer) box.pull = box.near.reduce((sum, { x }) => sum + x, 0) / (box.near.length || 1);
      spread(layer.sort((a, b) => a.pull - b.pull));
    });
  }
  const every = layers.flat();
  const half = every.reduce((most, box) => Math.max(most, Math.abs(box.x) + box.width / 2), 0) + MARGIN;
  for (const box of every) Object.assign(box, { x: box.x + half, y: box.rank * LAYER_HEIGHT + NODE_HEIGHT / 2 + 4 });
  return { boxes, links, width: 2 * half, height: (layers.length - 1) * LAYER_HEIGHT + NODE_HEIGHT + 8 };
}

/** An edge as the data of an SVG path. One that goes back up is set aside, clear of its twin. */
export function curve({ points, upper, lower, isBack }) {
  const half = NODE_HEIGHT / 2;
  if (upper === lower) return `M${upper.x + upper.width / 2},${upper.y - 7} c24,-10 24,24 2,14`;
  const [down, stops] = [isBack ? -1 : 1, isBack ? points.toReversed() : points];
  const xOf = (box, other) =>
    box.x + (box.width && Math.max(-box.width / 4, Math.min(box.width / 4, (other.x - box.x) / 4)) + (isBack ? 12 : 0));
  let data = "";
  stops.slice(1).forEach((to, index) => {
    const from = stops[index];
    const [x1, y1, x2, y2] = [xOf(from, to), from.y + down * half, xOf(to, from), to.y - down * (half + 1)];
    const middle = (y1 + y2) / 2;
    data += `${index ? "L" : "M"}${x1},${y1} C${x1},${middle} ${x2},${middle} ${x2},${y2 - down * 5} V${y2} `;
  });
  return data;
}
