#include "kernels/views/tracer.h"

#include <string.h>

#include "base/own_memory.h"
#include "kernels/das/rays.h"
#include "model/refraction/refraction.h"

/* Gives the next array of a block, which is NULL while its size is only being added up. */
static void *take(char *block, size_t *used_bytes, size_t bytes)
{
    void *at = block ? block + *used_bytes : NULL;
    *used_bytes += sono_round_up(bytes, 256);
    return at;
}

static sono_front_path describe_path(const sono_tracer_job *job, const sono_traced_path *traced)
{
    const sono_layers *layers = &traced->refraction->medium.layers;
    sono_refraction tables = *traced->refraction;
    sono_front_path path = {.skips = layers->reflects,
                            .front = layers->count - 2 +
                                     (layers->reflects && sono_path_starts_shear(traced->path)),
                            .slowness_s_per_m = (float)layers->slowness_s_per_m[layers->count - 1],
                            .packed = traced->packed};
    if (traced->tables) {
        sono_refraction_use_tables(&tables, traced->tables, sono_grid_size(job->grid));
        path.times_s = tables.times_s;
        path.weights = tables.weights;
    }
    return path;
}

/* Returns the size of the block that the arrays lie in. */
static size_t lay_out(sono_fronts *f, const sono_tracer_job *job, char *block)
{
    const sono_layers *layers = job->layers;
    const sono_refraction *first = job->paths[0].refraction;
    const size_t n_elements = first->n_elements, n_pixels = sono_grid_size(job->grid);
    const size_t n_columns = job->grid->kind == SONO_GRID_POINTS ? 1 : job->grid->x.count;
    *f = (sono_fronts){.n_layers = layers->count,
                       .n_interfaces = layers->count - !layers->has_back_wall,
                       .shear_slowness_s_per_m = (float)layers->shear_slowness_s_per_m,
                       .n_elements = (int)n_elements,
                       .has_cones = first->elements->f_number > 0,
                       .is_round_trip = first->elements->is_round_trip,
                       .grid = *job->grid,
                       .n_pixels = (unsigned)n_pixels,
                       .n_columns = (unsigned)n_columns,
                       .n_anchors = (unsigned)sono_ceil_div(n_columns - 1, SONO_ANCHOR_PIXELS) + 1,
                       .n_paths = (int)job->n_paths};
    for (int k = 0; k < layers->count; k++)
        f->slowness_s_per_m[k] = (float)layers->slowness_s_per_m[k];
    size_t bytes = 0;
    for (size_t p = 0; p < job->n_paths; p++) {
        f->paths[p] = describe_path(job, &job->paths[p]);
        f->paths[p].anchors = take(
            block, &bytes, n_elements * (n_pixels / n_columns) * f->n_anchors * sizeof(uint16_t));
        f->n_fronts = SONO_MAX(f->n_fronts, f->paths[p].front + 1);
    }
    f->nodes = take(block, &bytes, (size_t)f->n_interfaces * SONO_MOST_NODES * sizeof *f->nodes);
    f->fronts = take(block, &bytes, f->n_fronts * n_elements * SONO_MOST_NODES * sizeof *f->fronts);
    f->elements = take(block, &bytes, n_elements * sizeof *f->elements);
    f->sources = take(block, &bytes, n_elements * sizeof *f->sources);
    f->spots = take(block, &bytes, n_pixels * sizeof *f->spots);
    return bytes;
}

size_t sono_tracer_bytes(const sono_tracer_job *job)
{
    sono_fronts ignored;
    return lay_out(&ignored, job, NULL);
}

static sono_space staging_space(const sono_tracer *tracer)
{
    return sono_target_is_gpu(tracer->target) ? SONO_PINNED : SONO_HOST;
}

static sono_status put(const sono_tracer *tracer, const void *to, const void *from, size_t bytes,
                       sono_error *err)
{
    if (sono_target_is_gpu(tracer->target))
        return sono_gpu_copy_now((void *)to, from, bytes, err);
    memcpy((void *)to, from, bytes);
    return SONO_OK;
}

static sono_status place_wavefronts(sono_tracer *tracer, size_t p, sono_error *err)
{
    const sono_traced_path *traced = &tracer->job.paths[p];
    tracer->placed[p] = *traced->refraction;
    if (!traced->refraction->n_wavefronts)
        return SONO_OK;
    sono_refraction_use_tables(&tracer->placed[p], traced->tables, tracer->fronts.n_pixels);
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(tracer->target))
        return sono_rays_place_cuda(&tracer->blocks[p], &tracer->placed[p], err);
