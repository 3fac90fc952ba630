// The levels along a line through a point, and the width of the lobe that the point is on; or the
// velocities along it, and the fastest.

import { fixed } from "./numbers.js";

const HALF_DB = 20 * Math.log10(2);
const FLOOR_DB = -400;

// {levelDb, ends}, or null if the line ends before the lobe has fallen to half its amplitude.
function lobe(positions, levels, start) {
  let top = start;
  while (levels[top + 1] > levels[top]) top++;
  while (levels[top - 1] > levels[top]) top--;
  const levelDb = levels[top] - HALF_DB;
  const amplitude = (i) => 10 ** ((levels[i] - levelDb) / 20);
  const ends = [-1, 1].map((step) => {
    let i = top;
    while (levels[i + step] > levelDb) i += step;
    const share = (amplitude(i) - 1) / (amplitude(i) - amplitude(i + step));
    return positions[i] + share * (positions[i + step] - positions[i]);
  });
  return ends.every(Number.isFinite) ? { levelDb, ends } : null;
}

// A count has the width of its lobe at half its height.
function linearProfile({ indices, positions }, index, values, scale, u) {
  const shown = indices.map((i) => values[i] * scale.perUnit);
  const most = shown.reduce((a, b) => (b > a ? b : a), scale.high * scale.perUnit);
  const least = scale.low * scale.perUnit;
  const content = { view: { u, v: [most + 0.05 * (most - least), least] }, positionOf: (i) => positions[i], values: shown };
  if (scale.name !== "count") return { ...content, result: scale.describe(values[index]) };
  const levels = shown.map((count) => Math.max(20 * Math.log10(count), FLOOR_DB));
  const found = lobe(positions, levels, Math.max(indices.indexOf(index), 0));
  if (!found) return { ...content, result: "no width" };
  return {
    ...content,
    result: `FWHM ${fixed(1e3 * Math.abs(found.ends[1] - found.ends[0]), 1)} µm`,
    marks: [found.ends.map((end) => [end, 10 ** (found.levelDb / 20)])],
  };
}

// For a Chart. `within` is the stretch of the line that is on the screen, if that is known.
export function profile(line, index, values, scale, within) {
  const { indices, positions } = line;
  const [first, last] = [positions[0], positions.at(-1)].sort((a, b) => a - b);
  const u = within ?? (first < last ? [first, last] : [first - 1, first + 1]);
  if (scale.isLinear) return linearProfile(line, index, values, scale, u);
  const levels = indices.map((i) =>
    scale.isSigned ? values[i] * scale.perUnit : Math.max(scale.db(values[i]), FLOOR_DB),
  );
  const most = 1.05 * scale.peak * scale.perUnit;
  const v = scale.isSigned ? [most, -most] : [Math.max(scale.high, 0) + 3, scale.low];
  const content = { view: { u, v }, positionOf: (i) => positions[i], values: levels };
  if (scale.name === "velocity") {
    const fastest = indices.reduce((a, b) => (scale.strength(values[b]) > scale.strength(values[a]) ? b : a));
    const told = scale.describe(values[fastest]);
    return { ...content, result: Number.isFinite(values[fastest]) ? `peak ${told}` : told };
  }
  if (scale.isSigned) return { ...content, result: "a signed image has no width" };
  const found = lobe(positions, levels, Math.max(indices.indexOf(index), 0));
  if (!found) return { ...content, result: "no −6 dB width" };
  const widthMm = Math.abs(found.ends[1] - found.ends[0]);
  return {
    ...content,
    result: `−6 dB width ${fixed(widthMm, widthMm < 10 ? 3 : 1)} mm`,
    marks: [found.ends.map((end) => [end, found.levelDb])],
  };
}
