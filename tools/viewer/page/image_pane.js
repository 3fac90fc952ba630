// An image, with a picked point and its profiles, a ruler, the slices of a volume, the frames of an
// ensemble, and what marks.js draws over it.

import { Chart } from "./chart.js";
import { $, checkbox, menu, press, theme } from "./dom.js";
import { Gallery, hasViews } from "./gallery.js";
import { AXIS_NAMES, PLANES, X, Y, Z, geometryOf } from "./geometry.js";
import { Knob } from "./knob.js";
import { drawArrows, drawGate, drawOutline, drawTracks, gatePoint } from "./marks.js";
import { clamp, fixed } from "./numbers.js";
import { Pane } from "./pane.js";
import { profile } from "./profile.js";
import { addSpeeds } from "./scale.js";

const TOOLS = ["point", "peak", "ruler", "gate"];
const GATE_REACH_PIXELS = 14;
const SLAB_SHARE = 0.03; // of a volume's depth, either side of a slice, in which tracks are shown
const PEAK_REACH_PIXELS = 16;

export class ImagePane extends Pane {
  hasTrueAspect = true;
  pickedM = null; // [x, y, z]
  onPick = () => {};
  onGate = () => {}; // with its new place

  #tool = "point";
  #gateM = null;
  #isMovingGate = false;
  #tracks = null;
  #ruler = null;
  #pointsM = null;
  #geometry = null;
  #geometryKey = "";
  #slicedKey = "";
  #picked = { index: -1, lines: [] };

  constructor(section) {
    super(section);
    this.charts = ["#across", "#down"].map((id) => new Chart($(id), "Click a point in the image"));
    this.plane = menu({ name: "plane", title: "The plane that is shown", hidden: true }, PLANES);
    this.plane.selectedIndex = Y;
    this.plane.onchange = () => this.onChoice();
    const inMm = (index) => `${fixed(this.#sliced?.at(index) ?? 0, 2)} mm`;
    this.slice = new Knob("Slice", { max: 0, value: 0 }, inMm, () => this.onChoice());
    this.member = new Knob("Frame", { max: 0, value: 0 }, String, () => this.onChoice());
    this.slice.hidden = this.member.hidden = true;
    this.projects = checkbox("Maximum", { onchange: () => this.onChoice() });
    this.showsTracks = checkbox("Tracks", { checked: true });
    this.knobs.append(this.member.label, this.plane, this.slice.label);
    this.knobs.append(this.projects.label, this.showsTracks.label);
    for (const tool of TOOLS) $(`#${tool}`).onclick = () => this.#take(tool);
    this.gallery = new Gallery($(".gallery", section), () => this.draw());
    this.gallery.onPress = (tile, index) => this.#pressTile(tile, index);
  }

