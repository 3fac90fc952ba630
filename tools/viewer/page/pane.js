// What the two panes share: a picture with axes and a colour bar, its knobs, zoom and cursor.
//
// A subclass sets `shape`, `titles` and `hasTrueAspect`, and has learn(frame), drawOver(),
// drawCharts(), describePlace(index) and drag(place, isStart).

import { $, menu, setText } from "./dom.js";
import { Knob } from "./knob.js";
import { clamp, fixed } from "./numbers.js";
import { Plot } from "./plot.js";
import { Raster } from "./raster.js";
import { PALETTES, Scale, isSigned } from "./scale.js";

const MARGINS = [14, 84, 40, 60];
const MOST_ZOOM = 200;

export class Pane {
  frame = null;
  onChoice = () => {}; // another part of the frame is wanted

  #rasters = [new Raster(), new Raster()];
  #shades = new Uint8ClampedArray();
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
    this.transmit = new Knob("Transmit", { max: 0, value: 0 }, String, () => this.onChoice());
    this.transmit.hidden = true;
    this.knobs = $(".knobs", section);
    this.knobs.append(this.range.label, this.gain.label, this.palette, this.transmit.label);
    $(".save", section).onclick = () => this.#save();
    this.#listen(this.plot.canvas);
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
    const value = index < 0 ? "" : this.scale.describe(this.frame.values[index]);
    this.write(".cursor", value && `${this.describePlace(index)}  ·  ${value}`);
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

  show(frame) {
    const { format } = frame;
    if (format.range_db && format.range_db !== this.frame?.format.range_db)
      this.range.value = format.range_db;
    this.frame = frame;
    this.learn(frame);
    const boundsKey = JSON.stringify(this.shape.bounds);
    if (boundsKey !== this.#boundsKey) [this.#boundsKey, this.#zoomed] = [boundsKey, null];
    this.range.hidden = this.palette.toggleAttribute("hidden", isSigned(frame));
    this.transmit.offer(frame.n_transmits);
    this.notify("");
    this.write(".name", frame.stage);
    this.write(".format", `${format.dtype}  ${format.shape.join(" × ")}`);
    this.write(".frame", `frame ${frame.sequence}`);
    this.draw();
  }

  draw() {
    const { plot, frame, shape } = this;
    plot.clear();
    if (!frame) return;
    const [rangeDb, gainDb, palette] = [this.range.value, this.gain.value, this.palette.value];
    this.scale = new Scale(frame, { rangeDb, gainDb, palette });
    if (!plot.arrange(this.#zoomed ?? shape.bounds, MARGINS, this.hasTrueAspect)) return;
    if (this.#shades.length !== frame.values.length)
      this.#shades = new Uint8ClampedArray(frame.values.length);
    this.scale.shade(this.#shades, frame.values);
    plot.inside(() => {
      shape.paint(plot, this.#rasters[0], this.#shades, this.scale);
      this.drawOver();
    });
    plot.axes(...this.titles);
    this.scale.drawBar(plot, this.#rasters[1]);
    this.drawCharts();
    this.#readOut();
  }
}
