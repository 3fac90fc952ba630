#include "analysis/verify/apart.h"

#include <string.h>

#include "base/json_build.h"
#include "stages/beamform/problem.h"
#include "stages/list.h"

/* Of the images of single transmits, in the whole batch. */
static const size_t most_image_bytes = (size_t)128 << 20;

typedef struct {
    const sono_frames *frames;
    size_t group_transmits;
} feed;

static sono_status configure_source(sono_stage *stage, void *state, const sono_format *in,
                                    sono_format *out, sono_error *err)
{
    const feed *f = sono_stage_context(stage);
    (void)state, (void)in, (void)err;
    *out = *f->frames->format;
    sono_stage_describe_source(stage, &(sono_source_traits){.n_frames = f->frames->n_frames});
    sono_stage_request_groups(stage, f->group_transmits);
    return SONO_OK;
}

static sono_status produce(sono_stage *stage, void *state, sono_error *err)
{
    const sono_frames *from = ((const feed *)sono_stage_context(stage))->frames;
    sono_frames *to = sono_stage_take(stage);
    (void)state;
    if (!to)
        return SONO_OK;
    sono_threads_copy(sono_stage_threads(stage), to->data, from->data,
                      to->n_frames * sono_format_bytes(from->format));
    SONO_TRY(sono_frames_copy_fields(to, from, SONO_HOST, err));
    return sono_stage_send(stage, from->format->n_transmits, err);
}

static sono_status configure_sink(sono_stage *stage, void *state, const sono_format *in,
                                  sono_format *out, sono_error *err)
{
    (void)stage, (void)state, (void)in, (void)out, (void)err;
    return SONO_OK;
}

static const sono_stage_class source = {.name = "verify: source",
                                        .role = SONO_SOURCE,
                                        .configure = configure_source,
                                        .produce = produce};

/* A second receiver keeps a stage from being fused. */
static const sono_stage_class sink = {.name = "verify: sink",
                                      .role = SONO_SINK,
                                      .placement = SONO_ON_TARGET,
                                      .configure = configure_sink};

static size_t narrow(sono_axis *axis, size_t count, size_t middle)
{
    size_t first = SONO_MIN(middle - SONO_MIN(middle, count / 2), axis->count - count);
    *axis = (sono_axis){sono_axis_at(axis, first), sono_axis_at(axis, first + count - 1), count};
    return first;
}

/* The pixels keep their spacing, on which the choice of kernel depends. */
static sono_grid window(sono_grid grid, size_t pixel, size_t most_pixels)
{
    size_t x = grid.x.count, y = grid.y.count, z = grid.z.count, line = pixel / x;
    while (x * y * z > most_pixels) {
        size_t *longest = x >= y && x >= z ? &x : z >= y ? &z : &y;
        *longest = sono_ceil_div(*longest, 2);
    }
    narrow(&grid.z, z, line / grid.y.count);
    narrow(&grid.y, y, line % grid.y.count);
    size_t first = narrow(&grid.x, x, pixel % grid.x.count);
    if (grid.kind == SONO_GRID_POINTS)
        grid.points_m.host = (const sono_point *)grid.points_m.host + first;
    return grid;
}

static sono_status add(cJSON **out, cJSON *stages, const char *type, const char *name,
                       sono_error *err)
{
    if (!(*out = sono_json_add_object(stages, NULL)))
        return sono_fail_memory(err);
    SONO_TRY(sono_json_put(*out, "type", cJSON_CreateString(type), err));
    return sono_json_put(*out, "name", cJSON_CreateString(name), err);
}

static sono_status add_fused(cJSON *stages, const sono_inspected *s, size_t n_frames, size_t pixel,
                             sono_error *err)
{
    cJSON *json;
    if (s->input->runner == s->runner) {
        SONO_TRY(add_fused(stages, s->input, n_frames, pixel, err));
    } else {
        SONO_TRY(add(&json, stages, source.name, s->input->name, err));
        SONO_TRY(sono_json_put(json, "batch_frames", cJSON_CreateNumber((double)n_frames), err));
    }
    SONO_TRY(add(&json, stages, s->type->name, s->name, err));
    SONO_TRY(sono_json_merge(json, s->json, err));
    cJSON_DeleteItemFromObjectCaseSensitive(json, "input");
    size_t pixel_bytes = n_frames * s->out->n_transmits * sono_dtype_bytes(SONO_C64);
    size_t most_pixels = SONO_MAX(most_image_bytes / pixel_bytes, 1);
    const sono_das_problem *problem = sono_beamform_problem(s->type, s->state);
    /* Its default depends on the grid and on the stages that follow. */
    if (s->type == &sono_stage_beamform)
        SONO_TRY(sono_json_put(json, "coordinates",
                               cJSON_CreateString(s->out->is_fixed ? "fixed" : "probe"), err));
    /* The user's tables are for the whole grid, a map's lattice follows it, and back-projection's
     * detectors face it. */
    if (problem && problem->receive_legs->timing != SONO_TIMING_GIVEN &&
        problem->receive_legs->timing != SONO_TIMING_MAPPED && problem->receive_legs->area == 0 &&
        sono_grid_size(&s->out->grid) > most_pixels) {
        sono_grid grid = window(s->out->grid, pixel, most_pixels);
        SONO_TRY(sono_json_put(json, "grid", sono_grid_describe(&grid), err));
    }
    char name[32];
    snprintf(name, sizeof name, "%s %zu", sink.name, sono_json_length(stages));
    return add(&json, stages, sink.name, name, err);
}

sono_status sono_inspect_apart(sono_inspection *out, const sono_inspected *last, size_t pixel,
                               const sono_graph_options *options, sono_error *err)
{
    static const sono_stage_class *const classes[] = {&source, &sink, NULL};
    const sono_inspected *input = last;
    while (input->runner == last->runner)
        input = input->input;
    /* The graph has run by the time that these three go. */
    feed f = {&input->frames, sono_stage_plan(last->runner->stage)->group_transmits};
    sono_catalog catalog = {.classes = classes, .more = options->catalog};
    sono_graph_options own = {.catalog = &catalog,
                              .folder = options->folder,
                              .device = options->device,
                              .n_threads = options->n_threads,
                              .context = &f};
    *out = (sono_inspection){0};
    cJSON *config = cJSON_CreateObject(), *stages = cJSON_AddArrayToObject(config, "stages");
    sono_status status =
        stages ? add_fused(stages, last, f.frames->n_frames, pixel, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_inspection_create(out, config, &own, NULL, err);
    cJSON_Delete(config);
    return status;
}
