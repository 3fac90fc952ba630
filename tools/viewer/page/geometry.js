// Where an image lies in space: its shape in mm, and which of x, y and z run across and down.

import { Axis } from "./numbers.js";
import { Points, extents } from "./shape_points.js";
import { Rectangle } from "./shape_rectangle.js";
import { Sector } from "./shape_sector.js";

export const [X, Y, Z] = [0, 1, 2];
export const AXIS_NAMES = ["x", "y", "z"];
export const PLANES = ["y–z", "x–z", "x–y"]; // by their normal

const facing = (normal) => ({ normal, across: normal === X ? Y : X, down: normal === Z ? Y : Z });

// Each gives {shape, normal, across, down, isVolume, pointM(index, slice)}; a volume's grid also
// gives `axes`, to slice it along.

function cartesian({ format: { grid }, normal, steps }) {
  const lists = [grid.x_m, grid.y_m ?? [0, 0, 1], grid.z_m];
  const longestMm = 1e3 * Math.max(...lists.map(([first, last]) => Math.abs(last - first)));
  const axes = lists.map((list) => Axis.of(list, 1e3, longestMm / 12 || 1));
  const { across, down } = facing(normal);
  const shape = new Rectangle(axes[across].coarser(steps[0]), axes[down].coarser(steps[1]), true);
  const isVolume = axes.every((axis) => axis.count > 1);
  const pointM = (index, slice) => {
    const point = axes.map((axis) => axis.at(slice));
    [point[across], point[down]] = shape.place(index);
    return point.map((mm) => mm / 1e3);
  };
  return { shape, ...facing(normal), isVolume, axes: isVolume ? axes : null, pointM };
}

function sector({ format: { grid }, steps }) {
  const apexM = grid.apex_m ?? [0, 0, 0];
  const shape = new Sector(
    Axis.of(grid.angle_rad, 1, 0.05).coarser(steps[0]),
    Axis.of(grid.r_m, 1e3, 50 * grid.r_m[0] || 1).coarser(steps[1]),
    [1e3 * apexM[X], 1e3 * apexM[Z]],
  );
  const pointM = (index) => {
    const [x, z] = shape.place(index);
    return [x / 1e3, apexM[Y], z / 1e3];
  };
  return { shape, ...facing(Y), isVolume: false, pointM };
}

function list(pointsM, wantedNormal) {
  const spans = extents(pointsM).map(([least, most]) => most - least);
  const flat = [Y, Z, X].find((axis) => spans[axis] <= 1e-3 * Math.max(...spans));
  const view = facing(flat ?? wantedNormal);
  return {
    shape: new Points(pointsM, view.across, view.down),
    ...view,
    isVolume: flat === undefined,
    pointM: (index) => [...pointsM.subarray(3 * index, 3 * index + 3)],
  };
}

// A list's points come once, with the first frame that has them.
export function geometryOf(frame, pointsM, wantedNormal) {
  if (frame.format.n_points) return list(pointsM, wantedNormal);
  return frame.format.grid.r_m ? sector(frame) : cartesian(frame);
}
