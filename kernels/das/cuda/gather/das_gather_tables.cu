/* The tables of ensemble_gather: the shape of its patches, each leg's delay and turn at each pixel,
 * and the window that each patch reads of each row. */
#include <limits.h>

#include "base/cuda/pieces.h"
#include "kernels/das/cuda/gather/das_gather.cuh"

namespace das_gather
{

using sono_das::WARP;

/* A patch's pixels are numbered down strips of this width. That fills the sectors of the image,
 * and keeps a warp narrow, so that an f-number can leave it out. */
constexpr unsigned STRIP_PIXELS = 4;

/* The length of the heaviest leg's turn, at which the sum over a row cannot overflow a half. */
constexpr double FULL_TURN = 1.0 / GROUP_RECEIVERS;

/* The size that cuts a count most evenly into the fewest parts of at most `most`. */
static unsigned even_size(unsigned count, unsigned most)
{
    return (unsigned)sono_ceil_div(count, sono_ceil_div(count, SONO_MAX(most, 1)));
}

patching choose_patching(window_guess *lines, const sono_das_problem *problem, const slopes &seen,
                         unsigned n_pixels)
{
    const sono_grid &grid = problem->grid;
    patching p = {};
    p.count[0] = (unsigned)grid.x.count;
    p.count[1] = (unsigned)grid.y.count;
    p.count[2] = (unsigned)grid.z.count;
    patching best = p;
    double mean[3] = {}, least_cost = INFINITY;
    for (int i = 0; i < seen.count; i++)
        for (int axis = 0; axis < 3; axis++)
            mean[axis] += seen.samples_per_pixel[i][axis] / seen.count;
    const auto lines_at = [](const patching &of, const double slope[3]) {
        double lines = 2;
        for (int axis = 0; axis < 3; axis++)
            lines += slope[axis] * (of.size[axis] - 1);
        return lines;
    };
    for (unsigned x = n_pixels; x > 0; x = p.size[0] - 1) {
        p.size[0] = even_size(p.count[0], x);
        for (unsigned y = n_pixels / p.size[0]; y > 0; y = p.size[1] - 1) {
            p.size[1] = even_size(p.count[1], y);
            p.size[2] = even_size(p.count[2], n_pixels / (p.size[0] * p.size[1]));
            for (int axis = 0; axis < 3; axis++)
                p.n_patches[axis] = (unsigned)sono_ceil_div(p.count[axis], p.size[axis]);
            /* In cycles for a row. A thread without pixels costs a part of what one with them does,
             * and so does storing parts of sectors. */
            const double cost =
                (double)count_patches(p) * (3 * lines_at(p, mean) + 1.2 * n_pixels +
                                            (p.size[0] < STRIP_PIXELS ? 0.1 * n_pixels : 0));
            if (cost < least_cost) {
                least_cost = cost;
                best = p;
            }
        }
    }
    *lines = {lines_at(best, mean), 2};
    for (int i = 0; i < seen.count; i++)
        lines->longest = fmax(lines->longest, lines_at(best, seen.samples_per_pixel[i]));
    return best;
}

/* Where a pixel of the calling thread lies along each axis; false if it has none. */
__device__ static bool locate(unsigned at[3], const patching &p, unsigned patch, int m)
{
    unsigned size[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        at[axis] = patch % p.n_patches[axis] * p.size[axis];
        size[axis] = min(p.size[axis], p.count[axis] - at[axis]);
        patch /= p.n_patches[axis];
    }
    const unsigned place = (threadIdx.x / WARP * p.thread_pixels + m) * WARP + threadIdx.x % WARP;
    if (place >= size[0] * size[1] * size[2])
        return false;
    const unsigned strip_places = STRIP_PIXELS * size[1] * size[2];
    const unsigned left = place / strip_places * STRIP_PIXELS, in_strip = place % strip_places;
    const unsigned width = min(STRIP_PIXELS, size[0] - left);
    at[0] += left + in_strip % width;
    at[1] += in_strip / width / size[2];
    at[2] += in_strip / width % size[2];
    return true;
}

__global__ static void number_pixels(int *pixels, patching p)
{
    for (unsigned m = 0; m < p.thread_pixels; m++) {
        unsigned at[3];
        pixels[((size_t)blockIdx.x * p.thread_pixels + m) * blockDim.x + threadIdx.x] =
            locate(at, p, blockIdx.x, m) ? (int)((at[2] * p.count[1] + at[1]) * p.count[0] + at[0])
                                         : -1;
    }
}

/* The delays of a set or a group over those pixels of a patch where it has weight. */
struct reach {
    int first;     /* sample */
    int fractions; /* from there to the last delay; -1 = no such pixel */
};

/* The sets of transmits or the groups of receivers, on the device. */
struct leg_order {
    const int *legs;
    unsigned count, n_together;
    bool are_receivers;
};

/* A block for each patch and set or group. */
__global__ static void __launch_bounds__(MOST_THREADS)
    tabulate(term *out, reach *reaches, patching patches, leg_source from, leg_order order,
             unsigned first_block)
{
    constexpr int MOST_FRACTIONS = 1 << 29;
    __shared__ reach all;
    if (threadIdx.x == 0)
        all = {INT_MAX, -1};
    __syncthreads();
    const unsigned block = first_block + blockIdx.x;
    const unsigned patch = block / order.count, index = block % order.count;
    const unsigned n = order.n_together,
                   start = order.are_receivers ? first_slot() : first_in_set(n);
    const unsigned n_pixels = patches.thread_pixels;
    const auto term_at = [&](unsigned slot, unsigned m) {
        const size_t step = (size_t)block * n + (slot + n - start) % n;
        return out + (step * blockDim.x + threadIdx.x) * n_pixels + m;
    };
    double delays[GROUP_RECEIVERS][MOST_THREAD_PIXELS];
    int first = INT_MAX;
#pragma unroll 1
    for (unsigned i = 0; i < n * n_pixels; i++) {
        const int slot = i / n_pixels, m = i % n_pixels;
        const int leg = order.legs[index * n + slot];
        unsigned at[3];
        sono_term exact = {0, 0};
        if (leg >= 0 && locate(at, patches, patch, m))
            exact = sono_leg_term(&from.legs[leg], sono_pixel_at(&from.grid, at[0], at[1], at[2]));
        const double delay = exact.time_s * from.sample_rate_hz;
        const bool live = exact.weight != 0 && fabs(delay) < MAX_LEG_SAMPLES;
        delays[slot][m] = live ? delay : nan("");
        term_at(slot, m)->turn = live ? bits_of(turn_of(from, leg, delay, exact.weight)) : 0;
        first = live ? min(first, (int)floor(delay)) : first;
    }
    atomicMin(&all.first, first);
    __syncthreads();
    int most = -1;
#pragma unroll 1
    for (unsigned i = 0; i < n * n_pixels; i++) {
        const unsigned slot = i / n_pixels, m = i % n_pixels;
        const double delay = delays[slot][m];
        int fractions = 0;
        if (!isnan(delay)) {
            fractions =
                (int)fmin(rint((delay - all.first) * (1 << FRACTION_BITS)), (double)MOST_FRACTIONS);
            most = max(most, fractions);
        }
        const unsigned line = (fractions >> FRACTION_BITS) - (order.are_receivers && slot < start);
        term_at(slot, m)->delay = line << LINE_SHIFT | (order.are_receivers ? 0 : CARRY_MASK) |
                                  (fractions & FRACTION_MASK);
    }
    atomicMax(&all.fractions, most);
    __syncthreads();
    if (threadIdx.x == 0)
        reaches[block] = all;
}

/* What all the windows cover. */
struct extent {
    window samples;
    int longest_lines;
};

/* The arrays that only the making of the tables needs. */
struct scaffold {
    sono_das_problem scene;
    int *transmits, *receivers;
    row_legs *rows;
    reach *sent, *heard; /* [patch][set], [patch][group] */
    extent *measured;
};

/* Empty if the patch reads nothing of the row's record. */
__device__ static window window_of(const patch_tables &g, const scaffold &s, size_t patch,
                                   row_legs legs)
{
    const reach a = s.sent[patch * g.n_sets + legs.set];
    const reach b = s.heard[patch * g.n_groups + legs.group];
    if (a.fractions < 0 || b.fractions < 0)
        return empty_window();
    const int first = a.first + b.first;
    const int last = first + ((a.fractions + b.fractions) >> FRACTION_BITS) + 1;
    return last < 0 || first >= (int)s.scene.n_samples ? empty_window() : window{first, last};
}

/* A warp for each row, whose lanes share the patches. */
__global__ static void survey(window *used, patch_tables g, scaffold s)
{
    window seen = empty_window();
    int longest = 0;
    for (size_t patch = threadIdx.x; patch < count_patches(g.patches); patch += WARP) {
        const window w = window_of(g, s, patch, s.rows[blockIdx.x]);
        seen = join(seen, w);
        longest = w.first <= w.last ? max(longest, w.last - w.first + 1) : longest;
    }
    seen = join_warp(seen);
    longest = join_warp({0, longest}).last;
    if (threadIdx.x > 0)
        return;
    used[blockIdx.x] = seen.first <= seen.last ? seen : window{0, -1};
    atomicMin(&s.measured->samples.first, seen.first);
    atomicMax(&s.measured->samples.last, seen.last);
    atomicMax(&s.measured->longest_lines, longest);
}

/* A warp for each patch. */
__global__ static void list_windows(patch_tables g, scaffold s, packed_frames frames)
{
    const size_t first = (size_t)blockIdx.x * g.n_rows;
    unsigned n_listed = 0;
    for (unsigned row = threadIdx.x; row < sono_round_up(g.n_rows, WARP); row += WARP) {
        const window w = row < g.n_rows ? window_of(g, s, blockIdx.x, s.rows[row]) : empty_window();
        const unsigned live = __ballot_sync(ALL_LANES, w.first <= w.last);
        if (w.first <= w.last) {
            const size_t place = first + n_listed + __popc(live & ((1u << threadIdx.x) - 1));
            g.legs[place] = s.rows[row];
            g.windows[place] = {line_of(frames, row, w.first - frames.record.first),
                                unsigned(w.last - w.first + 1) * LINE_BYTES};
        }
        n_listed += __popc(live);
    }
    if (threadIdx.x == 0)
        g.n_live[blockIdx.x] = n_listed;
}

static sono_status tabulate_legs(patch_tables *g, packed_frames *frames, scaffold *s,
                                 const sono_das_problem *p, const row_list &rows, sono_error *err)
{
    const size_t n_patches = count_patches(g->patches), n_threads = g->patches.n_threads;
    const size_t n_places = n_threads * g->patches.thread_pixels;
    const size_t n_sent = n_patches * g->n_sets, n_heard = n_patches * g->n_groups;
    SONO_TRY(sono_das::scene_create(&s->scene, p, err));
    SONO_TRY(make_array(&s->receivers, rows.n_groups * GROUP_RECEIVERS, rows.receivers, err));
    SONO_TRY(make_array(&s->transmits, rows.n_sets * rows.set_transmits, rows.transmits, err));
    SONO_TRY(make_array(&s->sent, n_sent, nullptr, err));
    SONO_TRY(make_array(&s->heard, n_heard, nullptr, err));
    SONO_TRY(make_array(&g->pixels, n_patches * n_places, nullptr, err));
    SONO_TRY(make_array(&g->sent, n_sent * rows.set_transmits * n_places, nullptr, err));
    SONO_TRY(make_array(&g->heard, n_heard * GROUP_RECEIVERS * n_places, nullptr, err));
    leg_source transmits, receivers;
    frames->turn_scale = describe_legs(&transmits, &receivers, p, s->scene, FULL_TURN);
    SONO_CUDA(launch(number_pixels, n_patches, n_threads, 0, false, cudaStreamPerThread, g->pixels,
                     g->patches));
    const auto fill = [&](term *terms, reach *reaches, const leg_source &from, leg_order order) {
        const auto launch_some = [&](unsigned first, unsigned count) {
            tabulate<<<count, n_threads, 0, cudaStreamPerThread>>>(terms, reaches, g->patches, from,
                                                                   order, first);
        };
        return sono_in_pieces("tabulate", n_patches * order.count,
                              SONO_LEG_CYCLES * n_places * order.n_together, cudaStreamPerThread,
                              err, launch_some);
    };
    SONO_TRY(
        fill(g->sent, s->sent, transmits, {s->transmits, g->n_sets, rows.set_transmits, false}));
    return fill(g->heard, s->heard, receivers, {s->receivers, g->n_groups, GROUP_RECEIVERS, true});
}

/* Rows hold the part of the record that is read. Zeros lie between them, for the windows that
 * overhang it. */
static void place_lines(packed_frames *frames, window read, size_t n_samples)
{
    frames->record = {SONO_MAX(read.first, 0), SONO_MIN(read.last, (int)n_samples - 1)};
    frames->gap_lines =
        SONO_MAX(frames->record.first - read.first, read.last - frames->record.last);
    frames->pitch_samples =
        (unsigned)sono_round_up(frames->record.last - frames->record.first + 1, STEP_SAMPLES) +
        frames->gap_lines;
}

static sono_status find_windows(patch_tables *g, packed_frames *frames, scaffold *s,
                                const row_list &rows, unsigned most_lines, sono_error *err)
{
    const size_t n_patches = count_patches(g->patches);
    extent seen = {empty_window(), 0};
    SONO_TRY(make_array(&s->rows, rows.count, rows.legs, err));
    SONO_TRY(make_array(&s->measured, 1, &seen, err));
    SONO_TRY(make_array(&frames->used, rows.count, nullptr, err));
    SONO_CUDA(
        launch(survey, rows.count, WARP, 0, false, cudaStreamPerThread, frames->used, *g, *s));
    SONO_TRY(sono_gpu_copy(&seen, s->measured, sizeof seen, cudaStreamPerThread, err));
    SONO_TRY(sono_stream_finish(cudaStreamPerThread, err));
    g->longest_lines = SONO_MAX(seen.longest_lines, 1);
    if (g->longest_lines > most_lines)
        return SONO_OK;
    place_lines(frames, seen.longest_lines ? seen.samples : window{0, 0}, s->scene.n_samples);
    SONO_TRY(make_array(&g->n_live, n_patches, nullptr, err));
    SONO_TRY(make_array(&g->legs, n_patches * rows.count, nullptr, err));
    SONO_TRY(make_array(&g->windows, n_patches * rows.count, nullptr, err));
    SONO_CUDA(
        launch(list_windows, n_patches, WARP, 0, false, cudaStreamPerThread, *g, *s, *frames));
    return sono_stream_finish(cudaStreamPerThread, err);
}

sono_status patch_tables_create(patch_tables *out, packed_frames *frames,
                                const sono_das_problem *problem, const patching &patches,
                                const row_list &rows, unsigned most_lines, sono_error *err)
{
    out->patches = patches;
    out->n_pixels = (unsigned)sono_grid_size(&problem->grid);
    out->n_sets = (unsigned)rows.n_sets;
    out->n_groups = (unsigned)rows.n_groups;
    out->n_rows = (unsigned)rows.count;
    scaffold s = {};
    sono_status status = tabulate_legs(out, frames, &s, problem, rows, err);
    if (status == SONO_OK)
        status = find_windows(out, frames, &s, rows, most_lines, err);
    sono_das::scene_destroy(&s.scene);
    free_array(s.transmits);
    free_array(s.receivers);
    free_array(s.rows);
    free_array(s.sent);
    free_array(s.heard);
    free_array(s.measured);
    return status;
}

void patch_tables_destroy(patch_tables *tables)
{
    free_array(tables->pixels);
    free_array(tables->sent);
    free_array(tables->heard);
    free_array(tables->n_live);
    free_array(tables->legs);
    free_array(tables->windows);
}

size_t patch_tables_bytes(const sono_das_problem *p, const patching &patches,
                          unsigned set_transmits)
{
    const size_t n_groups = sono_ceil_div(p->n_receivers, GROUP_RECEIVERS);
    const size_t n_rows = count_most_rows(p, set_transmits);
    const size_t n_legs = sono_round_up(p->n_transmits, set_transmits) + n_groups * GROUP_RECEIVERS;
    const size_t patch_bytes =
        patches.n_threads * patches.thread_pixels * (n_legs * sizeof(term) + sizeof(int)) +
        n_rows * (sizeof(row_legs) + sizeof(row_window)) +
        (p->n_transmits + n_groups) * sizeof(reach) + sizeof(unsigned);
    return count_patches(patches) * patch_bytes + n_legs * sizeof(int) +
           n_rows * (sizeof(row_legs) + sizeof(window)) + sono_das::scene_bytes(p) +
           13 * ARRAY_SLACK_BYTES;
}

} // namespace das_gather
