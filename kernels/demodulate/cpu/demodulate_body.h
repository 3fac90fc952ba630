/* The CPU demodulator, built once for each level. The file that includes it defines UNIT, the name
 * to export, and LANES, the floats in a vector.
 *
 * Taps k, k + decimation, ... meet every decimation-th sample: one phase of the trace. Each phase
 * is gathered into a row of floats, where neighbouring outputs read neighbouring values, so the
 * filter is whole-vector multiply-adds at any decimation. */
#include "kernels/demodulate/demodulate_unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    STRIP_VECTORS = 4, /* with two sums each, enough to hide a multiply-add's latency */
    STRIP = STRIP_VECTORS * LANES,
    SPAN = 512,          /* outputs made at a time; a multiple of STRIP */
    ROW_TAPS = 128,      /* taps of one phase applied to one row */
    ITEM_WORK = 1 << 19, /* taps times outputs that are worth handing to a thread */
};

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

typedef struct {
    float real[SPAN], imaginary[SPAN];
} planes;

typedef struct {
    const sono_demodulation *d;
    sono_threads *threads;
    planes mixer; /* the carrier's turn from a span's first output to each of the others */
    float taps[][2];
} plan;

typedef struct {
    const plan *plan;
    const sono_demodulate_call *call;
    size_t spans_per_trace, spans_per_item, n_spans;
} job;

static inline __attribute__((always_inline)) void gather_strided(float *restrict row,
                                                                 const void *restrict first,
                                                                 sono_dtype dtype, size_t stride,
                                                                 size_t n)
{
#define GATHER(type)                                                                               \
    for (size_t i = 0; i < n; i++)                                                                 \
    row[i] = (float)((const type *)first)[i * stride]
    switch (dtype) {
    case SONO_I16: GATHER(int16_t); break;
    case SONO_I32: GATHER(int32_t); break;
    case SONO_F32: GATHER(float); break;
    default: GATHER(double); break;
    }
#undef GATHER
}

/* A stride that the compiler knows becomes whole-vector loads and shuffles. */
static void gather(float *row, const void *first, sono_dtype dtype, size_t stride, size_t n)
{
    switch (stride) {
    case 1: gather_strided(row, first, dtype, 1, n); break;
    case 2: gather_strided(row, first, dtype, 2, n); break;
    case 3: gather_strided(row, first, dtype, 3, n); break;
    case 4: gather_strided(row, first, dtype, 4, n); break;
    default: gather_strided(row, first, dtype, stride, n); break;
    }
}

static void fill(float *row, float value, size_t n)
{
    for (size_t i = 0; i < n; i++)
        row[i] = value;
}

/* How many of the n samples first, first + stride, ... lie before `limit`. */
static size_t count_before(ptrdiff_t limit, ptrdiff_t first, size_t stride, size_t n)
{
    return first < limit ? SONO_MIN(n, sono_ceil_div((size_t)(limit - first), stride)) : 0;
}

/* row[i] = the trace at first + i * decimation, held at its end values beyond both ends. */
static void load_row(float *row, const char *trace, const sono_demodulation *d, ptrdiff_t first,
                     size_t n)
{
    size_t stride = d->filter.decimation;
    size_t begin = count_before(0, first, stride, n);
    size_t end = count_before((ptrdiff_t)d->n_samples, first, stride, n);
    fill(row, (float)sono_dtype_load(trace, d->dtype, 0), begin);
    if (begin < end)
        gather(row + begin, trace + ((size_t)first + begin * stride) * sono_dtype_bytes(d->dtype),
               d->dtype, stride, end - begin);
    fill(row + end, (float)sono_dtype_load(trace, d->dtype, d->n_samples - 1), n - end);
}

/* GCC would fold the load into each multiply-add that uses it, and most cross a cache line. */
static inline vector load_once(const float *at)
{
    vector x = *(const vector *)at;
#ifdef __AVX2__
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* sums[i] = before[i] + the sum over q of taps[q * stride] * row[i + q], in whole strips. */
static void filter_row(planes *sums, const planes *before, const float *row, const float (*taps)[2],
                       size_t stride, size_t n_taps, size_t n)
{
    for (size_t i = 0; i < n; i += STRIP) {
        vector real[STRIP_VECTORS] = {0}, imaginary[STRIP_VECTORS] = {0};
        for (size_t q = 0; q < n_taps; q++)
            for (size_t v = 0; v < STRIP_VECTORS; v++) {
                vector x = load_once(row + i + q + v * LANES);
                real[v] += taps[q * stride][0] * x;
                imaginary[v] += taps[q * stride][1] * x;
            }
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            ((vector *)(sums->real + i))[v] = ((const vector *)(before->real + i))[v] + real[v];
            ((vector *)(sums->imaginary + i))[v] =
                ((const vector *)(before->imaginary + i))[v] + imaginary[v];
        }
    }
}

