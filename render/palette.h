/* Colour maps. */
#ifndef SONO_RENDER_PALETTE_H
#define SONO_RENDER_PALETTE_H

#include "base/common.h"

enum { SONO_N_SHADES = 256 };

typedef enum {
    SONO_PALETTE_AUTO,
    SONO_PALETTE_GRAY,
    SONO_PALETTE_GRAY_REVERSED,
    SONO_PALETTE_HOT,
    SONO_PALETTE_DOPPLER,
    SONO_PALETTE_RAINBOW,
    SONO_PALETTE_JET,
    SONO_PALETTE_VIRIDIS,
    SONO_PALETTE_INFERNO,
    SONO_PALETTE_COOLWARM,
    SONO_PALETTE_HOT_OVER_GRAY, /* It has no name, and no black that could pass for B-mode. */
} sono_palette_id;

extern const char *const sono_palette_names[]; /* NULL-terminated */

/* Gives each shade its red, green and blue. */
void sono_palette_fill(uint8_t colours[SONO_N_SHADES][3], sono_palette_id id);

#endif
