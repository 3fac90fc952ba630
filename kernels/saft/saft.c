/* Makes the table of rays for a pulse-echo scan, on the host. */
#include "kernels/saft/saft_unit.h"

#include <stdlib.h>

#include "model/refraction/refraction.h"

enum { POSITIONS, BLOCKS, RAYS, N_ARRAYS };

typedef struct {
    sono_saft_job job;
    const sono_target *target;
    void *host[N_ARRAYS], *device[N_ARRAYS];
} plan;

/* What the problem's positions have in common. */
typedef struct {
    const sono_das_problem *problem;
    const sono_leg *leg;
    sono_medium medium;
    double samples_per_m; /* the most by which a delay grows with distance */
    double step_m, reach_m;
    double least_offset_s; /* of a position and the transmit together */
    size_t n_blocks, n_distances;
} scan;

static bool is_tapered(const sono_leg *leg)
{
    return leg->f_number > 0 && leg->window != SONO_WINDOW_RECT;
}

/* How far from the axis a cone reaches at this depth; negative if it does not reach the depth. A
 * window that the scan's ends have shifted may fill the corners of the square round the cone. */
static double find_cone_reach_m(const scan *s, double z_m)
{
    const sono_layers *layers = &s->medium.layers;
    const double top_m = s->leg->position_m.z;
    if (s->leg->f_number == 0)
        return INFINITY;
    if (z_m <= top_m)
        return -1;
    const double tangent = (is_tapered(s->leg) ? sqrt(2) : 1 + 1e-9) / (2 * s->leg->f_number);
    const double along_s_per_m = layers->slowness_s_per_m[0] * tangent / hypot(1, tangent);
    double reach_m = 0;
    for (int k = 0, last = sono_layer_at(layers, (sono_point){0, 0, z_m}); k <= last; k++) {
        const double sine = along_s_per_m / layers->slowness_s_per_m[k];
        if (sine >= 1)
            return INFINITY;
        reach_m += sono_level_thickness(layers, k, last, top_m, z_m) * sine / sqrt(1 - sine * sine);
    }
    return reach_m;
}

static scan survey(const sono_das_problem *p)
{
    scan s = {.problem = p, .leg = p->receive_legs, .least_offset_s = INFINITY};
    sono_layers *layers = &s.medium.layers;
    *layers = (sono_layers){.count = 1, .slowness_s_per_m = {0.5 * s.leg->slowness_s_per_m}};
    if (s.leg->timing == SONO_TIMING_REFRACTED)
        s.medium = s.leg->refraction->medium;
    sono_box box = sono_box_empty();
    for (const sono_leg *leg = s.leg; leg < s.leg + p->n_receivers; leg++) {
        sono_box_add(&box, leg->position_m);
        s.least_offset_s = fmin(s.least_offset_s, leg->offset_s + p->transmit_legs->offset_s);
    }
    const sono_box grid = sono_grid_box(&p->grid);
    const double furthest_m = hypot(fmax(grid.high_m.x - box.low_m.x, box.high_m.x - grid.low_m.x),
                                    fmax(grid.high_m.y - box.low_m.y, box.high_m.y - grid.low_m.y));
    const double record_s = (double)(p->n_samples + 2) / p->sample_rate_hz - s.least_offset_s;
    const double heard_m = 0.5 * record_s / sono_least_slowness(layers, layers->count - 1);
    s.samples_per_m = 2 * layers->slowness_s_per_m[0] * p->sample_rate_hz;
    s.step_m = 1 / (s.samples_per_m * fmax(fabs(p->radians_per_sample), 2));
    s.reach_m = fmax(fmin(fmin(furthest_m, heard_m), find_cone_reach_m(&s, grid.high_m.z)), 0);
    s.reach_m += s.step_m;
    s.n_distances = (size_t)fmin(s.reach_m / s.step_m, 1e9) + 3;
    s.n_blocks = sono_ceil_div(p->grid.z.count, SONO_SAFT_DEPTHS);
    return s;
}

static void count_bytes(size_t bytes[N_ARRAYS], const scan *s)
{
    bytes[POSITIONS] = s->problem->n_receivers * sizeof(sono_saft_position);
    bytes[BLOCKS] = s->n_blocks * sizeof(sono_saft_block);
    bytes[RAYS] = s->n_blocks * s->n_distances * sizeof(sono_saft_ray);
}

static size_t total_bytes(const sono_das_problem *p, const sono_target *target)
{
    const scan s = survey(p);
    size_t bytes[N_ARRAYS];
    (void)target;
    count_bytes(bytes, &s);
    return bytes[POSITIONS] + bytes[BLOCKS] + bytes[RAYS];
}

