/* An operator's life: from its keys to the stages' problems, and its tables when they are needed.
 */
#include <stdlib.h>
#include <string.h>

#include "analysis/operator/moved_legs.h"
#include "analysis/operator/operator.h"
#include "base/caller_stream.h"
#include "base/json_build.h"
#include "pipeline/configured.h"
#include "stages/default_graph.h"
#include "stages/fusion.h"

static void keep_warning(void *context, const char *message)
{
    const sono_operator *op = context;
    sono_json_add_text(sono_json_get(op->about, "warnings"), NULL, message);
}

/* Sets op->samples from n_samples and the acquisition, which says how many traces there are. */
static sono_status derive_shape(sono_operator *op, const cJSON *keys, sono_error *err)
{
    const cJSON *n_samples = sono_json_get(keys, "n_samples"),
                *shape = sono_json_get(keys, "shape");
    sono_array *frame = &op->samples;
    if (!n_samples == !shape)
        return sono_refuse(err, "n_samples", "%s",
                           shape ? "give it or shape, not both"
                                 : "missing (the samples in a trace)");
    if (shape && (!cJSON_IsArray(shape) || !shape->child || sono_json_length(shape) > 3))
        return sono_json_mismatch(err, "shape", "[transmit, channel, sample]", shape);
    for (const cJSON *item = shape ? shape->child : NULL; item; item = item->next)
        SONO_TRY(sono_json_count(&frame->shape[frame->rank++], item, 1, 1e9, "shape", err));
    if (shape)
        return SONO_OK;
    sono_acquisition *a = NULL;
    SONO_TRY(sono_acquisition_create(&a, sono_json_get(keys, "acquisition"), 0, 0,
                                     frame->dtype == SONO_C64, err));
    const size_t n_rows = a->has_pairs ? 1 : a->n_transmits;
    if (a->wave != SONO_WAVE_PULSE_ECHO)
        frame->shape[frame->rank++] = n_rows;
    frame->shape[frame->rank++] = a->n_traces / n_rows;
    sono_acquisition_destroy(&a);
    return sono_json_count(&frame->shape[frame->rank++], n_samples, 1, 1e9, "n_samples", err);
}

static void describe_samples(cJSON *json, const sono_array *frame)
{
    sono_json_add_text(json, "dtype", sono_dtype_name(frame->dtype));
    cJSON *shape = sono_json_add_list(json, "shape");
    for (size_t i = 0; i < frame->rank; i++)
        sono_json_add_number(shape, NULL, (double)frame->shape[i]);
}

static sono_status configure(sono_operator *op, const cJSON *config, sono_error *err)
{
    sono_graph_destroy(&op->graph);
    SONO_TRY(sono_json_put(op->about, "warnings", cJSON_CreateArray(), err));
    SONO_TRY(sono_graph_create(&op->graph, config, &op->options, err));
    return sono_graph_configure(op->graph, err);
}

