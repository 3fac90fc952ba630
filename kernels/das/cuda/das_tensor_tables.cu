/* The tables of the tensor-core variants: each leg's delay and turn at each pixel, in the order
 * that patches read them, and the extent of the windows that they make. */
#include "kernels/das/cuda/das_tensor_tables.cuh"

#include "base/cuda/pieces.h"

namespace das_tensor
{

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

/* A block for each patch and a warp for each tile.
 *
 * A tile's window is the sum of two legs' spans. Along a sorted tile the two delays change in
 * opposite ways, so the subaperture's middle transmit delay is moved from one to the other. */
__global__ static void __launch_bounds__(PATCH_PIXELS)
    tabulate(leg_table table, const int *pixels, const __grid_constant__ patch_legs legs, side of,
             leg_source from, leg_source transmits, unsigned first_patch)
{
    const size_t patch = first_patch + blockIdx.x;
    const int tile = threadIdx.x / TILE_PIXELS, pixel = threadIdx.x % TILE_PIXELS;
    const int index = pixels[patch * PATCH_PIXELS + threadIdx.x];
    const sono_pixel at = sono_pixel_of(&from.grid, max(index, 0));
    window places = {0, from.n_legs - 1};
    double moved = 0;
    if (legs.subapertures) {
        const subaperture &mine = legs.subapertures[patch / legs.n_patches];
        places = mine.places[of];
        moved = (of == RECEIVE ? 1 : -1) *
                middle_delay(transmits, legs.order[TRANSMIT], mine.places[TRANSMIT], at);
    }
    int n_rows = 0;
    const auto append = [&](int leg, span delays, entry value) {
        const size_t row = patch * table.n_rows + n_rows++;
        table.entries[row * PATCH_PIXELS + entry_index(tile, pixel)] = value;
        if (pixel == 0)
            table.spans[row * PATCH_TILES + tile] = delays;
        if (threadIdx.x == 0)
            table.legs[row] = leg;
    };
    const span never = {NEVER_TICKS, NEVER_TICKS};
    const entry nothing = {0, __float2half2_rn(0)};

    for (int place = places.first; place <= places.last; place++) {
        const int leg = legs.subapertures ? legs.order[of][place] : place;
        const sono_term term = index >= 0 ? sono_leg_term(&from.legs[leg], at) : sono_term{0, 0};
        const double delay = term.time_s * from.sample_rate_hz;
        const bool live = term.weight != 0 && fabs(delay) < MAX_LEG_SAMPLES;
        if (!__syncthreads_or(live))
            continue;
        const int ticks = live ? (int)floor((delay + moved) * TICKS_PER_SAMPLE) : 0;
        const window all = join_warp(live ? window{ticks, ticks} : empty_window());
        entry value = nothing;
        if (live)
            value = {(float)(delay + moved - (double)all.first / TICKS_PER_SAMPLE),
                     turn_of(from, leg, delay, term.weight)};
        append(leg, all.first <= all.last ? span{all.first, all.last} : never, value);
    }
    if (threadIdx.x == 0)
        table.n_live[patch] = n_rows;
    while (n_rows % BUNDLE_LEGS)
        append(-1, never, nothing);
}

__global__ static void mark_unused(window *used, size_t n_traces, int n_samples)
{
    const size_t trace = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (trace < n_traces)
        used[trace] = {n_samples, -1};
}

/* What a patch reads of the trace between rows a and b of the tables. It is also noted as used. */
__device__ static window read_by_patch(const tables &g, size_t a, size_t b)
{
    window seen = empty_window();
    const int trace = g.trace_of[g.transmit.legs[a] * g.n_receivers + g.receive.legs[b]];
    if (trace < 0)
        return seen;
    for (int tile = 0; tile < PATCH_TILES; tile++) {
        const window w = window_of(g.transmit.spans[a * PATCH_TILES + tile],
                                   g.receive.spans[b * PATCH_TILES + tile], g.reach, g.record);
        if (w.first <= w.last)
            seen = join(seen, w);
    }
    atomicMin(&g.used[trace].first, seen.first);
    atomicMax(&g.used[trace].last, seen.last);
    return seen;
}

/* A block for each patch; warps share its transmits, and lanes its receivers. */
__global__ static void survey(window *record, tables g, unsigned first_patch)
{
    const size_t patch = first_patch + blockIdx.x;
    window seen = empty_window();
    for (int i = threadIdx.x / 32; i < g.transmit.n_live[patch]; i += blockDim.x / 32) {
        const size_t a = patch * g.transmit.n_rows + i;
        for (int row = threadIdx.x % 32; row < g.receive.n_live[patch]; row += 32)
            seen = join(seen, read_by_patch(g, a, patch * g.receive.n_rows + row));
    }
    seen = join_warp(seen);
    if (threadIdx.x % 32 == 0) {
        atomicMin(&record->first, seen.first);
        atomicMax(&record->last, seen.last);
    }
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

static sono_status make_leg_table(tables *g, const patch_legs &legs, side of,
                                  const leg_source (&from)[2], sono_error *err)
{
    leg_table *out = of == TRANSMIT ? &g->transmit : &g->receive;
    out->n_rows = (int)sono_round_up(legs.most[of], BUNDLE_LEGS);
    const size_t n_rows = g->n_patches * out->n_rows;
    SONO_TRY(make_array(&out->entries, n_rows * PATCH_PIXELS, nullptr, err));
    SONO_TRY(make_array(&out->spans, n_rows * PATCH_TILES, nullptr, err));
    SONO_TRY(make_array(&out->legs, n_rows, nullptr, err));
    SONO_TRY(make_array(&out->n_live, g->n_patches, nullptr, err));
    return sono_in_pieces("tabulate", g->n_patches,
                          (double)out->n_rows * PATCH_PIXELS * SONO_LEG_CYCLES, cudaStreamPerThread,
                          err, [&](unsigned first, unsigned count) {
                              tabulate<<<count, PATCH_PIXELS, 0, cudaStreamPerThread>>>(
                                  *out, g->pixels, legs, of, from[of], from[TRANSMIT], first);
                          });
}

/* `measured` is a place on the device for the result. */
static sono_status measure(tables *g, window **measured, sono_error *err)
{
    window seen = empty_window();
    SONO_TRY(make_array(measured, 1, &seen, err));
    const double patch_cycles =
        (double)g->transmit.n_rows * g->receive.n_rows * PATCH_TILES * SONO_TERM_CYCLES;
    SONO_TRY(sono_in_pieces("survey", g->n_patches, patch_cycles, cudaStreamPerThread, err,
                            [&](unsigned first, unsigned count) {
                                survey<<<count, 128, 0, cudaStreamPerThread>>>(*measured, *g,
                                                                               first);
                            }));
    SONO_TRY(sono_gpu_copy(&seen, *measured, sizeof seen, cudaStreamPerThread, err));
    SONO_TRY(sono_stream_finish(cudaStreamPerThread, err));
    g->record = seen.first <= seen.last ? seen : window{0, 0};
    return SONO_OK;
}

sono_status tile_pixels(tables *out, const tiling &tiles, sono_error *err)
{
    out->n_patches = count_patches(tiles);
    SONO_TRY(make_array(&out->pixels, out->n_patches * PATCH_PIXELS, nullptr, err));
    SONO_CUDA(launch(number_pixels, out->n_patches, PATCH_PIXELS, 0, false, cudaStreamPerThread,
                     out->pixels, tiles));
    return SONO_OK;
}

sono_status tabulate_legs(tables *out, const sono_das_problem *problem,
                          const sono_das_problem &scene, const patch_legs &legs,
                          const trace_list &traces, sono_error *err)
{
    out->n_pixels = sono_grid_size(&problem->grid);
    out->n_transmits = problem->n_transmits;
    out->n_receivers = problem->n_receivers;
    out->reach = problem->interpolation == SONO_CUBIC;
    out->record = {0, (int)problem->n_samples - 1};
    SONO_TRY(make_array(&out->trace_of, problem->n_transmits * problem->n_receivers,
                        traces.trace_of, err));
    SONO_TRY(make_array(&out->used, traces.count, nullptr, err));
    SONO_CUDA(launch(mark_unused, sono_ceil_div(traces.count, 256), 256, 0, false,
                     cudaStreamPerThread, out->used, traces.count, (int)problem->n_samples));
    leg_source from[2];
    out->turn_scale = describe_legs(&from[TRANSMIT], &from[RECEIVE], problem, scene, FULL_TURN);
    SONO_TRY(make_leg_table(out, legs, TRANSMIT, from, err));
    SONO_TRY(make_leg_table(out, legs, RECEIVE, from, err));
    window *measured = nullptr;
    const sono_status status = measure(out, &measured, err);
    free_array(measured);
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
    free_array(geometry->trace_of);
    free_array(geometry->used);
}

size_t tables_bytes(const sono_das_problem *problem, size_t n_patches, size_t patch_transmits,
                    size_t patch_receivers)
{
    constexpr size_t ROW_BYTES =
        PATCH_PIXELS * sizeof(entry) + PATCH_TILES * sizeof(span) + 2 * sizeof(int);
    const size_t n_rows =
        sono_round_up(patch_transmits, BUNDLE_LEGS) + sono_round_up(patch_receivers, BUNDLE_LEGS);
    return n_patches * (n_rows * ROW_BYTES + PATCH_PIXELS * sizeof(int)) +
           problem->n_transmits * problem->n_receivers * (sizeof(int32_t) + sizeof(window)) +
           sono_das::scene_bytes(problem) + 14 * ARRAY_SLACK_BYTES;
}

} // namespace das_tensor
