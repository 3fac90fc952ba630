/* The findings come from the first frame that is compared, less its unused channels and
 * dead_elements. An element is dead if its traces are constant, or 20 dB under the upper
 * quartile of the elements. A single element's transmit is dead if its echoes above the noise
 * are 14 dB under the upper quartile of the transmits, and its run of such transmits is 10 dB
 * under a neighbour at one end. The spectrum is at fault if its -6 dB band lies more than 10% to
 * one side of the centre frequency. The share of delays outside the record comes from up to 4096
 * pixels. */
#include "analysis/verify/diagnose.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/list.h"
#include "kernels/sample_points.h"
#include "kernels/traces/ref/spectrum.h"

typedef struct {
    cJSON *findings;
    const char *stage_name;
} notebook;

/* Takes `value`, which goes under `key`. */
__attribute__((format(printf, 6, 7))) static sono_status report(const notebook *book,
                                                                const char *kind, const char *key,
                                                                cJSON *value, sono_error *err,
                                                                const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    cJSON *finding = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(book->findings, finding) ||
        !cJSON_AddStringToObject(finding, "stage", book->stage_name) ||
        !cJSON_AddStringToObject(finding, "kind", kind) ||
        !cJSON_AddStringToObject(finding, "message", message)) {
        cJSON_Delete(value);
        return sono_fail_memory(err);
    }
    return sono_json_put(finding, key, value, err);
}

/* A trace as real numbers: for IQ, both parts of each sample. */
static size_t trace_length(const sono_format *f)
{
    return sono_dtype_is_complex(f->dtype) ? 2 * f->n_samples : f->n_samples;
}

/* Whether a beamformer would read it. */
static bool is_used(const sono_acquisition *a, size_t trace)
{
    sono_pair pair = a->traces[trace];
    return pair.element != SONO_NO_ELEMENT &&
           !(a->probe.is_dead && sono_acquisition_is_dead(a, pair.transmit, pair.element));
}

/* ---- Dead channels ---- */

/* Of an element or a transmit, over its traces. */
typedef struct {
    size_t n_traces;
    double variance; /* their mean */
    double noise;    /* the part of it that is there between echoes too */
    bool has_value;  /* other than 0 */
    bool is_listed;  /* in the finding that is being made */
} activity;

static void add_trace(activity *to, double variance, double noise, bool has_value)
{
    to->n_traces++;
    to->noise += (noise - to->noise) / (double)to->n_traces;
    to->variance += (variance - to->variance) / (double)to->n_traces;
    to->has_value |= has_value;
}

/* Counted from the first sample, so that a constant trace gives exactly 0. */
static double run_variance(const sono_frames *frame, size_t first, size_t n, size_t step)
{
    sono_dtype dtype = frame->format->dtype;
    double origin = sono_dtype_load(frame->data, dtype, first), sum = 0, squares = 0;
    for (size_t i = 0; i < n; i++) {
        double x = sono_dtype_load(frame->data, dtype, first + i * step) - origin;
        sum += x;
        squares += x * x;
    }
    return squares / (double)n - pow(sum / (double)n, 2);
}

/* The variance of the second quietest eighth of a trace, since the quietest may be padding. */
static double noise_variance(const sono_frames *frame, size_t first, size_t step)
{
    double variances[8];
    size_t n = frame->format->n_samples / SONO_COUNT(variances);
    if (!n)
        return 0;
    for (size_t i = 0; i < SONO_COUNT(variances); i++)
        variances[i] = run_variance(frame, first + i * n * step, n, step);
    sono_sort_doubles(variances, SONO_COUNT(variances));
    return variances[1];
}

static void measure_activity(activity *elements, activity *transmits, const sono_frames *frame)
{
    const sono_format *f = frame->format;
    const sono_acquisition *a = f->acquisition;
    size_t n_parts = trace_length(f) / f->n_samples;
    for (size_t trace = 0; trace < a->n_traces; trace++) {
        if (!is_used(a, trace))
            continue;
        double variance = 0, noise = 0;
        bool has_value = false;
        for (size_t part = 0; part < n_parts; part++) {
            size_t first = trace * trace_length(f) + part;
            variance += run_variance(frame, first, f->n_samples, n_parts);
            noise += noise_variance(frame, first, n_parts);
            has_value |= variance > 0 || sono_dtype_load(frame->data, f->dtype, first) != 0;
        }
        add_trace(&elements[a->traces[trace].element], variance, noise, has_value);
        add_trace(&transmits[a->traces[trace].transmit], variance, noise, has_value);
    }
}

