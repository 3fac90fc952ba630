/* The shape of tiles and patches, from how fast delays change along each axis at some places.
 * A poor choice costs only time: the windows themselves are measured from the tables. */
#include "kernels/das/cuda/das_tensor_products.cuh"

namespace das_tensor
{

constexpr int MAX_TRIES = 8 * slopes::MOST;

bool find_slope(double slope[3], const sono_das_problem *problem, const sono_leg *leg,
                const size_t at[3])
{
    const sono_grid *grid = &problem->grid;
    const size_t count[3] = {grid->x.count, grid->y.count, grid->z.count};
    const sono_term here = sono_leg_guess(leg, sono_pixel_at(grid, at[0], at[1], at[2]));
    for (int axis = 0; axis < 3; axis++) {
        size_t to[3] = {at[0], at[1], at[2]};
        if (count[axis] > 1)
            to[axis] = at[axis] ? at[axis] - 1 : 1;
        const sono_term there = sono_leg_guess(leg, sono_pixel_at(grid, to[0], to[1], to[2]));
        const double change = (there.time_s - here.time_s) * problem->sample_rate_hz;
        /* Where a leg has no weight, its time may mean nothing. */
        const bool is_known = isfinite(change) && (there.weight != 0) == (here.weight != 0);
        slope[axis] = !is_known ? 0 : at[axis] ? -change : change;
    }
    return here.weight != 0;
}

slopes sample_slopes(const sono_das_problem *problem)
{
    const sono_grid &grid = problem->grid;
    const unsigned count[3] = {(unsigned)grid.x.count, (unsigned)grid.y.count,
                               (unsigned)grid.z.count};
    uint64_t n_drawn = 0;
    const auto draw = [&](size_t limit) { return (size_t)(scatter(n_drawn++) % limit); };
    slopes out = {};
    for (int i = 0; i < MAX_TRIES && out.count < slopes::MOST; i++) {
        const size_t at[3] = {draw(count[0]), draw(count[1]), draw(count[2])};
        const sono_leg *transmit = &problem->transmit_legs[draw(problem->n_transmits)];
        const sono_leg *receive = &problem->receive_legs[draw(problem->n_receivers)];
        double sent[3], heard[3];
        if (!find_slope(sent, problem, transmit, at) || !find_slope(heard, problem, receive, at))
            continue;
        for (int axis = 0; axis < 3; axis++)
            out.samples_per_pixel[out.count][axis] = fabs(sent[axis]) + fabs(heard[axis]);
        out.count++;
    }
    return out;
}

/* The most between the delays of a tile, or of a patch. */
static double spread_of(const tiling &t, const double slope[3], bool of_patch)
{
    double spread = 0;
    for (int axis = 0; axis < 3; axis++) {
        const unsigned n_pixels = 1u << (t.tile_bits[axis] + (of_patch ? t.patch_bits[axis] : 0));
        spread += slope[axis] * (SONO_MIN(n_pixels, t.count[axis]) - 1);
    }
    return spread;
}

static tiling_cost estimate(const tiling &t, const slopes &seen, const sono_das_problem *problem,
                            weighting by)
{
    const double taps = problem->interpolation == SONO_CUBIC ? 4 : 2;
    const double record_samples = (double)problem->n_samples;
    const double early = by == SPARSE ? SPARSE_RUN - 1 : 0;
    tiling_cost cost = {seen.count ? 0. : 1., taps, 0};
    for (int i = 0; i < seen.count; i++) {
        const double tile_samples = taps + spread_of(t, seen.samples_per_pixel[i], false);
        const double patch_samples = taps + spread_of(t, seen.samples_per_pixel[i], true);
        cost.steps +=
            ceil((fmin(tile_samples, record_samples) + early) / step_samples(by)) / seen.count;
        cost.spread_samples = fmax(cost.spread_samples, tile_samples);
        cost.widest_samples = fmax(cost.widest_samples, fmin(patch_samples, record_samples));
    }
    return cost;
}

/* In steps: fetching 40 samples delays a patch about as much as one step does, and tiles less than
 * four pixels wide store in part sectors. */
static double total_cost(const tiling &t, tiling_cost cost)
{
    double narrowness = t.tile_bits[0] < 2 ? 0.1 : t.tile_bits[0] == 2 ? 0.01 : 0;
    return (double)count_patches(t) * (cost.steps + cost.widest_samples / 40 + narrowness);
}

/* Shares n_bits among the axes in the way numbered `way`; false if that number names none. */
static bool share_bits(unsigned bits[3], unsigned n_bits, unsigned way)
{
    bits[0] = way % (n_bits + 1);
    bits[1] = way / (n_bits + 1);
    bits[2] = n_bits - bits[0] - bits[1];
    return bits[0] + bits[1] <= n_bits;
}

tiling choose_tiling(tiling_cost *cost, const sono_das_problem *problem, const slopes &seen,
                     weighting by)
{
    const sono_grid &grid = problem->grid;
    tiling t = {}, best = {};
    t.count[0] = (unsigned)grid.x.count;
    t.count[1] = (unsigned)grid.y.count;
    t.count[2] = (unsigned)grid.z.count;

    constexpr unsigned TILE_WAYS = (TILE_BITS + 1) * (TILE_BITS + 1);
    constexpr unsigned PATCH_WAYS = (PATCH_BITS + 1) * (PATCH_BITS + 1);
    for (unsigned way = 0; way < TILE_WAYS * PATCH_WAYS; way++) {
        if (!share_bits(t.tile_bits, TILE_BITS, way % TILE_WAYS) ||
            !share_bits(t.patch_bits, PATCH_BITS, way / TILE_WAYS))
            continue;
        for (int axis = 0; axis < 3; axis++)
            t.n_patches[axis] = (unsigned)sono_ceil_div(
                t.count[axis], (size_t)1 << (t.tile_bits[axis] + t.patch_bits[axis]));
        const tiling_cost estimated = estimate(t, seen, problem, by);
        if (way == 0 || total_cost(t, estimated) < total_cost(best, *cost)) {
            best = t;
            *cost = estimated;
        }
    }
    return best;
}

tiled_layout choose_tiled_layout(const sono_das_problem *p, const slopes &seen, bool is_sparse,
                                 const sono_gpu *gpu)
{
    const weighting by = is_sparse ? SPARSE : p->interpolation == SONO_CUBIC ? CUBIC : LINEAR;
    tiling_cost cost;
    tiled_layout l = {choose_tiling(&cost, p, seen, by), {}, {}};
    l.load.by = by;
    for (int i = 0; i < seen.count; i++)
        add_to_census(&l.load.windows, 1.0 / seen.count,
                      spread_of(l.tiles, seen.samples_per_pixel[i], false),
                      spread_of(l.tiles, seen.samples_per_pixel[i], true), by, p);
    l.load.n_patches = count_patches(l.tiles);
    l.load.patch_bundles = double(p->n_transmits * sono_ceil_div(p->n_receivers, BUNDLE_LEGS));
    l.load.may_share = !p->deterministic;
    l.time = time_wgmma(l.load, p, gpu);
    return l;
}

} // namespace das_tensor
