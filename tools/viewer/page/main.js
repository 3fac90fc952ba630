// Joins the parts: which edge each pane shows, freezing, and following the pipeline.

import { ChannelPane } from "./channel_pane.js";
import { Controls } from "./controls.js";
import { $, press } from "./dom.js";
import { Graph } from "./graph.js";
import { ImagePane } from "./image_pane.js";
import { Link, nowS, sleep } from "./link.js";
import { clamp } from "./numbers.js";
import { PlainPane } from "./plain_pane.js";
import { SpectrumPane, isSpectrum } from "./spectrum_pane.js";
import { Status } from "./status.js";
import { Stream } from "./stream.js";

const POLL_S = 0.5;
const MOST_POLLING_SHARE = 0.02; // of the time, where a large config makes the answers slow
const SIDE_PERIOD_S = 0.2; // of channel data beside an image
const SIDE_VALUES_PER_S = 20e6;
const SIDE_KINDS = ["spectrum", "channels"];

const link = new Link();
const [image, channels] = [new ImagePane($("#image")), new ChannelPane($("#channels"))];
const [plain, doppler] = [new PlainPane($("#plain")), new SpectrumPane($("#doppler"))];
const controls = new Controls(link);
const graph = new Graph($("#graph"), choose);
const status = new Status();

let offer; // the server's last word; null while it is away
let isFrozen = false;
let wantsSide = null; // until the user opens or closes the second pane
let back = 0;

function paneFor(frame) {
  if (frame.n_channels) return channels;
  if (isSpectrum(frame)) return doppler;
  return frame.format.grid || frame.format.n_points ? image : plain;
}

const kindOf = (name) => offer?.edges?.find((edge) => edge.name === name)?.kind;
const edgesOf = (...kinds) => offer.edges.filter((edge) => kinds.includes(edge.kind)).map((edge) => edge.name);
const sidePane = () => (side.edge === null ? null : kindOf(side.edge) === "spectrum" ? doppler : channels);

function channelChoice() {
  const behind = (name) => controls.valueBehind(image.frame?.stage, name);
  const curve = image.pickedM && {
    point_m: image.pickedM,
    f_number: behind("f_number"),
    layers: behind("layers"),
    has_tables: behind("table_index") !== undefined || Object.values(behind("sound_speed_map") ?? {}).some(Boolean),
  };
  channels.knowsBeamformer = behind("f_number") !== undefined;
  return { ...channels.choice(), ...curve };
}

// An image or a plain frame or, where there is neither, channel data. A tap may change its kind.
let mainPane = image;
const main = new Stream({
  choice: () => (mainPane === channels ? channelChoice() : mainPane.choice()),
  restS: () => 0,
  fail: (text) => mainPane.notify(text),
  show(frame) {
    mainPane = paneFor(frame);
    const isOtherStage = frame.stage !== mainPane.frame?.stage;
    arrange();
    mainPane.show(frame);
    if (isOtherStage) side.refresh(); // it may have another aperture
    if (isFrozen) for (const other of [side, tracks]) other.hold({ near: frame.sequence });
    if (isFrozen) showStatus();
  },
});

// Beside an image: a spectrum, or channel data. Its whole frames are large, so they come less often.
const side = new Stream({
  choice: channelChoice,
  restS: ({ format, n_channels: nChannels }) =>
    nChannels ? Math.max(SIDE_PERIOD_S, format.shape.reduce((a, b) => a * b) / SIDE_VALUES_PER_S) : 0,
  fail: (text) => sidePane()?.notify(text),
  show: (frame) => paneFor(frame).show(frame),
});

// Over a localisation map: the bubbles that it is made from.
const tracks = new Stream({
  choice: () => ({ as_tracks: true }),
  restS: () => 0,
  fail: () => (image.tracks = null),
  show: (frame) => (image.tracks = frame.tracks),
});

function arrange() {
  for (const pane of [image, plain, doppler, channels])
    pane.section.toggleAttribute("hidden", pane !== mainPane && pane !== sidePane());
  for (const pane of [doppler, channels]) $(".close", pane.section).toggleAttribute("hidden", pane !== sidePane());
}

function followMarks() {
  const input = controls.inputOf(main.edge);
  const hasTracks = kindOf(main.edge) === "map" && kindOf(input) === "bubbles";
  const edge = hasTracks && image.showsTracks.input.checked ? input : null;
  image.showsTracks.label.hidden = !hasTracks;
  if (edge !== tracks.edge) image.tracks = null;
  tracks.watch(edge);
}

function showGate() {
  const gateM = sidePane() === doppler && controls.valueBehind(side.edge, "gate_m");
  image.gateM = Array.isArray(gateM) ? gateM : null;
}