/* The upper quartile, which a dead half of a probe does not move. */
static sono_status usual_variance(double *out, const activity *all, size_t n, sono_error *err)
{
    double *sorted = calloc(n + 1, sizeof *sorted);
    if (!sorted)
        return sono_fail_memory(err);
    size_t n_used = 0;
    for (size_t i = 0; i < n; i++)
        if (all[i].n_traces)
            sorted[n_used++] = all[i].variance;
    sono_sort_doubles(sorted, n_used);
    *out = sorted[3 * n_used / 4];
    free(sorted);
    return SONO_OK;
}

/* "3, 17-20", cut short if it is long. */
static const char *runs_text(char *text, size_t size, const cJSON *list)
{
    size_t at = 0;
    for (const cJSON *item = list->child; item; item = item->next) {
        if (at + 32 > size) {
            snprintf(text + at, size - at, ", ...");
            break;
        }
        int first = item->valueint;
        while (item->next && item->next->valueint == item->valueint + 1)
            item = item->next;
        at += (size_t)snprintf(text + at, size - at, "%s%d", at ? ", " : "", first);
        if (item->valueint > first)
            at += (size_t)snprintf(text + at, size - at, "-%d", item->valueint);
    }
    return text;
}

/* The finding's kind is "<adjective>_<noun>". There is none if nothing is listed. */
static sono_status report_listed(const notebook *book, const activity *all, size_t n,
                                 const char *adjective, const char *noun, const char *fault,
                                 sono_error *err)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < n && list; i++)
        if (all[i].is_listed && !cJSON_AddItemToArray(list, cJSON_CreateNumber((double)i))) {
            cJSON_Delete(list);
            list = NULL;
        }
    if (!list || !list->child) {
        sono_status status = list ? SONO_OK : sono_fail_memory(err);
        cJSON_Delete(list);
        return status;
    }
    char kind[32], text[128];
    snprintf(kind, sizeof kind, "%s_%s", adjective, noun);
    return report(book, kind, noun, list, err, "%s whose %s: %s", noun, fault,
                  runs_text(text, sizeof text, list));
}

static sono_status report_zero(const notebook *book, activity *all, size_t n, const char *noun,
                               sono_error *err)
{
    for (size_t i = 0; i < n; i++)
        all[i].is_listed = all[i].n_traces && !all[i].has_value;
    return report_listed(book, all, n, "zero", noun, "traces are all zero", err);
}

static sono_status report_dead_elements(const notebook *book, activity *all, size_t n,
                                        sono_error *err)
{
    const double faint_db = -20;
    double usual;
    SONO_TRY(usual_variance(&usual, all, n, err));
    for (size_t i = 0; i < n; i++)
        all[i].is_listed = all[i].has_value && all[i].variance <= usual * pow(10, faint_db / 10);
    return report_listed(book, all, n, "dead", "elements",
                         "traces are constant, or 20 dB or more under the others", err);
}

/* A weak transmitter leaves the receivers' noise as it was, so only the echoes are compared. Sound
 * ones differ by up to 8 dB in real recordings, and by more under a shallow target, but then they
 * fade along the array. So a run of faint transmits counts only if it begins or ends abruptly. */
