// The pipeline's live options: a widget for each, and the changes on their way.

import { $, setText } from "./dom.js";
import { sleep } from "./link.js";
import { optionWidget, seekWidget, switchWidget } from "./widgets.js";

const nameOf = (key) => key.slice(key.lastIndexOf(".") + 1);

export class Controls {
  onChange = () => {};
  isSending = false;

  #rows = [];
  #stages = [];
  #widgets = new Map();
  #key = "";
  #wanted = new Map(); // the newest value of each key that is yet to be sent

  constructor(link) {
    this.link = link;
    this.refusal = $("#refusal");
    this.refusal.onclick = () => (this.refusal.hidden = true);
    $("#settings button").onclick = () => this.#save();
  }

  // A value that was typed just before the click is still on its way, and must be saved too.
  async #save() {
    while (this.isSending) await sleep(0.02);
    const reply = await this.link.ask({ save: true });
    const text = reply?.ok ? `Saved as ${reply.path}` : `Not saved: ${reply?.error ?? "the viewer is away"}`;
    setText($("#settings output"), text);
    $("#settings").scrollIntoView({ block: "nearest" });
  }

  // Of the first option with this name.
  value(name) {
    return this.#rows.find((row) => nameOf(row.key) === name)?.value;
  }

  // Of the nearest option with this name in a stage, or in those that feed it.
  valueBehind(stageName, name) {
    const row = this.#rows.find(({ key }) => key === `${stageName}.${name}`);
    if (row) return row.value;
    const input = this.inputOf(stageName);
    return input === undefined ? undefined : this.valueBehind(input, name);
  }

  // The stage that feeds this one, or the first of those.
  inputOf(stageName) {
    const stage = this.#stages.find((other) => other.name === stageName);
    return [stage?.input ?? stage?.port_of ?? []].flat()[0];
  }

  #makeWidget(row, stages) {
    const name = nameOf(row.key);
    const owners = stages.filter((stage) => row.key.startsWith(`${stage.name}.`));
    const [stage] = owners.sort((a, b) => b.name.length - a.name.length);
    const set = (value) => this.set(row.key, value);
    if (name === "paused") return [switchWidget(row, ["Pause", "Play"], "", set), "#playback"];
    if (name === "position") return [seekWidget(row, set), "#playback"];
    if (name !== "enabled") return [optionWidget(row, stage, name, set), "#controls .rows"];
    const titles = ["Record", "Recording"].map((title) => `${title} ${stage?.name ?? ""}`);
    return [switchWidget(row, titles, "record", set), "#playback"];
  }

  #build(rows, stages) {
    for (const widget of this.#widgets.values()) widget.root.remove();
    this.#widgets.clear();
    for (const row of rows) {
      const [widget, home] = this.#makeWidget(row, stages);
      this.#widgets.set(row.key, widget);
      $(home).append(widget.root);
    }
  }

  // The reply to {"controls": true}, and the report's stages.
  show(rows, stages) {
    const key = JSON.stringify(rows.map((row) => [row.key, row.max, row.choices]));
    if (key !== this.#key) this.#build(rows, stages);
    this.#key = key;
    this.#stages = stages;
    this.#take(rows);
  }

  // Those of the next run start from its own values.
  forget() {
    this.#key = "";
    this.#rows = [];
  }

  #take(rows) {
    const isChanged = JSON.stringify(rows) !== JSON.stringify(this.#rows);
    this.#rows = rows;
    if (!this.isSending) for (const row of rows) this.#widgets.get(row.key)?.show(row);
    for (const [key, { root, methods }] of this.#widgets)
      if (methods) root.hidden = !methods.includes(rows.find((row) => row.key === key.replace(/[^.]*$/, "method"))?.value);
    if (isChanged) this.onChange();
  }

  // One change is on its way at a time, so a dragged slider goes as fast as the pipeline follows.
  async set(key, value) {
    this.#wanted.set(key, value);
    if (this.isSending) return;
    this.isSending = true;
    let listed;
    while (this.#wanted.size) {
      const [[next, nextValue]] = this.#wanted;
      this.#wanted.delete(next);
      const reply = await this.link.ask({ control: { set: { [next]: nextValue } } });
      setText(this.refusal, reply?.ok ? "" : `Refused: ${reply?.error ?? "the viewer is away"}`);
      this.refusal.hidden = Boolean(reply?.ok);
      if (!this.#wanted.size) listed = await this.link.ask({ control: { controls: true } });
    }
    this.isSending = false;
    this.#take(listed?.value ?? this.#rows);
  }
}