static bool is_like(const sono_leg *leg, const sono_leg *first)
{
    const bool faces_down = leg->f_number == 0 || hypot(leg->direction.x, leg->direction.y) < 1e-12;
    return fabs(leg->position_m.z - first->position_m.z) < 1e-12 && faces_down &&
           (leg->f_number == 0 || leg->direction.z > 0) && leg->strip.half_length_m == 0;
}

static const char *declines(const sono_das_problem *p, const sono_target *target)
{
    const sono_leg *leg = p->receive_legs;
    if (!leg->is_round_trip || p->n_transmits > 1 || p->demodulation)
        return "takes the IQ of one pulse-echo transmit";
    if (p->method != SONO_METHOD_DAS || p->grid.kind != SONO_GRID_CARTESIAN)
        return "makes a plain sum on a Cartesian grid";
    if (leg->timing == SONO_TIMING_REFRACTED) {
        const sono_layers *layers = &leg->refraction->medium.layers;
        if (layers->n_level + 1 < layers->count)
            return "needs level layers";
    } else if (leg->timing != SONO_TIMING_STRAIGHT) {
        return "solves its own rays";
    } else if (p->n_receivers * sono_grid_size(&p->grid) < (size_t)1 << 22) {
        return "a small scan is quickly tabulated";
    }
    for (size_t r = 0; r < p->n_receivers; r++)
        if (!is_like(&leg[r], leg))
            return "needs positions in one level plane, which face down";
    /* float32 holds the phase beyond that on the axis. */
    const scan s = survey(p);
    const double most_radians = p->precision == SONO_PRECISION_FLOAT32 ? 2500 : 12000;
    if (fmin(s.reach_m * s.samples_per_m, (double)p->n_samples) *
            fmax(fabs(p->radians_per_sample), 1) >
        most_radians)
        return "its aperture is too many wavelengths wide";
    return total_bytes(p, target) > (size_t)512 << 20 ? "its rays take too much memory" : NULL;
}

static int by_x(const void *a, const void *b)
{
    const sono_saft_position *p = a, *q = b;
    return p->x_m != q->x_m ? (p->x_m > q->x_m) - (p->x_m < q->x_m) : p->trace - q->trace;
}

/* Returns how many were recorded. */
static size_t list_positions(sono_saft_position *positions, const scan *s)
{
    const sono_das_problem *p = s->problem;
    size_t n = 0;
    for (size_t r = 0; r < p->n_receivers; r++) {
        const sono_leg *leg = &p->receive_legs[r];
        const double offset_s = leg->offset_s + p->transmit_legs->offset_s - s->least_offset_s;
        if (p->trace_of[r] >= 0)
            positions[n++] =
                (sono_saft_position){leg->position_m.x,
                                     leg->position_m.y,
                                     (float)(offset_s * p->sample_rate_hz),
                                     (float)(leg->gain * p->transmit_legs->gain),
                                     {{(float)leg->ends[0].before_m, (float)leg->ends[0].after_m},
                                      {(float)leg->ends[1].before_m, (float)leg->ends[1].after_m}},
                                     p->trace_of[r]};
    }
    qsort(positions, n, sizeof *positions, by_x);
    return n;
}

typedef struct {
    const scan *scan;
    sono_saft_block *blocks;
    sono_saft_ray *rays;
} tabulation;

/* Fills one depth, and returns how far from the axis positions count there. */
static double tabulate_depth(const tabulation *t, size_t depth)
{
    const scan *s = t->scan;
    const sono_das_problem *p = s->problem;
    const sono_layers *layers = &s->medium.layers;
    const size_t lane = depth % SONO_SAFT_DEPTHS;
    const sono_point from = {0, 0, s->leg->position_m.z};
    sono_point to = {0, 0, sono_axis_at(&p->grid.z, depth)};
    const int layer = sono_layer_at(layers, to);
    const double down_s = sono_level_ray(&s->medium, from, to, layer).time_s;
    const double below = (2 * down_s + s->least_offset_s) * p->sample_rate_hz;
    if (!(fabs(below) < 1e9))
        return -1;
    sono_saft_block *block = &t->blocks[depth / SONO_SAFT_DEPTHS];
    block->whole[lane] = (int32_t)floor(below);
    block->fraction[lane] = (float)(below - floor(below));
    block->re[lane] = (float)cos(p->radians_per_sample * below + p->phase_rad[0]);
    block->im[lane] = (float)sin(p->radians_per_sample * below + p->phase_rad[0]);
    double reach_m = fmin(s->reach_m, find_cone_reach_m(s, to.z));
    for (size_t i = 0; i < s->n_distances && ((double)i - 2) * s->step_m <= reach_m; i++) {
        /* Just off the axis, a ray has a direction even in the plane of the positions. */
        to.x = fmax((double)i, 1e-9) * s->step_m;
        const sono_ray ray = sono_level_ray(&s->medium, from, to, layer);
        const sono_point way = sono_apparent_way(layers, ray.way, from, to);
        const double delay = 2 * (ray.time_s - down_s) * p->sample_rate_hz;
        sono_saft_ray *entry = &t->rays[depth / SONO_SAFT_DEPTHS * s->n_distances + i];
        entry->delay[lane] = (float)delay;
        entry->slope[lane] = (float)(sono_unit_vector(ray.way).x * s->samples_per_m * s->step_m);
        entry->sideways[lane] = (float)(way.x / to.x);
        entry->ahead_m[lane] = (float)way.z;
        if (below + delay > (double)p->n_samples + 1)
            reach_m = fmin(reach_m, i ? to.x : -1);
    }
    return reach_m;
}

