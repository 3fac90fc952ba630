/* The image cut into tiles, and each leg's delays and weights over each tile. The pixels of a tile
 * read one short window of every trace, and the tables say where it lies. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TILES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TILES_CUH

#include "kernels/das/cuda/das_scene.cuh"

namespace sono_das
{

/* Each bit of a pixel's place in its tile steps along one axis. The low bits are those that change
 * the delay least, so that a warp's reads lie close together, in different banks. */
struct tiling {
    unsigned n_pixels; /* in a tile: a power of two */
    unsigned bits[3];  /* of the place, for x, y and z */
    unsigned size[3], count[3];
};

__host__ __device__ inline size_t count_tiles(const tiling &t)
{
    return size_t(t.count[0]) * t.count[1] * t.count[2];
}

/* Where a leg's delays lie over those pixels of a tile that it gives any weight. The
 * transmits of a quarter share `first` and `reach`. */
struct span {
    int first;       /* sample */
    int reach;       /* from there to the last delay, in REACH_STEPS a sample; -1 = no such pixel */
    float phase_rad; /* at `first` */
};
constexpr int REACH_STEPS = 16;

/* How many samples a transmit's and a receiver's spans cover together. */
__host__ __device__ inline int window_length(int reach, int other_reach)
{
    return unsigned(reach + other_reach) / REACH_STEPS + 1;
}

/* The pixel at a place takes a quarter's transmits from this one on, and finds their terms stored
 * in that order. Shared memory serves 128 bytes at a time, so as many lanes as that has knots may
 * share a transmit. */
__host__ __device__ inline unsigned rotation_at(unsigned place, unsigned piece_bytes)
{
    return place / (piece_bytes < 16 ? 4 : 2) % QUARTER;
}

/* The transmit legs, or the receive legs. */
struct leg_table {
    span *spans;     /* [tile][leg] */
    float *terms;    /* [tile][leg][plane][place]: delays from span.first, then any weights */
    unsigned n_legs; /* transmits are padded to whole bundles, with legs of no weight */
    unsigned n_planes;
};

constexpr uint32_t NO_PIXEL = UINT32_MAX;

struct tile_tables {
    tiling tiles;
    uint32_t *pixels; /* [tile][place]: the index in the image, or NO_PIXEL */
    leg_table transmit, receive;
    int longest_window;
    int first_sample, end_sample; /* every window lies between them; equal if there is none */
};

/* Picks a tile's shape from the delays at a few places, which also give a guess at the longest
 * window. */
tiling choose_tiling(double *window_guess, const sono_das_problem *problem, unsigned n_pixels);

size_t tile_tables_bytes(const sono_das_problem *problem, const tiling &tiles);

/* `problem` has host pointers and `scene` device pointers. */
sono_status tile_tables_create(tile_tables *out, const sono_das_problem *problem,
                               const sono_das_problem *scene, const tiling &tiles,
                               unsigned piece_bytes, sono_error *err);
void tile_tables_destroy(tile_tables *tables);

} // namespace sono_das

#endif
