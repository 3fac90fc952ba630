// The colours of shades 0 to 255, as RGBA words. Those of flow are the same in `image`'s pictures
// (render/palette.c).

// Evenly through the colours, from shade `first` on. Shades before that are transparent.
function ramp(colours, first = 0) {
  const bytes = new Uint8ClampedArray(4 * 256).fill(255, 4 * first);
  for (let shade = first; shade < 256; shade++) {
    const place = ((shade - first) / (255 - first)) * (colours.length - 1);
    const below = Math.min(Math.floor(place), colours.length - 2);
    for (let part = 0; part < 3; part++) {
      const [from, to] = [0, 1].map((i) => (colours[below + i] >> (16 - 8 * part)) & 255);
      bytes[4 * shade + part] = from + (place - below) * (to - from);
    }
  }
  return new Uint32Array(bytes.buffer);
}

const HOT = [0x000000, 0x8c0a00, 0xf04800, 0xffc020, 0xffffe0];

export const PALETTES = {
  grey: ramp([0x000000, 0xffffff]),
  ember: ramp([0x000000, 0x40104f, 0xb5304a, 0xf6902a, 0xfffbd8]),
  ice: ramp([0x000000, 0x132f66, 0x1c7fae, 0x6fd3d6, 0xffffff]),
  hot: ramp(HOT),
};
export const SIGNED_PALETTE = ramp([0xc4ecff, 0x2c86d8, 0x000000, 0xdc5a3c, 0xffe2cc]);

// These keep a shade for where no flow is shown.
export const GAP = 0;
export const FLOW_POWER_PALETTE = ramp(HOT.slice(1), GAP + 1);
export const VELOCITY_PALETTE = ramp(
  [0x90f0ff, 0x2090ff, 0x1038d0, 0x000000, 0xd01408, 0xff7010, 0xffe060],
  GAP + 1,
);
export const SPEED_PALETTE = ramp([0x3050e0, 0x20b0f0, 0x40e090, 0xd0e830, 0xff9820, 0xf03020], GAP + 1);
