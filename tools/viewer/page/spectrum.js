// The spectrum of one trace.

const TAPERED = 0.05; // of the trace, at each end: a longer taper would hide the first echoes

// In place; the length is a power of two.
function transform(real, imaginary) {
  const n = real.length;
  for (let i = 1, mirror = 0; i < n; i++) {
    let bit = n >> 1;
    for (; mirror & bit; bit >>= 1) mirror ^= bit;
    mirror ^= bit;
    if (i < mirror)
      for (const part of [real, imaginary]) [part[i], part[mirror]] = [part[mirror], part[i]];
  }
  for (let half = 1; half < n; half *= 2)
    for (let k = 0; k < half; k++) {
      const [cos, sin] = [Math.cos((Math.PI * k) / half), -Math.sin((Math.PI * k) / half)];
      for (let low = k, high = k + half; low < n; low += 2 * half, high += 2 * half) {
        const re = real[high] * cos - imaginary[high] * sin;
        const im = real[high] * sin + imaginary[high] * cos;
        real[high] = real[low] - re;
        imaginary[high] = imaginary[low] - im;
        real[low] += re;
        imaginary[low] += im;
      }
    }
}

// Levels in dB below the strongest. `first`, `step` and the mean, which is weighted by power, are
// in cycles a sample. Complex samples are pairs.
export function spectrum(trace, isComplex) {
  const nSamples = isComplex ? trace.length / 2 : trace.length;
  const n = 2 ** Math.ceil(Math.log2(Math.max(nSamples, 4)));
  const [real, imaginary] = [new Float64Array(n), new Float64Array(n)];
  for (let i = 0; i < nSamples; i++) {
    const inward = Math.min(i + 0.5, nSamples - i - 0.5) / (TAPERED * nSamples);
    const weight = Math.sin((Math.min(inward, 1) * Math.PI) / 2) ** 2;
    real[i] = weight * trace[isComplex ? 2 * i : i];
    imaginary[i] = isComplex ? weight * trace[2 * i + 1] : 0;
  }
  transform(real, imaginary);
  const firstBin = isComplex ? -n / 2 : 0;
  const powers = Float64Array.from({ length: isComplex ? n : n / 2 + 1 }, (_, i) => {
    const bin = (firstBin + i + n) % n;
    return real[bin] ** 2 + imaginary[bin] ** 2;
  });
  let [most, total, moment] = [0, 0, 0];
  powers.forEach((power, i) => {
    most = Math.max(most, power);
    total += power;
    moment += power * (firstBin + i);
  });
  const levelsDb = powers.map((power) => 10 * Math.log10(Math.max(power / most, 1e-20)));
  return { levelsDb, first: firstBin / n, step: 1 / n, mean: moment / total / n };
}
