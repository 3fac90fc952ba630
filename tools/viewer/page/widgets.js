// The inputs for one live option. Each widget has `root`, and show(row) for the value in force.

import { element, isPressed, menu, press, setText } from "./dom.js";
import { clamp } from "./numbers.js";

const MM = { unit: "mm", scale: 1e3, isAxis: true };
const POWER_GATE = { title: "Power gate", unit: "dB", step: 1, span: (db) => [0, Math.max(60, db)] };
const MHZ = { unit: "MHz", scale: 1e-6 };

// By the stage's type and the last part of the key, or by that part alone.
// `span` gives a slider's ends from the value at the start. An option with `methods` is shown only
// while its stage uses one of them.
const LOOKS = {
  sound_speed_m_per_s: { title: "Sound speed", unit: "m/s", step: 1, span: (c) => [0.85 * c, 1.15 * c] },
  t0_s: { title: "Time zero", unit: "µs", scale: 1e6, step: 0.01, span: (t) => [t - 5, t + 5] },
  f_number: { title: "F-number", step: 0.05, span: (f) => [0, Math.max(4, 2 * f || 0)] },
  window: { title: "Window" },
  range_db: { title: "Display range", unit: "dB", step: 1, span: (db) => [10, Math.max(100, db)] },
  method: { title: "Method" },
  subarray_size: { title: "Subarray", methods: ["minimum_variance"] },
  diagonal_loading: { title: "Diagonal loading", methods: ["minimum_variance"] },
  axial_averaging: { title: "Rows averaged", methods: ["minimum_variance", "slsc"] },
  max_lag: { title: "Longest lag", methods: ["slsc"] },
  phase_sensitivity: { title: "Phase sensitivity", methods: ["phase_coherence"] },
  sound_speed_map: { title: "Speed map" },
  layers: { title: "Layers", isLayers: true },
  slope_db_per_s: { title: "Gain slope", unit: "dB/µs", scale: 1e-6 },
  attenuation_db_per_cm_per_mhz: { title: "Loss, dB/cm/MHz", step: 0.05, span: (a) => [0, Math.max(2, 2 * a)] },
  max_gain_db: { title: "Most gain", unit: "dB" },
  gain_db: { title: "Gain", unit: "dB" },
  low_hz: { title: "Band from", ...MHZ },
  high_hz: { title: "Band to", ...MHZ },
  transition_hz: { title: "Band's slope", ...MHZ },
  table_index: { title: "Delay table" },
  "clutter_filter.method": { title: "Clutter filter" },
  n_removed: { title: "Components cut", step: 1, span: (n) => [0, Math.max(16, 3 * n || 64)] },
  cutoff_hz: { title: "Cut-off", unit: "Hz", methods: ["highpass"] },
  "color_doppler.range_db": POWER_GATE,
  "vector_doppler.range_db": POWER_GATE,
  min_coherence: { title: "Least coherence", step: 0.01, span: () => [0, 1] },
  kernel_m: { title: "Averaged over", unit: "mm", scale: 1e3, isSize: true },
  "spectral_doppler.kernel_m": { title: "Gate size", unit: "mm", scale: 1e3, isSize: true },
  "localize.threshold_db": { title: "Over noise", unit: "dB", step: 0.5, span: (db) => [0, Math.max(30, db || 0)] },
  "localize.range_db": { title: "Under the peak", unit: "dB", step: 1, span: (db) => [1, Math.max(60, db)] },
  "gate.z_m": { title: "Gate depth", ...MM },
  threshold_db: { title: "Flow threshold", unit: "dB", step: 1, span: (db) => [1, Math.max(60, db)] },
  min_speed_m_per_s: { title: "Slowest flow", unit: "mm/s", scale: 1e3 },
  gate_m: { title: "Gate", ...MM, isPoint: true },
  x_m: { title: "Grid x", ...MM },
  y_m: { title: "Grid y", ...MM },
  z_m: { title: "Grid z", ...MM },
  r_m: { title: "Grid r", ...MM },
  angle_rad: { title: "Grid angle", unit: "°", scale: 180 / Math.PI, isAxis: true },
};

const tidy = (value) => Number(value.toPrecision(6));
const numberField = (name) => element("input", { type: "number", step: "any", name });

// Leaves alone what someone is typing.
function fill(input, value) {
  if (!input.dataset.isTyping) input.value = value;
}

function onTyped(input, take) {
  input.oninput = () => (input.dataset.isTyping = "yes");
  input.onblur = () => delete input.dataset.isTyping;
  input.onchange = () => {
    delete input.dataset.isTyping;
    take();
  };
}

// A list, such as a time zero for each transmit, shows its first value and moves as a whole.
// Where an option can be "auto", an empty field stands for that.
function number(row, { scale = 1, step, span }, set) {
  let value = row.value;
  const first = () => [value].flat()[0];
  const send = (shown) =>
    set(Array.isArray(value) ? value.map((one) => one - first() + shown / scale) : shown / scale);
  const field = numberField(row.key);
  if (row.has_auto || row.value === null) field.placeholder = "auto";
  onTyped(field, () => (field.value ? send(field.valueAsNumber) : row.has_auto && set("auto")));
  const [min, max] = (span?.(first() * scale) ?? []).map((end) => step * Math.round(end / step));
  const slider = span && element("input", { type: "range", min, max, step, ariaLabel: row.key });
  if (slider) slider.oninput = () => send((field.value = tidy(slider.valueAsNumber)));
  const show = (now) => {
    value = now;
    const isAuto = now === "auto" || now === null || now === undefined;
    fill(field, isAuto ? "" : tidy(first() * scale));
    if (slider) slider.value = isAuto ? min : clamp(first() * scale, min, max);
  };
  return { field, below: slider, show };
}

