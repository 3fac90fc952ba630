/* tabulate: fills a leg_table from sono_leg_term, once for a plan.
 * Threads: a warp per tile and receiver or quarter of transmits, which measures the span and then
 *          writes the terms. A block's warps share a tile, whose pixels they find once.
 * Bound:   float64. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_tiles.cuh"

#include <limits.h>

namespace sono_das
{
namespace
{

constexpr int WARPS = 8;
constexpr size_t PLACES_TRIED = 5, LEGS_TRIED = 5; /* along each axis; on each side */

/* Item i of n_tried that are spread evenly over n. */
size_t spread(size_t i, size_t n_tried, size_t n) { return i * (n - 1) / (n_tried - 1); }

/* Where a user's table has no weight, its time may be anything. */
bool has_time(const sono_leg *leg, sono_term term)
{
    return leg->timing != SONO_TIMING_GIVEN || term.weight != 0;
}

/* The change of delay, in samples, from a pixel to the next along each axis. */
struct slopes {
    double along[3];
};

slopes slopes_at(const sono_das_problem *p, const sono_leg *leg, const size_t at[3])
{
    const size_t count[3] = {p->grid.x.count, p->grid.y.count, p->grid.z.count};
    const sono_term here = sono_leg_guess(leg, sono_pixel_at(&p->grid, at[0], at[1], at[2]));
    slopes s = {};
    for (int axis = 0; axis < 3; axis++) {
        size_t next[3] = {at[0], at[1], at[2]};
        if (count[axis] == 1)
            continue;
        next[axis] = at[axis] ? at[axis] - 1 : 1;
        sono_term there = sono_leg_guess(leg, sono_pixel_at(&p->grid, next[0], next[1], next[2]));
        if (has_time(leg, here) && has_time(leg, there))
            s.along[axis] = fabs(there.time_s - here.time_s) * p->sample_rate_hz;
    }
    return s;
}

/* How far apart, in samples, the delays of transmit t's quarter lie at a pixel. */
double quarter_spread(const sono_das_problem *p, size_t t, const size_t at[3])
{
    const sono_pixel point = sono_pixel_at(&p->grid, at[0], at[1], at[2]);
    double least_s = INFINITY, most_s = -INFINITY;
    const size_t slot = t + lead_slots(*p);
    for (size_t k = 0; k < QUARTER; k++) {
        const size_t i = transmit_in(*p, slot - slot % QUARTER + k);
        if (i >= p->n_transmits)
            continue;
        const sono_term term = sono_leg_guess(&p->transmit_legs[i], point);
        if (!has_time(&p->transmit_legs[i], term))
            continue;
        least_s = fmin(least_s, term.time_s);
        most_s = fmax(most_s, term.time_s);
    }
    return fmax(most_s - least_s, 0.0) * p->sample_rate_hz;
}

/* A few legs at a few pixels. */
struct survey {
    struct {
        slopes out, back;
        double apart; /* quarter_spread */
    } tried[PLACES_TRIED * PLACES_TRIED * PLACES_TRIED * LEGS_TRIED];
    size_t count;
};

void make_survey(survey *s, const sono_das_problem *p)
{
    constexpr size_t N = PLACES_TRIED;
    s->count = 0;
    for (size_t i = 0; i < N * N * N; i++) {
        const size_t at[3] = {spread(i % N, N, p->grid.x.count),
                              spread(i / N % N, N, p->grid.y.count),
                              spread(i / N / N, N, p->grid.z.count)};
        if (p->grid.y.count == 1 && i / N % N) /* a plane has each place once */
            continue;
        for (size_t k = 0; k < LEGS_TRIED; k++) {
            const size_t t = spread(k, LEGS_TRIED, p->n_transmits);
            const size_t r = spread(k, LEGS_TRIED, p->n_receivers);
            s->tried[s->count++] = {slopes_at(p, &p->transmit_legs[t], at),
                                    slopes_at(p, &p->receive_legs[r], at),
                                    quarter_spread(p, t, at)};
        }
    }
}

/* What it costs to double a tile along an axis: a longer window, and pixels outside the grid. */
double doubling_cost(double slope, size_t size, size_t count)
{
    if (size >= count)
        return INFINITY;
    double waste = double(sono_round_up(count, 2 * size)) / double(sono_round_up(count, size));
    return (slope + 1e-3) * double(size) * pow(waste, 8);
}

