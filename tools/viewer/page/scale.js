// From a frame's values to shades 0 to 255, and from those to colours.

import { theme } from "./dom.js";
import { brief, fixed, ticks } from "./numbers.js";

// 256 opaque RGBA words, evenly through the colours.
function ramp(...colours) {
  const bytes = new Uint8ClampedArray(4 * 256).fill(255);
  for (let shade = 0; shade < 256; shade++) {
    const place = (shade / 255) * (colours.length - 1);
    const below = Math.min(Math.floor(place), colours.length - 2);
    for (let part = 0; part < 3; part++) {
      const [from, to] = [0, 1].map((i) => (colours[below + i] >> (16 - 8 * part)) & 255);
      bytes[4 * shade + part] = from + (place - below) * (to - from);
    }
  }
  return new Uint32Array(bytes.buffer);
}

export const PALETTES = {
  grey: ramp(0x000000, 0xffffff),
  ember: ramp(0x000000, 0x40104f, 0xb5304a, 0xf6902a, 0xfffbd8),
  ice: ramp(0x000000, 0x132f66, 0x1c7fae, 0x6fd3d6, 0xffffff),
};
const SIGNED_PALETTE = ramp(0xc4ecff, 0x2c86d8, 0x000000, 0xdc5a3c, 0xffe2cc);

const DB_PER_NEPER = 20 / Math.LN10;

// Complex values come as magnitudes; real signals keep their sign, on a linear scale.
export const isSigned = ({ format }) =>
  format.quantity === "signal" && !format.dtype.startsWith("complex") && !format.axes.includes("iq");

export class Scale {
  constructor(frame, { rangeDb, gainDb, palette }) {
    this.isSigned = isSigned(frame);
    this.isDb = frame.format.quantity === "decibels";
    this.peak = frame.peak || 1;
    this.level = this.isDb ? frame.level : frame.peak;
    this.colours = this.isSigned ? SIGNED_PALETTE : PALETTES[palette];
    this.rest = this.isSigned ? 128 : 0; // the shade of silence
    this.high = this.isSigned ? this.peak * 10 ** (-gainDb / 20) : -gainDb;
    this.low = this.isSigned ? -this.high : this.high - rangeDb;
  }

  db(value) {
    return this.isDb ? value : DB_PER_NEPER * Math.log(Math.abs(value) / this.peak);
  }

  describe(value) {
    if (!Number.isFinite(value)) return String(value);
    if (this.isSigned) return brief(value, 4);
    const level = value === 0 && !this.isDb ? "−∞ dB" : `${fixed(this.db(value), 1)} dB`;
    return this.isDb ? level : `${level} (${brief(value, 4)})`;
  }

  shade(shades, values) {
    const { low, peak } = this;
    const gain = 255 / (this.high - low);
    const n = values.length;
    if (this.isDb) for (let i = 0; i < n; i++) shades[i] = (values[i] - low) * gain;
    else if (this.isSigned) for (let i = 0; i < n; i++) shades[i] = ((values[i] || 0) - low) * gain;
    else
      for (let i = 0; i < n; i++)
        shades[i] = (DB_PER_NEPER * Math.log(values[i] / peak) - low) * gain;
  }

  // To the right of a plot's box.
  drawBar(plot, raster) {
    const { pen, box } = plot;
    const [x, width] = [box.x + box.width + 14, 10];
    const height = Math.max(box.height, Math.min(120, plot.height - 40));
    const top = Math.round(box.y + (box.height - height) / 2);
    raster.begin(1, 256).set(this.colours.toReversed());
    pen.drawImage(raster.end(), x, top, width, height);
    Object.assign(pen, { strokeStyle: theme.line, lineWidth: 1 });
    pen.strokeRect(x - 0.5, top - 0.5, width + 1, height + 1);
    for (const { value, text } of ticks(this.low, this.high, height / 44)) {
      const y = top + ((this.high - value) / (this.high - this.low)) * height;
      plot.text(text, x + width + 6, y, "left");
    }
    const unit = this.level ? `dB re ${brief(this.level)}` : "dB";
    if (!this.isSigned) plot.upright(unit, x + width + 44, top + height / 2);
  }
}
