// Lets a person write a JSON value: in a form made from its schema, or as JSON.

import { parse } from "./api.js";
import { fill, h } from "./dom.js";
import { field } from "./parts.js";

function typedJson(text, what) {
  try {
    return parse(text, (value, source) => String(value) !== source);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`);
  }
}

export function jsonEditor(label, initial) {
  const text = JSON.stringify(initial, null, 2) ?? "";
  const area = h("textarea.mono", { rows: Math.min(14, text.split("\n").length + 2), spellcheck: "false" }, text);
  return { element: field(label, area), read: () => typedJson(area.value, label) };
}

function textEditor(label) {
  const area = h("textarea", { rows: 2, required: true });
  return { element: field(label, area), read: () => area.value || undefined };
}

function alternatives(schema, root) {
  const own = { ...root.$defs?.[schema.$ref?.split("/").pop()], ...schema };
  return own.anyOf ? own.anyOf.flatMap((one) => alternatives(one, root)).filter(({ type }) => type !== "null") : [own];
}

/** A control that is left empty reads as undefined, so that the field's default holds. */
function control(label, schema, root, required, holdsMessages) {
  const kinds = alternatives(schema, root);
  const types = kinds.map(({ type }) => type);
  const choices = kinds.length === 1 && (types[0] === "boolean" ? [true, false] : kinds[0].enum);
  const made = (input, convert, hint) => ({
    element: field(label, input, schema.description ?? hint),
    read: () => (input.value === "" ? undefined : convert(input.value)),
  });
  if (holdsMessages) {
    return made(
      h("textarea", { rows: 3 }),
      (content) => [{ role: "user", content }],
      "Sent as one message from the user.",
    );
  }
  if (choices) {
    const named = (choice) => (choice === true ? "Yes" : choice === false ? "No" : String(choice));
    const options = choices.map((choice, index) => h("option", { value: index }, named(choice)));
    return made(h("select", { required }, h("option", { value: "" }), options), (index) => choices[index]);
  }
  if (
    types.includes("string") &&
    kinds.every(({ type, enum: fixed }) => !fixed && ["string", "number"].includes(type))
  ) {
    return made(h("textarea", { rows: 1, required }), String);
  }
  const isNumber = types.every((type) => type === "integer" || type === "number");
  const input = isNumber ? h("input", { required, inputmode: "decimal" }) : h("textarea.mono", { rows: 1, required });
  return made(input, (text) => typedJson(text, label), isNumber ? "A number." : "As JSON.");
}

function formEditor(schema, messageFields) {
  const controls = Object.entries(schema.properties).map(([name, property]) => {
    const required = schema.required?.includes(name) ?? false;
    return [name, control(required ? `${name} *` : name, property, schema, required, messageFields.includes(name))];
  });
  const read = () => Object.fromEntries(controls.map(([name, { read }]) => [name, read()]));
  return {
    element: h(
      "div.fields",
      controls.map(([, { element }]) => element),
    ),
    read,
  };
}

/** Starts with the plainest way that fits the schema. A checkbox switches to JSON. */
export function valueEditor(label, schema, messageFields = []) {
  const hasFields = Object.keys(schema?.properties ?? {}).length > 0;
  if (schema && !hasFields && schema.type !== "string")
    return jsonEditor(label, schema.type === "object" ? {} : undefined);
  const plain = hasFields ? formEditor(schema, messageFields) : textEditor(label);
  let current = plain;
  const holder = h("div", plain.element);
  const soFar = () => {
    try {
      return plain.read();
    } catch {
      return {};
    }
  };
  const onchange = ({ target }) => {
    current = target.checked ? jsonEditor(label, soFar()) : plain;
    fill(holder, current.element);
  };
  const toggle = h("label.check", h("input", { type: "checkbox", onchange }), "Write JSON");
  return { element: h("div", holder, toggle), read: () => current.read() };
}