/* The transmit or the receive legs, on the device. */
struct side {
    const sono_leg *legs;
    const double *phase_rad; /* or NULL */
    unsigned n_legs, n_lead; /* the table has n_lead empty slots before them */
    unsigned n_sharing;      /* slots that share a span */
    unsigned piece_bytes;

    /* NULL for an empty slot. */
    __device__ const sono_leg *leg_in(unsigned slot) const
    {
        return slot - n_lead < n_legs ? legs + (slot - n_lead) : nullptr;
    }

    __device__ double phase_in(unsigned slot) const
    {
        return phase_rad && leg_in(slot) ? phase_rad[slot - n_lead] : 0;
    }
};

/* The extremes over all tiles of one side's spans. */
struct extremes {
    int reach, first, end;
};

__device__ double across_warp(double value, bool greatest)
{
    for (int step = 1; step < WARP; step *= 2) {
        double other = __shfl_xor_sync(ALL_LANES, value, step);
        value = greatest ? fmax(value, other) : fmin(value, other);
    }
    return value;
}

/* Indices in x, y and z of a place in a tile; they may lie outside the grid. */
__device__ uint3 locate(const tiling &t, unsigned tile, unsigned place)
{
    unsigned at[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        at[axis] = tile % t.count[axis] * t.size[axis];
        tile /= t.count[axis];
        for (unsigned bits = t.bits[axis], step = 1; bits; bits &= bits - 1, step *= 2)
            at[axis] += place & bits & -bits ? step : 0;
    }
    return {at[0], at[1], at[2]};
}

/* A thread per place. */
__global__ void number_pixels(uint32_t *pixels, sono_grid grid, tiling tiles)
{
    const uint3 at = locate(tiles, blockIdx.x, threadIdx.x);
    const bool inside = at.x < grid.x.count && at.y < grid.y.count && at.z < grid.z.count;
    pixels[size_t(blockIdx.x) * tiles.n_pixels + threadIdx.x] =
        inside ? uint32_t((at.z * grid.y.count + at.y) * grid.x.count + at.x) : NO_PIXEL;
}

/* A place outside the grid stands for the nearest pixel. */
__device__ sono_pixel point_at(const sono_grid &grid, const tiling &tiles, unsigned tile,
                               unsigned place)
{
    const uint3 at = locate(tiles, tile, place);
    return sono_pixel_at(&grid, min((size_t)at.x, grid.x.count - 1),
                         min((size_t)at.y, grid.y.count - 1), min((size_t)at.z, grid.z.count - 1));
}

/* Of an odd length, so that a warp's lie in different banks. */
struct padded_pixel {
    sono_pixel pixel;
    double unused;
};

__device__ sono_term term_in(const side &of, unsigned slot, sono_pixel point)
{
    return of.leg_in(slot) ? sono_leg_term(of.leg_in(slot), point) : sono_term{0, 0};
}

__device__ span measure(const sono_das_problem &scene, const tiling &tiles, const side &of,
                        const padded_pixel *pixels, unsigned first_slot)
{
    double least = INFINITY, most = -INFINITY;
    for (unsigned place = threadIdx.x % WARP; place < tiles.n_pixels; place += WARP) {
        for (unsigned i = 0; i < of.n_sharing; i++) {
            const sono_term term = term_in(of, first_slot + i, pixels[place].pixel);
            if (term.weight != 0) {
                least = fmin(least, term.time_s * scene.sample_rate_hz);
                most = fmax(most, term.time_s * scene.sample_rate_hz);
            }
        }
    }
    least = across_warp(least, false);
    most = across_warp(most, true);
    if (most < least)
        return {0, -1, 0};
    /* A span that whole_samples cut short comes out too long for any kernel. */
    const int first = whole_samples(least);
    return {first, (int)fmin(ceil(fabs(most - first) * REACH_STEPS), 1e8), 0};
}