function watch(mainEdge, sideEdge) {
  if (mainEdge !== main.edge) back = 0;
  const isOtherSide = sideEdge !== side.edge;
  main.watch(mainEdge);
  side.watch(sideEdge);
  graph.mark([mainEdge, sideEdge]);
  arrange();
  followMarks();
  if (isOtherSide) showGate();
}

function choose(name) {
  const isSide = SIDE_KINDS.includes(kindOf(name)) && !SIDE_KINDS.includes(kindOf(main.edge));
  if (isSide) wantsSide = true;
  watch(isSide ? main.edge : name, isSide ? name : side.edge);
}

// Keeps what is watched if it is still on offer. Else it takes a map or the last image, and beside
// that a spectrum or the first channels. Maps, volumes and views need the room themselves.
function followOffer() {
  if (!offer.edges) return watch("tap", null);
  const [spectra, raw] = SIDE_KINDS.map((kind) => edgesOf(kind));
  const images = edgesOf("image", "tiled", "map", "ensemble", "bubbles", "plain");
  const kept = (stream, names, fallback) => (names.includes(stream.edge) ? stream.edge : fallback);
  if (!images.length) return watch(kept(main, [...spectra, ...raw], spectra[0] ?? raw[0]), null);
  const gated = spectra.length ? edgesOf("image", "tiled") : [];
  const first = kept(main, images, edgesOf("map").at(-1) ?? gated.at(-1) ?? images.at(-1));
  const isBeside = wantsSide ?? (spectra.length || !["map", "tiled"].includes(kindOf(first)));
  watch(first, kept(side, [...spectra, ...raw], (isBeside ? (spectra[0] ?? raw[0]) : null) ?? null));
}

function showStatus() {
  status.show({ stream: main, offer, isFrozen, isPaused: controls.value("paused") });
  $("#newer").disabled = !isFrozen || !back;
}

function freeze(wanted, stepsBack = 0) {
  isFrozen = wanted;
  back = wanted ? clamp(back + stepsBack, 0, (main.frame?.n_kept ?? 1) - 1) : 0;
  main.hold(wanted ? { back } : null);
  if (!wanted) for (const other of [side, tracks]) other.hold(null);
  press($("#freeze"), wanted);
  showStatus();
}

async function poll() {
  offer = await link.ask({ offer: true });
  if (offer?.ok) followOffer();
  const ask = async (verb) => (await link.ask({ control: { [verb]: true } }))?.value;
  const report = offer?.has_control && (await ask("report"));
  const startS = nowS();
  const rows = report && (await ask("controls"));
  if (rows) {
    $("aside").hidden = false;
    $("#settings").hidden = !offer.can_save;
    graph.show(report, offer.edges?.map((edge) => edge.name) ?? []);
    controls.show(rows, report.stages);
    status.noteReport(report);
    followMarks();
  } else {
    controls.forget();
  }
  for (const part of [$("aside"), $("#playback")]) {
    part.inert = !rows;
    part.classList.toggle("is-stale", !rows);
  }
  return rows ? Math.min((nowS() - startS) / MOST_POLLING_SHARE, 4 * POLL_S) : 0;
}

image.onChoice = plain.onChoice = () => main.refresh();
channels.onChoice = () => (mainPane === channels ? main : side).refresh();
image.onPick = () => sidePane() === channels && side.refresh();
image.onGate = (gateM) => controls.set(`${side.edge}.gate_m`, gateM);
image.showsTracks.input.onchange = followMarks;
controls.onChange = () => {
  image.onPick();
  if (!controls.isSending) showGate();
};
$("#freeze").onclick = () => freeze(!isFrozen);
$("#older").onclick = () => freeze(true, 1);
$("#newer").onclick = () => freeze(isFrozen, -1);
for (const button of document.querySelectorAll(".close"))
  button.onclick = () => {
    wantsSide = false;
    watch(main.edge, null);
  };

const KEYS = {
  " ": $("#freeze").onclick,
  ArrowLeft: $("#older").onclick,
  ArrowRight: $("#newer").onclick,
  Escape: () => image.clearMarks(),
};
addEventListener("keydown", (event) => {
  const isTheirs = event.target.matches("input, select, button:focus-visible") && event.key !== "Escape";
  if (isTheirs || event.altKey || event.ctrlKey || event.metaKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});
// A button that was clicked gives the keys back.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

// The token is in a cookie by now, and need not stay in sight.
history.replaceState(null, "", location.pathname);
setInterval(showStatus, 250);
for (;;) {
  const restS = await poll().catch(reportError);
  await sleep(Math.max(POLL_S, restS ?? 0));
  await new Promise(requestAnimationFrame);
}
