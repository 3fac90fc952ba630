/* Lays out a plan's tiles and tables, and hands each call to the target's unit. */
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/own_memory.h"
#include "kernels/adjoint/adjoint_unit.h"

static const sono_adjoint_unit *const units[SONO_UNIT_CUDA + 1] = {
    [SONO_UNIT_PORTABLE] = &sono_adjoint_portable,
#if SONO_X86
    [SONO_UNIT_AVX2] = &sono_adjoint_avx2,
    [SONO_UNIT_AVX512] = &sono_adjoint_avx512,
#endif
#if SONO_HAVE_CUDA
    [SONO_UNIT_CUDA] = &sono_adjoint_cuda,
#endif
};

const sono_adjoint_unit *sono_adjoint_unit_of(const sono_target *target)
{
    return units[target->unit];
}

struct sono_adjoint {
    const sono_target *target;
    sono_adjoint_tables tables;
    size_t n_tiles, held_tiles;
    bool may_round;
    double usual_window;
    bool is_tabulated; /* The tables hold the whole grid, for the legs as they are now. */
    void *scratch;
    bool *is_repeated;
};

/* A tile's pixels along x, y and z, and where in it each slot lies. */
typedef struct {
    size_t sides[3];
    uint16_t offsets[SONO_TILE_SLOTS][3];
    double spread_m; /* about how much a two-way path varies over it */
} tile_shape;

/* It doubles the side that adds least to the spread of the tile's delays, and depth adds about
 * three times as much as width does. So every run of a power of two of slots is compact too. */
static void shape_tile(tile_shape *out, const sono_grid *g)
{
    const size_t counts[3] = {g->x.count, g->y.count, g->z.count};
    const size_t x = counts[0] / 2, y = counts[1] / 2, z = counts[2] / 2;
    const sono_point middle = sono_grid_point(g, x, y, z);
    double steps_m[3] = {sono_distance(middle, sono_grid_point(g, x - !!x, y, z)),
                         sono_distance(middle, sono_grid_point(g, x, y - !!y, z)),
                         3 * sono_distance(middle, sono_grid_point(g, x, y, z - !!z))};
    *out = (tile_shape){.sides = {1, 1, 1}};
    for (size_t n = 1; n < SONO_TILE_SLOTS; n *= 2) {
        int best = 0;
        double least_m = INFINITY;
        for (int axis = 0; axis < 3; axis++) {
            const double step_m = g->kind == SONO_GRID_POINTS ? 1 : steps_m[axis];
            if (out->sides[axis] < counts[axis] && (double)out->sides[axis] * step_m < least_m) {
                best = axis;
                least_m = (double)out->sides[axis] * step_m;
            }
        }
        memcpy(out->offsets[n], out->offsets[0], n * sizeof out->offsets[0]);
        for (size_t i = n; i < 2 * n; i++)
            out->offsets[i][best] += (uint16_t)out->sides[best];
        out->spread_m += 2.0 / 3 * (double)out->sides[best] * steps_m[best];
        out->sides[best] *= 2;
    }
}

/* `place_of` is NULL, or has each pixel's place. */
static void fill_slots(sono_slot *slots, size_t n_tiles, const tile_shape *shape,
                       const sono_grid *g, const int32_t *place_of)
{
    const size_t *sides = shape->sides, across = sono_ceil_div(g->x.count, sides[0]),
                 deep = sono_ceil_div(g->y.count, sides[1]);
    for (size_t tile = 0; tile < n_tiles; tile++)
        for (size_t i = 0; i < SONO_TILE_SLOTS; i++) {
            size_t x = tile % across * sides[0] + shape->offsets[i][0];
            size_t y = tile / across % deep * sides[1] + shape->offsets[i][1];
            size_t z = tile / across / deep * sides[2] + shape->offsets[i][2];
            size_t pixel = (z * g->y.count + y) * g->x.count + x;
            bool is_inside = x < g->x.count && y < g->y.count && z < g->z.count;
            *slots++ = !is_inside ? (sono_slot){0, -1}
                                  : (sono_slot){(uint32_t)pixel,
                                                place_of ? place_of[pixel] : (int32_t)pixel};
        }
}

