// A frame that is neither an image nor channel data: a table as rows, and an array as a curve along
// its last axis, under a picture of its last two.

import { Chart } from "./chart.js";
import { $, element } from "./dom.js";
import { Axis, brief, clamp } from "./numbers.js";
import { Pane, withUnit } from "./pane.js";
import { Rectangle } from "./shape_rectangle.js";

// Even coordinates place the values. Any others are read out under the cursor.
function axisOf({ axes, shape, coordinates }, index) {
  if (index < 0) return { places: new Axis(0, 1, 1), title: "", nameOf: () => "" };
  const name = axes[index];
  const { first, last, values, unit } = Object.hasOwn(coordinates ?? {}, name) ? coordinates[name] : {};
  const isEven = first !== last;
  const places = isEven ? Axis.of([first, last, shape[index]], 1, 1) : new Axis(0, 1, shape[index]);
  const nameOf = (place) => `${name} ${values?.[Math.round(place)] ?? brief(place, 5)} ${unit ?? ""}`.trim();
  return { places, title: withUnit(name, isEven && unit), nameOf };
}

const lineOf = (tag, texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));

export class PlainPane extends Pane {
  hasTrueAspect = false;

  #axes = [];
  #row = 0;

  constructor(section) {
    super(section);
    this.chart = new Chart($("#curve"), "");
  }

  choice() {
    return { transmit: this.transmit.value };
  }

  describeFrame() {
    const { rows, n_rows: nRows, n_overflowed: nOverflowed } = this.frame;
    const parts = [super.describeFrame()];
    if (rows) parts.push(`${rows.length < nRows ? `first ${rows.length} of ` : ""}${nRows} rows`);
    if (nOverflowed) parts.push(`${nOverflowed} more did not fit`);
    return parts.join("  ·  ");
  }

  learn({ format, rows, size, steps, n_axes: nAxes }) {
    this.section.dataset.kind = rows ? "table" : size[1] > 1 ? "picture" : "curve";
    this.#axes = [1, 2].map((back) => axisOf(format, rows ? -1 : nAxes - back));
    const [across, down] = this.#axes.map(({ places }, i) => places.coarser(steps?.[i] ?? 1));
    this.shape = new Rectangle(across, down, false);
    this.titles = this.#axes.map(({ title }) => title);
    if (!rows) return;
    const titles = format.columns.map(({ name, unit }) => withUnit(name, unit));
    $("table", this.section).replaceChildren(lineOf("th", titles), ...rows.map((row) => lineOf("td", row)));
  }

  describePlace(index) {
    return this.shape.place(index).map((place, i) => this.#axes[i].nameOf(place)).join("  ");
  }

  drag([, place]) {
    this.#row = Math.round(this.shape.down.indexOf(place));
    this.draw();
  }

  drawOver() {}

  drawCharts() {}

  draw() {
    if (!this.frame || this.frame.rows) return;
    super.draw();
    const { across, down, bounds } = this.shape;
    const { quantity, unit } = this.frame.format;
    const row = clamp(this.#row, 0, down.count - 1);
    const values = this.frame.values.subarray(row * across.count, (row + 1) * across.count);
    const finite = values.filter(Number.isFinite);
    const [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0] ?? 0));
    const margin = 0.05 * (high - low || Math.abs(high) || 1);
    const where = down.count > 1 ? this.#axes[1].nameOf(down.at(row)) : "";
    this.chart.show({
      caption: withUnit(quantity, unit),
      result: values.length > 1 ? where : `${where}  ${brief(values[0], 6)}`.trim(),
      view: { u: bounds.u, v: [high + margin, low - margin] },
      title: this.titles[0],
      positionOf: (i) => across.at(i),
      values,
    });
  }
}
