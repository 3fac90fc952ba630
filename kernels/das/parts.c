#include "kernels/das/parts.h"

#include <stdlib.h>
#include <string.h>

#include "base/own_memory.h"
#include "kernels/das/rays.h"
#include "model/refraction/refraction.h"

/* For a part's rays and images, and again for its kernel's tables. A kernel copies the frames for
 * each part, so large frames get parts of their own size. */
static size_t part_bytes(const sono_das_problem *p)
{
    return SONO_MAX((size_t)1 << 27,
                    p->max_frames * p->n_traces * p->n_samples * 2 * sizeof(float));
}

static sono_refraction *refraction_of(const sono_das_problem *p)
{
    return (sono_refraction *)p->receive_legs->refraction;
}

/* An image's value and its power. */
static size_t pixel_image_bytes(const sono_das_problem *p)
{
    return p->max_frames * sono_das_count_images(p) * 3 * sizeof(float);
}

/* A part is whole planes, or whole lines of one plane, or a piece of one line. So its pixels follow
 * each other in every table and image. */
static void choose_counts(size_t counts[3], const sono_das_problem *p)
{
    const size_t whole[3] = {p->grid.x.count, p->grid.y.count, p->grid.z.count};
    size_t n =
        part_bytes(p) / (sono_refraction_table_bytes(refraction_of(p), 1) + pixel_image_bytes(p));
    for (int i = 0; i < 3; n /= whole[i++])
        counts[i] = sono_ceil_div(whole[i], sono_ceil_div(whole[i], SONO_MAX(n, 1)));
}

static size_t count_part_pixels(const sono_das_problem *p)
{
    size_t counts[3];
    choose_counts(counts, p);
    return counts[0] * counts[1] * counts[2];
}

static sono_mirrored advance(sono_mirrored array, size_t bytes)
{
    return (sono_mirrored){array.host ? (const char *)array.host + bytes : NULL,
                           array.device ? (const char *)array.device + bytes : NULL};
}

static sono_grid part_from(const sono_das_problem *p, size_t first_pixel)
{
    sono_grid g = p->grid;
    sono_axis *axes[3] = {&g.x, &g.y, &g.z};
    size_t counts[3];
    choose_counts(counts, p);
    g.points_m = advance(g.points_m, first_pixel * sizeof(sono_point));
    for (size_t i = 0, rest = first_pixel; i < 3; i++) {
        const sono_axis whole = *axes[i];
        const size_t first = rest % whole.count, n = SONO_MIN(counts[i], whole.count - first);
        *axes[i] = (sono_axis){sono_axis_at(&whole, first), sono_axis_at(&whole, first + n - 1), n};
        rest /= whole.count;
    }
    return g;
}

static sono_status solve_part(sono_leg *legs, size_t n_legs, void *rays,
                              const sono_das_problem *part, const sono_target *target,
                              sono_error *err)
{
    const bool is_gpu = sono_target_is_gpu(target);
    sono_refraction *r = refraction_of(part);
    sono_status status = SONO_OK;
    (void)err; /* only a GPU can fail */
    sono_refraction_use_tables(r, rays, sono_grid_size(&part->grid));
    sono_refraction_lend(r, is_gpu, legs, n_legs);
    if (!is_gpu)
        sono_refraction_tabulate(r, &part->grid, target->threads);
#if SONO_HAVE_CUDA
    else
        status = sono_rays_solve_cuda(r, &part->grid, err);
#endif
    /* The legs of the whole go on solving each ray that they are asked for. */
    r->times_s = NULL;
    r->weights = NULL;
    return status;
}

sono_status sono_das_visit_parts(const sono_das_problem *whole, const sono_target *target,
                                 sono_part_visitor *visit, void *context, sono_error *err)
{
    const size_t n_legs = whole->n_transmits + whole->n_receivers;
    sono_leg *legs = calloc(n_legs, sizeof *legs);
    if (!legs)
        return sono_fail_memory(err);
    void *rays = NULL;
    sono_status status = sono_own_memory_create(
        &rays, sono_target_space(target),
        sono_refraction_table_bytes(refraction_of(whole), count_part_pixels(whole)), err);
    sono_das_problem part = *whole;
    part.transmit_legs = legs;
    part.receive_legs = legs + whole->n_transmits;
    for (size_t first = 0; status == SONO_OK && first < sono_grid_size(&whole->grid);
         first += sono_grid_size(&part.grid)) {
        part.grid = part_from(whole, first);
        memcpy(legs, whole->transmit_legs, whole->n_transmits * sizeof *legs);
        memcpy(legs + whole->n_transmits, whole->receive_legs, whole->n_receivers * sizeof *legs);
        for (size_t i = 0; i < n_legs; i++)
            legs[i].weight_sums = advance(legs[i].weight_sums, first * sizeof(float));
        status = solve_part(legs, n_legs, rays, &part, target, err);
        if (status == SONO_OK)
            status = visit(context, &part, first, err);
    }
    sono_memory_destroy(rays, sono_target_space(target));
    free(legs);
    return status;
}

