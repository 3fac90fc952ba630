// From a frame's values to shades 0 to 255, and from those to colours. A scale has:
//   low, high      the values of its first shade and its last, in dB unless it `isSigned` or `isLinear`
//   colours        for each shade
//   strengths      for each shade; where values share a pixel, the strongest is drawn
//   rest           the weakest shade
//   jump           neighbours whose shades differ by more are not blended
//   hasGaps        the shade GAP stands for no value

import { theme } from "./dom.js";
import { brief, fixed, ticks } from "./numbers.js";
import { FLOW_POWER_PALETTE, GAP, PALETTES, SIGNED_PALETTE, SPEED_PALETTE, VELOCITY_PALETTE } from "./palettes.js";

export const BAR_PITCH = 70; // of a second colour bar from the first

const DB_PER_NEPER = 20 / Math.LN10;
const MIDDLE = 128;

const strengthsFrom = (rest) => Int16Array.from({ length: 256 }, (_, i) => Math.abs(i - rest));
const [RISING, EITHER_WAY] = [0, MIDDLE].map(strengthsFrom);
const EITHER_WAY_WITH_GAPS = EITHER_WAY.with(GAP, -1);

export const hasVelocityScale = ({ format }) => format.quantity === "velocity" && Boolean(format.nyquist_m_per_s);

const LEVELS = ["magnitude", "power", "decibels", "power_overlay", "velocity_overlay"];
const MAPS = ["count", "speed", "velocity_vector", "depth"];

// These have linear scales of their own.
export const isMap = ({ format }) => MAPS.includes(format.quantity) && format.dtype === "float32";

// A vector comes as its components. It gets those as [x, y, z], and its speeds as its values.
export function addSpeeds(frame) {
  const { values: x, second, third } = frame;
  if (!second) return frame;
  const [y, z] = third ? [second, third] : [null, second];
  return { ...frame, components: [x, y, z], values: x.map((_, i) => Math.hypot(x[i], y?.[i] ?? 0, z[i])) };
}

// Complex values come as magnitudes. A real signal, or a quantity of the user's own, keeps its sign
// and is drawn on a linear scale.
export const isSigned = ({ format }) =>
  !LEVELS.includes(format.quantity) &&
  !hasVelocityScale({ format }) &&
  !isMap({ format }) &&
  !format.dtype.startsWith("complex") &&
  !format.axes.includes("iq");

export const isPower = ({ format }) => format.quantity === "power" || Boolean(format.of_power);

// Slow flow is in mm/s.
export const speedUnit = (limit) => (limit < 0.1 ? { name: "mm/s", per: 1e3 } : { name: "m/s", per: 1 });

const lengthUnit = (limit) => (limit < 1e-3 ? { name: "µm", per: 1e6 } : { name: "mm", per: 1e3 });

// The value that this share of those above 0 do not pass, from a sample of a large image.
function quantile(values, share) {
  const step = 2 * Math.floor(values.length / 2 ** 19) + 1;
  const found = [];
  for (let i = 0; i < values.length; i += step) if (values[i] > 0 && values[i] < Infinity) found.push(values[i]);
  return Float32Array.from(found).sort()[Math.ceil(share * found.length) - 1];
}

class Scale {
  strengths = RISING;
  rest = 0;
  jump = 255;
  hasGaps = false;
  isSigned = false;
  isLinear = false; // and not signed
  isDb = false;
  name = ""; // of what it measures, if that is not an echo's level
  title = "";
  perUnit = 1; // of the numbers that are shown

  strength(value) {
    return Number.isNaN(value) ? -Infinity : this.isDb ? value : Math.abs(value);
  }

  // Under a picture whose gaps are not to show the page.
  paintGround() {}

  // From the top of the bar down.
  get barColours() {
    return this.colours.subarray(this.hasGaps ? GAP + 1 : 0).toReversed();
  }