static sono_status put(const sono_adjoint *plan, void *to, const void *from, size_t bytes,
                       sono_error *err)
{
    if (sono_target_is_gpu(plan->target))
        return sono_gpu_copy_now(to, from, bytes, err);
    memcpy(to, from, bytes);
    return SONO_OK;
}

/* `out` points to any pointer. With `from`, the memory starts as a copy of that. */
static sono_status hold(sono_adjoint *plan, void *out, const void *from, size_t bytes,
                        sono_error *err)
{
    void *memory = NULL;
    sono_status status =
        sono_own_memory_create(&memory, sono_target_space(plan->target), bytes, err);
    memcpy(out, (const void *)&memory, sizeof memory);
    SONO_TRY(status);
    return from ? put(plan, memory, from, bytes, err) : SONO_OK;
}

static sono_status make_slots(sono_adjoint *plan, const sono_adjoint_problem *problem,
                              sono_error *err)
{
    const sono_grid *g = &problem->das->grid;
    tile_shape shape;
    shape_tile(&shape, g);
    plan->usual_window = shape.spread_m * problem->das->receive_legs->slowness_s_per_m *
                         problem->das->sample_rate_hz;
    const size_t *sides = shape.sides, n_pixels = sono_grid_size(g);
    plan->n_tiles = sono_ceil_div(g->x.count, sides[0]) * sono_ceil_div(g->y.count, sides[1]) *
                    sono_ceil_div(g->z.count, sides[2]);
    const size_t n_slots = plan->n_tiles * SONO_TILE_SLOTS;
    SONO_TRY(sono_host_check_free_bytes(n_slots, 2 * sizeof(sono_slot), "grid", "pixels", err));
    sono_slot *slots = calloc(n_slots, sizeof *slots);
    int32_t *place_of = problem->places ? malloc(n_pixels * sizeof *place_of) : NULL;
    sono_status status = slots && (place_of || !problem->places) ? SONO_OK : sono_fail_memory(err);
    if (status == SONO_OK && place_of) {
        memset(place_of, -1, n_pixels * sizeof *place_of);
        for (size_t i = 0; i < problem->n_points; i++)
            place_of[problem->places[i]] = (int32_t)i;
    }
    if (status == SONO_OK) {
        fill_slots(slots, plan->n_tiles, &shape, g, place_of);
        status = hold(plan, (void *)&plan->tables.slots, slots, n_slots * sizeof *slots, err);
    }
    free(slots);
    free(place_of);
    return status;
}

static sono_status make_tables(sono_adjoint *plan, const sono_adjoint_problem *problem,
                               sono_error *err)
{
    const sono_das_problem *p = problem->das;
    const bool is_weighted[2] = {
        problem->may_be_shaded || sono_das_is_weighted(p->transmit_legs, p->n_transmits),
        problem->may_be_shaded || sono_das_is_weighted(p->receive_legs, p->n_receivers)};
    const size_t row_bytes = SONO_TILE_SLOTS * sizeof(float), usual_most_bytes = (size_t)2 << 30;
    size_t tile_bytes = 0, most_bytes = problem->most_bytes;
    for (int s = 0; s < 2; s++)
        tile_bytes += plan->tables.sides[s].n_legs *
                      (sizeof(sono_tile_span) + (1 + is_weighted[s]) * row_bytes);
    if (!most_bytes)
        most_bytes = SONO_MIN(sono_target_free_bytes(plan->target) / 4, usual_most_bytes);
    /* If the tables must be made again each time, a part need only keep the target busy. */
    plan->held_tiles = plan->n_tiles * tile_bytes <= most_bytes
                           ? plan->n_tiles
                           : SONO_MAX(most_bytes / 4 / tile_bytes, 1);
    for (int s = 0; s < 2; s++) {
        sono_table_side *side = &plan->tables.sides[s];
        const size_t n_rows = plan->held_tiles * side->n_legs;
        SONO_TRY(hold(plan, (void *)&side->spans, NULL, n_rows * sizeof *side->spans, err));
        SONO_TRY(hold(plan, (void *)&side->delays, NULL, n_rows * row_bytes, err));
        if (is_weighted[s])
            SONO_TRY(hold(plan, (void *)&side->weights, NULL, n_rows * row_bytes, err));
    }
    return SONO_OK;
}

