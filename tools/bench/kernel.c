/* The beamformer alone: checked against the reference, then timed with its input in place. */
#include <string.h>

#include "kernels/das/method.h"
#include "tools/bench/baseline.h"
#include "tools/bench/bench.h"
#include "tools/bench/dump.h"
#include "tools/bench/flow.h"
#include "tools/bench/spot_check.h"
#include "tools/bench/stopwatch.h"

typedef struct {
    const workload *workload;
    const arguments *args;
    const sono_target *target;
    spot_check check;
    sono_demodulator *demodulator;
    const sono_das_variant *variant;
    void *plan;
    sono_finisher finisher;
    stopwatch *watch;
    size_t input_bytes, image_bytes;
    void *host_input, *host_images;
    void *in, *iq, *images;              /* in the target's space */
    sampled_image want_first, want_last; /* of those frames */
    size_t n_baseline_frames;

    sono_clutter clutter; /* these are a flow workload's */
    sono_clutter_filter *filter;
    void *power, *host_power;
} bench;

static sono_status transfer(bench *b, void *to, const void *from, size_t bytes, sono_error *err)
{
    if (to == from)
        return SONO_OK;
    sono_stream stream = stopwatch_stream(b->watch, 0);
    SONO_TRY(sono_gpu_copy(to, from, bytes, stream, err));
    return sono_stream_finish(stream, err);
}

static sono_status set_up_flow(bench *b, sono_error *err)
{
    const workload *w = b->workload;
    size_t n_pixels = sono_grid_size(&b->check.grid);
    b->check.setup.problem.exact_samples = true;
    b->clutter = (sono_clutter){SONO_CLUTTER_SVD, w->n_frames, n_pixels, w->n_removed, true};
    flow_add_tissue(b->host_input, &b->check.input, w->n_frames, b->target->threads);
    SONO_TRY(
        sono_memory_create(&b->power, sono_target_space(b->target), n_pixels * sizeof(float), err));
    if (sono_target_is_gpu(b->target))
        SONO_TRY(sono_memory_create(&b->host_power, SONO_HOST, n_pixels * sizeof(float), err));
    return sono_clutter_filter_create(&b->filter, &b->clutter, b->target, err);
}

static sono_status set_up(bench *b, sono_error *err)
{
    const workload *w = b->workload;
    sono_das_problem *p = &b->check.setup.problem;
    sono_space space = sono_target_space(b->target);
    bool rf = w->kind == WORKLOAD_DRAWN ? w->decimation > 0 : b->args->rf;
    if (w->n_removed && rf)
        return sono_refuse(err, "--rf", "this workload starts from IQ");
    SONO_TRY(spot_check_create(&b->check, w, rf, err));
    SONO_TRY(sono_das_setup_place(&b->check.setup, b->target, err));
    p->max_frames = w->n_frames;
    p->is_variant_forced = b->args->variant != NULL;
    if (b->args->group && w->n_frames == 1)
        p->group_transmits = SONO_MIN(b->args->group, p->n_transmits);
    if (rf) {
        SONO_TRY(sono_demodulator_create(&b->demodulator, &b->check.demodulation, b->target, err));
        SONO_TRY(
            sono_memory_create(&b->iq, space, w->n_frames * sono_format_bytes(&b->check.iq), err));
    }
    SONO_TRY(sono_finisher_create(&b->finisher, p, b->target, err));
    SONO_TRY(stopwatch_create(&b->watch, b->target,
                              sono_ceil_div(p->n_transmits, p->group_transmits), err));

    size_t input_bytes = b->input_bytes = w->n_frames * sono_format_bytes(&b->check.input);
    b->image_bytes = w->n_frames * sono_das_count_images(p) * sono_grid_size(&p->grid) *
                     sono_dtype_bytes(SONO_C64);
    SONO_TRY(sono_memory_create(&b->host_input, SONO_HOST, input_bytes, err));
    SONO_TRY(sono_memory_create(&b->host_images, SONO_HOST, b->image_bytes, err));
    workload_fill(b->host_input, &b->check.input, w->n_frames, b->target->threads);
    if (w->n_removed)
        SONO_TRY(set_up_flow(b, err));
    if (space == SONO_HOST) {
        b->in = b->host_input;
        b->images = b->host_images;
    } else {
        SONO_TRY(sono_memory_create(&b->in, space, input_bytes, err));
        SONO_TRY(sono_memory_create(&b->images, space, b->image_bytes, err));
    }
    SONO_TRY(transfer(b, b->in, b->host_input, input_bytes, err));
    SONO_TRY(
        spot_check_reference(&b->want_first, &b->check, b->host_input, b->target->threads, err));
    return spot_check_reference(&b->want_last, &b->check,
                                (char *)b->host_input + input_bytes -
                                    sono_format_bytes(&b->check.input),
                                b->target->threads, err);
}

