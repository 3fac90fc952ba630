// A labelled slider that shows its value.

import { element, setText } from "./dom.js";

export class Knob {
  constructor(title, properties, describe, onChange) {
    this.describe = describe;
    this.input = element("input", { type: "range", name: title.toLowerCase(), ...properties });
    this.output = element("output");
    this.label = element("label", { className: "knob" }, element("span", {}, title));
    this.label.append(this.input, this.output);
    this.input.addEventListener("input", () => {
      this.relabel();
      onChange();
    });
    this.relabel();
  }

  relabel() {
    setText(this.output, this.describe(this.value));
  }

  get value() {
    return this.input.valueAsNumber;
  }

  set value(value) {
    this.input.value = value;
    this.relabel();
  }

  // Makes it choose one of `count`, and hides it if there is no choice.
  offer(count) {
    if (this.input.max !== String(count - 1)) this.input.max = count - 1;
    this.hidden = count < 2;
    this.relabel();
  }

  set title(text) {
    setText(this.label.firstChild, text);
  }

  set hidden(isHidden) {
    this.label.toggleAttribute("hidden", isHidden);
  }
}