static sono_status mark_repeats(sono_adjoint *plan, const sono_das_problem *p, sono_error *err)
{
    const size_t n_pairs = p->n_transmits * p->n_receivers;
    bool *is_seen = calloc(p->n_traces, sizeof *is_seen), has_any = false;
    plan->is_repeated = calloc(n_pairs, sizeof *plan->is_repeated);
    for (size_t i = 0; is_seen && plan->is_repeated && i < n_pairs; i++)
        if (p->trace_of[i] >= 0) {
            has_any |= plan->is_repeated[i] = is_seen[p->trace_of[i]];
            is_seen[p->trace_of[i]] = true;
        }
    sono_status status = is_seen && plan->is_repeated ? SONO_OK : sono_fail_memory(err);
    free(is_seen);
    if (!has_any) {
        free(plan->is_repeated);
        plan->is_repeated = NULL;
    }
    return status;
}

sono_status sono_adjoint_create(sono_adjoint **out, const sono_adjoint_problem *problem,
                                const sono_target *target, sono_error *err)
{
    const sono_das_problem *p = problem->das;
    const size_t n_transmits = p->n_transmits, n_receivers = p->n_receivers;
    sono_adjoint *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return sono_fail_memory(err);
    plan->target = target;
    plan->may_round = problem->may_round;
    if (sono_grid_size(&p->grid) > INT32_MAX)
        return sono_refuse(err, "grid", "need at most %d pixels, got %zu", INT32_MAX,
                           sono_grid_size(&p->grid));
    if (p->n_samples > SONO_LONGEST_SPAN / 2)
        return sono_refuse(err, "n_samples", "need at most %d in a trace, got %zu",
                           SONO_LONGEST_SPAN / 2, p->n_samples);
    sono_adjoint_tables *t = &plan->tables;
    *t = (sono_adjoint_tables){
        .grid = p->grid,
        .sides = {{.n_legs = n_transmits, .pair_stride = n_receivers},
                  {.n_legs = n_receivers, .first_leg = n_transmits, .pair_stride = 1}},
        .n_traces = p->n_traces,
        .n_samples = p->n_samples,
        .n_points = problem->places ? problem->n_points : sono_grid_size(&p->grid),
        .sample_rate_hz = p->sample_rate_hz,
        .turns_per_sample = p->radians_per_sample / (2 * SONO_PI),
        .n_taps = p->interpolation == SONO_CUBIC ? 4 : 2,
        .kept = problem->kept};
    SONO_TRY(make_slots(plan, problem, err));
    SONO_TRY(
        hold(plan, (void *)&t->legs, NULL, (n_transmits + n_receivers) * sizeof(sono_leg), err));
    SONO_TRY(put(plan, t->legs, p->transmit_legs, n_transmits * sizeof(sono_leg), err));
    SONO_TRY(
        put(plan, t->legs + n_transmits, p->receive_legs, n_receivers * sizeof(sono_leg), err));
    SONO_TRY(hold(plan, (void *)&t->phase_rad, p->phase_rad, n_transmits * sizeof(double), err));
    SONO_TRY(hold(plan, (void *)&t->trace_of, p->trace_of,
                  n_transmits * n_receivers * sizeof(int32_t), err));
    SONO_TRY(make_tables(plan, problem, err));
    if (sono_target_is_gpu(target))
        return SONO_OK;
    SONO_TRY(mark_repeats(plan, p, err));
    return hold(plan, (void *)&plan->scratch, NULL,
                sono_threads_count(target->threads) * units[target->unit]->scratch_bytes(t), err);
}

void sono_adjoint_destroy(sono_adjoint **plan)
{
    if (!*plan)
        return;
    const sono_adjoint_tables *t = &(*plan)->tables;
    const sono_table_side *a = &t->sides[0], *b = &t->sides[1];
    void *const held[] = {t->legs,   t->phase_rad, t->trace_of,     t->slots,
                          a->spans,  a->delays,    a->weights,      b->spans,
                          b->delays, b->weights,   (*plan)->scratch};
    for (size_t i = 0; i < SONO_COUNT(held); i++)
        sono_memory_destroy(held[i], sono_target_space((*plan)->target));
    free((*plan)->is_repeated);
    free(*plan);
    *plan = NULL;
}