  // To the right of a plot's box, after `nBefore` others. Gives where it is.
  drawBar(plot, raster, nBefore) {
    const { pen, box } = plot;
    const [x, width] = [box.x + box.width + 14 + nBefore * BAR_PITCH, 10];
    const height = Math.max(box.height, Math.min(120, plot.height - 40));
    const top = Math.round(box.y + (box.height - height) / 2);
    const colours = this.barColours;
    raster.begin(1, colours.length).set(colours);
    pen.drawImage(raster.end(), x, top, width, height);
    Object.assign(pen, { strokeStyle: theme.line, lineWidth: 1 });
    pen.strokeRect(x - 0.5, top - 0.5, width + 1, height + 1);
    const [low, high] = [this.low * this.perUnit, this.high * this.perUnit];
    for (const { value, text } of ticks(low, high, height / 44))
      plot.text(text, x + width + 6, top + ((high - value) / (high - low)) * height, "left");
    plot.upright(this.title, x + width + (this.isSigned || this.isLinear ? 52 : 44), top + height / 2);
    return { x, top, height };
  }
}

// An echo, or a power on its own.
class LevelScale extends Scale {
  constructor(frame, { rangeDb, gainDb, palette }) {
    super();
    this.isDb = frame.format.quantity === "decibels" || Boolean(frame.flow);
    this.dbPerNeper = isPower(frame) ? DB_PER_NEPER / 2 : DB_PER_NEPER;
    this.peak = frame.peak || 1;
    this.colours = PALETTES[palette];
    [this.low, this.high] = [-gainDb - rangeDb, -gainDb];
    const level = this.isDb ? frame.level : frame.peak;
    const unit = level ? `dB re ${brief(level)}` : "dB";
    this.title = frame.flow ? "echo (dB)" : isPower(frame) ? `power (${unit})` : unit;
  }

  db(value) {
    return this.isDb ? value : this.dbPerNeper * Math.log(Math.abs(value) / this.peak);
  }

  describe(value) {
    if (!Number.isFinite(value)) return String(value);
    const level = value === 0 && !this.isDb ? "−∞ dB" : `${fixed(this.db(value), 1)} dB`;
    return this.isDb ? level : `${level} (${brief(value, 4)})`;
  }

  shade(shades, values) {
    const { low, peak, dbPerNeper } = this;
    const gain = 255 / (this.high - low);
    const n = values.length;
    if (this.isDb) for (let i = 0; i < n; i++) shades[i] = (values[i] - low) * gain;
    else for (let i = 0; i < n; i++) shades[i] = (dbPerNeper * Math.log(values[i] / peak) - low) * gain;
  }
}

class SignedScale extends Scale {
  colours = SIGNED_PALETTE;
  strengths = EITHER_WAY;
  rest = MIDDLE;
  isSigned = true;

  constructor(frame, { gainDb }) {
    super();
    this.peak = frame.peak || 1;
    this.high = this.peak * 10 ** (-gainDb / 20);
    this.low = -this.high;
    this.title = frame.format.unit ?? "";
    if (this.title === "m") ({ name: this.title, per: this.perUnit } = lengthUnit(this.high));
  }

  describe(value) {
    const unit = this.perUnit > 1 ? ` ${this.title}` : "";
    return Number.isFinite(value) ? brief(value * this.perUnit, 4) + unit : String(value);
  }

  shade(shades, values) {
    const { low } = this;
    const gain = 255 / (this.high - low);
    for (let i = 0; i < values.length; i++) shades[i] = ((values[i] || 0) - low) * gain;
  }
}

// An overlay's power. What is below its range is left out, as what is below the threshold is.
class FlowPowerScale extends Scale {
  colours = FLOW_POWER_PALETTE;
  hasGaps = true;
  isDb = true;
  name = "power";
  title = "power Doppler (dB)";

  constructor({ flowRangeDb }) {
    super();
    [this.low, this.high] = [-flowRangeDb, 0];
  }

  db(value) {
    return value;
  }

  describe(value) {
    return Number.isNaN(value) ? "no flow" : `flow ${fixed(value, 1)} dB`;
  }

  shade(shades, values) {
    const { low } = this;
    const gain = 254 / -low;
    for (let i = 0; i < values.length; i++)
      shades[i] = values[i] >= low ? GAP + 1 + (values[i] - low) * gain : GAP;
  }
}

class VelocityScale extends Scale {
  colours = VELOCITY_PALETTE;
  strengths = EITHER_WAY_WITH_GAPS;
  jump = MIDDLE; // where a velocity wraps round, a blend would show still blood
  hasGaps = true;
  isSigned = true;
  name = "velocity";

