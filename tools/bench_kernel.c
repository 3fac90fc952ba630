/* The beamformer alone: checked against the reference, then timed with its input in place. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/problems.h"
#include "tools/baseline.h"
#include "tools/bench.h"
#include "tools/commands.h"
#include "tools/stopwatch.h"

enum { N_CHECKED = 256 };

typedef struct {
    const workload *workload;
    const arguments *args;
    const sono_target *target;
    sono_acquisition *rf_acquisition, *iq_acquisition;
    sono_format input, iq_format;
    sono_das_problem problem;
    sono_demodulation demodulation;
    sono_demodulator *demodulator;
    const sono_das_variant *variant;
    void *plan;
    stopwatch *watch;
    size_t image_bytes;
    void *host_input, *host_images;
    void *in, *iq, *images; /* in the target's space */
    double want[N_CHECKED][2];
    size_t n_baseline_frames;
} bench;

/* The checked values lie in the first and the last frame, spread over the image. */
static size_t checked_frame(const bench *b, size_t i)
{
    return i < N_CHECKED / 2 ? 0 : b->workload->n_frames - 1;
}

static size_t checked_pixel(const bench *b, size_t i)
{
    return (i + 1) * 2654435761u % sono_grid_size(&b->problem.grid);
}

typedef struct {
    bench *b;
    const void *iq;
    sono_dtype dtype;
    size_t first;
} reference_job;

static void reference_value(void *context, size_t item, size_t worker)
{
    const reference_job *j = context;
    const sono_das_problem *p = &j->b->problem;
    (void)worker;
    item += j->first;
    sono_das_ref(j->b->want[item], p, j->iq, j->dtype, checked_pixel(j->b, item), 0,
                 p->n_transmits);
}

static sono_status compute_reference(bench *b, sono_error *err)
{
    double *iq = b->args->rf ? malloc(2 * sono_format_bytes(&b->iq_format)) : NULL;
    if (b->args->rf && !iq)
        return sono_fail_memory(err);
    for (size_t first = 0; first < N_CHECKED; first += N_CHECKED / 2) {
        size_t frame = checked_frame(b, first);
        const void *input = (char *)b->host_input + frame * sono_format_bytes(&b->input);
        if (iq && (first == 0 || frame != 0))
            sono_demodulate_ref(iq, input, &b->demodulation);
        reference_job job = {b, iq ? iq : input, iq ? SONO_C128 : SONO_C64, first};
        sono_threads_for(b->target->threads, N_CHECKED / 2, reference_value, &job);
    }
    free(iq);
    return SONO_OK;
}

static sono_status transfer(bench *b, void *to, const void *from, size_t bytes, sono_error *err)
{
    if (to == from)
        return SONO_OK;
    sono_stream stream = stopwatch_stream(b->watch, 0);
    SONO_TRY(sono_gpu_copy(to, from, bytes, stream, err));
    return sono_stream_finish(stream, err);
}

static sono_status set_up(bench *b, sono_error *err)
{
    const workload *w = b->workload;
    sono_das_problem *p = &b->problem;
    sono_grid grid = workload_grid(w);
    sono_space space = sono_target_space(b->target);
    SONO_TRY(workload_format(&b->iq_format, &b->iq_acquisition, w, false, err));
    SONO_TRY(sono_das_problem_create(p, &b->iq_format, &grid, &w->aperture, err));
    p->interpolation = w->interpolation;
    p->precision = w->precision;
    p->reciprocal &= !w->unfolded;
    p->max_frames = w->n_frames;
    if (b->args->group && w->n_frames == 1)
        p->group_transmits = SONO_MIN(b->args->group, p->n_transmits);
    b->input = b->iq_format;
    if (b->args->rf) {
        SONO_TRY(workload_format(&b->input, &b->rf_acquisition, w, true, err));
        SONO_TRY(
            sono_demodulation_create(&b->demodulation, &b->input, WORKLOAD_DECIMATION, 0, err));
        SONO_TRY(sono_demodulator_create(&b->demodulator, &b->demodulation, b->target, err));
        SONO_TRY(
            sono_memory_create(&b->iq, space, w->n_frames * sono_format_bytes(&b->iq_format), err));
    }
    SONO_TRY(stopwatch_create(&b->watch, b->target,
                              sono_ceil_div(p->n_transmits, p->group_transmits), err));

    size_t input_bytes = w->n_frames * sono_format_bytes(&b->input);
    b->image_bytes = w->n_frames * sono_grid_size(&grid) * sono_dtype_bytes(SONO_C64);
    SONO_TRY(sono_memory_create(&b->host_input, SONO_HOST, input_bytes, err));
    SONO_TRY(sono_memory_create(&b->host_images, SONO_HOST, b->image_bytes, err));
    workload_fill(b->host_input, &b->input, w->n_frames, b->target->threads);
    if (space == SONO_HOST) {
        b->in = b->host_input;
        b->images = b->host_images;
    } else {
        SONO_TRY(sono_memory_create(&b->in, space, input_bytes, err));
        SONO_TRY(sono_memory_create(&b->images, space, b->image_bytes, err));
    }
    SONO_TRY(transfer(b, b->in, b->host_input, input_bytes, err));
    return compute_reference(b, err);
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
    stopwatch_destroy(&b->watch);
    sono_demodulator_destroy(&b->demodulator);
    sono_demodulation_destroy(&b->demodulation);
    sono_das_problem_destroy(&b->problem);
    sono_acquisition_destroy(&b->rf_acquisition);
    sono_acquisition_destroy(&b->iq_acquisition);
}

