/* The patches of das_sorted.cuh: which pixels each one has, and in which tiles. */
#include <stdlib.h>

#include "kernels/das/cuda/sorted/das_sorted.cuh"

namespace das_tensor
{

/* A pixel's key is its delay in eighths of a sample. The keys are kept in the partial images'
 * `places`, until halve_patches replaces them. */
constexpr int KEYS_PER_SAMPLE = 8, NOT_REACHED = INT_MIN;

constexpr int KEY_THREADS = 256, SORT_THREADS = 512, THREAD_BINS = 16;

__device__ static bool reaches(const leg_source &from, const int *order, window places,
                               sono_pixel at)
{
    for (int place = places.first; place <= places.last; place++)
        if (sono_leg_term(&from.legs[order[place]], at).weight != 0)
            return true;
    return false;
}

struct both_sources {
    leg_source of[2];
};

/* grid.y counts the subapertures. */
__global__ static void __launch_bounds__(KEY_THREADS)
    find_keys(int *keys, size_t n_pixels, const __grid_constant__ patch_legs legs,
              const __grid_constant__ both_sources from)
{
    const size_t pixel = (size_t)blockIdx.x * KEY_THREADS + threadIdx.x;
    if (pixel >= n_pixels)
        return;
    const sono_pixel at = sono_pixel_of(&from.of[0].grid, pixel);
    double delay = 0;
    bool is_reached = true;
#pragma unroll 1
    for (int of = TRANSMIT; of <= RECEIVE && is_reached; of++) {
        const window places = legs.subapertures[blockIdx.y].places[of];
        is_reached = reaches(from.of[of], legs.order[of], places, at);
        delay += middle_delay(from.of[of], legs.order[of], places, at);
    }
    keys[blockIdx.y * n_pixels + pixel] =
        is_reached ? (int)floor(delay * KEYS_PER_SAMPLE) : NOT_REACHED;
}

/* The first n_threads call `visit` with each pixel of column blockIdx.x and its key, in order. They
 * all make the same number of calls, and past the column's end the key is NOT_REACHED. */
template <class Visit>
__device__ static void walk_column(const columns &c, const int *keys, unsigned n_threads,
                                   Visit visit)
{
    const unsigned left = blockIdx.x % c.n_across[0] * c.size[0];
    const unsigned front = blockIdx.x / c.n_across[0] * c.size[1];
    const unsigned nx = min(c.size[0], c.count[0] - left), ny = min(c.size[1], c.count[1] - front);
    const unsigned n_pixels = nx * ny * c.count[2];
    for (unsigned i = threadIdx.x; i - threadIdx.x < n_pixels; i += n_threads) {
        const unsigned pixel =
            (i / nx / ny * c.count[1] + front + i / nx % ny) * c.count[0] + left + i % nx;
        visit(pixel, i < n_pixels ? keys[pixel] : NOT_REACHED);
    }
}

/* A counting sort, by a block for each column and subaperture. A subaperture's patches are numbered
 * level by level, so that those which are multiplied together read the same part of the record. */
__global__ static void __launch_bounds__(SORT_THREADS)
    sort_columns(int *pixels, const int *keys, size_t n_pixels, columns c)
{
    constexpr int N_BINS = SORT_THREADS * THREAD_BINS;
    __shared__ unsigned bins[N_BINS + 1], of_thread[SORT_THREADS];
    __shared__ window range;
    keys += blockIdx.y * n_pixels;
    const auto place_of = [&](unsigned rank) {
        const size_t level = (size_t)blockIdx.y * c.n_levels + rank / PATCH_PIXELS;
        return pixels + (level * gridDim.x + blockIdx.x) * PATCH_PIXELS + rank % PATCH_PIXELS;
    };
    for (unsigned rank = threadIdx.x; rank < c.n_levels * PATCH_PIXELS; rank += SORT_THREADS)
        *place_of(rank) = -1;
    unsigned *const my_bins = bins + threadIdx.x * THREAD_BINS;
    for (int i = 0; i < THREAD_BINS; i++)
        my_bins[i] = 0;
    if (threadIdx.x == 0) {
        range = empty_window();
        bins[N_BINS] = 0;
    }
    __syncthreads();
    window seen = empty_window();
    walk_column(c, keys, SORT_THREADS, [&](unsigned, int key) {
        seen = key == NOT_REACHED ? seen : join(seen, {key, key});
    });
    atomicMin(&range.first, seen.first);
    atomicMax(&range.last, seen.last);
    __syncthreads();
    if (range.first > range.last)
        return;
    const int least = range.first, bin_keys = (range.last - least) / N_BINS + 1;
    const auto bin_of = [&](int key) {
        return key == NOT_REACHED ? N_BINS : (key - least) / bin_keys;
    };
    walk_column(c, keys, SORT_THREADS,
                [&](unsigned, int key) { atomicAdd(&bins[bin_of(key)], 1); });
    __syncthreads();
    unsigned before = 0;
    for (int i = 0; i < THREAD_BINS; i++)
        before += my_bins[i];
    of_thread[threadIdx.x] = before;
    __syncthreads();
    before = 0;
    for (unsigned other = 0; other < threadIdx.x; other++)
        before += of_thread[other];
    for (int i = 0; i < THREAD_BINS; i++) {
        const unsigned count = my_bins[i];
        my_bins[i] = before;
        before += count;
    }
    __syncthreads();
    if (threadIdx.x >= sono_das::WARP)
        return;
    /* One warp keeps a bin's pixels in their order, so that every run rounds alike. */
    walk_column(c, keys, sono_das::WARP, [&](unsigned pixel, int key) {
        const unsigned alike = __match_any_sync(ALL_LANES, bin_of(key));
        const unsigned rank = bins[bin_of(key)] + __popc(alike & ((1u << threadIdx.x) - 1));
        __syncwarp();
        if (alike >> threadIdx.x == 1)
            bins[bin_of(key)] = rank + 1;
        __syncwarp();
        if (key != NOT_REACHED)
            *place_of(rank) = (int)pixel;
    });
}

/* A block for each patch. It replaces its pixels' keys by their places. */
__global__ static void __launch_bounds__(PATCH_PIXELS)
    halve_patches(int *pixels, int *keys, size_t n_pixels, const __grid_constant__ columns c)
{
    __shared__ int values[PATCH_PIXELS];
    const unsigned first = blockIdx.x * PATCH_PIXELS;
    const int pixel = pixels[first + threadIdx.x];
    int *const key = keys + blockIdx.x / count_patches(c) * n_pixels + max(pixel, 0);
    unsigned place = threadIdx.x;
    for (int round = 0; round < PATCH_BITS; round++) {
        const int value = pixel < 0                       ? INT_MAX
                          : c.halvings[round] == BY_DELAY ? *key
                          : c.halvings[round] == 0        ? pixel % c.count[0]
                                                          : pixel / c.count[0] % c.count[1];
        values[place] = value;
        __syncthreads();
        const unsigned length = PATCH_PIXELS >> round, start = place / length * length;
        unsigned rank = start;
        for (unsigned other = start; other < start + length; other++)
            rank += values[other] < value || (values[other] == value && other < place);
        place = rank;
        __syncthreads();
    }
    pixels[first + place] = pixel;
    if (pixel >= 0)
        *key = int(first + place);
}

static bool has_trace(const subaperture &s, const leg_orders &orders, const trace_list &traces,
                      size_t n_receivers)
{
    for (int i = s.places[TRANSMIT].first; i <= s.places[TRANSMIT].last; i++)
        for (int k = s.places[RECEIVE].first; k <= s.places[RECEIVE].last; k++)
            if (traces.trace_of[orders.of[TRANSMIT][i] * n_receivers + orders.of[RECEIVE][k]] >= 0)
                return true;
    return false;
}

/* Lists those that have a trace, or one if none has, and returns how many. */
static unsigned list_subapertures(subaperture *out, const sorted_layout &layout,
                                  const leg_orders &orders, const sono_das_problem *p,
                                  const trace_list &traces)
{
    unsigned count = 0;
    window sent = {0, -1}, heard;
    while (sent.last + 1 < (int)p->n_transmits) {
        sent = group_of(p, TRANSMIT, layout.n_halvings[TRANSMIT], sent.last + 1);
        for (heard.last = -1; heard.last + 1 < (int)p->n_receivers;) {
            heard = group_of(p, RECEIVE, layout.n_halvings[RECEIVE], heard.last + 1);
            out[count] = {{sent, heard}};
            count += has_trace(out[count], orders, traces, p->n_receivers);
        }
    }
    return SONO_MAX(count, 1);
}

static sono_status place_legs(patch_legs *out, unsigned *n_subapertures,
                              const sorted_layout &layout, const leg_orders &orders,
                              const sono_das_problem *p, const trace_list &traces, sono_error *err)
{
    out->n_patches = (unsigned)count_patches(layout.cut);
    out->most[TRANSMIT] = layout.most_legs[TRANSMIT];
    out->most[RECEIVE] = layout.most_legs[RECEIVE];
    SONO_TRY(make_array(&out->order[TRANSMIT], p->n_transmits, orders.of[TRANSMIT], err));
    SONO_TRY(make_array(&out->order[RECEIVE], p->n_receivers, orders.of[RECEIVE], err));
    subaperture *listed = (subaperture *)calloc(layout.n_subapertures, sizeof *listed);
    if (!listed)
        return sono_fail_memory(err);
    *n_subapertures = list_subapertures(listed, layout, orders, p, traces);
    const sono_status status = make_array(&out->subapertures, *n_subapertures, listed, err);
    free(listed);
    return status;
}

static sono_status sort_pixels(job *out, const columns &c, const patch_legs &legs,
                               const sono_das_problem *p, const sono_das_problem &scene,
                               sono_error *err)
{
    tables *g = &out->geometry;
    const size_t n_pixels = sono_grid_size(&p->grid);
    const unsigned n_subapertures = out->partial.n_subapertures;
    g->n_patches = (size_t)n_subapertures * legs.n_patches;
    SONO_TRY(make_array(&g->pixels, g->n_patches * PATCH_PIXELS, nullptr, err));
    SONO_TRY(make_array(&out->partial.places, n_subapertures * n_pixels, nullptr, err));
    int *const keys = out->partial.places;
    both_sources from;
    describe_legs(&from.of[TRANSMIT], &from.of[RECEIVE], p, scene, FULL_TURN);
    SONO_CUDA(launch(find_keys, dim3(sono_ceil_div(n_pixels, KEY_THREADS), n_subapertures),
                     KEY_THREADS, 0, false, cudaStreamPerThread, keys, n_pixels, legs, from));
    SONO_CUDA(launch(sort_columns, dim3(c.n_across[0] * c.n_across[1], n_subapertures),
                     SORT_THREADS, 0, false, cudaStreamPerThread, g->pixels, keys, n_pixels, c));
    SONO_CUDA(launch(halve_patches, g->n_patches, PATCH_PIXELS, 0, false, cudaStreamPerThread,
                     g->pixels, keys, n_pixels, c));
    return SONO_OK;
}

sono_status sorted_tables_create(job *out, const sorted_layout &layout, const leg_orders &orders,
                                 const sono_das_problem *problem, const sono_das_problem &scene,
                                 const trace_list &traces, sono_error *err)
{
    partial_images *partial = &out->partial;
    patch_legs legs = {};
    sono_status status =
        place_legs(&legs, &partial->n_subapertures, layout, orders, problem, traces, err);
    if (status == SONO_OK)
        status = sort_pixels(out, layout.cut, legs, problem, scene, err);
    if (status == SONO_OK)
        status = tabulate_legs(&out->geometry, problem, scene, legs, traces, err);
    free_array(legs.subapertures);
    free_array(legs.order[TRANSMIT]);
    free_array(legs.order[RECEIVE]);
    SONO_TRY(status);
    const double n_traces = double(layout.most_legs[TRANSMIT] * layout.most_legs[RECEIVE]);
    partial->are_floats = layout.has_float_images;
    partial->scale = partial->are_floats ? 1 : float(1 / (FULL_TURN * FULL_TURN * n_traces));
    return make_array(
        &partial->data,
        count_partial_items(out->geometry.n_patches, problem->max_frames, partial->are_floats),
        nullptr, err);
}

} // namespace das_tensor
