/* A sono_gram_kernel for vectors of VECTOR_BYTES. Pixels are turned so that frames lie across the
 * lanes, and each adds its outer product to a tile of the matrix that registers hold. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/flow/flow_unit.h"

typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8)));

enum {
    PANEL = SONO_BASIS_UNIT, /* frames side by side */
    TILE_COLUMNS = VECTOR_BYTES / sizeof(double),
    TILE_ROWS = VECTOR_BYTES == 64 ? 8 : 4, /* AVX-512 has twice the registers */
};

typedef double panel[SONO_GRAM_PIXELS][2][PANEL];

static void turn_pixels(panel *panels, const float *in, size_t n_frames, size_t n_pixels, size_t n)
{
    for (size_t f = 0; f < n_frames; f++, in += 2 * n_pixels) {
        float finite[2 * SONO_GRAM_PIXELS];
        for (size_t i = 0; i < 2 * n; i++)
            finite[i] = fabsf(in[i]) <= FLT_MAX ? in[i] : 0;
        for (size_t p = 0; p < n; p++)
            for (size_t part = 0; part < 2; part++)
                panels[f / PANEL][p][part][f % PANEL] = finite[2 * p + part];
    }
}

static void add_tile(double *sums, size_t pitch, panel *panels, size_t f, size_t g, size_t n)
{
    doubles real[TILE_ROWS] = {0}, imaginary[TILE_ROWS] = {0};
    const double *row = &panels[f / PANEL][0][0][f % PANEL];
    const double *column = &panels[g / PANEL][0][0][g % PANEL];
    for (size_t p = 0; p < n; p++, row += 2 * PANEL, column += 2 * PANEL) {
        doubles c = *(const doubles *)column, d = *(const doubles *)(column + PANEL);
        for (size_t r = 0; r < TILE_ROWS; r++) {
            real[r] = real[r] + row[r] * c + row[PANEL + r] * d;
            imaginary[r] = imaginary[r] + row[PANEL + r] * c - row[r] * d;
        }
    }
    for (size_t r = 0; r < TILE_ROWS; r++) {
        *(doubles *)&sums[2 * (f + r) * pitch + g] += real[r];
        *(doubles *)&sums[(2 * (f + r) + 1) * pitch + g] += imaginary[r];
    }
}

static void gram(double *sums, double *scratch, const float *in, size_t n_frames, size_t n_pixels,
                 size_t first, size_t end)
{
    size_t pitch = sono_basis_padded(n_frames);
    panel *panels = memset(scratch, 0, pitch / PANEL * sizeof(panel));
    memset(sums, 0, 2 * pitch * pitch * sizeof *sums);
    for (; first < end; first += SONO_GRAM_PIXELS) {
        size_t n = SONO_MIN(end - first, (size_t)SONO_GRAM_PIXELS);
        turn_pixels(panels, in + 2 * first, n_frames, n_pixels, n);
        for (size_t f = 0; f < n_frames; f += TILE_ROWS)
            for (size_t g = 0; g < f + TILE_ROWS; g += TILE_COLUMNS)
                add_tile(sums, pitch, panels, f, g, n);
    }
}