  constructor({ format }, { speedShare }) {
    super();
    this.high = this.peak = speedShare * format.nyquist_m_per_s;
    this.low = -this.high;
    ({ name: this.unit, per: this.perUnit } = speedUnit(this.high));
    this.title = `velocity (${this.unit})`;
  }

  describe(value) {
    if (!Number.isFinite(value)) return "no flow";
    const speed = `${fixed(value * this.perUnit, this.perUnit > 1 ? 2 : 3)} ${this.unit}`;
    return value ? `${speed} ${value > 0 ? "towards" : "away"}` : speed;
  }

  shade(shades, values) {
    const gain = (255 - MIDDLE) / this.high;
    // NaN is stored as 0, which is GAP.
    for (let i = 0; i < values.length; i++) shades[i] = Math.max(MIDDLE + values[i] * gain, GAP + 1);
  }

  drawBar(plot, raster, nBefore) {
    const { x, top, height } = super.drawBar(plot, raster, nBefore);
    plot.text("towards probe", x - 4, top - 13, "left");
    plot.text("away", x - 4, top + height + 14, "left");
  }
}

// A localisation map. A few pixels lie far above the rest, so it goes by the square root.
class CountScale extends Scale {
  colours = PALETTES.hot;
  isLinear = true;
  name = "count";
  title = "count";
  low = 0;

  constructor({ values, peak }, { gainDb }) {
    super();
    this.high = (quantile(values, 0.995) ?? (peak || 1)) * 10 ** (-gainDb / 20);
  }

  get barColours() {
    return this.colours.map((_, i) => this.colours[Math.round(255 * Math.sqrt(1 - i / 255))]);
  }

  describe(value) {
    return `count ${brief(value, 4)}`;
  }

  shade(shades, values) {
    const gain = 255 ** 2 / this.high;
    for (let i = 0; i < values.length; i++) shades[i] = Math.sqrt(values[i] * gain);
  }
}

// A speed from 0, which is left black, or a depth over the range that it takes.
class RainbowScale extends Scale {
  colours = SPEED_PALETTE;
  hasGaps = true;
  isLinear = true;

  constructor({ values, peak, format }, { gainDb }) {
    super();
    this.isDepth = format.quantity === "depth";
    this.name = this.isDepth ? "depth" : "speed";
    [this.low, this.high] = [0, (quantile(values, 0.99) ?? (peak || 1)) * 10 ** (-gainDb / 20)];
    if (this.isDepth) {
      const least = values.reduce((a, b) => (b < a ? b : a), Infinity);
      const most = values.reduce((a, b) => (b > a ? b : a), -Infinity);
      [this.low, this.high] = least <= most ? [least, Math.max(most, least + 1e-4)] : [0, 1e-3];
    }
    ({ name: this.unit, per: this.perUnit } = this.isDepth ? lengthUnit(1) : speedUnit(this.high));
    this.title = `${this.name} (${this.unit})`;
  }

  #isGap(value) {
    return Number.isNaN(value) || (!value && !this.isDepth);
  }

  paintGround({ pen, box }) {
    Object.assign(pen, { fillStyle: "#000" }).fillRect(box.x, box.y, box.width, box.height);
  }

  describe(value) {
    if (this.#isGap(value)) return this.isDepth ? "no echo" : "no flow";
    return `${brief(value * this.perUnit, 4)} ${this.unit}`;
  }

  shade(shades, values) {
    const { low } = this;
    const gain = 254 / (this.high - low);
    for (let i = 0; i < values.length; i++)
      shades[i] = this.#isGap(values[i]) ? GAP : GAP + 1 + Math.max(values[i] - low, 0) * gain;
  }
}

// What there is to draw, from the bottom up: {values, scale}.
export function layersOf(frame, knobs) {
  const { values, flow, format } = frame;
  if (isMap(frame))
    return [{ values, scale: new (format.quantity === "count" ? CountScale : RainbowScale)(frame, knobs) }];
  if (hasVelocityScale(frame)) return [{ values, scale: new VelocityScale(frame, knobs) }];
  const echo = { values, scale: new (isSigned(frame) ? SignedScale : LevelScale)(frame, knobs) };
  if (!flow) return [echo];
  const scale = format.nyquist_m_per_s ? new VelocityScale(frame, knobs) : new FlowPowerScale(knobs);
  return [echo, { values: flow, scale }];
}