/* Leaves b->variant NULL if none takes the problem. */
static sono_status make_plan(bench *b, sono_error *err)
{
    const char *wanted = b->args->variant;
    drop_plan(b);
    if (!wanted) {
        size_t room = sono_target_free_bytes(b->target) / 2;
        b->variant = sono_das_select(&b->problem, b->target, room);
    }
    for (const sono_das_variant *const *v = sono_das_variants; wanted && *v; v++)
        if (strcmp((*v)->name, wanted) == 0 && sono_target_runs(b->target, (*v)->unit) &&
            !(*v)->declines(&b->problem, b->target))
            b->variant = *v;
    return b->variant ? b->variant->create(&b->plan, &b->problem, b->target, err) : SONO_OK;
}

static sono_status run_demodulator(void *context, sono_error *err)
{
    bench *b = context;
    return sono_demodulator_run(b->demodulator, b->iq, b->in, b->workload->n_frames, 0,
                                b->problem.n_traces, stopwatch_stream(b->watch, 0), err);
}

/* Everything that a frame needs, from its input to its image. */
static sono_status run_frames(void *context, sono_error *err)
{
    bench *b = context;
    const sono_das_problem *p = &b->problem;
    bool apart = b->demodulator && !p->demodulation;
    if (apart)
        SONO_TRY(run_demodulator(b, err));
    if (p->group_transmits < p->n_transmits)
        SONO_TRY(sono_target_clear(b->target, b->images, b->image_bytes,
                                   stopwatch_stream(b->watch, 0), err));
    SONO_TRY(stopwatch_fork(b->watch, err));
    for (size_t first = 0; first < p->n_transmits; first += p->group_transmits) {
        sono_das_call call = {b->images,
                              apart ? b->iq : b->in,
                              b->workload->n_frames,
                              first,
                              SONO_MIN(p->group_transmits, p->n_transmits - first),
                              stopwatch_stream(b->watch, first / p->group_transmits)};
        SONO_TRY(b->variant->run(b->plan, &call, err));
    }
    return SONO_OK;
}

static sono_status run_baseline(void *context, sono_error *err)
{
    bench *b = context;
    return baseline_run(b->images, b->in, b->n_baseline_frames, &b->problem, b->target, err);
}

/* Compares the first n checked values with the reference. */
static sono_status check(double *error_db, bench *b, const char *what, size_t n, sono_error *err)
{
    SONO_TRY(transfer(b, b->host_images, b->images, b->image_bytes, err));
    double error = 0, power = 0;
    for (size_t i = 0; i < n; i++) {
        const float *got =
            (float *)b->host_images +
            2 * (checked_frame(b, i) * sono_grid_size(&b->problem.grid) + checked_pixel(b, i));
        error += pow(got[0] - b->want[i][0], 2) + pow(got[1] - b->want[i][1], 2);
        power += pow(b->want[i][0], 2) + pow(b->want[i][1], 2);
    }
    *error_db = 10 * log10(error / power);
    double bar_db = b->problem.precision == SONO_PRECISION_AUTO ? -55 : -70;
    if (!(*error_db < bar_db))
        return sono_fail(err, SONO_ERR_DEVICE, what,
                         "differs from the reference by %.1f dB, over %.0f", *error_db, bar_db);
    return SONO_OK;
}

static double count_sums(const bench *b, size_t n_frames)
{
    const sono_das_problem *p = &b->problem;
    return (double)n_frames * (double)(p->n_transmits * p->n_receivers * sono_grid_size(&p->grid));
}

