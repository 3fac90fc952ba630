// Pixels as RGBA words, on a canvas that is off the screen.

export class Raster {
  #canvas = document.createElement("canvas");
  #pen = this.#canvas.getContext("2d");
  #image = null;

  // The words to fill, row by row.
  begin(width, height) {
    if (this.#image?.width !== width || this.#image.height !== height) {
      Object.assign(this.#canvas, { width, height });
      this.#image = new ImageData(width, height);
    }
    return new Uint32Array(this.#image.data.buffer);
  }

  end() {
    this.#pen.putImageData(this.#image, 0, 0);
    return this.#canvas;
  }
}
