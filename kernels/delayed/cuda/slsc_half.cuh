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

/* This lane's value of a tile, or 0 outside the aperture and its rows. */
LANE_CODE float2 read_tile(const aperture *a, int first_row, int tile)
{
    const int row = first_row + lane_numbers() % TILE_ROWS;
    const int i = tile * TILE_CHANNELS + lane_numbers() / TILE_ROWS;
    if (row > a->last_row || i >= a->n)
        return {0, 0};
    const float *from = a->scratch + row * a->row_step + a->channels[i];
    return {__ldg(from), __ldg(from + a->n_padded)};
}

LANE_CODE float squared(float2 v, float scale)
{
    return (v.x * scale) * (v.x * scale) + (v.y * scale) * (v.y * scale);
}

/* The weighted sum over the pairs of the tiles, of which there is an even number. */
LANE_CODE float correlate_tiles(const unsigned *tiles, int n_tiles, int n, int n_lags)
{
    const int lane = lane_numbers();
    float total = 0;
    for (int apart = 0; (apart - 2) * TILE_CHANNELS < n_lags; apart++) {
        float sums[4] = {0, 0, 0, 0};
#pragma unroll 4
        for (int t = 0; t + apart < n_tiles; t += 2)
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, "
                         "%5}, {%6}, {%0, %1, %2, %3};"
                         : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                         : "r"(tiles[t * LANES + lane]), "r"(tiles[(t + 1) * LANES + lane]),
                           "r"(tiles[(t + apart) * LANES + lane]));
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const int lag = (apart - k / 2) * TILE_CHANNELS + 2 * (lane % 4) + k % 2 - lane / 4;
            total += lag > 0 && lag <= n_lags ? __fdividef(sums[k], float(n - lag)) : 0;
        }
    }
    return total;
}

LANE_CODE scalar short_lag_coherence_in_half(aperture *a, const sono_delayed_options *o)
{
    const int lane = lane_numbers(), n_lags = sono_max_lag(o, a->n);
    const int n_tiles = (a->n + 2 * TILE_CHANNELS - 1) / (2 * TILE_CHANNELS) * 2;
    const float peak = find_peak(a), inverse = 1 / peak;
    if (a->n < 2 || peak < (float)SONO_LEAST_CHANNEL)
        return {0, 0};
    float *scales = take_floats(a, a->n_padded);
    unsigned *tiles = (unsigned *)take_floats(a, TILE_ROWS * a->n_padded);
    float total = 0;
    for (int row = a->first_row; row <= a->last_row; row += TILE_ROWS) {
#pragma unroll 2
        for (int t = 0; t < n_tiles; t++) {
            const float2 v = read_tile(a, row, t);
            float *kept = scales + t * TILE_CHANNELS + lane / TILE_ROWS, scale;
            if (row == a->first_row) {
                float energy = squared(v, inverse);
#pragma unroll 1
                for (int later = row + TILE_ROWS; later <= a->last_row; later += TILE_ROWS)
                    energy += squared(read_tile(a, later, t), inverse);
                energy += __shfl_xor_sync(~0u, energy, 1);
                energy += __shfl_xor_sync(~0u, energy, 2);
                scale = rsqrtf(energy + (float)SONO_SLSC_FLOOR) * inverse;
                if (lane % TILE_ROWS == 0)
                    *kept = scale;
            } else {
                scale = *kept;
            }
            const __half2 unit = __floats2half2_rn(v.x * scale, v.y * scale);
            tiles[t * LANES + lane] = *(const unsigned *)&unit;
        }
        sync_lanes();
        total += correlate_tiles(tiles, n_tiles, a->n, n_lags);
    }
    const float mean = sum_lanes(total) / (float)n_lags;
    return {mean < 0 ? 0 : mean, 0};
}

#endif
