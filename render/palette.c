#include "render/palette.h"

#include <math.h>

const char *const sono_palette_names[] = {"auto",    "gray",     "gray_r", "hot",
                                          "doppler", "rainbow",  "jet",    "viridis",
                                          "inferno", "coolwarm", NULL};

/* The viewer's are the same (tools/viewer/page/palettes.js). */
static const uint32_t gray[] = {0x000000, 0xffffff}, gray_reversed[] = {0xffffff, 0x000000};
static const uint32_t hot[] = {0x000000, 0x8c0a00, 0xf04800, 0xffc020, 0xffffe0};
static const uint32_t doppler[] = {0x90f0ff, 0x2090ff, 0x1038d0, 0x000000,
                                   0xd01408, 0xff7010, 0xffe060};
static const uint32_t rainbow[] = {0x3050e0, 0x20b0f0, 0x40e090, 0xd0e830, 0xff9820, 0xf03020};
static const uint32_t jet[] = {0x000080, 0x0000ff, 0x0080ff, 0x00ffff, 0x80ff80,
                               0xffff00, 0xff8000, 0xff0000, 0x800000};

/* Samples of the maps by Stefan van der Walt, Nathaniel Smith and Eric Firing (CC0), and of Kenneth
 * Moreland's. */
static const uint32_t viridis[] = {0x440154, 0x48186a, 0x472d7b, 0x424086, 0x3b528b, 0x33638d,
                                   0x2c728e, 0x26828e, 0x21918c, 0x1fa088, 0x28ae80, 0x3fbc73,
                                   0x5ec962, 0x84d44b, 0xaddc30, 0xd8e219, 0xfde725};
static const uint32_t inferno[] = {0x000004, 0x0b0724, 0x210c4a, 0x3d0965, 0x57106e, 0x71196e,
                                   0x8a226a, 0xa32c61, 0xbc3754, 0xd24644, 0xe45a31, 0xf1731d,
                                   0xf98e09, 0xfcac11, 0xf9cb35, 0xf2ea69, 0xfcffa4};
static const uint32_t coolwarm[] = {0x3b4cc0, 0x4e68d8, 0x6282ea, 0x779af7, 0x8db0fe, 0xa3c2fe,
                                    0xb9d0f9, 0xccd9ed, 0xdddcdc, 0xecd3c5, 0xf5c4ac, 0xf7b093,
                                    0xf4987a, 0xeb7d62, 0xdd5f4b, 0xca3b37, 0xb40426};

static const struct {
    const uint32_t *stops;
    size_t n_stops;
} palettes[] = {
    [SONO_PALETTE_GRAY] = {gray, SONO_COUNT(gray)},
    [SONO_PALETTE_GRAY_REVERSED] = {gray_reversed, SONO_COUNT(gray_reversed)},
    [SONO_PALETTE_HOT] = {hot, SONO_COUNT(hot)},
    [SONO_PALETTE_DOPPLER] = {doppler, SONO_COUNT(doppler)},
    [SONO_PALETTE_RAINBOW] = {rainbow, SONO_COUNT(rainbow)},
    [SONO_PALETTE_JET] = {jet, SONO_COUNT(jet)},
    [SONO_PALETTE_VIRIDIS] = {viridis, SONO_COUNT(viridis)},
    [SONO_PALETTE_INFERNO] = {inferno, SONO_COUNT(inferno)},
    [SONO_PALETTE_COOLWARM] = {coolwarm, SONO_COUNT(coolwarm)},
    [SONO_PALETTE_HOT_OVER_GRAY] = {hot + 1, SONO_COUNT(hot) - 1},
};

/* Interpolates the shades evenly between the stops. */
void sono_palette_fill(uint8_t colours[SONO_N_SHADES][3], sono_palette_id id)
{
    const uint32_t *stops = palettes[id].stops;
    size_t n_stops = palettes[id].n_stops;
    for (size_t shade = 0; shade < SONO_N_SHADES; shade++) {
        double place = (double)(shade * (n_stops - 1)) / (SONO_N_SHADES - 1);
        size_t below = SONO_MIN((size_t)place, n_stops - 2);
        for (int part = 0; part < 3; part++) {
            double from = stops[below] >> (16 - 8 * part) & 255;
            double to = stops[below + 1] >> (16 - 8 * part) & 255;
            colours[shade][part] = (uint8_t)lround(from + (place - (double)below) * (to - from));
        }
    }
}