static sono_status report_dead_transmits(const notebook *book, activity *all, size_t n,
                                         sono_error *err)
{
    const double faint = pow(10, -14.0 / 10), step = pow(10, 10.0 / 10);
    double usual;
    for (size_t i = 0; i < n; i++)
        all[i].variance = fmax(all[i].variance - all[i].noise, 0);
    SONO_TRY(usual_variance(&usual, all, n, err));
    for (size_t first = 0, end; first < n; first = end + 1) {
        for (end = first; end < n && all[end].variance < faint * usual;)
            end++;
        bool is_abrupt =
            end > first && ((first > 0 && all[first - 1].variance > step * all[first].variance) ||
                            (end < n && all[end].variance > step * all[end - 1].variance));
        for (size_t i = first; i <= end && i < n; i++)
            all[i].is_listed = is_abrupt && i < end && all[i].has_value;
    }
    return report_listed(book, all, n, "dead", "transmits",
                         "echoes are 14 dB or more under the others', as from a weak transmitter",
                         err);
}

static sono_status find_dead(const notebook *book, const sono_frames *frame, sono_error *err)
{
    const sono_acquisition *a = frame->format->acquisition;
    size_t n_elements = 0;
    for (size_t trace = 0; trace < a->n_traces; trace++)
        if (is_used(a, trace))
            n_elements = SONO_MAX(n_elements, a->traces[trace].element + 1);
    activity *elements = calloc(n_elements + a->n_transmits, sizeof *elements);
    if (!elements)
        return sono_fail_memory(err);
    activity *transmits = elements + n_elements;
    measure_activity(elements, transmits, frame);
    sono_status status = report_zero(book, elements, n_elements, "elements", err);
    if (status == SONO_OK)
        status = report_dead_elements(book, elements, n_elements, err);
    if (status == SONO_OK)
        status = report_zero(book, transmits, a->n_transmits, "transmits", err);
    /* A beam may well meet nothing that echoes, and so may an element that listens alone. */
    if (status == SONO_OK && a->wave == SONO_WAVE_SINGLE_ELEMENT && a->n_traces > a->n_transmits)
        status = report_dead_transmits(book, transmits, a->n_transmits, err);
    free(elements);
    return status;
}

/* ---- Clipping ---- */

/* The samples at one end of the range, as if it were the top. */
typedef struct {
    double top, second;
    size_t n_top, n_second, n_near;
    size_t most_in_a_trace; /* at the top or the bottom */
} rail;

static void add_to_rail(rail *r, double x)
{
    if (x < r->second)
        return;
    if (x > r->top)
        *r = (rail){.top = x, .second = r->top, .n_second = r->n_top};
    else if (x < r->top && x > r->second)
        *r = (rail){.top = r->top, .n_top = r->n_top, .second = x};
    r->n_top += x == r->top;
    r->n_second += x == r->second;
}

static void find_rails(rail rails[2], const sono_frames *frame)
{
    const double near = 0.95;
    const sono_format *f = frame->format;
    size_t length = trace_length(f);
    for (int pass = 0; pass < 2; pass++)
        for (size_t trace = 0; trace < f->acquisition->n_traces; trace++) {
            size_t n_hits = 0, n = is_used(f->acquisition, trace) ? length : 0;
            for (size_t i = 0; i < n; i++) {
                double x = sono_dtype_load(frame->data, f->dtype, trace * length + i);
                rail *r = &rails[x < 0];
                if (pass == 0)
                    add_to_rail(r, fabs(x));
                else if (fabs(x) == r->top)
                    n_hits += x != 0;
                else
                    r->n_near += fabs(x) >= near * r->top;
            }
            rails[0].most_in_a_trace = SONO_MAX(rails[0].most_in_a_trace, n_hits);
        }
}

/* A converter's range is seldom its type's, so a rail shows as a pile of samples on the extreme
 * value. Simulated traces may share their peak, but no one of them has it three times. */
static sono_status find_clipping(const notebook *book, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    sono_dtype real = sono_dtype_real(f->dtype);
    double full_scale = real == SONO_I16 ? INT16_MAX : real == SONO_I32 ? INT32_MAX : INFINITY;
    /* Rounding alone piles up a signal of a few counts. */
    double least_rail = sono_dtype_is_integer(f->dtype) ? 63 : 0;
    rail rails[2] = {0};
    find_rails(rails, frame);
    size_t n_clipped = 0;
    double level = 0;
    for (const rail *r = rails; r < rails + 2; r++) {
        bool piles_up = rails[0].most_in_a_trace >= 3 && r->n_top >= 8 &&
                        r->n_top > SONO_MAX(r->n_near, 2 * r->n_second);
        if (r->top > least_rail && (piles_up || r->top >= full_scale)) {
            n_clipped += r->n_top;
            level = fmax(level, r->top);
        }
    }
    double share = (double)n_clipped / (double)(f->acquisition->n_traces * trace_length(f));
    if (!n_clipped)
        return SONO_OK;
    return report(book, "clipped", "share", cJSON_CreateNumber(share), err,
                  "%.2g%% of the samples are clipped at %.6g; lower the gain", 100 * share, level);
}