static void drop_plan(bench *b)
{
    if (b->variant)
        b->variant->destroy(b->plan);
    b->variant = NULL;
    b->plan = NULL;
}

static void tear_down(bench *b)
{
    drop_plan(b);
    if (sono_target_is_gpu(b->target)) {
        sono_memory_destroy(b->in, SONO_DEVICE);
        sono_memory_destroy(b->images, SONO_DEVICE);
    }
    sono_memory_destroy(b->iq, sono_target_space(b->target));
    sono_memory_destroy(b->host_input, SONO_HOST);
    sono_memory_destroy(b->host_images, SONO_HOST);
    sono_memory_destroy(b->power, sono_target_space(b->target));
    sono_memory_destroy(b->host_power, SONO_HOST);
    sono_clutter_filter_destroy(&b->filter);
    stopwatch_destroy(&b->watch);
    sono_finisher_destroy(&b->finisher);
    sono_demodulator_destroy(&b->demodulator);
    spot_check_destroy(&b->check);
}

/* NULL if none takes the problem. */
static const sono_das_variant *choose_variant(const bench *b)
{
    const sono_das_problem *p = &b->check.setup.problem;
    if (!b->args->variant)
        return sono_das_select(p, b->target, sono_target_free_bytes(b->target) / 2);
    for (const sono_das_variant *const *v = sono_das_variants; *v; v++)
        if (strcmp((*v)->name, b->args->variant) == 0 && sono_target_runs(b->target, (*v)->unit) &&
            !(*v)->declines(p, b->target))
            return *v;
    return NULL;
}

/* As in a graph, demodulation is fused if the variant that suits the IQ also accepts RF. */
static void fuse_if_taken(bench *b)
{
    sono_das_problem *p = &b->check.setup.problem;
    const sono_das_variant *best = choose_variant(b);
    p->demodulation = &b->check.demodulation;
    if (!best || best->declines(p, b->target))
        p->demodulation = NULL;
}

/* Leaves b->variant NULL if none takes the problem. */
static sono_status make_plan(bench *b, sono_error *err)
{
    drop_plan(b);
    b->variant = choose_variant(b);
    return b->variant ? b->variant->create(&b->plan, &b->check.setup.problem, b->target, err)
                      : SONO_OK;
}

static sono_status run_demodulator(void *context, sono_error *err)
{
    bench *b = context;
    return sono_demodulator_run(b->demodulator, b->iq, b->in, b->workload->n_frames, 0,
                                b->check.setup.problem.n_traces, stopwatch_stream(b->watch, 0),
                                err);
}

static sono_status run_filter(void *context, sono_error *err)
{
    bench *b = context;
    return sono_clutter_filter_run(b->filter, b->power, b->images, stopwatch_stream(b->watch, 0),
                                   err);
}