/* The share of the sums that have a weight and lie inside the record, at the checked pixels. */
static double needed_share(const bench *b)
{
    const sono_das_problem *p = &b->problem;
    size_t n_needed = 0;
    for (size_t i = 0; i < N_CHECKED; i++) {
        sono_point at = sono_grid_pixel(&p->grid, checked_pixel(b, i));
        for (size_t t = 0; t < p->n_transmits; t++) {
            sono_term there = sono_leg_term(&p->transmit_legs[t], at);
            for (size_t r = 0; r < p->n_receivers && there.weight > 0; r++) {
                sono_term back = sono_leg_term(&p->receive_legs[r], at);
                double d = (there.time_s + back.time_s) * p->sample_rate_hz;
                n_needed += back.weight > 0 && d > -1 && d < (double)p->n_samples;
            }
        }
    }
    return (double)n_needed / (double)(N_CHECKED * p->n_transmits * p->n_receivers);
}

/* The loop does one frame after another, so a long ensemble is timed on its first frames. */
static sono_status add_baseline(cJSON *row, bench *b, sono_error *err)
{
    const double most_sums = 2.5e9;
    size_t n_frames = b->workload->n_frames;
    b->n_baseline_frames = SONO_MIN(n_frames, SONO_MAX(1, (size_t)(most_sums / count_sums(b, 1))));
    double seconds, error_db;
    SONO_TRY(stopwatch_median(&seconds, b->watch, run_baseline, b, err));
    SONO_TRY(check(&error_db, b, "baseline", N_CHECKED / 2, err));
    cJSON_AddNumberToObject(row, "baseline_ms", 1e3 * seconds * n_frames / b->n_baseline_frames);
    cJSON_AddNumberToObject(row, "baseline_frames", b->n_baseline_frames);
    return SONO_OK;
}

static sono_status dump_file(const bench *b, const char *suffix, const void *data, size_t bytes,
                             sono_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%s", b->args->dump, b->workload->name, suffix);
    FILE *file = fopen(path, "wbx");
    bool written = file && fwrite(data, 1, bytes, file) == bytes;
    if (!file || fclose(file) != 0 || !written)
        return sono_fail_errno(err, errno, "--dump", path);
    return SONO_OK;
}

/* NAME.json describes the frames in NAME.input and their complex64 images in NAME.images. */
static sono_status dump(const bench *b, sono_error *err)
{
    sono_format image = {
        .kind = SONO_IMAGE, .dtype = SONO_C64, .n_transmits = 1, .grid = b->problem.grid};
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "n_frames", b->workload->n_frames);
    cJSON_AddItemToObject(json, "input", sono_format_describe(&b->input));
    cJSON_AddItemToObject(json, "image", sono_format_describe(&image));
    char *text = cJSON_Print(json);
    cJSON_Delete(json);
    sono_status status =
        text ? dump_file(b, "json", text, strlen(text), err) : sono_fail_memory(err);
    cJSON_free(text);
    SONO_TRY(status);
    SONO_TRY(dump_file(b, "input", b->host_input,
                       b->workload->n_frames * sono_format_bytes(&b->input), err));
    return dump_file(b, "images", b->host_images, b->image_bytes, err);
}

static sono_status measure(cJSON *results, bench *b, sono_error *err)
{
    double seconds, error_db;
    SONO_TRY(stopwatch_once(&seconds, b->watch, run_frames, b, err));
    SONO_TRY(check(&error_db, b, b->variant->name, N_CHECKED, err));
    if (b->args->dump && !b->problem.demodulation)
        SONO_TRY(dump(b, err));
    SONO_TRY(stopwatch_median(&seconds, b->watch, run_frames, b, err));

    cJSON *row = bench_add_row(results, b->workload->name, b->target);
    cJSON_AddStringToObject(row, "variant", b->variant->name);
    cJSON_AddNumberToObject(row, "kernel_ms", 1e3 * seconds);
    cJSON_AddNumberToObject(row, "sums_per_s", count_sums(b, b->workload->n_frames) / seconds);
    cJSON_AddNumberToObject(row, "error_db", error_db);
    cJSON_AddNumberToObject(row, "needed_share", needed_share(b));
    if (b->demodulator)
        cJSON_AddBoolToObject(row, "fused", b->problem.demodulation != NULL);
    if (b->demodulator && !b->problem.demodulation) {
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
    SONO_TRY(make_plan(b, err));
    if (!b->variant)
        return sono_refuse(err, "--variant",
                           "\"%s\" is unknown, or does not take this workload on this device",
                           b->args->variant);
    SONO_TRY(measure(results, b, err));
    if (!b->demodulator)
        return SONO_OK;
    b->problem.demodulation = &b->demodulation;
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