/* Pixels of no weight are read too, so they must stay inside the window. */
__device__ void write_terms(float *terms, const leg_table &table, const sono_das_problem &scene,
                            const tiling &tiles, const side &of, const padded_pixel *pixels,
                            unsigned first_slot, span s)
{
    const double last = fmax(0.0, double(s.reach) / REACH_STEPS);
    for (unsigned place = threadIdx.x % WARP; place < tiles.n_pixels; place += WARP) {
        for (unsigned i = 0; i < of.n_sharing; i++) {
            const sono_term term = term_in(of, first_slot + i, pixels[place].pixel);
            const unsigned turn = (i - rotation_at(place, of.piece_bytes)) % of.n_sharing;
            float *to = terms + turn * table.n_planes * tiles.n_pixels + place;
            to[0] = (float)fmin(fmax(term.time_s * scene.sample_rate_hz - s.first, 0.0), last);
            if (table.n_planes > 1)
                to[tiles.n_pixels] = (float)term.weight;
        }
    }
}

__global__ void __launch_bounds__(WARPS *WARP)
    tabulate(leg_table table, extremes *all, sono_das_problem scene, tiling tiles, side of,
             unsigned first_tile)
{
    extern __shared__ padded_pixel pixels[];
    const unsigned tile = first_tile + blockIdx.x;
    for (unsigned place = threadIdx.x; place < tiles.n_pixels; place += WARPS * WARP)
        pixels[place].pixel = point_at(scene.grid, tiles, tile, place);
    __syncthreads();
    const unsigned lane = threadIdx.x % WARP;
    const unsigned first = (blockIdx.y * WARPS + threadIdx.x / WARP) * of.n_sharing;
    if (first >= table.n_legs)
        return;
    const size_t entry = size_t(tile) * table.n_legs + first;
    const span s = measure(scene, tiles, of, pixels, first);
    write_terms(table.terms + entry * table.n_planes * tiles.n_pixels, table, scene, tiles, of,
                pixels, first, s);
    const double phase_rad = of.phase_in(first + lane);
    if (lane < of.n_sharing)
        table.spans[entry + lane] = {s.first, s.reach,
                                     wrapped(scene.radians_per_sample * s.first + phase_rad)};
    if (lane == 0 && s.reach >= 0) {
        atomicMax(&all->reach, s.reach);
        atomicMin(&all->first, s.first);
        atomicMax(&all->end, s.first + s.reach / REACH_STEPS + 1);
    }
}

leg_table describe(const sono_leg *legs, size_t n_legs, size_t multiple)
{
    return {nullptr, nullptr, (unsigned)sono_round_up(n_legs, multiple),
            sono_das_is_weighted(legs, n_legs) ? 2u : 1u};
}

size_t table_bytes(const leg_table &table, const tiling &tiles)
{
    const size_t entry_bytes = sizeof(span) + sizeof(float) * table.n_planes * tiles.n_pixels;
    return count_tiles(tiles) * table.n_legs * entry_bytes + 3 * ARRAY_SLACK_BYTES;
}

sono_status fill(leg_table *table, extremes *found, extremes **on_device,
                 const sono_das_problem *scene, const tiling &tiles, side of, sono_error *err)
{
    const size_t n_entries = count_tiles(tiles) * table->n_legs;
    *found = {0, INT_MAX, INT_MIN};
    SONO_TRY(make_array(on_device, 1, found, err));
    SONO_TRY(make_array(&table->spans, n_entries, nullptr, err));
    SONO_TRY(sono_gpu_create_pooled(
        (void **)&table->terms, n_entries * table->n_planes * tiles.n_pixels * sizeof(float), err));
    const auto launch = [&](unsigned first, unsigned count) {
        const dim3 blocks(count, (unsigned)sono_ceil_div(table->n_legs, WARPS * of.n_sharing));
        tabulate<<<blocks, WARPS * WARP, tiles.n_pixels * sizeof(padded_pixel),
                   cudaStreamPerThread>>>(*table, *on_device, *scene, tiles, of, first);
    };
    const double tile_cycles = 2 * SONO_LEG_CYCLES * tiles.n_pixels * table->n_legs;
    SONO_TRY(sono_in_pieces("tabulate", count_tiles(tiles), tile_cycles, cudaStreamPerThread, err,
                            launch));
    SONO_TRY(sono_gpu_copy(found, *on_device, sizeof *found, cudaStreamPerThread, err));
    return sono_stream_finish(cudaStreamPerThread, err);
}

