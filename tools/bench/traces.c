/* The kernels of tgc, bandpass and pulse_inversion, beside a plain copy of as many bytes. */
#include <stdlib.h>

#include "kernels/sample_points.h"
#include "kernels/traces/band_filter.h"
#include "tools/bench/bench.h"
#include "tools/bench/stopwatch.h"
#include "tools/cli/commands.h"

typedef struct {
    const sono_target *target;
    sono_format format;
    sono_acquisition *acquisition;
    sono_trace_problem problem;
    sono_trace_kernel *kernel;
    stopwatch *watch;
    size_t in_bytes, out_bytes;
    char *host, *memory; /* each holds the input and then the output; on a CPU they are one */
} trial;

static sono_status describe(trial *t, const workload *w, sono_error *err)
{
    const sono_format *f = &t->format;
    sono_trace_problem *p = &t->problem;
    *p = (sono_trace_problem){.operation = w->operation,
                              .dtype = f->dtype,
                              .n_traces = f->n_transmits * f->n_channels,
                              .n_samples = f->n_samples};
    if (p->operation == SONO_TRACES_FILTER) {
        double center_hz = f->acquisition->center_frequency_hz;
        sono_band band = {0.5 * center_hz, 1.5 * center_hz, NAN};
        return sono_band_filter_create(p, &band, f->acquisition, err);
    }
    if (p->operation == SONO_TRACES_PAIR) {
        p->n_traces = f->n_transmits / 2 * f->n_channels;
        p->twin_traces = f->n_channels;
        return SONO_OK;
    }
    p->n_weights = p->n_samples;
    p->weights = calloc(p->n_weights, sizeof *p->weights);
    p->curve_of = calloc(p->n_traces, sizeof *p->curve_of);
    if (!p->weights || !p->curve_of)
        return sono_fail_memory(err);
    for (size_t n = 0; n < p->n_samples; n++)
        p->weights[n] = pow(100, (double)n / (double)p->n_samples);
    return SONO_OK;
}

static sono_status set_up(trial *t, const workload *w, sono_error *err)
{
    const sono_trace_problem *p = &t->problem;
    SONO_TRY(
        workload_format(&t->format, &t->acquisition, w, !sono_dtype_is_complex(w->rf_dtype), err));
    SONO_TRY(describe(t, w, err));
    t->in_bytes = sono_format_bytes(&t->format);
    t->out_bytes = p->n_traces * p->n_samples * sono_trace_parts(p) * sizeof(float);
    size_t bytes = t->in_bytes + t->out_bytes;
    SONO_TRY(sono_memory_create((void **)&t->host, SONO_HOST, bytes, err));
    workload_fill(t->host, &t->format, 1, t->target->threads);
    if (sono_target_is_gpu(t->target))
        SONO_TRY(sono_gpu_duplicate((void **)&t->memory, t->host, bytes, err));
    else
        t->memory = t->host;
    SONO_TRY(stopwatch_create(&t->watch, t->target, 1, err));
    return sono_trace_kernel_create(&t->kernel, p, t->target, err);
}

static sono_status run_kernel(void *context, sono_error *err)
{
    const trial *t = context;
    return sono_trace_kernel_run(t->kernel, (float *)(t->memory + t->in_bytes), t->memory, 0,
                                 t->problem.n_traces, stopwatch_stream(t->watch, 0), err);
}

/* It reads and writes as many bytes in all as the kernel does. */
static sono_status run_copy(void *context, sono_error *err)
{
    const trial *t = context;
    size_t half = (t->in_bytes + t->out_bytes) / 2;
    if (sono_target_is_gpu(t->target))
        return sono_gpu_copy(t->memory + half, t->memory, half, stopwatch_stream(t->watch, 0), err);
    sono_threads_copy(t->target->threads, t->memory + half, t->memory, half);
    return SONO_OK;
}

static double error_db(const trial *t)
{
    enum { N_SAMPLE_POINTS = 4096 };
    const sono_trace_problem *p = &t->problem;
    const float *got = (const float *)(t->host + t->in_bytes);
    size_t parts = sono_trace_parts(p);
    double error = 0, power = 0;
    for (size_t k = 0; k < N_SAMPLE_POINTS; k++) {
        size_t i = sono_sample_point(k, N_SAMPLE_POINTS, p->n_traces * p->n_samples);
        double want[2];
        sono_traces_ref(want, t->host, p, i);
        for (size_t part = 0; part < parts; part++) {
            error += pow(got[i * parts + part] - want[part], 2);
            power += pow(want[part], 2);
        }
    }
    return 10 * log10(error / power + 1e-30);
}

static sono_status measure(cJSON *results, trial *t, const workload *w, sono_error *err)
{
    double kernel_s, copy_s;
    SONO_TRY(set_up(t, w, err));
    SONO_TRY(stopwatch_median(&kernel_s, t->watch, run_kernel, t, err));
    if (t->memory != t->host)
        SONO_TRY(
            sono_gpu_copy_now(t->host + t->in_bytes, t->memory + t->in_bytes, t->out_bytes, err));
    double error = error_db(t), bytes = (double)(t->in_bytes + t->out_bytes);
    if (!(error < sono_tolerance_db(SONO_PRECISION_FLOAT32)))
        return sono_fail(err, SONO_ERR_DEVICE, NULL, "the result is off by %.1f dB", error);
    SONO_TRY(stopwatch_median(&copy_s, t->watch, run_copy, t, err));

    cJSON *row = bench_add_row(results, w->name, t->target);
    cJSON_AddStringToObject(row, "variant", sono_unit_names[t->target->unit]);
    cJSON_AddNumberToObject(row, "kernel_ms", 1e3 * kernel_s);
    cJSON_AddNumberToObject(row, "error_db", error);
    cJSON_AddNumberToObject(row, "moved_bytes_per_s", bytes / kernel_s);
    cJSON_AddNumberToObject(row, "copy_bytes_per_s", bytes / copy_s);
    if (t->problem.operation == SONO_TRACES_FILTER)
        cJSON_AddNumberToObject(row, "n_taps", (double)t->problem.n_weights);
    return SONO_OK;
}

sono_status bench_traces(cJSON *results, const workload *w, const sono_target *target,
                         sono_error *err)
{
    trial t = {.target = target};
    sono_status status = measure(results, &t, w, err);
    sono_trace_kernel_destroy(&t.kernel);
    stopwatch_destroy(&t.watch);
    if (t.memory != t.host)
        sono_memory_destroy(t.memory, SONO_DEVICE);
    sono_memory_destroy(t.host, SONO_HOST);
    sono_trace_problem_destroy(&t.problem);
    sono_acquisition_destroy(&t.acquisition);
    return status;
}

void bench_print_traces(const cJSON *row)
{
    double rate = json_number(row, "moved_bytes_per_s");
    printf("%-18s %-22s %10.3f ms %9.1f GB/s    %6.1f dB  %.0f%% of a plain copy's rate",
           json_text(row, "workload"), json_text(row, "variant"), json_number(row, "kernel_ms"),
           1e-9 * rate, json_number(row, "error_db"),
           100 * rate / json_number(row, "copy_bytes_per_s"));
    if (sono_json_get(row, "n_taps"))
        printf(", %.0f taps", json_number(row, "n_taps"));
    putchar('\n');
}