/* Everything that a frame needs, from its input to its image. */
static sono_status run_frames(void *context, sono_error *err)
{
    bench *b = context;
    const sono_das_problem *p = &b->check.setup.problem;
    bool apart = b->demodulator && !p->demodulation;
    if (apart)
        SONO_TRY(run_demodulator(b, err));
    SONO_TRY(sono_finisher_clear(&b->finisher, b->images, stopwatch_stream(b->watch, 0), err));
    SONO_TRY(stopwatch_fork(b->watch, err));
    for (size_t first = 0; first < p->n_transmits; first += p->group_transmits) {
        sono_das_call call = {b->images,
                              apart ? b->iq : b->in,
                              b->workload->n_frames,
                              first,
                              SONO_MIN(p->group_transmits, p->n_transmits - first),
                              stopwatch_stream(b->watch, first / p->group_transmits),
                              b->finisher.powers};
        SONO_TRY(b->variant->run(b->plan, &call, err));
    }
    if (b->filter)
        return run_filter(b, err);
    if (p->method == SONO_METHOD_DAS)
        return SONO_OK;
    SONO_TRY(stopwatch_join(b->watch, err));
    return sono_finisher_run(&b->finisher, b->images, b->workload->n_frames,
                             stopwatch_stream(b->watch, 0), err);
}

static sono_status run_baseline(void *context, sono_error *err)
{
    bench *b = context;
    return baseline_run(b->images, b->in, b->n_baseline_frames, &b->check.setup.problem, b->target,
                        err);
}

static sono_status check_frame(double *error_db, const bench *b, size_t frame,
                               const sampled_image *want, const char *what, sono_error *err)
{
    const sono_das_problem *p = &b->check.setup.problem;
    size_t n_images = sono_das_count_images(p), image_floats = 2 * sono_grid_size(&p->grid);
    const float *image = (float *)b->host_images + frame * n_images * image_floats;
    sampled_image got = {0};
    for (size_t t = 0; t < n_images; t++, image += image_floats)
        for (size_t i = 0; i < N_SAMPLE_POINTS; i++)
            for (size_t part = 0; part < 2; part++)
                got.values[i][part] += image[2 * spot_check_pixel(&b->check, i) + part];
    return spot_check_compare(error_db, &b->check, &got, want, what, err);
}

/* The worse of the first and the last frame. */
static sono_status check_images(double *error_db, bench *b, sono_error *err)
{
    double first_db, last_db;
    SONO_TRY(transfer(b, b->host_images, b->images, b->image_bytes, err));
    SONO_TRY(check_frame(&first_db, b, 0, &b->want_first, b->variant->name, err));
    SONO_TRY(
        check_frame(&last_db, b, b->workload->n_frames - 1, &b->want_last, b->variant->name, err));
    *error_db = fmax(first_db, last_db);
    return SONO_OK;
}

static sono_status check_power(double *worst_db, bench *b, sono_error *err)
{
    float *power = b->host_power ? b->host_power : b->power;
    SONO_TRY(transfer(b, power, b->power, b->clutter.n_pixels * sizeof *power, err));
    return flow_check_power(worst_db, power, b->host_images, b->host_input, &b->clutter, &b->check,
                            b->target->threads, err);
}

/* The loop does one frame after another, so a long ensemble is timed on its first frames. */
static sono_status add_baseline(cJSON *row, bench *b, sono_error *err)
{
    const double most_sums = 2.5e9;
    size_t n_frames = b->workload->n_frames;
    b->n_baseline_frames =
        SONO_MIN(n_frames, SONO_MAX(1, (size_t)(most_sums / spot_check_sums(&b->check))));
    double seconds, error_db;
    SONO_TRY(stopwatch_median(&seconds, b->watch, run_baseline, b, err));
    SONO_TRY(check_frame(&error_db, b, 0, &b->want_first, "baseline", err));
    cJSON_AddNumberToObject(row, "baseline_ms", 1e3 * seconds * n_frames / b->n_baseline_frames);
    cJSON_AddNumberToObject(row, "baseline_frames", b->n_baseline_frames);
    return SONO_OK;
}

/* It reads one half of the larger array and writes the other. */
static sono_status run_copy(void *context, sono_error *err)
{
    bench *b = context;
    const bool is_input_larger = b->input_bytes > b->image_bytes;
    char *memory = is_input_larger ? b->in : b->images;
    size_t half = SONO_MAX(b->input_bytes, b->image_bytes) / 512 * 256;
    return sono_gpu_copy(memory + half, memory, half, stopwatch_stream(b->watch, 0), err);
}

/* The least that any kernel could take: reading the input and writing the images, at the rate of a
 * plain copy. It leaves other values in them. */
