/* Delay and sum in which each pixel reads just its own two samples of a trace. It needs no tensor
 * cores, and a coarse grid costs little more than a fine one.
 *
 * Receivers are taken in groups of eight neighbours, and a row is one transmit's traces in a group.
 * A line is one sample of a row: 128 bytes, with a 16-byte slot for each receiver. A slot holds a
 * chunk of frames, which is four in half precision or 16-bit integers, or two in float32. Shared
 * memory serves 128 bytes at a time, so if neighbouring lanes take the receivers in different
 * orders they never share a bank, wherever in the record they read.
 *
 * With fewer frames, a row is a set of two or four neighbouring transmits, which share each slot.
 * The lanes then take those in different orders too. The last chunk of a longer batch has copies of
 * its frames where others are missing, for the same purpose.
 *
 * The image is cut into patches, and a patch reads one window of each row. das_gather_tables.cu
 * shapes the patches and lists those windows, das_gather_pack.cu and das_tensor_pack_int16.cu make
 * the lines, and das_gather.cu sums them. */
#ifndef SONO_KERNELS_DAS_CUDA_GATHER_DAS_GATHER_CUH
#define SONO_KERNELS_DAS_CUDA_GATHER_DAS_GATHER_CUH

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_gather
{

using namespace das_tensor;

constexpr int MOST_THREADS = 512, MOST_THREAD_PIXELS = 2;

/* A delay is a word with its whole samples at the top and its fraction at the bottom. In a
 * transmit's delay the bits between are ones, which pass the carry on when the two are added. */
constexpr int FRACTION_BITS = 10, LINE_SHIFT = 20;
constexpr unsigned FRACTION_MASK = (1 << FRACTION_BITS) - 1;
constexpr unsigned CARRY_MASK = (1 << LINE_SHIFT) - 1 - FRACTION_MASK;

/* One leg at one pixel. The delay counts from the leg's first sample in the patch. */
struct alignas(8) term {
    unsigned delay;
    unsigned turn; /* a half2: weight * exp(j phase) */
};

/* A thread takes a group's receivers from this slot on, and finds their terms in that order. Those
 * that come after the last slot have a delay that is one line short, so that stepping on through
 * the slots reaches them. */
__device__ inline unsigned first_slot() { return threadIdx.x % GROUP_RECEIVERS; }

/* Likewise for the transmits of a set. */
__device__ inline unsigned first_in_set(unsigned set_transmits)
{
    return threadIdx.x / GROUP_RECEIVERS % set_transmits;
}

struct alignas(4) row_legs {
    uint16_t group, set;
};

struct alignas(8) row_window {
    unsigned first_line; /* in a chunk's lines */
    unsigned n_bytes;
};

/* Axes are in the order x, y, z. */
struct patching {
    unsigned count[3], size[3], n_patches[3];
    unsigned n_threads, thread_pixels;
};

__host__ __device__ inline size_t count_patches(const patching &p)
{
    return (size_t)p.n_patches[0] * p.n_patches[1] * p.n_patches[2];
}

struct patch_tables {
    patching patches;
    unsigned n_pixels, n_sets, n_groups, n_rows;
    int *pixels;         /* [patch][pixel][thread]: its place in the image, or -1 */
    term *sent;          /* [patch][set][step through it][thread][pixel] */
    term *heard;         /* [patch][group][step through the slots][thread][pixel] */
    unsigned *n_live;    /* [patch]: the rows that it reads, which come first in the next two */
    row_legs *legs;      /* [patch][row] */
    row_window *windows; /* [patch][row] */
    unsigned longest_lines;
};

/* The rows that have a trace, in host memory. */
struct row_list {
    size_t count, n_groups, n_sets;
    unsigned set_transmits;
    int *transmits;        /* [set][transmit]; -1 = none */
    int *receivers;        /* [group][slot]; -1 = none */
    row_legs *legs;        /* [row] */
    trace_source *sources; /* [row][slot][transmit] */
};

inline size_t count_most_rows(const sono_das_problem *p, unsigned set_transmits)
{
    return sono_ceil_div(p->n_receivers, GROUP_RECEIVERS) *
           sono_ceil_div(p->n_transmits, set_transmits);
}

sono_status row_list_create(row_list *out, const sono_das_problem *problem, unsigned set_transmits,
                            sono_error *err);
void row_list_destroy(row_list *rows);

struct window_guess {
    double mean, longest; /* in lines */
};

/* Sets all but the threads. */
patching choose_patching(window_guess *lines, const sono_das_problem *problem, const slopes &seen,
                         unsigned n_pixels);

size_t patch_tables_bytes(const sono_das_problem *problem, const patching &patches,
                          unsigned set_transmits);

/* Also settles which lines `frames` holds. If a window is longer than most_lines, it stops with
 * longest_lines set. */
sono_status patch_tables_create(patch_tables *out, packed_frames *frames,
                                const sono_das_problem *problem, const patching &patches,
                                const row_list &rows, unsigned most_lines, sono_error *err);
void patch_tables_destroy(patch_tables *tables);

/* Lines are made in frames->order, for a multiple of block_chunks. */
size_t lines_bytes(const sono_das_problem *problem, sample_order order, unsigned set_transmits,
                   unsigned block_chunks, unsigned most_lines);
sono_status lines_create(packed_frames *frames, const sono_das_problem *problem,
                         const row_list &rows, unsigned block_chunks, bool has_mma,
                         sono_error *err);

/* What a kernel that sums is given. */
struct gather_job {
    patch_tables tables;
    packed_frames frames;
    float2 *out;
    unsigned n_frames;
    unsigned n_buffers;  /* in shared memory, each for one window in all the chunks of a block */
    unsigned n_together; /* a patch's blocks that are started together, and share its tables */
    unsigned first_block, n_blocks; /* along grid.x, which may take several launches */
    unsigned n_shares; /* of a patch's rows; with more than one, blocks add to the image */
};

} // namespace das_gather

#endif