// The ends of an axis, or each coordinate of a point.
function axis(row, { scale, isPoint }, set) {
  let value = row.value;
  const names = !isPoint ? ["first", "last"] : value.length === 3 ? ["x", "y", "z"] : ["x", "z"];
  const ends = names.map((end) => numberField(`${row.key}.${end}`));
  ends.forEach((input, i) =>
    onTyped(input, () => input.value && set((value = value.with(i, input.valueAsNumber / scale)))),
  );
  const show = (now) => {
    value = now;
    ends.forEach((input, i) => fill(input, Number((now[i] * scale).toFixed(3))));
  };
  return { field: element("span", { className: "group" }, ...ends), show };
}

// A line for each medium: its speed, any shear speed and, if that is flat, its bottom.
function layers(row, _, set) {
  let value = row.value;
  const inputs = [];
  const part = (i, key, scale, unit, title = "") => {
    const input = numberField(`${row.key}.${i}.${key}`);
    const changed = () => value.with(i, { ...value[i], [key]: input.valueAsNumber / scale });
    onTyped(input, () => input.value && set((value = changed())));
    inputs.push([input, () => tidy(value[i][key] * scale)]);
    return element("span", { className: "group" }, title, input, element("span", { className: "unit" }, unit));
  };
  const lineOf = ({ bottom_m: bottom, shear_speed_m_per_s: shear, thickness_m: thickness }, i) => {
    const line = element("span", { className: "group" }, part(i, "sound_speed_m_per_s", 1, "m/s"));
    if (shear) line.append(part(i, "shear_speed_m_per_s", 1, "m/s", "shear"));
    if (thickness) line.append(part(i, "thickness_m", 1e3, "mm", "thickness"));
    if (typeof bottom === "number") line.append(part(i, "bottom_m", 1e3, "mm", "down to"));
    else if (bottom === "auto") line.append("down to the surface that is found");
    else if (bottom) line.append(`down to a curve of ${bottom.length} points`);
    return line;
  };
  const lines = element("div", { className: "layers" });
  let outline = "";
  const show = (now) => {
    value = now;
    const newOutline = JSON.stringify(now.map((layer) => [Object.keys(layer), layer.bottom_m?.length ?? typeof layer.bottom_m]));
    if (newOutline !== outline) {
      inputs.length = 0;
      lines.replaceChildren(...now.map(lineOf));
    }
    outline = newOutline;
    for (const [input, read] of inputs) fill(input, read());
  };
  return { field: element("span"), below: lines, show };
}

function choice(row, _, set) {
  const field = menu({ name: row.key, onchange: () => set(field.value) }, row.choices);
  return { field, show: (now) => field.value !== now && (field.value = now) };
}

function flag(row, _, set) {
  const field = element("input", { type: "checkbox", name: row.key });
  field.onchange = () => set(field.checked);
  return { field, show: (now) => (field.checked = now) };
}

// Anything else is typed as --set takes it.
function json(row, _, set) {
  const field = element("input", { type: "text", name: row.key });
  onTyped(field, () => {
    try {
      set(JSON.parse(field.value));
    } catch {
      set(field.value);
    }
  });
  return { field, show: (now) => fill(field, JSON.stringify(now)) };
}

function kindOf(row, look) {
  if (row.choices) return choice;
  if (typeof row.value === "boolean") return flag;
  if (look.isAxis && Array.isArray(row.value)) return axis;
  if (look.isLayers) return layers;
  return typeof row.value === "number" || row.has_auto || look.span || look.isSize ? number : json;
}

export function optionWidget(row, stage, name, set) {
  const known = [`${stage?.type}.${name}`, name].find((key) => Object.hasOwn(LOOKS, key));
  const look = known ? LOOKS[known] : { title: name };
  const { field, below, show } = kindOf(row, look)(row, look, set);
  const label = element("label", { title: `${row.key}: ${row.help}` }, look.title);
  label.append(element("small", {}, stage?.name ?? ""));
  const reset = element("button", { className: "reset", title: "Back to the first value" }, "↺");
  reset.onclick = () => set(row.value);
  const unit = element("span", { className: "unit" }, look.unit ?? "");
  return {
    root: element("div", { className: "control" }, label, field, unit, reset, below ?? ""),
    methods: look.methods,
    show({ value }) {
      show(value);
      reset.disabled = JSON.stringify(value) === JSON.stringify(row.value);
    },
  };
}

// `titles` are for off and on.
export function switchWidget(row, titles, className, set) {
  const root = element("button", { name: row.key, className, title: `${row.key}: ${row.help}` });
  root.onclick = () => set(!isPressed(root));
  return {
    root,
    show({ value }) {
      press(root, value);
      setText(root, titles[Number(value)]);
    },
  };
}

export function seekWidget(row, set) {
  const slider = element("input", { type: "range", name: row.key, max: row.max, title: "Seek" });
  const place = element("output");
  const describe = () => setText(place, `${slider.value} / ${row.max}`);
  slider.oninput = () => {
    describe();
    set(slider.valueAsNumber);
  };
  return {
    root: element("span", { className: "group", hidden: !row.max }, slider, place),
    show({ value }) {
      if (!slider.matches(":active")) slider.value = value;
      describe();
    },
  };
}