sono_status make_table(leg_table *table, extremes *found, const sono_das_problem *scene,
                       const tiling &tiles, side of, sono_error *err)
{
    extremes *on_device = nullptr;
    sono_status status = fill(table, found, &on_device, scene, tiles, of, err);
    free_array(on_device);
    return status;
}

} // namespace

tiling choose_tiling(double *window_guess, const sono_das_problem *problem, unsigned n_pixels)
{
    const size_t count[3] = {problem->grid.x.count, problem->grid.y.count, problem->grid.z.count};
    slopes total = {};
    survey seen;
    make_survey(&seen, problem);
    for (size_t i = 0; i < seen.count; i++)
        for (int axis = 0; axis < 3; axis++)
            total.along[axis] += seen.tried[i].out.along[axis] + seen.tried[i].back.along[axis];

    tiling t = {n_pixels, {0, 0, 0}, {1, 1, 1}, {}};
    for (unsigned bit = 1; bit < n_pixels; bit *= 2) {
        int best = 0;
        for (int axis = 1; axis < 3; axis++)
            if (doubling_cost(total.along[axis], t.size[axis], count[axis]) <
                doubling_cost(total.along[best], t.size[best], count[best]))
                best = axis;
        t.bits[best] |= bit;
        t.size[best] *= 2;
    }
    for (int axis = 0; axis < 3; axis++)
        t.count[axis] = (unsigned)sono_ceil_div(count[axis], t.size[axis]);

    auto across_tile = [&](slopes s) {
        double length = 0;
        for (int axis = 0; axis < 3; axis++)
            length += s.along[axis] * double(SONO_MIN(t.size[axis], count[axis]) - 1);
        return length;
    };
    double longest_out = 0, longest_back = 0;
    for (size_t i = 0; i < seen.count; i++) {
        longest_out = fmax(longest_out, across_tile(seen.tried[i].out) + seen.tried[i].apart);
        longest_back = fmax(longest_back, across_tile(seen.tried[i].back));
    }
    *window_guess = longest_out + longest_back + 3; /* both starts are rounded down */
    return t;
}

size_t tile_tables_bytes(const sono_das_problem *p, const tiling &tiles)
{
    return count_tiles(tiles) * tiles.n_pixels * sizeof(uint32_t) + ARRAY_SLACK_BYTES +
           table_bytes(describe(p->transmit_legs, p->n_transmits, BUNDLE), tiles) +
           table_bytes(describe(p->receive_legs, p->n_receivers, 1), tiles);
}

sono_status tile_tables_create(tile_tables *out, const sono_das_problem *problem,
                               const sono_das_problem *scene, const tiling &tiles,
                               unsigned piece_bytes, sono_error *err)
{
    *out = {};
    out->tiles = tiles;
    out->transmit = describe(problem->transmit_legs, problem->n_transmits, BUNDLE);
    out->receive = describe(problem->receive_legs, problem->n_receivers, 1);
    SONO_TRY(make_array(&out->pixels, count_tiles(tiles) * tiles.n_pixels, nullptr, err));
    number_pixels<<<(unsigned)count_tiles(tiles), tiles.n_pixels, 0, cudaStreamPerThread>>>(
        out->pixels, scene->grid, tiles);
    SONO_CUDA(cudaGetLastError());

    const side transmits = {scene->transmit_legs, scene->phase_rad, (unsigned)scene->n_transmits,
                            lead_slots(*scene),   QUARTER,          piece_bytes};
    const side receivers = {scene->receive_legs, nullptr, (unsigned)scene->n_receivers, 0, 1,
                            piece_bytes};
    extremes a, b;
    SONO_TRY(make_table(&out->transmit, &a, scene, tiles, transmits, err));
    SONO_TRY(make_table(&out->receive, &b, scene, tiles, receivers, err));
    out->longest_window = window_length(a.reach, b.reach);
    if (a.first < a.end && b.first < b.end) {
        out->first_sample = a.first + b.first;
        out->end_sample = a.end + b.end;
    }
    return SONO_OK;
}

void tile_tables_destroy(tile_tables *tables)
{
    free_array(tables->pixels);
    free_array(tables->transmit.spans);
    free_array(tables->transmit.terms);
    free_array(tables->receive.spans);
    free_array(tables->receive.terms);
    *tables = {};
}

} // namespace sono_das
