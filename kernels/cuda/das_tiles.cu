/* tabulate: fills a leg_table from sono_leg_term, once for a plan.
 * Threads: a block per tile and a warp per leg, which measures the span and then writes the terms.
 * Bound:   float64. */
#include "kernels/cuda/das_tiles.cuh"

#include <limits.h>

namespace sono_das
{
namespace
{

constexpr int WARPS = 8;
constexpr size_t PLACES_TRIED = 5, LEGS_TRIED = 5; /* along each axis; on each side */

/* Item i of n_tried that are spread evenly over n. */
size_t spread(size_t i, size_t n_tried, size_t n) { return i * (n - 1) / (n_tried - 1); }

/* The change of delay, in samples, from a pixel to the next along each axis. */
struct slopes {
    double along[3];
};

slopes slopes_at(const sono_das_problem *p, const sono_leg *leg, const size_t at[3])
{
    const size_t count[3] = {p->grid.x.count, p->grid.y.count, p->grid.z.count};
    const sono_term here = sono_leg_term(leg, sono_grid_point(&p->grid, at[0], at[1], at[2]));
    slopes s = {};
    for (int axis = 0; axis < 3; axis++) {
        size_t next[3] = {at[0], at[1], at[2]};
        if (count[axis] > 1)
            next[axis] = at[axis] ? at[axis] - 1 : 1;
        sono_term there = sono_leg_term(leg, sono_grid_point(&p->grid, next[0], next[1], next[2]));
        s.along[axis] = fabs(there.time_s - here.time_s) * p->sample_rate_hz;
    }
    return s;
}

/* Calls visit(side, slopes) for a few legs at a few places; side 0 is the transmits'. */
template <class Visit> void survey(const sono_das_problem *p, Visit visit)
{
    constexpr size_t N = PLACES_TRIED;
    for (size_t i = 0; i < N * N * N; i++) {
        const size_t at[3] = {spread(i % N, N, p->grid.x.count),
                              spread(i / N % N, N, p->grid.y.count),
                              spread(i / N / N, N, p->grid.z.count)};
        for (size_t k = 0; k < LEGS_TRIED; k++) {
            visit(0, slopes_at(p, &p->transmit_legs[spread(k, LEGS_TRIED, p->n_transmits)], at));
            visit(1, slopes_at(p, &p->receive_legs[spread(k, LEGS_TRIED, p->n_receivers)], at));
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
    size_t n_legs;
    const double *phase_rad; /* or NULL */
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

/* A place outside the grid stands for the nearest pixel. */
__device__ sono_term term_at(const sono_grid &grid, const tiling &tiles, const sono_leg *leg,
                             unsigned place)
{
    const uint3 at = locate(tiles, blockIdx.x, place);
    return sono_leg_term(leg, sono_grid_point(&grid, min((size_t)at.x, grid.x.count - 1),
                                              min((size_t)at.y, grid.y.count - 1),
                                              min((size_t)at.z, grid.z.count - 1)));
}

__device__ span measure(const sono_das_problem &scene, const tiling &tiles, const sono_leg *leg,
                        double phase_rad)
{
    double least = INFINITY, most = -INFINITY;
    for (unsigned place = threadIdx.x % WARP; place < tiles.n_pixels; place += WARP) {
        const sono_term term = term_at(scene.grid, tiles, leg, place);
        if (term.weight != 0) {
            least = fmin(least, term.time_s * scene.sample_rate_hz);
            most = fmax(most, term.time_s * scene.sample_rate_hz);
        }
    }
    least = across_warp(least, false);
    most = across_warp(most, true);
    if (most < least)
        return NO_SPAN;
    const int first = whole_samples(least) & ~1;
    /* A span that whole_samples cut short comes out too long for any kernel. */
    const double reach = fmin(ceil(fabs(most - first) * REACH_STEPS), 1e8);
    return {first, (int)reach, wrapped(scene.radians_per_sample * first + phase_rad)};
}

__global__ void __launch_bounds__(WARPS *WARP)
    tabulate(leg_table table, extremes *all, sono_das_problem scene, tiling tiles, side of)
{
    const sono_leg *legs = of.legs;
    for (unsigned i = threadIdx.x / WARP; i < table.n_legs; i += WARPS) {
        const size_t entry = size_t(blockIdx.x) * table.n_legs + i;
        if (i >= of.n_legs) {
            if (threadIdx.x % WARP == 0)
                table.spans[entry] = NO_SPAN;
            continue;
        }
        const span s = measure(scene, tiles, &legs[i], of.phase_rad ? of.phase_rad[i] : 0);
        const double last = fmax(0.0, double(s.reach) / REACH_STEPS);
        float *terms = table.terms + entry * table.n_planes * tiles.n_pixels;
        for (unsigned place = threadIdx.x % WARP; place < tiles.n_pixels; place += WARP) {
            const sono_term term = term_at(scene.grid, tiles, &legs[i], place);
            /* Pixels of no weight are read too, so they must stay inside the window. */
            terms[place] =
                (float)fmin(fmax(term.time_s * scene.sample_rate_hz - s.first, 0.0), last);
            if (table.n_planes > 1)
                terms[tiles.n_pixels + place] = (float)term.weight;
        }
        if (threadIdx.x % WARP)
            continue;
        table.spans[entry] = s;
        if (s.reach >= 0) {
            atomicMax(&all->reach, s.reach);
            atomicMin(&all->first, s.first);
            atomicMax(&all->end, end_of(s));
        }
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
    SONO_TRY(make_array(&table->terms, n_entries * table->n_planes * tiles.n_pixels, nullptr, err));
    tabulate<<<(unsigned)count_tiles(tiles), WARPS * WARP, 0, cudaStreamPerThread>>>(
        *table, *on_device, *scene, tiles, of);
    SONO_CUDA(cudaGetLastError());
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
    survey(problem, [&](int, slopes s) {
        for (int axis = 0; axis < 3; axis++)
            total.along[axis] += s.along[axis];
    });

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

    double longest[2] = {0, 0};
    survey(problem, [&](int of, slopes s) {
        double length = 0;
        for (int axis = 0; axis < 3; axis++)
            length += s.along[axis] * double(SONO_MIN(t.size[axis], count[axis]) - 1);
        longest[of] = fmax(longest[of], length);
    });
    *window_guess = longest[0] + longest[1] + 5; /* and both starts are rounded down */
    return t;
}

size_t tile_tables_bytes(const sono_das_problem *p, const tiling &tiles)
{
    return table_bytes(describe(p->transmit_legs, p->n_transmits, BUNDLE), tiles) +
           table_bytes(describe(p->receive_legs, p->n_receivers, 1), tiles);
}

sono_status tile_tables_create(tile_tables *out, const sono_das_problem *problem,
                               const sono_das_problem *scene, const tiling &tiles, sono_error *err)
{
    extremes a, b;
    *out = {tiles,
            describe(problem->transmit_legs, problem->n_transmits, BUNDLE),
            describe(problem->receive_legs, problem->n_receivers, 1),
            1,
            0,
            0};
    SONO_TRY(make_table(&out->transmit, &a, scene, tiles,
                        {scene->transmit_legs, scene->n_transmits, scene->phase_rad}, err));
    SONO_TRY(make_table(&out->receive, &b, scene, tiles,
                        {scene->receive_legs, scene->n_receivers, nullptr}, err));
    out->longest_window = window_length(a.reach, b.reach);
    if (a.first < a.end && b.first < b.end) {
        out->first_sample = a.first + b.first;
        out->end_sample = a.end + b.end;
    }
    return SONO_OK;
}

void tile_tables_destroy(tile_tables *tables)
{
    free_array(tables->transmit.spans);
    free_array(tables->transmit.terms);
    free_array(tables->receive.spans);
    free_array(tables->receive.terms);
    *tables = {};
}

} // namespace sono_das