/* `keys` is the operator's own copy, of which the beamform stage's are left. */
static sono_status make_graph(sono_operator *op, cJSON *config, cJSON *keys, sono_error *err)
{
    static const char *const own[] = {"acquisition", "n_samples", "shape"};
    const cJSON *acquisition = sono_json_get(keys, "acquisition");
    if (!cJSON_IsObject(acquisition))
        return sono_refuse(err, "acquisition", "missing (how the samples were taken)");
    op->samples.dtype =
        sono_json_get(acquisition, "demodulation_frequency_hz") ? SONO_C64 : SONO_F32;
    SONO_TRY(derive_shape(op, keys, err));
    cJSON *source = sono_config_add_stage(config, "rf", "push");
    describe_samples(source, &op->samples);
    sono_json_add(source, "acquisition", cJSON_Duplicate(acquisition, true));
    SONO_TRY(sono_json_check_built(config, err));
    SONO_TRY(configure(op, config, err));
    for (size_t i = 0; i < SONO_COUNT(own); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(keys, own[i]);
    if (!sono_json_get(keys, "precision"))
        SONO_TRY(sono_json_put(keys, "precision", cJSON_CreateString("float32"), err));
    const sono_format *rf = sono_graph_format(op->graph, "rf");
    if (sono_acquisition_find_mixed_signs(rf->acquisition) < rf->acquisition->n_transmits)
        return sono_refuse(err, "acquisition.transmits.apodization",
                           "the transmits are a code; run the stage decode first, and give the "
                           "operator its output and its acquisition");
    SONO_TRY(sono_add_imaging_stages(sono_json_get(config, "stages"), rf, keys, err));
    return configure(op, config, err);
}

static sono_status take_problems(sono_operator *op, sono_error *err)
{
    const sono_format *rf = sono_graph_format(op->graph, "rf"),
                      *iq = sono_graph_format(op->graph, "iq"),
                      *sum = sono_graph_format(op->graph, "sum");
    const sono_format *images = sum ? sum : sono_graph_format(op->graph, "das");
    SONO_TRY(sono_beamform_lend(&op->das, sono_graph_state(op->graph, "das"), sum != NULL, err));
    const sono_das_problem *p = &op->das.setup->problem;
    op->target = sono_graph_target(op->graph);
    op->images = sono_format_array(images);
    op->n_iq = p->n_traces * p->n_samples;
    op->n_pixels = sono_format_size(images);
    op->demodulation = iq ? sono_demodulate_problem(sono_graph_state(op->graph, "iq")) : NULL;
    if (iq && !op->demodulation)
        op->mixer_turns = (iq->acquisition->demodulation_frequency_hz -
                           rf->acquisition->demodulation_frequency_hz) /
                          p->sample_rate_hz;

    char device[32];
    describe_samples(sono_json_add_object(op->about, "samples"), &op->samples);
    sono_json_add(op->about, "images", sono_format_describe(images));
    sono_json_add_number(op->about, "n_transmits", (double)p->n_transmits);
    sono_json_add_number(op->about, "n_elements", (double)p->n_receivers);
    sono_json_add_text(op->about, "device", sono_target_name(device, sizeof device, op->target));
    cJSON *fixed = sono_json_add_object(op->about, "fixed");
    for (int i = 0; i < SONO_N_PARAMETERS; i++)
        sono_json_add_text(fixed, sono_parameter_keys[i],
                           sono_leg_model_declines(&op->das, (sono_parameter)i));
    if (*op->target->warning)
        keep_warning(op, op->target->warning);
    SONO_TRY(sono_json_check_built(op->about, err));
    op->about_text = cJSON_PrintUnformatted(op->about);
    return op->about_text ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_operator_open(sono_operator **out, const cJSON *keys, const sono_options *options,
                               const sono_catalog *catalog, sono_error *err)
{
    sono_operator *op = *out = calloc(1, sizeof *op);
    if (!op)
        return sono_fail_memory(err);
    if (!cJSON_IsObject(keys))
        return sono_json_mismatch(err, "keys", "an object with an acquisition", keys);
    op->options = (sono_graph_options){.catalog = catalog,
                                       .folder = options->folder ? strdup(options->folder) : NULL,
                                       .device = options->device ? strdup(options->device) : NULL,
                                       .n_threads = options->n_threads,
                                       .warn = keep_warning,
                                       .context = op};
    op->about = cJSON_CreateObject();
    cJSON *config = cJSON_CreateObject(), *own_keys = cJSON_Duplicate(keys, true);
    bool has_all = op->about && config && own_keys && !op->options.folder == !options->folder &&
                   !op->options.device == !options->device;
    sono_status status = has_all ? make_graph(op, config, own_keys, err) : sono_fail_memory(err);
    cJSON_Delete(config);
    cJSON_Delete(own_keys);
    SONO_TRY(status);
    return take_problems(op, err);
}

void sono_operator_close(sono_operator *op)
{
    sono_error ignored;
    if (op->has_worked)
        (void)sono_event_finish(op->done, &ignored);
    if (op->fast.variant)
        op->fast.variant->destroy(op->fast.plan);
    sono_adjoint_destroy(&op->plan);
    sono_geometry_destroy(&op->geometry);
    for (size_t i = 0; i < SONO_N_REAL_DTYPES; i++)
        sono_demodulator_destroy(&op->demodulators[i]);
    if (op->target) {
        const sono_space space = sono_target_space(op->target);
        void *const held[] = {op->mixer.data, op->iq.data, op->complex_images.data,
                              op->staged_samples.data, op->staged_images.data};
        for (size_t i = 0; i < SONO_COUNT(held); i++)
            sono_memory_destroy(held[i], space);
        for (size_t i = 0; i < SONO_N_TABLES; i++)
            sono_memory_destroy(op->staged_tables[i].data, space);
        for (size_t i = 0; i < 2 * SONO_COUNT(op->gradients); i++)
            sono_memory_destroy(op->gradients[i / 2][i % 2].data, space);
        sono_remodulation_destroy(&op->remodulation, op->target);
    }
    sono_event_destroy(op->done);
    sono_stream_destroy(op->own_stream);
    sono_graph_destroy(&op->graph);
    cJSON_Delete(op->about);
    cJSON_free(op->about_text);
    free((char *)op->options.folder);
    free((char *)op->options.device);
    free(op);
}

static sono_status make_mixer(sono_operator *op, sono_error *err)
{
    const size_t n = op->das.setup->problem.n_samples;
    const sono_array phasors = {
        .data = calloc(4 * n, sizeof(float)), .dtype = SONO_C64, .rank = 1, .shape = {2 * n}};
    float *down = phasors.data;
    if (!down)
        return sono_fail_memory(err);
    for (size_t i = 0; i < n; i++) {
        const double angle_rad = 2 * SONO_PI * op->mixer_turns * (double)i;
        down[2 * i] = down[2 * (n + i)] = (float)cos(angle_rad);
        down[2 * i + 1] = -(down[2 * (n + i) + 1] = (float)sin(angle_rad));
    }
    sono_status status = sono_scratch_grow(&op->mixer, op, 4 * n * sizeof(float), err);
    if (status == SONO_OK && sono_target_is_gpu(op->target))
        status = sono_gpu_copy_now(op->mixer.data, down, op->mixer.bytes, err);
    else if (status == SONO_OK)
        memcpy(op->mixer.data, down, op->mixer.bytes);
    free(down);
    return status;
}

static sono_status start(sono_operator *op, sono_error *err)
{
    if (op->has_tried)
        return sono_refuse(err, NULL, "the operator could not be started; create it again");
    op->has_tried = true;
    if (sono_target_is_gpu(op->target)) {
        SONO_TRY(sono_stream_create(&op->own_stream, err));
        SONO_TRY(sono_event_create(&op->done, 0, err));
    }
    if (op->mixer_turns != 0)
        SONO_TRY(make_mixer(op, err));
    if (op->demodulation)
        SONO_TRY(sono_remodulation_create(&op->remodulation, op->demodulation, op->target, err));
    SONO_TRY(sono_flight_place(op->das.flight, op->das.setup, op->target, err));
    SONO_TRY(sono_photoacoustic_start(op->das.photoacoustic, op->das.setup, op->target, err));
    op->is_started = true;
    return SONO_OK;
}

sono_status sono_operator_begin(sono_operator *op, const sono_array *array, sono_error *err)
{
    const bool is_gpu = sono_target_is_gpu(op->target);
    const bool is_here =
        is_gpu && array && array->on_device && array->card == op->target->gpu.index;
    if (is_here)
        SONO_TRY(sono_stream_check_live(array->stream, err));
    if (!op->is_started)
        SONO_TRY(start(op, err));
    sono_stream stream = is_here ? array->stream : op->own_stream;
    if (op->has_worked && stream != op->stream)
        SONO_TRY(sono_stream_wait(stream, op->done, err));
    op->stream = stream;
    op->has_begun = is_gpu;
    return SONO_OK;
}

sono_status sono_operator_end(sono_operator *op, sono_status status, sono_error *err)
{
    if (!op->has_begun)
        return status;
    op->has_begun = false;
    sono_error later;
    const sono_status recorded = sono_event_record(op->done, op->stream, status ? &later : err);
    op->has_worked |= recorded == SONO_OK;
    return status == SONO_OK ? recorded : status;
}

sono_status sono_operator_need_plan(sono_operator *op, bool may_be_shaded, sono_error *err)
{
    if (op->plan && (op->has_shaded_plan || !may_be_shaded))
        return SONO_OK;
    if (op->plan && op->has_worked)
        SONO_TRY(sono_event_finish(op->done, err));
    sono_adjoint_destroy(&op->plan);
    const sono_adjoint_problem problem = {.das = &op->das.setup->problem,
                                          .kept = op->das.kept,
                                          .places = op->das.places,
                                          .n_points = op->das.n_points,
                                          .may_round = op->das.setup->problem.precision ==
                                                       SONO_PRECISION_AUTO,
                                          .may_be_shaded = may_be_shaded};
    op->has_shaded_plan = may_be_shaded;
    sono_status status = sono_adjoint_create(&op->plan, &problem, op->target, err);
    if (status == SONO_OK && op->geometry)
        status = sono_geometry_apply(op->geometry, op->plan, op->stream, err);
    if (status != SONO_OK) {
        sono_adjoint_destroy(&op->plan);
        return status;
    }
    sono_adjoint_set_tables(op->plan, &op->tables);
    return SONO_OK;
}