static sono_status add_moving_time(cJSON *row, bench *b, sono_error *err)
{
    double seconds, bytes = (double)(b->input_bytes + b->image_bytes);
    SONO_TRY(stopwatch_median(&seconds, b->watch, run_copy, b, err));
    cJSON_AddNumberToObject(
        row, "moving_ms", 1e3 * seconds * bytes / (double)SONO_MAX(b->input_bytes, b->image_bytes));
    return SONO_OK;
}

static sono_status measure(cJSON *results, bench *b, sono_error *err)
{
    double seconds, error_db, power_off_db = 0;
    SONO_TRY(stopwatch_once(&seconds, b->watch, run_frames, b, err));
    SONO_TRY(check_images(&error_db, b, err));
    if (b->filter)
        SONO_TRY(check_power(&power_off_db, b, err));
    if (b->args->dump &&
        (b->workload->kind == WORKLOAD_DRAWN || !b->check.setup.problem.demodulation))
        SONO_TRY(dump_workload(b->args->dump, b->workload, &b->check, b->host_input, b->host_images,
                               b->target->threads, err));
    SONO_TRY(stopwatch_median(&seconds, b->watch, run_frames, b, err));

    cJSON *row = bench_add_row(results, b->workload->name, b->target);
    if (b->workload->description)
        cJSON_AddStringToObject(row, "job", b->workload->description);
    cJSON_AddStringToObject(row, "variant", b->variant->name);
    cJSON_AddNumberToObject(row, "kernel_ms", 1e3 * seconds);
    cJSON_AddNumberToObject(row, "sums_per_s",
                            b->workload->n_frames * spot_check_sums(&b->check) / seconds);
    cJSON_AddNumberToObject(row, "error_db", error_db);
    cJSON_AddNumberToObject(row, "needed_share", spot_check_needed_share(&b->check));
    const char *limit = sono_das_limit(b->variant, &b->check.setup.problem, b->target);
    if (limit)
        cJSON_AddStringToObject(row, "limit", limit);
    if (b->workload->kind == WORKLOAD_DRAWN && sono_target_is_gpu(b->target))
        SONO_TRY(add_moving_time(row, b, err));
    if (b->filter) {
        SONO_TRY(stopwatch_median(&seconds, b->watch, run_filter, b, err));
        cJSON_AddNumberToObject(row, "filter_ms", 1e3 * seconds);
        cJSON_AddNumberToObject(row, "n_removed", b->clutter.n_removed);
        cJSON_AddNumberToObject(row, "power_off_db", power_off_db);
    }
    if (b->demodulator)
        cJSON_AddBoolToObject(row, "fused", b->check.setup.problem.demodulation != NULL);
    if (b->demodulator && !b->check.setup.problem.demodulation) {
        SONO_TRY(stopwatch_median(&seconds, b->watch, run_demodulator, b, err));
        cJSON_AddNumberToObject(row, "demodulate_ms", 1e3 * seconds);
    }
    if (!sono_target_is_gpu(b->target) && b->workload->kind == WORKLOAD_KERNEL && !b->demodulator &&
        !b->args->variant)
        SONO_TRY(add_baseline(row, b, err));
    return SONO_OK;
}

static sono_status measure_all(cJSON *results, bench *b, sono_error *err)
{
    SONO_TRY(set_up(b, err));
    if (b->workload->kind == WORKLOAD_DRAWN && b->demodulator)
        fuse_if_taken(b);
    SONO_TRY(make_plan(b, err));
    if (!b->variant)
        return sono_refuse(err, "--variant",
                           "\"%s\" is unknown, or does not take this workload on this device",
                           b->args->variant);
    SONO_TRY(measure(results, b, err));
    if (!b->demodulator || b->workload->kind == WORKLOAD_DRAWN)
        return SONO_OK;
    b->check.setup.problem.demodulation = &b->check.demodulation;
    SONO_TRY(make_plan(b, err));
    return b->variant ? measure(results, b, err) : SONO_OK;
}

sono_status bench_kernel(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    bench b = {.workload = w, .args = args, .target = target};
    sono_status status = measure_all(results, &b, err);
    tear_down(&b);
    return status;
}