/* The analytic signal at outputs first to first + n. */
static void filter_span(planes *sums, const plan *p, const char *trace, size_t first, size_t n)
{
    const sono_iq_filter *f = &p->d->filter;
    static const _Alignas(64) planes zeros;
    _Alignas(64) float row[SPAN + ROW_TAPS];
    n = sono_round_up(n, STRIP);
    ptrdiff_t start = (ptrdiff_t)(first * f->decimation) - (ptrdiff_t)(f->n_taps / 2);
    for (size_t phase = 0; phase < f->decimation; phase++)
        for (size_t k = phase; k < f->n_taps; k += ROW_TAPS * f->decimation) {
            size_t n_taps = SONO_MIN(sono_ceil_div(f->n_taps - k, f->decimation), (size_t)ROW_TAPS);
            load_row(row, trace, p->d, start + (ptrdiff_t)k, n + n_taps - 1);
            filter_row(sums, k == 0 ? &zeros : sums, row, p->taps + k, f->decimation, n_taps, n);
        }
}

/* The phase of each span starts afresh from float64, so a long record gathers no error. */
static void mix_span(float *restrict iq, const planes *restrict sums, const planes *restrict mixer,
                     double phase_rad, size_t n)
{
    float start_real = (float)cos(phase_rad), start_imaginary = (float)-sin(phase_rad);
    for (size_t i = 0; i < n; i++) {
        float real = start_real * mixer->real[i] - start_imaginary * mixer->imaginary[i];
        float imaginary = start_real * mixer->imaginary[i] + start_imaginary * mixer->real[i];
        iq[2 * i] = sums->real[i] * real - sums->imaginary[i] * imaginary;
        iq[2 * i + 1] = sums->real[i] * imaginary + sums->imaginary[i] * real;
    }
}

static void demodulate_span(const job *j, size_t span)
{
    const sono_demodulation *d = j->plan->d;
    size_t row = sono_demodulate_row(j->call, d->n_traces, span / j->spans_per_trace);
    size_t n_iq = sono_demodulation_n_iq(d), first = span % j->spans_per_trace * SPAN;
    size_t n = SONO_MIN(n_iq - first, (size_t)SPAN);
    const char *trace = (const char *)j->call->rf + row * d->n_samples * sono_dtype_bytes(d->dtype);
    double phase_rad = d->filter.radians_per_sample * (double)(first * d->filter.decimation) +
                       d->phase_rad[row % d->n_traces];
    _Alignas(64) planes sums;
    filter_span(&sums, j->plan, trace, first, n);
    mix_span(j->call->iq + 2 * (row * n_iq + first), &sums, &j->plan->mixer, phase_rad, n);
}

static void demodulate_item(void *context, size_t item, size_t worker)
{
    const job *j = context;
    (void)worker;
    size_t end = SONO_MIN((item + 1) * j->spans_per_item, j->n_spans);
    for (size_t span = item * j->spans_per_item; span < end; span++)
        demodulate_span(j, span);
}

static sono_status create(void **out, const sono_demodulation *d, const sono_target *target,
                          sono_error *err)
{
    const sono_iq_filter *f = &d->filter;
    plan *p = malloc(sizeof *p + f->n_taps * sizeof p->taps[0]);
    if (!p)
        return sono_fail_memory(err);
    p->d = d;
    p->threads = target->threads;
    for (size_t i = 0; i < SPAN; i++) {
        double phase_rad = f->radians_per_sample * (double)(i * f->decimation);
        p->mixer.real[i] = (float)cos(phase_rad);
        p->mixer.imaginary[i] = (float)-sin(phase_rad);
    }
    for (size_t k = 0; k < f->n_taps; k++) {
        p->taps[k][0] = (float)f->taps[k][0];
        p->taps[k][1] = (float)f->taps[k][1];
    }
    *out = p;
    return SONO_OK;
}

static sono_status run(const void *state, const sono_demodulate_call *call, sono_error *err)
{
    const plan *p = state;
    (void)err;
    job j = {
        .plan = p,
        .call = call,
        .spans_per_trace = sono_ceil_div(sono_demodulation_n_iq(p->d), SPAN),
        .spans_per_item = sono_ceil_div(ITEM_WORK, SPAN * p->d->filter.n_taps),
    };
    j.n_spans = call->n_frames * call->n_traces * j.spans_per_trace;
    sono_threads_for(p->threads, sono_ceil_div(j.n_spans, j.spans_per_item), demodulate_item, &j);
    return SONO_OK;
}

const sono_demodulate_unit UNIT = {create, run, free};
