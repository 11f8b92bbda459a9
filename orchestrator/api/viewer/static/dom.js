// Elements are made here, and only from text: no string is ever parsed as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, parts) {
  const properties = parts[0]?.constructor === Object ? parts.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, parts);
}

/** h("a.quiet", { href }, "text", child). Data goes in as a string, never as the object after the tag. */
export function h(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), classes, parts);
}

export function svg(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), classes, parts);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

const drawnFrom = new WeakMap();

/** Redraws only if `facts` have changed, so that a refresh leaves alone what is selected, focused or typed. */
export function update(element, facts, draw) {
  const signature = JSON.stringify(facts);
  if (drawnFrom.get(element) === signature) return element;
  const focusable = () => [...element.querySelectorAll("a, button, summary, [tabindex]")];
  const focused = focusable().indexOf(document.activeElement);
  drawnFrom.set(element, signature);
  fill(element, draw());
  focusable()[focused]?.focus({ preventScroll: true });
  return element;
}

/** One `tag` for each item. An item that stays keeps its element. */
export function updateEach(parent, tag, items, draw, facts = (item) => item) {
  const ids = new Set(items.map((item) => String(item.id)));
  for (const child of [...parent.children]) if (!ids.has(child.dataset.id)) child.remove();
  const known = new Map([...parent.children].map((child) => [child.dataset.id, child]));
  items.forEach((item, index) => {
    const child = known.get(String(item.id)) ?? h(tag, { "data-id": item.id });
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, facts(item), () => draw(item));
  });
}
