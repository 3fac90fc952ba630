/* The tables of the tensor-core variants: each leg's delay and turn at each pixel, in the order
 * that patches read them, and the extent of the windows that they make. */
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

/* The length of the heaviest leg's turn. Two multiplied still fit a half, and light ones keep their
 * precision. */
constexpr double FULL_TURN = 128;

struct extent {
    window record;
    int widest_samples, widest_tile_samples;
};

/* Where a tile's pixel lies along each axis; false if that is beyond the grid. */
__device__ static bool locate(unsigned at[3], const tiling &t, unsigned patch, unsigned tile,
                              unsigned pixel)
{
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        unsigned tile_bits = t.tile_bits[axis], patch_bits = t.patch_bits[axis];
        unsigned tiles = (patch % t.n_patches[axis] << patch_bits) + tile % (1u << patch_bits);
        at[axis] = (tiles << tile_bits) + pixel % (1u << tile_bits);
        inside &= at[axis] < t.count[axis];
        patch /= t.n_patches[axis];
        tile >>= patch_bits;
        pixel >>= tile_bits;
    }
    return inside;
}

__global__ static void number_pixels(int *pixels, tiling t)
{
    unsigned at[3];
    const bool inside =
        locate(at, t, blockIdx.x, threadIdx.x / TILE_PIXELS, threadIdx.x % TILE_PIXELS);
    pixels[(size_t)blockIdx.x * PATCH_PIXELS + threadIdx.x] =
        inside ? (int)((at[2] * t.count[1] + at[1]) * t.count[0] + at[0]) : -1;
}

/* A block for each patch and a warp for each tile. */
__global__ static void __launch_bounds__(PATCH_PIXELS)
    tabulate(leg_table table, tiling tiles, leg_source from)
{
    const int tile = threadIdx.x / TILE_PIXELS, pixel = threadIdx.x % TILE_PIXELS;
    unsigned at[3];
    const bool inside = locate(at, tiles, blockIdx.x, tile, pixel);
    int n_rows = 0;
    const auto append = [&](int leg, span delays, entry value) {
        const size_t row = (size_t)blockIdx.x * table.n_rows + n_rows++;
        table.entries[row * PATCH_PIXELS + entry_index(tile, pixel)] = value;
        if (pixel == 0)
            table.spans[row * PATCH_TILES + tile] = delays;
        if (threadIdx.x == 0)
            table.legs[row] = leg;
    };
    const span never = {NEVER_TICKS, NEVER_TICKS};
    const entry nothing = {0, __float2half2_rn(0)};

    for (int leg = 0; leg < from.n_legs; leg++) {
        sono_term term = {0, 0};
        if (inside)
            term = sono_leg_term(&from.legs[leg], sono_pixel_at(&from.grid, at[0], at[1], at[2]));
        const double delay = term.time_s * from.sample_rate_hz;
        const bool live = term.weight != 0 && fabs(delay) < MAX_LEG_SAMPLES;
        if (!__syncthreads_or(live))
            continue;
        const int ticks = live ? (int)floor(delay * TICKS_PER_SAMPLE) : 0;
        const window all = join_warp(live ? window{ticks, ticks} : empty_window());
        entry value = nothing;
        if (live)
            value = {(float)(delay - (double)all.first / TICKS_PER_SAMPLE),
                     turn_of(from, leg, delay, term.weight)};
        append(leg, all.first <= all.last ? span{all.first, all.last} : never, value);
    }
    if (threadIdx.x == 0)
        table.n_live[blockIdx.x] = n_rows;
    while (n_rows % BUNDLE_LEGS)
        append(-1, never, nothing);
}