  #take(tool) {
    this.#tool = tool;
    for (const other of TOOLS) press($(`#${other}`), other === tool);
  }

  get #sliced() {
    return this.#geometry?.axes?.[this.#geometry.normal];
  }

  // The planes of a volume go through the picked point, or else the middle.
  #sliceAlong(normal) {
    const axis = this.#geometry?.axes?.[normal];
    const index = axis && this.pickedM ? axis.nearest(1e3 * this.pickedM[normal]) : -1;
    return index < 0 ? (axis?.count ?? 0) >> 1 : index;
  }

  choice() {
    return {
      transmit: this.transmit.value,
      member: this.member.value,
      slice: this.slice.value,
      normal: this.plane.selectedIndex,
      projects: this.projects.input.checked,
      has_tiles: true,
      ...Object.fromEntries([X, Y, Z].map((axis) => [`${AXIS_NAMES[axis]}_slice`, this.#sliceAlong(axis)])),
    };
  }

  // Of the spectrum beside the image, or null.
  set gateM(gateM) {
    if (JSON.stringify(gateM) === JSON.stringify(this.#gateM)) return;
    this.#gateM = gateM;
    $("#gate").hidden = !gateM;
    if (!gateM && this.#tool === "gate") this.#take("point");
    this.draw();
  }

  // As drawTracks takes them, or null.
  set tracks(tracks) {
    if (tracks === this.#tracks) return;
    this.#tracks = tracks;
    this.draw();
  }

  show(frame) {
    super.show(addSpeeds(frame));
  }

  // An ensemble bears its last frame's number.
  describeFrame() {
    const { sequence, member, n_members: nMembers } = this.frame;
    if (!nMembers) return super.describeFrame();
    const first = sequence + 1 - nMembers;
    return `frame ${first + member} of ${first}–${sequence}`;
  }

  learn(frame) {
    if (frame.n_members) this.member.offer(frame.n_members);
    else this.member.hidden = true;
    this.#pointsM = frame.points_m ?? this.#pointsM;
    const normal = frame.format.n_points ? this.plane.selectedIndex : frame.normal;
    const key = JSON.stringify([frame.format.grid, frame.steps, normal]);
    if (key !== this.#geometryKey || frame.points_m) this.#learnGeometry(geometryOf(frame, this.#pointsM, normal), key);
    this.gallery.learn(frame, this.#geometry);
  }

  #learnGeometry(geometry, key) {
    if (geometry.normal !== this.#geometry?.normal) this.#ruler = null;
    [this.#geometry, this.#geometryKey, this.shape] = [geometry, key, geometry.shape];
    this.titles = [geometry.across, geometry.down].map((axis) => `${AXIS_NAMES[axis]} (mm)`);
    this.plane.hidden = !geometry.isVolume;
    this.projects.label.hidden = !geometry.axes;
    this.#offerSlices();
  }

  #offerSlices() {
    const [axis, { normal }] = [this.#sliced, this.#geometry];
    this.slice.offer(axis?.count ?? 1);
    const key = `${normal} ${axis?.count}`;
    if (axis && key !== this.#slicedKey) {
      this.slice.value = this.#sliceAlong(normal);
      this.onChoice();
    }
    this.#slicedKey = key;
  }

  // In a projection, it is where the strongest value lies.
  #pointOf(index, frame = this.frame, geometry = this.#geometry) {
    return geometry.pointM(index, frame.slices?.[index] ?? frame.slice);
  }

  describePlace(index) {
    const pointM = this.#pointOf(index);
    const shown = [0, 1, 2].filter((axis) => this.#geometry.isVolume || axis !== this.#geometry.normal);
    const parts = shown.map((axis) => `${AXIS_NAMES[axis]} ${fixed(1e3 * pointM[axis], 2)}`);
    return `${parts.join("  ")} mm`;
  }

  #strongestNear([u, v]) {
    const reach = this.plot.at(PEAK_REACH_PIXELS, 0)[0] - this.plot.at(0, 0)[0];
    const { values, scale } = this.layers.at(-1);
    const strength = (i) => scale.strength(values[i]);
    let best = this.shape.find(u, v);
    for (let i = 0; i < values.length; i++) {
      if (best >= 0 && !(strength(i) > strength(best))) continue;
      const [atU, atV] = this.shape.place(i);
      if ((atU - u) ** 2 + (atV - v) ** 2 <= reach ** 2) best = i;
    }
    return best;
  }

  #isOnGate([u, v]) {
    const [{ plot }, { across, down }] = [this, this.#geometry];
    const pointM = gatePoint(this.#gateM);
    const apart = [plot.x(u) - plot.x(1e3 * pointM[across]), plot.y(v) - plot.y(1e3 * pointM[down])];
    return Math.hypot(...apart) <= GATE_REACH_PIXELS;
  }

  #moveGate(place) {
    const index = this.shape.find(...place);
    if (index < 0) return;
    const pointM = this.#pointOf(index).map((value) => Number(value.toPrecision(9)));
    this.#gateM = this.#gateM.length === 3 || this.#geometry.isVolume ? pointM : [pointM[X], pointM[Z]];
    this.onGate(this.#gateM);
  }

  // The gate can be taken hold of with any tool but the ruler.
  drag(place, isStart) {
    if (isStart && this.#gateM)
      this.#isMovingGate = this.#tool === "gate" || (this.#tool !== "ruler" && this.#isOnGate(place));
    if (this.#isMovingGate && this.#gateM) {
      this.#moveGate(place);
    } else if (this.#tool === "ruler") {
      const { u, v } = this.plot.view;
      const end = [clamp(place[0], ...u), clamp(place[1], ...v)];
      this.#ruler = [isStart ? end : (this.#ruler?.[0] ?? end), end];
    } else {
      const index = this.#tool === "peak" ? this.#strongestNear(place) : this.shape.find(...place);
      if (index >= 0) this.#pick(this.#pointOf(index));
    }
    this.draw();
  }

  #pressTile({ frame, geometry }, index) {
    if (hasViews(frame)) this.transmit.value = frame.transmit;
    else if (index >= 0) this.#pick(this.#pointOf(index, frame, geometry));
    this.onChoice();
  }

  #pick(pointM) {
    this.pickedM = pointM;
    this.onPick();
    if (!this.#sliced) return;
    if (pointM) this.slice.value = this.#sliceAlong(this.#geometry.normal);
    this.onChoice();
  }

  clearMarks() {
    this.#ruler = null;
    this.#pick(null);
    this.draw();
  }

  #drawRuler() {
    const { plot } = this;
    const [from, to] = this.#ruler ?? [];
    const lengthMm = from ? Math.hypot(to[0] - from[0], to[1] - from[1]) : 0;
    const text = lengthMm ? `${fixed(lengthMm, 2)} mm` : "";
    this.write("#distance", text && `ruler ${text}`);
    if (!text) return;
    plot.line([from, to], theme.mark, { width: 1.5 });
    for (const end of [from, to]) plot.ring(end, 2.5, theme.mark);
    const [x, y] = [plot.x((from[0] + to[0]) / 2), plot.y((from[1] + to[1]) / 2) - 14];
    const width = plot.pen.measureText(text).width + 10;
    plot.pen.fillStyle = theme.panel;
    plot.pen.fillRect(x - width / 2, y - 9, width, 17);
    plot.text(text, x, y, "center", theme.mark);
  }

  // The point keeps its place in the plane, and follows the slice.
  #findPicked() {
    const { across, down, normal, pointM } = this.#geometry;
    const at = this.pickedM;
    const index = at ? this.shape.find(1e3 * at[across], 1e3 * at[down]) : -1;
    const isSettled = this.#sliced && this.frame.slice === this.slice.value;
    const depthM = index >= 0 && isSettled ? pointM(index, this.frame.slice)[normal] : null;
    if (depthM !== null && depthM !== at[normal]) this.#pick(at.with(normal, depthM));
    return { index, lines: index < 0 ? [] : this.shape.lines(index) };
  }

  #drawTracks(plot, frame, geometry) {
    const axis = frame.is_projection ? null : geometry.axes?.[geometry.normal];
    const reachMm = axis ? Math.abs(axis.step) * Math.max(SLAB_SHARE * axis.count, 0.5) : Infinity;
    const atMm = axis?.at(frame.slice) ?? 0;
    if (this.#tracks) drawTracks(plot, geometry, this.#tracks, (mm) => Math.abs(mm - atMm) <= reachMm);
  }

  // A volume's tile shows where the other planes cut it.
  #drawOverTile(plot, { frame, geometry }) {
    const { across, down, axes, shape } = geometry;
    if (hasViews(frame)) return;
    const indexAlong = (axis) => (axis === this.frame.normal ? this.frame.slice : this.#sliceAlong(axis));
    const [u, v] = [across, down].map((axis) => axes[axis].at(indexAlong(axis)));
    plot.pen.globalAlpha = 0.5;
    plot.line(shape.bounds.v.map((end) => [u, end]), theme.accent, { dashes: [3, 4] });
    plot.line(shape.bounds.u.map((end) => [end, v]), theme.accent, { dashes: [3, 4] });
    plot.pen.globalAlpha = 1;
    this.#drawTracks(plot, frame, geometry);
  }

  draw() {
    super.draw();
    if (this.frame) this.gallery.draw(this.layers, this.frame.transmit, (...tile) => this.#drawOverTile(...tile));
  }

  drawOver() {
    const { plot, shape, frame } = this;
    drawOutline(plot, this.#geometry, frame);
    if (frame.components) drawArrows(plot, this.#geometry, frame.components, this.scale.high);
    this.#drawTracks(plot, frame, this.#geometry);
    if (this.#gateM) drawGate(plot, this.#geometry, this.#gateM);
    const { index, lines } = (this.#picked = this.#findPicked());
    plot.pen.globalAlpha = 0.4;
    for (const { indices } of lines) {
      const course = shape.hasStraightLines ? [indices[0], indices.at(-1)] : indices;
      plot.line(course.map((i) => shape.place(i)), theme.accent, { dashes: [3, 4] });
    }
    plot.pen.globalAlpha = 1;
    if (index >= 0) plot.ring(shape.place(index), 9, theme.good);
    this.#drawRuler();
  }

  drawCharts() {
    const { index, lines } = this.#picked;
    const { values, scale } = this.layers.at(-1);
    this.charts.forEach((chart, i) => {
      const line = lines[i];
      if (!line) return chart.show(null);
      const within = line.title ? null : this.plot.view[i ? "v" : "u"];
      const name = line.title ?? AXIS_NAMES[i ? this.#geometry.down : this.#geometry.across];
      const kind = { y: "Elevation", z: "Axial", r: "Axial" }[name] ?? "Lateral";
      const content = profile(line, index, values, scale, within);
      chart.show({ ...content, caption: `${kind} ${scale.name || "profile"}`, title: `${name} (mm)` });
    });
  }
}