#endif
    (void)err;
    return SONO_OK;
}

sono_status sono_tracer_create(sono_tracer *out, const sono_tracer_job *job,
                               const sono_target *target, sono_error *err)
{
    *out = (sono_tracer){.job = *job, .target = target};
    sono_fronts *f = &out->fronts;
    SONO_TRY(sono_own_memory_create(&out->memory, sono_target_space(target), sono_tracer_bytes(job),
                                    err));
    lay_out(f, job, out->memory);
    const size_t n = (size_t)f->n_elements;
    const size_t n_staged = SONO_MAX((size_t)f->n_interfaces * SONO_MOST_NODES, n);
    SONO_TRY(sono_memory_create((void **)&out->staged, staging_space(out),
                                n_staged * sizeof *out->staged, err));
    const sono_leg *elements = job->paths[0].refraction->elements;
    for (size_t e = 0; e < n; e++)
        out->staged[e] =
            (sono_node_place){(float)elements[e].position_m.x, (float)elements[e].position_m.z};
    SONO_TRY(put(out, f->sources, out->staged, n * sizeof *f->sources, err));
    SONO_TRY(put(out, f->elements, elements, n * sizeof *elements, err));
    for (size_t p = 0; p < job->n_paths; p++)
        SONO_TRY(place_wavefronts(out, p, err));
    return SONO_OK;
}

void sono_tracer_destroy(sono_tracer *tracer)
{
    if (!tracer->target)
        return;
    sono_memory_destroy(tracer->memory, sono_target_space(tracer->target));
    sono_memory_destroy(tracer->staged, staging_space(tracer));
    for (size_t p = 0; p < SONO_N_PATHS; p++)
        sono_memory_destroy(tracer->blocks[p], SONO_DEVICE);
    *tracer = (sono_tracer){0};
}

static void fill_fronts(void *context, size_t element, size_t worker)
{
    const sono_fronts *f = context;
    (void)worker;
    for (int front = 0; front < f->n_fronts; front++)
        for (int node = 0; node < f->n_nodes; node++)
            sono_front_fill(f, front, (int)element, node);
}

static void fill_spots(void *context, size_t row, size_t worker)
{
    const sono_fronts *f = context;
    (void)worker;
    for (unsigned column = 0; column < f->n_columns; column++)
        sono_spot_fill(f, (unsigned)row * f->n_columns + column);
}

static void trace_element(void *context, size_t item, size_t worker)
{
    const sono_fronts *f = context;
    const sono_front_path *path = &f->paths[item / f->n_elements];
    const int element = (int)(item % f->n_elements);
    size_t at = (size_t)element * f->n_pixels;
    (void)worker;
    for (unsigned row = 0; row < f->n_pixels / f->n_columns; row++) {
        for (unsigned anchor = 0; anchor < f->n_anchors; anchor++)
            sono_anchor_fill(f, path, element, row * f->n_anchors + anchor);
        for (unsigned column = 0; column < f->n_columns; column++)
            sono_front_path_store(path, at++, sono_front_path_term(f, path, element, row, column));
    }
}

sono_status sono_tracer_run(sono_tracer *tracer, const sono_vertex *nodes, size_t n_nodes,
                            sono_stream stream, sono_error *err)
{
    sono_fronts *f = &tracer->fronts;
    sono_threads *threads = tracer->target->threads;
    const size_t n_all = n_nodes * (size_t)f->n_interfaces;
    f->n_nodes = (int)n_nodes;
    for (size_t i = 0; i < n_all; i++)
        tracer->staged[i] = (sono_node_place){(float)nodes[i].x, (float)nodes[i].z};
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(tracer->target)) {
        SONO_TRY(sono_gpu_copy(f->nodes, tracer->staged, n_all * sizeof *f->nodes, stream, err));
        return sono_tracer_run_cuda(tracer, stream, err);
    }
#endif
    (void)stream, (void)err;
    memcpy(f->nodes, tracer->staged, n_all * sizeof *f->nodes);
    sono_threads_for(threads, (size_t)f->n_elements, fill_fronts, f);
    sono_threads_for(threads, f->n_pixels / f->n_columns, fill_spots, f);
    sono_threads_for(threads, (size_t)f->n_paths * f->n_elements, trace_element, f);
    for (int p = 0; p < f->n_paths; p++)
        sono_refraction_gather(&tracer->placed[p], &f->grid, threads);
    return SONO_OK;
}
