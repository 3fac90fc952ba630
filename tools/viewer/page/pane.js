// What the panes share: a picture with axes and a colour bar, its knobs, zoom and cursor.
//
// A subclass sets `shape`, `titles` and `hasTrueAspect`, and has learn(frame), drawOver(),
// drawCharts(), describePlace(index) and drag(place, isStart).

import { $, menu, setText } from "./dom.js";
import { Knob } from "./knob.js";
import { brief, clamp, fixed } from "./numbers.js";
import { PALETTES } from "./palettes.js";
import { Plot } from "./plot.js";
import { Raster } from "./raster.js";
import { BAR_PITCH, hasVelocityScale, isMap, isPower, isSigned, layersOf, speedUnit } from "./scale.js";

const MARGINS = [14, 84, 40, 60];
const VELOCITY_MARGINS = [26, 96, 40, 60]; // with room to name the directions
const MOST_ZOOM = 200;

export const withUnit = (name, unit) => (unit ? `${name} (${unit})` : name);

// A matrix has a semicolon after each row but the last.
function describeField({ name, unit, values, row_length: rowLength }) {
  const parts = values.map((text, i) => (i && i % rowLength === 0 ? `;  ${text}` : ` ${text}`));
  return `${name}${parts.join("")} ${unit}`.trim();
}

// The axes that one knob runs through: those before the ones that are drawn.
function leadingAxes({ format, n_channels: nChannels, n_axes: nAxes }) {
  if (nChannels) return ["transmit"];
  if (nAxes !== undefined) return format.axes.slice(0, Math.max(nAxes - 2, 0));
  return format.axes.filter((name) => !["x", "y", "z", "r", "angle", "point"].includes(name));
}

const viewNames = (frame) =>
  frame && leadingAxes(frame).join() === "view" ? frame.format.coordinates?.view?.values : null;

export class Pane {
  frame = null;
  canZoom = true;
  layers = []; // an overlay has two
  onChoice = () => {}; // another part of the frame is wanted

  #easels = [0, 1].map(() => ({ picture: new Raster(), bar: new Raster(), shades: null }));
  #otherPalette = "hot"; // a power's while an echo is shown, and the other way round
  #zoomed = null;
  #boundsKey = "";
  #pointer = null;

  constructor(section) {
    this.section = section;
    const draw = () => this.draw();
    this.plot = new Plot($(".picture", section), draw);
    const inDb = (value) => `${fixed(value, 0)} dB`;
    this.range = new Knob("Range", { min: 6, max: 120, value: 60 }, inDb, draw);
    this.gain = new Knob("Gain", { min: -20, max: 60, value: 0 }, inDb, draw);
    this.palette = menu({ name: "colours", title: "Colours", onchange: draw }, Object.keys(PALETTES));
    this.flowRange = new Knob("Flow", { min: 1, max: 120, value: 30 }, inDb, draw);
    const inSpeed = (percent) => this.#describeSpeed(percent / 100);
    this.speed = new Knob("Scale", { min: 2, max: 100, value: 100 }, inSpeed, draw);
    const named = (index) => String(viewNames(this.frame)?.[index] ?? index);
    this.transmit = new Knob("Transmit", { max: 0, value: 0 }, named, () => this.onChoice());
    this.transmit.hidden = this.flowRange.hidden = this.speed.hidden = true;
    this.knobs = $(".knobs", section);
    this.knobs.append(this.range.label, this.gain.label, this.palette);
    this.knobs.append(this.flowRange.label, this.speed.label, this.transmit.label);
    $(".save", section).onclick = () => this.#save();
    this.#listen(this.plot.canvas);
  }

  get scale() {
    return this.layers[0].scale;
  }