/* What a patch reads of the trace between rows a and b of the two tables. */
__device__ static extent extent_of(const tables &g, size_t a, size_t b)
{
    extent seen = {empty_window(), 0, 0};
    if (g.trace_of[g.transmit.legs[a] * g.n_receivers + g.receive.legs[b]] < 0)
        return seen;
    for (int tile = 0; tile < PATCH_TILES; tile++) {
        const window w = window_of(g.transmit.spans[a * PATCH_TILES + tile],
                                   g.receive.spans[b * PATCH_TILES + tile], g.reach, g.record);
        if (w.first > w.last)
            continue;
        seen.record = join(seen.record, w);
        seen.widest_samples = seen.record.last - seen.record.first + 1;
        seen.widest_tile_samples = max(seen.widest_tile_samples, w.last - w.first + 1);
    }
    return seen;
}

/* A block for each patch; warps share its transmits, and lanes its receivers. */
__global__ static void survey(extent *out, tables g)
{
    const size_t patch = blockIdx.x;
    extent seen = {empty_window(), 0, 0};
    for (int i = threadIdx.x / 32; i < g.transmit.n_live[patch]; i += blockDim.x / 32) {
        const size_t a = patch * g.transmit.n_rows + i;
        window bundles = empty_window();
        for (int row = threadIdx.x % 32; row < g.receive.n_live[patch]; row += 32) {
            const extent pair = extent_of(g, a, patch * g.receive.n_rows + row);
            if (pair.widest_samples)
                bundles = join(bundles, {row / BUNDLE_LEGS, row / BUNDLE_LEGS});
            seen = {join(seen.record, pair.record), max(seen.widest_samples, pair.widest_samples),
                    max(seen.widest_tile_samples, pair.widest_tile_samples)};
        }
        bundles = join_warp(bundles);
        if (threadIdx.x % 32 == 0)
            g.bundles[a] = bundles.first <= bundles.last ? bundles : window{0, -1};
    }
    atomicMin(&out->record.first, seen.record.first);
    atomicMax(&out->record.last, seen.record.last);
    atomicMax(&out->widest_samples, seen.widest_samples);
    atomicMax(&out->widest_tile_samples, seen.widest_tile_samples);
}

static double weight_scale(const sono_leg *legs, size_t n_legs, double full_turn)
{
    double heaviest = 0;
    for (size_t i = 0; i < n_legs; i++)
        heaviest = fmax(heaviest, fabs(legs[i].gain));
    return heaviest > 0 ? full_turn / heaviest : 1;
}

float describe_legs(leg_source *transmits, leg_source *receivers, const sono_das_problem *p,
                    const sono_das_problem &scene, double full_turn)
{
    *transmits = {scene.transmit_legs,
                  scene.phase_rad,
                  (int)p->n_transmits,
                  weight_scale(p->transmit_legs, p->n_transmits, full_turn),
                  p->grid,
                  p->sample_rate_hz,
                  p->radians_per_sample};
    *receivers = {scene.receive_legs,
                  nullptr,
                  (int)p->n_receivers,
                  weight_scale(p->receive_legs, p->n_receivers, full_turn),
                  p->grid,
                  p->sample_rate_hz,
                  p->radians_per_sample};
    return (float)(1 / (transmits->weight_scale * receivers->weight_scale));
}

static sono_status make_leg_table(leg_table *out, const tiling &tiles, const leg_source &from,
                                  sono_error *err)
{
    out->n_rows = (int)sono_round_up(from.n_legs, BUNDLE_LEGS);
    const size_t n_patches = count_patches(tiles), n_rows = n_patches * out->n_rows;
    SONO_TRY(make_array(&out->entries, n_rows * PATCH_PIXELS, nullptr, err));
    SONO_TRY(make_array(&out->spans, n_rows * PATCH_TILES, nullptr, err));
    SONO_TRY(make_array(&out->legs, n_rows, nullptr, err));
    SONO_TRY(make_array(&out->n_live, n_patches, nullptr, err));
    SONO_CUDA(launch(tabulate, n_patches, PATCH_PIXELS, 0, false, cudaStreamPerThread, *out, tiles,
                     from));
    return SONO_OK;
}