static void tabulate_block(void *context, size_t index, size_t worker)
{
    const tabulation *t = context;
    sono_saft_block *block = &t->blocks[index];
    (void)worker;
    for (size_t lane = 0; lane < SONO_SAFT_DEPTHS; lane++) {
        const size_t depth = index * SONO_SAFT_DEPTHS + lane;
        const double reach_m =
            depth < t->scan->problem->grid.z.count ? tabulate_depth(t, depth) : -1;
        block->squared_reach_m2[lane] = reach_m < 0 ? -1 : (float)(reach_m * reach_m);
        block->reach_m = fmax(block->reach_m, reach_m + t->scan->step_m);
    }
}

static sono_status create(void **out, const sono_das_problem *p, const sono_target *target,
                          sono_error *err)
{
    plan *made = *out = calloc(1, sizeof *made);
    if (!made)
        return sono_fail_memory(err);
    made->target = target;
    const scan s = survey(p);
    size_t bytes[N_ARRAYS];
    count_bytes(bytes, &s);
    for (int i = 0; i < N_ARRAYS; i++)
        if (!(made->host[i] = calloc(1, bytes[i])))
            return sono_fail_memory(err);
    const size_t n_positions = list_positions(made->host[POSITIONS], &s);
    tabulation t = {&s, made->host[BLOCKS], made->host[RAYS]};
    sono_threads_for(target->threads, s.n_blocks, tabulate_block, &t);
    for (int i = 0; i < N_ARRAYS && sono_target_is_gpu(target); i++) {
        SONO_TRY(sono_gpu_duplicate(&made->device[i], made->host[i], bytes[i], err));
        free(made->host[i]);
        made->host[i] = NULL;
    }
    void *const *arrays = sono_target_is_gpu(target) ? made->device : made->host;
    made->job =
        (sono_saft_job){.grid = p->grid,
                        .n_positions = n_positions,
                        .n_blocks = s.n_blocks,
                        .n_distances = s.n_distances,
                        .frame_size = p->n_traces * p->n_samples,
                        .positions = arrays[POSITIONS],
                        .blocks = arrays[BLOCKS],
                        .rays = arrays[RAYS],
                        .steps_per_m = (float)(1 / s.step_m),
                        .turns_per_sample = (float)(p->radians_per_sample / (2 * SONO_PI)),
                        .cone_tangent = is_tapered(s.leg) ? (float)(0.5 / s.leg->f_number) : 0,
                        .n_samples = (int)p->n_samples,
                        .is_cubic = p->interpolation == SONO_CUBIC,
                        .window = is_tapered(s.leg) ? s.leg->window : SONO_WINDOW_RECT};
    return SONO_OK;
}

static sono_saft_kernel *kernel_of(const sono_target *target)
{
    switch (target->unit) {
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return sono_saft_cuda;
#endif
#if SONO_X86
    case SONO_UNIT_AVX512: return sono_saft_avx512;
    case SONO_UNIT_AVX2: return sono_saft_avx2;
#endif
    default: return sono_saft_portable;
    }
}

static sono_status run(void *state, const sono_das_call *call, sono_error *err)
{
    const plan *made = state;
    return kernel_of(made->target)(&made->job, call, made->target->threads, err);
}

static void destroy(void *state)
{
    plan *made = state;
    for (int i = 0; made && i < N_ARRAYS; i++) {
        free(made->host[i]);
        sono_memory_destroy(made->device[i], SONO_DEVICE);
    }
    free(made);
}

const sono_das_variant sono_das_saft = {
    .name = "saft",
    .suits = "pulse-echo scans over level layers, with one table of rays for all positions",
    .declines = declines,
    .bytes = total_bytes,
    .create = create,
    .run = run,
    .destroy = destroy,
};
