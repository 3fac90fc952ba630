/* Short-lag spatial coherence on tensor cores, with the unit vectors rounded to half precision.
 * Reference: sono_delayed_method_ref.
 *
 * The coherences of all pairs are the Gram matrix of the channels. A tile is 8 channels in 4 rows,
 * and lane 4 c + r holds the real and imaginary parts of channel c in row r, which is how mma takes
 * both its operands. A pair's weight depends only on its lag, so products of tiles that lie equally
 * far apart add up in one accumulator. */
#ifndef SONO_KERNELS_DELAYED_CUDA_SLSC_HALF_CUH
#define SONO_KERNELS_DELAYED_CUDA_SLSC_HALF_CUH

#include <cuda_fp16.h>

#include "kernels/delayed/combine_lanes.h"

constexpr int TILE_CHANNELS = 8, TILE_ROWS = 4;

/* The accumulators that share each loading of a pair of tiles. */
constexpr int DISTANCES = 3;

/* A product of tiles holds lags up to this far below 0, and this far beyond the last that counts.
 */
constexpr int LAG_MARGIN = 2 * TILE_CHANNELS, LAG_OVERRUN = 48;

/* The weighted sum over the pairs of an even number of tiles, which zeros follow. */
LANE_CODE float correlate_tiles(const unsigned *tiles, int n_tiles, const float *lag_weights,
                                int n_lags)
{
    const int lane = lane_numbers();
    const float *weights = lag_weights + 2 * (lane % 4) - lane / 4;
    float total = 0;
#pragma unroll 1
    for (int apart = 0; apart * TILE_CHANNELS - LAG_MARGIN < n_lags; apart += DISTANCES) {
        float sums[DISTANCES][4] = {};
#pragma unroll 2
        for (int t = 0; t + apart < n_tiles; t += 2) {
            const unsigned *own = tiles + t * LANES + lane;
#pragma unroll
            for (int d = 0; d < DISTANCES; d++)
                asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                             "{%4, %5}, {%6}, {%0, %1, %2, %3};"
                             : "+f"(sums[d][0]), "+f"(sums[d][1]), "+f"(sums[d][2]),
                               "+f"(sums[d][3])
                             : "r"(own[0]), "r"(own[LANES]), "r"(own[(apart + d) * LANES]));
        }
#pragma unroll
        for (int d = 0; d < DISTANCES; d++)
#pragma unroll
            for (int k = 0; k < 4; k++)
                total += sums[d][k] * weights[(apart + d - k / 2) * TILE_CHANNELS + k % 2];
    }
    return total;
}

LANE_CODE float squared(vc v) { return v.re * v.re + v.im * v.im; }

LANE_CODE unsigned in_half(vc v, float scale)
{
    const __half2 pair = __floats2half2_rn(v.re * scale, v.im * scale);
    return *(const unsigned *)&pair;
}

/* Fills the tiles of four rows with unit vectors. The first four find each channel's scale. */
LANE_CODE void fill_tiles(uint4 *tiles, float *scales, const aperture *a, int row,
                          float inverse_peak)
{
#pragma unroll 1
    for (int i = 0; i < a->n; i += LANES) {
        vc v[TILE_ROWS];
        float energy = (float)SONO_SLSC_FLOOR;
#pragma unroll
        for (int r = 0; r < TILE_ROWS; r++) {
            v[r] = read_channels(a, min(row + r, a->last_row), i,
                                 row + r <= a->last_row ? inverse_peak : 0);
            energy += squared(v[r]);
        }
        if (row == a->first_row) {
#pragma unroll 1
            for (int later = row + TILE_ROWS; later <= a->last_row; later++)
                energy += squared(read_channels(a, later, i, inverse_peak));
            store(scales + i, rsqrtf(energy));
        }
        const float scale = load(scales + i);
        tiles[i + lane_numbers()] = {in_half(v[0], scale), in_half(v[1], scale),
                                     in_half(v[2], scale), in_half(v[3], scale)};
    }
}

LANE_CODE scalar short_lag_coherence_in_half(aperture *a, const sono_delayed_options *o)
{
    const int n_lags = sono_max_lag(o, a->n);
    const int n_tiles = (a->n + 2 * TILE_CHANNELS - 1) / (2 * TILE_CHANNELS) * 2;
    const float peak = find_peak(a);
    if (a->n < 2 || peak < (float)SONO_LEAST_CHANNEL)
        return {0, 0};
    float *scales = take_floats(a, a->n_padded);
    uint4 *tiles = (uint4 *)take_floats(a, TILE_ROWS * (a->n_padded + LANES));
    float *lag_weights = take_floats(a, LAG_MARGIN + n_lags + LAG_OVERRUN) + LAG_MARGIN;
    tiles[(a->n + LANES - 1) / LANES * LANES + lane_numbers()] = {0, 0, 0, 0};
#pragma unroll 1
    for (int lag = lane_numbers() - LAG_MARGIN; lag < n_lags + LAG_OVERRUN; lag += LANES)
        lag_weights[lag] = lag > 0 && lag <= n_lags ? __fdividef(1, float(a->n - lag)) : 0;
    float total = 0;
#pragma unroll 1
    for (int row = a->first_row; row <= a->last_row; row += TILE_ROWS) {
        fill_tiles(tiles, scales, a, row, 1 / peak);
        sync_lanes();
        total += correlate_tiles((const unsigned *)tiles, n_tiles, lag_weights, n_lags);
        sync_lanes();
    }
    const float mean = sum_lanes(total) / (float)n_lags;
    return {mean < 0 ? 0 : mean, 0};
}

#endif
