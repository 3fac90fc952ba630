// What is drawn over an image: arrows for vector flow, bubbles' tracks, a part's outline and a
// spectrum's gate. `geometry` is as in geometry.js.

import { theme } from "./dom.js";
import { X, Y, Z } from "./geometry.js";

const OUTLINE_COLOUR = "#38c8f0";
const TRACK_COLOUR = "#30d8ff";
const ARROW_PIXELS = 24;
const LEAST_ARROW_PIXELS = 3;
const LEAST_FLOWING_SHARE = 0.15;

// Strokes the path twice, so that it shows on any colour.
function strokeWithEdge(pen, colour, width) {
  Object.assign(pen, { lineCap: "round", lineJoin: "round" });
  for (const [strokeStyle, lineWidth] of [["#000a", width + 1.6], [colour, width]])
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  pen.lineCap = "butt";
}

// Each arrow is the mean flow in a square of the screen, and fills that at the speed `fastest`.
export function drawArrows(plot, geometry, components, fastest) {
  const { box, pen } = plot;
  const [alongU, alongV] = [components[geometry.across], components[geometry.down]];
  const nColumns = Math.ceil(box.width / ARROW_PIXELS);
  const cells = new Map();
  for (let i = 0; i < components[Z].length; i++) {
    const [u, v] = geometry.shape.place(i);
    const [x, y] = [plot.x(u), plot.y(v)];
    if (!plot.contains(x, y)) continue;
    const key = Math.floor((x - box.x) / ARROW_PIXELS) + (nColumns + 1) * Math.floor((y - box.y) / ARROW_PIXELS);
    if (!cells.has(key)) cells.set(key, { x: 0, y: 0, du: 0, dv: 0, n: 0, nAll: 0 });
    const cell = cells.get(key);
    const [du, dv] = [alongU?.[i] ?? 0, alongV?.[i] ?? 0];
    cell.nAll++;
    if (!(du || dv)) continue;
    Object.assign(cell, { x: cell.x + x, y: cell.y + y, du: cell.du + du, dv: cell.dv + dv, n: cell.n + 1 });
  }
  pen.beginPath();
  for (const { x, y, du, dv, n, nAll } of cells.values()) {
    const size = Math.hypot(du, dv);
    const length = ARROW_PIXELS * Math.min(size / n / fastest, 1);
    if (!(n > LEAST_FLOWING_SHARE * nAll && length >= LEAST_ARROW_PIXELS)) continue;
    const [dx, dy, head] = [du / size, dv / size, Math.min(0.45 * length, 6)];
    const [tipX, tipY] = [x / n + (dx * length) / 2, y / n + (dy * length) / 2];
    for (const side of [-0.5, 0, 0.5]) {
      const back = side ? head : length;
      pen.moveTo(tipX, tipY);
      pen.lineTo(tipX - back * dx - side * head * dy, tipY - back * dy + side * head * dx);
    }
  }
  strokeWithEdge(pen, "#fff", 1.1);
}

// `rows` has x, y and z in mm for each bubble, and then 1 where its track goes on from the row
// before. Each track ends in a dot. `isShown` is asked of a place along the normal.
export function drawTracks(plot, { across, down, normal }, rows, isShown) {
  const { pen } = plot;
  const dots = new Path2D();
  pen.beginPath();
  for (let i = 0, isDown = false; i < rows.length; i += 4) {
    const goesOn = isDown && rows[i + 3];
    isDown = isShown(rows[i + normal]);
    if (!isDown) continue;
    const [x, y] = [plot.x(rows[i + across]), plot.y(rows[i + down])];
    pen[goesOn ? "lineTo" : "moveTo"](x, y);
    if (rows[i + 7]) continue;
    dots.moveTo(x + 1.8, y);
    dots.arc(x, y, 1.8, 0, 2 * Math.PI);
  }
  Object.assign(pen, { strokeStyle: TRACK_COLOUR, lineWidth: 1.5, lineJoin: "round", fillStyle: "#fff" });
  pen.stroke();
  pen.fill(dots);
}

// The part's lines, and the surface that was found in this frame.
export function drawOutline(plot, geometry, { format, fields }) {
  if (geometry.normal !== Y) return;
  const surface = fields.find(({ name, row_length: n }) => name === "surface_m" && n === 2)?.values ?? [];
  const found = Array.from({ length: surface.length / 2 }, (_, i) => surface.slice(2 * i, 2 * i + 2));
  for (const line of [...(format.outline_m ?? []), found])
    plot.line(line.map(([x, z]) => [1e3 * x, 1e3 * z]), OUTLINE_COLOUR, { width: 1.2 });
}

// A gate is [x, z] or [x, y, z].
export const gatePoint = (gateM) => (gateM.length === 3 ? gateM : [gateM[X], 0, gateM[1]]);

export function drawGate(plot, { across, down }, gateM) {
  const { pen } = plot;
  const pointM = gatePoint(gateM);
  const [x, y] = [plot.x(1e3 * pointM[across]), plot.y(1e3 * pointM[down])];
  pen.beginPath();
  pen.rect(x - 9, y - 9, 18, 18);
  for (const side of [-1, 1]) {
    pen.moveTo(x, y + 9 * side);
    pen.lineTo(x, y + 26 * side);
  }
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 6 }).stroke();
  Object.assign(pen, { strokeStyle: theme.mark, lineWidth: 2 }).stroke();
}