sono_adjoint_tables sono_adjoint_geometry(const sono_adjoint *plan)
{
    sono_adjoint_tables t = plan->tables;
    t.first_tile = 0;
    t.n_tiles = plan->n_tiles;
    return t;
}

sono_status sono_adjoint_set_legs(sono_adjoint *plan, const sono_leg *legs, const double *phase_rad,
                                  sono_stream stream, sono_error *err)
{
    const sono_adjoint_tables *t = &plan->tables;
    const size_t legs_bytes = (t->sides[0].n_legs + t->sides[1].n_legs) * sizeof *legs,
                 phases_bytes = t->sides[0].n_legs * sizeof *phase_rad;
    plan->is_tabulated = false;
    if (sono_target_is_gpu(plan->target)) {
        SONO_TRY(sono_gpu_copy(t->legs, legs, legs_bytes, stream, err));
        return sono_gpu_copy(t->phase_rad, phase_rad, phases_bytes, stream, err);
    }
    memcpy(t->legs, legs, legs_bytes);
    memcpy(t->phase_rad, phase_rad, phases_bytes);
    return SONO_OK;
}

void sono_adjoint_set_tables(sono_adjoint *plan, const sono_leg_tables *tables)
{
    plan->is_tabulated = false;
    for (int s = 0; s < 2; s++) {
        plan->tables.sides[s].given_times_s = tables->times_s[s];
        plan->tables.sides[s].given_weights = tables->weights[s];
    }
}

/* Clears the first out_bytes of each frame's output, and runs the kernel on every tile. */
static sono_status run(sono_adjoint *plan, sono_adjoint_kernel *kernel, sono_adjoint_call call,
                       size_t out_bytes, sono_error *err)
{
    sono_adjoint_tables *t = &plan->tables;
    call.tables = t;
    call.may_round = plan->may_round;
    call.usual_window = plan->usual_window;
    call.target = plan->target;
    call.scratch = plan->scratch;
    call.is_repeated = plan->is_repeated;
    if (!call.n_frames)
        return SONO_OK;
    if (out_bytes)
        SONO_TRY(
            sono_target_clear(plan->target, call.out, call.n_frames * out_bytes, call.stream, err));
    for (size_t first = 0; first < plan->n_tiles; first += plan->held_tiles) {
        t->first_tile = first;
        t->n_tiles = SONO_MIN(plan->held_tiles, plan->n_tiles - first);
        if (!plan->is_tabulated)
            SONO_TRY(units[plan->target->unit]->tabulate(&call, err));
        SONO_TRY(kernel(&call, err));
    }
    plan->is_tabulated = plan->held_tiles == plan->n_tiles;
    return SONO_OK;
}

sono_status sono_adjoint_forward(sono_adjoint *plan, float *images, const float *iq,
                                 size_t n_frames, sono_stream stream, sono_error *err)
{
    const sono_adjoint_tables *t = &plan->tables;
    return run(plan, units[plan->target->unit]->forward,
               (sono_adjoint_call){.stream = stream, .out = images, .iq = iq, .n_frames = n_frames},
               sono_kept_images(t) * t->n_points * sono_dtype_bytes(SONO_C64), err);
}

sono_status sono_adjoint_run(sono_adjoint *plan, float *iq, const float *images, size_t n_frames,
                             sono_stream stream, sono_error *err)
{
    const sono_adjoint_tables *t = &plan->tables;
    return run(
        plan, units[plan->target->unit]->adjoint,
        (sono_adjoint_call){.stream = stream, .out = iq, .images = images, .n_frames = n_frames},
        t->n_traces * t->n_samples * sono_dtype_bytes(SONO_C64), err);
}

sono_status sono_adjoint_gradient(sono_adjoint *plan, const sono_leg_gradient *out, const float *iq,
                                  const float *by_images, size_t n_frames, sono_stream stream,
                                  sono_error *err)
{
    const sono_adjoint_call call = {
        .stream = stream, .iq = iq, .images = by_images, .n_frames = n_frames, .gradient = *out};
    return run(plan, units[plan->target->unit]->gradient, call, 0, err);
}
