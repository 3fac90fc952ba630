/* The CPU demodulator, built once for each level. The file that includes it defines UNIT and SPANS,
 * the names to export, and LANES, the floats in a vector.
 *
 * Taps k, k + decimation, ... meet every decimation-th sample: one phase of the trace. Each phase
 * is gathered into a row of floats, where neighbouring outputs read neighbouring values, so the
 * filter is whole-vector multiply-adds at any decimation. */
#include "kernels/demodulate/cpu/demodulate_spans.h"
#include "kernels/demodulate/demodulate_unit.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    STRIP_VECTORS = 4, /* with two sums each, enough to hide a multiply-add's latency */
    STRIP = STRIP_VECTORS * LANES,
    SPAN = SONO_SPAN_SAMPLES, /* outputs made at a time; a multiple of STRIP */
    ROW_TAPS = 128,           /* taps of one phase applied to one row */
    ITEM_WORK = 1 << 19,      /* taps times outputs that are worth handing to a thread */
};

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

typedef struct {
    float real[SPAN], imaginary[SPAN];
} planes;

#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void gather_strided(float *restrict row, const void *restrict first, sono_dtype dtype,
                                size_t stride, size_t n)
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

#ifdef __AVX2__
#include "kernels/demodulate/cpu/demodulate_int16.h"
#endif

typedef struct {
    planes mixer; /* the carrier's turn from a span's first output to each of the others */
    const sono_demodulation *d;
    sono_threads *threads;
#ifdef __AVX2__
    integer_filter integers;
#endif
    float (*taps)[2];
    /* The mixer at the start of each trace, and its turn from there to each whole span. They come
     * from float64, so a long record gathers no error. */
    float complex *trace_turns, *span_turns;
    float complex tables[];
} plan;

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
            filter_row(sums, k == 0 ? &zeros : sums, row, (const float(*)[2])p->taps + k,
                       f->decimation, n_taps, n);
        }
}

static void mix_span(float *restrict iq, const planes *restrict sums, const planes *restrict mixer,
                     const float turn[2], size_t n)
{
    const float start_real = turn[0], start_imaginary = turn[1];
    for (size_t i = 0; i < n; i++) {
        float real = start_real * mixer->real[i] - start_imaginary * mixer->imaginary[i];
        float imaginary = start_real * mixer->imaginary[i] + start_imaginary * mixer->real[i];
        iq[2 * i] = sums->real[i] * real - sums->imaginary[i] * imaginary;
        iq[2 * i + 1] = sums->real[i] * imaginary + sums->imaginary[i] * real;
    }
}

/* In floats, it writes no more than its n values. */
static __attribute__((noinline)) void make_span(float *iq, const void *state, const void *frame,
                                                size_t trace, size_t first, size_t n)
{
    const plan *p = state;
    const sono_demodulation *d = p->d;
    const size_t sample_bytes = sono_dtype_bytes(d->dtype);
    const char *rf = (const char *)frame + trace * d->n_samples * sample_bytes;
    const float complex start =
        p->trace_turns[trace] * p->span_turns[first / SPAN] *
        __builtin_complex(p->mixer.real[first % SPAN], p->mixer.imaginary[first % SPAN]);
    const float turn[2] = {crealf(start), cimagf(start)};
#ifdef __AVX2__
    if (p->integers.n_pairs) {
        /* A caller may take spans from many frames in turn, which no hardware prefetcher follows.
         */
        const size_t step_bytes = d->filter.decimation * sample_bytes;
        for (size_t at = (first + n) * step_bytes; at < (first + n + SPAN) * step_bytes; at += 64)
            __builtin_prefetch(rf + at, 0, 2);
        demodulate_integers(iq, &p->integers, d, (const int16_t *)rf, &p->mixer, turn, first, n);
        return;
    }
#endif
    _Alignas(64) planes sums;
    filter_span(&sums, p, rf, first, n);
    mix_span(iq, &sums, &p->mixer, turn, n);
}

static size_t count_spans(const sono_demodulation *d)
{
    return sono_ceil_div(sono_demodulation_n_iq(d), SPAN);
}

static size_t plan_bytes(const sono_demodulation *d)
{
    return sizeof(plan) + (d->filter.n_taps + d->n_traces + count_spans(d)) * sizeof(float complex);
}

static float complex mixer_at(double phase_rad)
{
    return __builtin_complex((float)cos(phase_rad), (float)-sin(phase_rad));
}

static __attribute__((cold)) void prepare(void *state, const sono_demodulation *d,
                                          bool may_round_taps)
{
    const sono_iq_filter *f = &d->filter;
    plan *p = state;
    *p = (plan){.d = d,
                .taps = (float(*)[2])p->tables,
                .trace_turns = p->tables + f->n_taps,
                .span_turns = p->tables + f->n_taps + d->n_traces};
    for (size_t i = 0; i < SPAN; i++) {
        float complex turn = mixer_at(f->radians_per_sample * (double)(i * f->decimation));
        p->mixer.real[i] = crealf(turn);
        p->mixer.imaginary[i] = cimagf(turn);
    }
    for (size_t k = 0; k < f->n_taps; k++) {
        p->taps[k][0] = (float)f->taps[k][0];
        p->taps[k][1] = (float)f->taps[k][1];
    }
    for (size_t i = 0; i < d->n_traces; i++)
        p->trace_turns[i] = mixer_at(d->phase_rad[i]);
    for (size_t i = 0; i < count_spans(d); i++)
        p->span_turns[i] = mixer_at(f->radians_per_sample * (double)(i * SPAN * f->decimation));
#ifdef __AVX2__
    if (may_round_taps && d->dtype == SONO_I16)
        prepare_integers(&p->integers, f);
#endif
    (void)may_round_taps;
}

const sono_span_demodulator SPANS = {plan_bytes, prepare, make_span};

typedef struct {
    const plan *plan;
    const sono_demodulate_call *call;
    size_t spans_per_trace, spans_per_item, n_spans;
} job;

static void demodulate_span(const job *j, size_t span)
{
    const sono_demodulation *d = j->plan->d;
    size_t row = sono_demodulate_row(j->call, d->n_traces, span / j->spans_per_trace);
    size_t n_iq = sono_demodulation_n_iq(d), first = span % j->spans_per_trace * SPAN;
    size_t trace = row % d->n_traces;
    const char *frame =
        (const char *)j->call->rf + (row - trace) * d->n_samples * sono_dtype_bytes(d->dtype);
    make_span(j->call->iq + 2 * (row * n_iq + first), j->plan, frame, trace, first,
              SONO_MIN(n_iq - first, (size_t)SPAN));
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
    plan *p = malloc(plan_bytes(d));
    if (!p)
        return sono_fail_memory(err);
    prepare(p, d, false);
    p->threads = target->threads;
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
        .spans_per_trace = count_spans(p->d),
        .spans_per_item = sono_ceil_div(ITEM_WORK, SPAN * p->d->filter.n_taps),
    };
    j.n_spans = call->n_frames * call->n_traces * j.spans_per_trace;
    sono_threads_for(p->threads, sono_ceil_div(j.n_spans, j.spans_per_item), demodulate_item, &j);
    return SONO_OK;
}

const sono_demodulate_unit UNIT = {create, run, free};
