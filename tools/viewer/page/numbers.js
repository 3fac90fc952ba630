// Small arithmetic, and numbers as text.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const withMinus = (text) => (Number(text) === 0 ? text.replace("-", "") : text.replace(/^-/, "−"));

export const fixed = (value, nDecimals) => withMinus(value.toFixed(nDecimals));

export function brief(value, nDigits = 3) {
  const size = Math.abs(value);
  const isExtreme = size >= 1e5 || (size > 0 && size < 1e-3);
  const rounded = Number(value.toPrecision(nDigits));
  return withMinus(isExtreme ? rounded.toExponential().replace("+", "") : String(rounded));
}

// Up to about nMost round numbers from low to high, each with its text.
export function ticks(low, high, nMost) {
  const least = (high - low) / Math.max(nMost, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least * 0.999);
  const found = [];
  for (let i = Math.ceil(low / step - 1e-6); i <= high / step + 1e-6 && found.length < 99; i++)
    found.push({ value: i * step, text: brief(i * step, 8) });
  return found;
}

// Evenly spaced values. One alone has no step, and borrows `loneStep` as its width.
export class Axis {
  constructor(first, step, count) {
    Object.assign(this, { first, step, count });
  }

  static of([first, last, count], scale, loneStep) {
    const step = count > 1 ? (scale * (last - first)) / (count - 1) : loneStep;
    return new Axis(scale * first, step, count);
  }

  // With each value standing for a block of n.
  coarser(n) {
    return new Axis(this.at((n - 1) / 2), n * this.step, Math.ceil(this.count / n));
  }

  at(index) {
    return this.first + index * this.step;
  }

  indexOf(value) {
    return (value - this.first) / this.step;
  }

  // -1 outside.
  nearest(value) {
    const index = Math.round(this.indexOf(value));
    return index >= 0 && index < this.count ? index : -1;
  }

  get edges() {
    return [this.at(-0.5), this.at(this.count - 0.5)];
  }

  get extent() {
    return this.edges.sort((a, b) => a - b);
  }
}