typedef struct {
    const sono_das_problem *problem;
    const sono_target *target;
    float *images; /* of a part, and then its powers */
    sono_das_call call;
} parts_plan;

static const sono_das_variant *variant_for(const sono_das_problem *part, const sono_target *target)
{
    return sono_das_select(part, target, part_bytes(part));
}

static const char *declines(const sono_das_problem *p, const sono_target *target)
{
    (void)target;
    return p->demodulation                                    ? "takes IQ only"
           : p->receive_legs->timing != SONO_TIMING_REFRACTED ? "is for rays through layers"
                                                              : NULL;
}

static size_t bytes(const sono_das_problem *p, const sono_target *target)
{
    sono_das_problem part = *p;
    part.grid = part_from(p, 0);
    const sono_refraction *r = refraction_of(p);
    const size_t n = sono_grid_size(&part.grid);
    const size_t kernel_bytes = variant_for(&part, target)->bytes(&part, target);
    return sono_refraction_table_bytes(r, n) + sono_refraction_contour_bytes(r) +
           n * pixel_image_bytes(p) + SONO_MAX(kernel_bytes, part_bytes(p));
}

static void destroy(void *state)
{
    parts_plan *plan = state;
    if (plan)
        sono_memory_destroy(plan->images, sono_target_space(plan->target));
    free(plan);
}

static sono_status create(void **state, const sono_das_problem *p, const sono_target *target,
                          sono_error *err)
{
    parts_plan *plan = *state = calloc(1, sizeof *plan);
    if (!plan)
        return sono_fail_memory(err);
    *plan = (parts_plan){.problem = p, .target = target};
    return sono_own_memory_create((void **)&plan->images, sono_target_space(target),
                                  count_part_pixels(p) * pixel_image_bytes(p), err);
}

/* Moves the call's images of a part to their places in the whole. */
static sono_status spread(float *to, const float *from, size_t n_floats, size_t n_pixels,
                          const parts_plan *plan, sono_error *err)
{
    const sono_das_problem *p = plan->problem;
    const sono_das_call *call = &plan->call;
    const size_t first = p->per_transmit ? call->first_transmit : 0;
    const size_t n_images = call->n_frames * (p->per_transmit ? call->n_transmits : 1);
    const size_t n_bytes = n_floats * n_pixels * sizeof(float);
    for (size_t i = first; i < first + n_images; i++) {
        float *image = to + i * n_floats * sono_grid_size(&p->grid);
        if (sono_target_is_gpu(plan->target))
            SONO_TRY(
                sono_gpu_copy(image, from + i * n_floats * n_pixels, n_bytes, call->stream, err));
        else
            memcpy(image, from + i * n_floats * n_pixels, n_bytes);
    }
    return SONO_OK;
}

static sono_status sum_part(void *context, const sono_das_problem *part, size_t first_pixel,
                            sono_error *err)
{
    const parts_plan *plan = context;
    const size_t n = sono_grid_size(&part->grid);
    const sono_das_variant *variant = variant_for(part, plan->target);
    sono_das_call call = plan->call;
    call.out = plan->images;
    float *const powers = plan->call.powers;
    if (powers)
        call.powers = call.out + 2 * n * part->max_frames * sono_das_count_images(part);
    void *kernel = NULL;
    bool failed = variant->create(&kernel, part, plan->target, err) ||
                  variant->run(kernel, &call, err) ||
                  spread(plan->call.out + 2 * first_pixel, call.out, 2, n, plan, err) ||
                  (powers && spread(powers + first_pixel, call.powers, 1, n, plan, err));
    sono_error later;
    if (sono_target_is_gpu(plan->target))
        failed |= sono_stream_finish(call.stream, failed ? &later : err) != SONO_OK;
    variant->destroy(kernel);
    return failed ? err->status : SONO_OK;
}

/* A sum over transmits is left to a frame's last group, so that its rays are solved once. */
static sono_status run(void *state, const sono_das_call *call, sono_error *err)
{
    parts_plan *plan = state;
    sono_das_problem whole = *plan->problem;
    plan->call = *call;
    if (!whole.per_transmit) {
        if (call->first_transmit + call->n_transmits < whole.n_transmits)
            return SONO_OK;
        plan->call.first_transmit = 0;
        plan->call.n_transmits = whole.group_transmits = whole.n_transmits;
    }
    return sono_das_visit_parts(&whole, plan->target, sum_part, plan, err);
}

const sono_das_variant sono_das_parts = {
    .name = "parts",
    .suits = "grids too large to keep rays for, and solves them again for each frame",
    .declines = declines,
    .bytes = bytes,
    .create = create,
    .run = run,
    .destroy = destroy,
};