/* `measured` is a place on the device for the result. */
static sono_status measure(tables *g, extent **measured, sono_error *err)
{
    const size_t n_patches = count_patches(g->tiles);
    extent seen = {empty_window(), 0, 0};
    SONO_TRY(make_array(&g->bundles, n_patches * g->transmit.n_rows, nullptr, err));
    SONO_TRY(make_array(measured, 1, &seen, err));
    SONO_CUDA(launch(survey, n_patches, 128, 0, false, cudaStreamPerThread, *measured, *g));
    SONO_TRY(sono_gpu_copy(&seen, *measured, sizeof seen, cudaStreamPerThread, err));
    SONO_TRY(sono_stream_finish(cudaStreamPerThread, err));
    g->record = seen.widest_samples ? seen.record : window{0, 0};
    g->widest_samples = seen.widest_samples;
    g->widest_tile_samples = seen.widest_tile_samples;
    return SONO_OK;
}

/* `scene` is the problem on the device. */
static sono_status make_tables(tables *g, const sono_das_problem *p, const sono_das_problem &scene,
                               sono_error *err)
{
    const size_t n_patches = count_patches(g->tiles);
    SONO_TRY(make_array(&g->pixels, n_patches * PATCH_PIXELS, nullptr, err));
    SONO_CUDA(launch(number_pixels, n_patches, PATCH_PIXELS, 0, false, cudaStreamPerThread,
                     g->pixels, g->tiles));

    leg_source transmits, receivers;
    g->turn_scale = describe_legs(&transmits, &receivers, p, scene, FULL_TURN);
    SONO_TRY(make_leg_table(&g->transmit, g->tiles, transmits, err));
    return make_leg_table(&g->receive, g->tiles, receivers, err);
}

sono_status tables_create(tables *out, const sono_das_problem *problem, const tiling &tiles,
                          const trace_list &traces, sono_error *err)
{
    out->tiles = tiles;
    out->n_pixels = sono_grid_size(&problem->grid);
    out->n_transmits = problem->n_transmits;
    out->n_receivers = problem->n_receivers;
    out->reach = problem->interpolation == SONO_CUBIC;
    out->record = {0, (int)problem->n_samples - 1};
    SONO_TRY(make_array(&out->trace_of, problem->n_transmits * problem->n_receivers,
                        traces.trace_of, err));
    sono_das_problem scene;
    extent *measured = nullptr;
    sono_status status = sono_das::scene_create(&scene, problem, err);
    if (status == SONO_OK)
        status = make_tables(out, problem, scene, err);
    if (status == SONO_OK)
        status = measure(out, &measured, err);
    free_array(measured);
    sono_das::scene_destroy(&scene);
    return status;
}

static void destroy_leg_table(leg_table *table)
{
    free_array(table->entries);
    free_array(table->spans);
    free_array(table->legs);
    free_array(table->n_live);
}

void tables_destroy(tables *geometry)
{
    destroy_leg_table(&geometry->transmit);
    destroy_leg_table(&geometry->receive);
    free_array(geometry->pixels);
    free_array(geometry->bundles);
    free_array(geometry->trace_of);
}

size_t tables_bytes(const sono_das_problem *problem, const tiling &tiles)
{
    constexpr size_t ROW_BYTES = PATCH_PIXELS * sizeof(entry) + PATCH_TILES * sizeof(span) +
                                 sizeof(window) + 2 * sizeof(int);
    const size_t n_rows = sono_round_up(problem->n_transmits, BUNDLE_LEGS) +
                          sono_round_up(problem->n_receivers, BUNDLE_LEGS);
    return count_patches(tiles) * (n_rows * ROW_BYTES + PATCH_PIXELS * sizeof(int)) +
           problem->n_transmits * problem->n_receivers * sizeof(int32_t) +
           sono_das::scene_bytes(problem) + 13 * ARRAY_SLACK_BYTES;
}

} // namespace das_tensor
