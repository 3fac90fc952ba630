// A canvas with a box in it that has axes. u runs across the box, and v down it or up it.

import { theme } from "./dom.js";
import { ticks } from "./numbers.js";

export class Plot {
  box = { x: 0, y: 0, width: 0, height: 0 };
  view = { u: [0, 1], v: [0, 1] }; // [left, right] and [top, bottom]

  constructor(canvas, redraw) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d", { alpha: false });
    this.width = this.height = 0;
    new ResizeObserver(([{ contentRect }]) => {
      ({ width: this.width, height: this.height } = contentRect);
      redraw();
    }).observe(canvas);
  }

  clear() {
    const { canvas, pen } = this;
    const [width, height] = [this.width, this.height].map((n) => Math.round(n * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = theme.font;
    pen.fillStyle = theme.panel;
    pen.fillRect(0, 0, this.width + 1, this.height + 1);
  }

  // Places the box within margins [top, right, bottom, left]. False if there is no room.
  arrange(view, [top, right, bottom, left], hasTrueAspect = false) {
    const room = [this.width - left - right, this.height - top - bottom];
    const spans = [view.u, view.v].map(([from, to]) => Math.abs(to - from));
    const scale = Math.min(room[0] / spans[0], room[1] / spans[1]);
    const [width, height] = (hasTrueAspect ? spans.map((span) => span * scale) : room).map((n) =>
      Math.max(1, Math.round(n)),
    );
    const [x, y] = [left + (room[0] - width) / 2, top + (room[1] - height) / 2].map(Math.round);
    Object.assign(this, { view, box: { x, y, width, height } });
    return room[0] > 8 && room[1] > 8;
  }

  x(u) {
    const [left, right] = this.view.u;
    return this.box.x + ((u - left) / (right - left)) * this.box.width;
  }

  y(v) {
    const [top, bottom] = this.view.v;
    return this.box.y + ((v - top) / (bottom - top)) * this.box.height;
  }

  // [u, v] of a place on the canvas.
  at(x, y) {
    const { u, v } = this.view;
    return [
      u[0] + ((x - this.box.x) / this.box.width) * (u[1] - u[0]),
      v[0] + ((y - this.box.y) / this.box.height) * (v[1] - v[0]),
    ];
  }

  contains(x, y) {
    const { box } = this;
    return x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height;
  }

  inside(draw) {
    const { pen, box } = this;
    pen.save();
    pen.beginPath();
    pen.rect(box.x, box.y, box.width, box.height);
    pen.clip();
    draw();
    pen.restore();
  }

  text(text, x, y, align = "center", colour = theme.dim) {
    Object.assign(this.pen, { textAlign: align, textBaseline: "middle", fillStyle: colour });
    this.pen.fillText(text, x, y);
  }

  // Through [u, v] places; one that is not finite leaves a gap.
  line(places, colour, { width = 1, dashes = [] } = {}) {
    const { pen } = this;
    let isDown = false;
    pen.beginPath();
    for (const [u, v] of places) {
      const isFinite = Number.isFinite(u + v);
      if (isFinite) pen[isDown ? "lineTo" : "moveTo"](this.x(u), this.y(v));
      isDown = isFinite;
    }
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    pen.setLineDash(dashes);
    pen.stroke();
    pen.setLineDash([]);
  }

  ring([u, v], radius, colour) {
    this.pen.beginPath();
    this.pen.arc(this.x(u), this.y(v), radius, 0, 2 * Math.PI);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: 1.5 });
    this.pen.stroke();
  }

  #rule(x, y, width, height, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(Math.floor(x), Math.floor(y), width, height);
  }

  axes(uTitle, vTitle, hasGrid = false) {
    const { pen, box, view } = this;
    const bottom = box.y + box.height;
    const along = (ends, nMost) => ticks(Math.min(...ends), Math.max(...ends), nMost);
    for (const { value, text } of along(view.u, box.width / 42)) {
      if (hasGrid) this.#rule(this.x(value), box.y, 1, box.height, theme.grid);
      this.#rule(this.x(value), bottom + 1, 1, 4, theme.dim);
      this.text(text, this.x(value), bottom + 14);
    }
    for (const { value, text } of along(view.v, box.height / (hasGrid ? 22 : 40))) {
      if (hasGrid) this.#rule(box.x, this.y(value), box.width, 1, theme.grid);
      this.#rule(box.x - 5, this.y(value), 4, 1, theme.dim);
      this.text(text, box.x - 8, this.y(value), "right");
    }
    Object.assign(pen, { strokeStyle: theme.line, lineWidth: 1 });
    pen.strokeRect(box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);
    this.text(uTitle, box.x + box.width / 2, bottom + 28);
    if (vTitle) this.upright(vTitle, box.x - 44, box.y + box.height / 2);
  }

  upright(text, x, y) {
    this.pen.save();
    this.pen.translate(x, y);
    this.pen.rotate(-Math.PI / 2);
    this.text(text, 0, 0);
    this.pen.restore();
  }
}
