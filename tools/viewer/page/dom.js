// Making and changing elements. Text from a pipeline only ever becomes a text node.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function drawing(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const press = (button, isPressed) => button.setAttribute("aria-pressed", isPressed);
export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

export const menu = (properties, choices) =>
  element("select", properties, ...choices.map((value) => element("option", { value }, value)));

const style = getComputedStyle(document.documentElement);

// The style sheet's colours and font, for canvases.
export const theme = Object.fromEntries(
  ["panel", "line", "grid", "dim", "accent", "mark", "good"].map((name) => [
    name,
    style.getPropertyValue(`--${name}`),
  ]),
);
theme.font = `11px ${style.fontFamily}`;

// A labelled checkbox, as {label, input}.
export function checkbox(text, properties) {
  const input = element("input", { type: "checkbox", name: text.toLowerCase(), ...properties });
  return { input, label: element("label", { className: "switch", hidden: true }, input, text) };
}
