// Small pictures beside an image, on its scale: a volume's other planes and its projection, or all
// the views of a part.

import { theme } from "./dom.js";
import { AXIS_NAMES, PLANES, geometryOf } from "./geometry.js";
import { drawOutline } from "./marks.js";
import { fixed } from "./numbers.js";
import { Plot } from "./plot.js";
import { Raster } from "./raster.js";
import { addSpeeds } from "./scale.js";

const [GAP, TITLE] = [8, 18];
const ARRAYS = ["values", "flow", "second", "third", "slices"];

const aspectOf = ({ shape: { bounds } }) => (bounds.u[1] - bounds.u[0]) / (bounds.v[1] - bounds.v[0]);

export const hasViews = ({ format }) => format.axes[0] === "view";

export class Gallery {
  onPress = () => {}; // with the tile, and the index of the value under the pointer or -1

  #tiles = []; // each has `frame`, `geometry` and `key`, and `box` once it is drawn
  #raster = new Raster();

  constructor(canvas, redraw) {
    this.plot = new Plot(canvas, redraw);
    canvas.onpointerdown = canvas.onpointermove = (event) => event.buttons & 1 && this.#press(event);
  }

  #press({ offsetX, offsetY }) {
    const { plot } = this;
    for (const tile of this.#tiles.filter(({ box }) => box)) {
      Object.assign(plot, { box: tile.box, view: tile.geometry.shape.bounds });
      if (plot.contains(offsetX, offsetY)) return this.onPress(tile, tile.geometry.shape.find(...plot.at(offsetX, offsetY)));
    }
  }

  // A list's points are those of the main picture, whose geometry its tiles share.
  learn(frame, mainGeometry) {
    this.#tiles = (frame.tiles ?? []).map((told, i) => {
      const arrays = Object.fromEntries(ARRAYS.map((name) => [name, frame[name + i]]));
      const own = addSpeeds({ ...frame, components: null, ...told, ...arrays });
      const key = JSON.stringify([frame.format.grid, told.steps, told.normal]);
      const kept = this.#tiles[i]?.key === key && this.#tiles[i].geometry;
      return { frame: own, key, geometry: frame.format.n_points ? mainGeometry : kept || geometryOf(own) };
    });
    this.plot.canvas.hidden = !this.#tiles.length;
    this.plot.canvas.classList.toggle("has-views", hasViews(frame));
  }

  #titleOf({ frame, geometry }) {
    const { format, transmit, normal, slice } = frame;
    if (hasViews(frame)) return String(format.coordinates?.view?.values?.[transmit] ?? `view ${transmit}`);
    if (frame.is_projection) return `maximum along ${AXIS_NAMES[normal]}`;
    return `${PLANES[normal]} at ${AXIS_NAMES[normal]} ${fixed(geometry.axes[normal].at(slice), 2)} mm`;
  }

  // The rows and columns that make the pictures largest.
  #chooseCells() {
    const n = this.#tiles.length;
    const aspect = aspectOf(this.#tiles[0].geometry);
    const choices = Array.from({ length: n }, (_, i) => {
      const [nColumns, nRows] = [i + 1, Math.ceil(n / (i + 1))];
      const [width, height] = [(this.plot.width - GAP) / nColumns, (this.plot.height - GAP) / nRows];
      return { nColumns, nRows, width, height, size: Math.min(width - GAP, (height - TITLE) * aspect) };
    });
    const best = choices.reduce((a, b) => (b.size > a.size ? b : a));
    const isAlike = hasViews(this.#tiles[0].frame);
    return isAlike ? { ...best, height: Math.min(best.height, best.size / aspect + TITLE + GAP) } : best;
  }

  // `drawOver(plot, tile)` adds marks to a tile, and `chosen` is the view in the main picture.
  draw(layers, chosen, drawOver) {
    const { plot } = this;
    if (!this.#tiles.length || !plot.width) return;
    plot.clear();
    const { nColumns, nRows, width, height } = this.#chooseCells();
    this.#tiles.forEach((tile, i) => {
      const { frame, geometry } = tile;
      const left = GAP + (i % nColumns) * width;
      const top = (plot.height - nRows * height) / 2 + Math.floor(i / nColumns) * height;
      const margins = [top + TITLE, plot.width - left - width + GAP, plot.height - top - height, left];
      if (!plot.arrange(geometry.shape.bounds, margins, true)) return;
      const box = (tile.box = plot.box);
      plot.inside(() => {
        [frame.values, frame.flow].forEach((values, k) => {
          if (!values) return;
          const shades = new Uint8ClampedArray(values.length);
          layers[k].scale.paintGround(plot);
          layers[k].scale.shade(shades, values);
          geometry.shape.paint(plot, this.#raster, shades, layers[k].scale);
        });
        drawOutline(plot, geometry, frame);
        drawOver(plot, tile);
      });
      const isChosen = hasViews(frame) && frame.transmit === chosen;
      Object.assign(plot.pen, { strokeStyle: isChosen ? theme.mark : theme.line, lineWidth: 1 });
      plot.pen.strokeRect(box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);
      const x = hasViews(frame) ? box.x : left;
      plot.text(this.#titleOf(tile), x, box.y - 8, "left", isChosen ? theme.mark : theme.dim);
    });
  }
}