/* ---- The spectrum ---- */

static sono_status find_detuning(const notebook *book, const sono_frames *frame,
                                 sono_threads *threads, sono_error *err)
{
    /* Attenuation moves the band a little. */
    const double margin = 0.1;
    double centre_hz = frame->format->acquisition->center_frequency_hz;
    sono_spectrum s;
    SONO_TRY(sono_spectrum_measure(&s, frame->data, frame->format, threads, err));
    if (!(s.high_hz < (1 - margin) * centre_hz || s.low_hz > (1 + margin) * centre_hz))
        return SONO_OK;
    return report(book, "spectrum", "peak_hz", cJSON_CreateNumber(s.peak_hz), err,
                  "the echoes lie at %.3g to %.3g MHz (-6 dB), and the centre frequency is %.3g "
                  "MHz; check center_frequency_hz%s and sample_rate_hz",
                  1e-6 * s.low_hz, 1e-6 * s.high_hz, 1e-6 * centre_hz,
                  sono_dtype_is_complex(frame->format->dtype)
                      ? ", demodulation_frequency_hz, the sign of Q"
                      : "");
}

sono_status sono_diagnose_samples(cJSON *findings, const char *stage_name, const sono_frames *frame,
                                  sono_threads *threads, sono_error *err)
{
    const notebook book = {findings, stage_name};
    const sono_format *f = frame->format;
    if (!sono_format_is_channels(f) || !sono_format_holds(f, SONO_SIGNAL) || !f->acquisition)
        return SONO_OK;
    SONO_TRY(find_dead(&book, frame, err));
    SONO_TRY(find_clipping(&book, frame, err));
    return isnan(f->acquisition->center_frequency_hz) ? SONO_OK
                                                      : find_detuning(&book, frame, threads, err);
}

sono_status sono_diagnose_delays(cJSON *result, const char *stage_name,
                                 const sono_das_problem *problem, size_t n_pixels, sono_error *err)
{
    static const char *const timed_by[] = {[SONO_TIMING_STRAIGHT] = "sound_speed_m_per_s",
                                           [SONO_TIMING_REFRACTED] = "the layers",
                                           [SONO_TIMING_GIVEN] = "the tables",
                                           [SONO_TIMING_MAPPED] = "the sound_speed_map"};
    const size_t most_pixels = 4096;
    size_t n = SONO_MIN(SONO_MIN(n_pixels, most_pixels), sono_grid_size(&problem->grid));
    sono_das_reach reach = sono_das_find_reach(problem, n);
    double n_weighted = (double)SONO_MAX(reach.n_weighted, 1);
    double early = (double)reach.n_early / n_weighted, late = (double)reach.n_late / n_weighted;
    cJSON *row = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(sono_json_get(result, "delays"), row) ||
        !cJSON_AddStringToObject(row, "stage", stage_name) ||
        !cJSON_AddNumberToObject(row, "share_before", early) ||
        !cJSON_AddNumberToObject(row, "share_after", late))
        return sono_fail_memory(err);
    if (early + late <= 0.5)
        return SONO_OK;
    const notebook book = {sono_json_get(result, "findings"), stage_name};
    return report(&book, "outside_record", "share", cJSON_CreateNumber(early + late), err,
                  "%.0f%% of the delays fall outside the record, mostly %s; check the grid, t0_s, "
                  "sample_rate_hz and %s",
                  100 * (early + late), early > late ? "before its start" : "after its end",
                  timed_by[problem->receive_legs->timing]);
}
