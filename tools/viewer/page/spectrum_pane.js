// Doppler spectra: the latest as a curve, and those of the last seconds as a spectrogram.

import { Chart } from "./chart.js";
import { $ } from "./dom.js";
import { Knob } from "./knob.js";
import { Axis, fixed } from "./numbers.js";
import { Pane } from "./pane.js";
import { speedUnit } from "./scale.js";
import { Rectangle } from "./shape_rectangle.js";

const N_COLUMNS = 600;
const MOST_SPECTRA = 4096;
const MOST_BINS = 4096;
const LEAST_STEPS = 16; // across the picture
const MOST_HELD_STEPS = 8; // for which a spectrum stands in for those that the page did not get
const LONG_AGO_S = 1e6;

export const isSpectrum = ({ format: { axes, shape, quantity, coordinates } }) =>
  quantity === "power" &&
  axes.join() === "velocity" &&
  shape[0] <= MOST_BINS &&
  coordinates?.velocity?.first !== coordinates?.velocity?.last;

export class SpectrumPane extends Pane {
  hasTrueAspect = false;
  canZoom = false;

  #spectra = []; // {timeS, values}, oldest first
  #key = "";
  #latest = null;
  #unit = null;

  constructor(section) {
    super(section);
    this.chart = new Chart($("#velocities"), "");
    this.range.value = 40;
    const again = () => this.#latest && this.show(this.#latest);
    this.span = new Knob("Span", { min: 1, max: 30, value: 4 }, (s) => `${s} s`, again);
    this.knobs.append(this.span.label);
  }

  choice() {
    return {};
  }

  // A paused source sends its frame again after a change, and time goes back after a seek.
  #remember(frame, timeS) {
    const key = JSON.stringify([frame.stage, frame.format.shape, frame.format.coordinates]);
    const lastS = this.#spectra.at(-1)?.timeS;
    if (key !== this.#key || (frame.is_new && timeS < lastS)) this.#spectra = [];
    else if (timeS < lastS) return;
    else if (timeS === lastS) this.#spectra.pop();
    this.#key = key;
    if (this.#spectra.push({ timeS, values: frame.values }) > MOST_SPECTRA) this.#spectra.shift();
  }

  // The frame becomes the spectrogram that ends with it.
  show(frame) {
    const endS = frame.timestamp_s ?? frame.sequence;
    this.#latest = frame;
    this.#remember(frame, endS);
    const earlier = this.#spectra.filter(({ timeS }) => timeS < endS && timeS > endS - this.span.value);
    const shown = [...earlier, { timeS: endS, values: frame.values }];
    const steps = earlier.map(({ timeS }, i) => shown[i + 1].timeS - timeS).sort((a, b) => a - b);
    const stepS = steps[(steps.length - 1) >> 1] ?? this.span.value / LEAST_STEPS;
    const spanS = Math.min(Math.max(endS - shown[0].timeS + stepS, LEAST_STEPS * stepS), this.span.value);
    const times = new Axis(spanS * (0.5 / N_COLUMNS - 1), spanS / N_COLUMNS, N_COLUMNS);
    const nBins = frame.values.length;
    const values = new Float32Array(nBins * N_COLUMNS);
    let peak = 0;
    for (let column = 0, i = 0; column < N_COLUMNS; column++) {
      const atS = endS + times.at(column);
      while (shown[i].timeS < atS) i++;
      if (shown[i].timeS - atS > (i ? MOST_HELD_STEPS : 1) * stepS) continue;
      shown[i].values.forEach((power, bin) => {
        values[bin * N_COLUMNS + column] = power;
        if (power > peak) peak = power;
      });
    }
    if (endS < LONG_AGO_S) times.first += endS;
    super.show({ ...frame, values, peak, times, n_transmits: 1 });
  }

  learn({ format, times }) {
    const { first, last } = format.coordinates.velocity;
    this.#unit = speedUnit(Math.max(Math.abs(first), Math.abs(last)));
    const velocities = Axis.of([first, last, format.shape[0]], this.#unit.per, 1);
    this.shape = new Rectangle(times, velocities, true);
    this.shape.bounds.v.reverse();
    this.titles = ["time (s)", `velocity towards probe (${this.#unit.name})`];
  }

  #describeVelocity(velocity) {
    return `${fixed(velocity, this.#unit.per > 1 ? 2 : 3)} ${this.#unit.name}`;
  }

  describePlace(index) {
    const [timeS, velocity] = this.shape.place(index);
    return `${fixed(timeS, 3)} s  ${this.#describeVelocity(velocity)}`;
  }

  drag() {}

  drawOver() {
    this.plot.line(this.shape.bounds.u.map((timeS) => [timeS, 0]), "#fff6", { dashes: [3, 4] });
  }

  drawCharts() {
    const { scale, shape } = this;
    const { values } = this.#latest;
    const strongest = values.reduce((best, power, i) => (power > values[best] ? i : best), 0);
    this.chart.show({
      caption: "Latest spectrum (dB)",
      result: `peak at ${this.#describeVelocity(shape.down.at(strongest))}`,
      view: { u: shape.down.extent, v: [scale.high + 3, scale.low] },
      title: `velocity (${this.#unit.name})`,
      positionOf: (i) => shape.down.at(i),
      values: values.map((power) => Math.max(scale.db(power), scale.low)),
    });
  }
}