  #describeSpeed(share) {
    const limit = share * (this.frame?.format.nyquist_m_per_s ?? 0);
    const { name, per } = speedUnit(limit);
    return `±${brief(limit * per, 2)} ${name}`;
  }

  #listen(canvas) {
    let isDragging = false;
    const placeOf = (event) => this.plot.at(event.offsetX, event.offsetY);
    const isOnPicture = (event) => this.frame && this.plot.contains(event.offsetX, event.offsetY);
    canvas.onpointerdown = (event) => {
      isDragging = event.button === 0 && isOnPicture(event);
      if (!isDragging) return;
      canvas.setPointerCapture(event.pointerId);
      if (!event.shiftKey) this.drag(placeOf(event), true);
    };
    canvas.onpointermove = (event) => {
      const before = this.#pointer;
      this.#pointer = [event.offsetX, event.offsetY];
      if (isDragging && !event.shiftKey) this.drag(placeOf(event), false);
      else if (isDragging && before) this.#zoom(1, this.plot.at(...before), placeOf(event));
      this.#readOut();
    };
    canvas.onlostpointercapture = () => (isDragging = false);
    canvas.onpointerleave = () => {
      this.#pointer = null;
      this.#readOut();
    };
    canvas.ondblclick = () => {
      this.#zoomed = null;
      this.draw();
    };
    canvas.onwheel = (event) => {
      if (!isOnPicture(event)) return;
      event.preventDefault();
      this.#zoom(Math.exp(clamp(event.deltaY, -120, 120) / 400), placeOf(event), placeOf(event));
    };
  }

  // Scales the view by `factor`, and brings the place `from` to where `to` is.
  #zoom(factor, from, to) {
    if (!this.canZoom) return;
    const [u, v] = ["u", "v"].map((name, i) => {
      const [[start, end], [least, most]] = [this.plot.view[name], this.shape.bounds[name]];
      if (name === "u" && !this.hasTrueAspect) return [least, most];
      const span = clamp((end - start) * factor, (most - least) / MOST_ZOOM, most - least);
      const first = clamp(from[i] - ((to[i] - start) * span) / (end - start), least, most - span);
      return [first, first + span];
    });
    this.#zoomed = { u, v };
    this.draw();
  }

  #readOut() {
    const isInside = this.frame && this.#pointer && this.plot.contains(...this.#pointer);
    const index = isInside ? this.shape.find(...this.plot.at(...this.#pointer)) : -1;
    if (index < 0) return this.write(".cursor", "");
    const told = this.layers.map(({ values, scale }) => scale.describe(values[index]));
    this.write(".cursor", [this.describePlace(index), ...told].join("  ·  "));
  }

  #save() {
    if (!this.frame) return;
    const download = `${this.frame.stage.replace(/[^\w-]/g, "_")}_${this.frame.sequence}.png`;
    this.plot.canvas.toBlob((blob) => {
      const href = URL.createObjectURL(blob);
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60e3);
    });
  }

  write(selector, text) {
    setText($(selector, this.section), text);
  }

  // Over the picture; "" takes it away.
  notify(text) {
    this.write(".notice", text);
  }

  // Each starts from the frame's own range, and keeps what it was set to while that holds.
  #offerKnobs(frame, before) {
    const { format } = frame;
    for (const [knob, key] of [[this.range, "range_db"], [this.flowRange, "flow_range_db"]])
      if (format[key] && format[key] !== before?.format[key]) knob.value = Math.ceil(format[key]);
    if (isPower(frame) !== Boolean(before && isPower(before)))
      [this.palette.value, this.#otherPalette] = [this.#otherPalette, this.palette.value];
    const isVelocity = hasVelocityScale(frame);
    this.range.hidden = this.palette.toggleAttribute("hidden", isSigned(frame) || isVelocity || isMap(frame));
    this.gain.hidden = isVelocity || format.quantity === "depth";
    this.flowRange.hidden = !format.flow_range_db;
    this.speed.hidden = !format.nyquist_m_per_s;
    this.speed.relabel();
    this.transmit.offer(frame.n_transmits ?? 1);
    const title = leadingAxes(frame).join(" × ");
    this.transmit.title = title === "transmit" ? "Transmit" : title;
  }

  describeFrame() {
    return `frame ${this.frame.sequence}`;
  }

  show(frame) {
    const { format } = frame;
    const before = this.frame;
    this.frame = frame;
    this.#offerKnobs(frame, before);
    this.learn(frame);
    const boundsKey = JSON.stringify(this.shape.bounds);
    if (boundsKey !== this.#boundsKey) [this.#boundsKey, this.#zoomed] = [boundsKey, null];
    this.notify("");
    this.write(".name", frame.stage);
    this.write(".format", `${format.dtype}  ${format.shape.join(" × ")}`);
    this.write(".frame", this.describeFrame());
    this.write(".fields", frame.fields.filter(({ name }) => name !== "surface_m").map(describeField).join("  ·  "));
    this.draw();
  }

  draw() {
    const { plot, frame, shape } = this;
    plot.clear();
    if (!frame) return;
    this.layers = layersOf(frame, {
      rangeDb: this.range.value,
      gainDb: this.gain.value,
      palette: this.palette.value,
      flowRangeDb: this.flowRange.value,
      speedShare: this.speed.value / 100,
    });
    const margins = [...(frame.format.nyquist_m_per_s ? VELOCITY_MARGINS : MARGINS)];
    margins[1] += BAR_PITCH * (this.layers.length - 1);
    if (!plot.arrange(this.#zoomed ?? shape.bounds, margins, this.hasTrueAspect)) return;
    plot.inside(() => {
      this.layers.forEach(({ values, scale }, i) => {
        const easel = this.#easels[i];
        if (easel.shades?.length !== values.length) easel.shades = new Uint8ClampedArray(values.length);
        scale.paintGround(plot);
        scale.shade(easel.shades, values);
        shape.paint(plot, easel.picture, easel.shades, scale);
      });
      this.drawOver();
    });
    plot.axes(...this.titles);
    this.layers.forEach(({ scale }, i) => scale.drawBar(plot, this.#easels[i].bar, i));
    this.drawCharts();
    this.#readOut();
  }
}
