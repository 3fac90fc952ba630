/* The chosen subsequence: where its traces lie in a block, and its channels, waves and time zero.
 */
#include <math.h>
#include <string.h>

#include "formats/geometry.h"
#include "formats/readers/verasonics/verasonics.h"
#include "model/keys.h"

/* Each table has a row for each transmit. */
typedef struct {
    double *delays_s, *weights; /* [element] */
    double *elements;           /* [channel]; NAN if it is unused */
    double *start_s, *peak_s;
    bool is_merged; /* a transmit was heard through several apertures */
    bool is_mixed, cancels, inverts;
} frame;

/* Gives the count of a frame's acquisitions, and their first rows unless that is NULL. */
static size_t list_rows(size_t *first_rows, const sono_verasonics *v, size_t repeat)
{
    size_t n = 0;
    for (size_t t = 0; t < v->chosen.n_transmits; t++)
        for (const sono_vs_acquisition *a = sono_vs_chosen(v, repeat, t); a;
             a = sono_vs_next_part(v, a)) {
            if (first_rows)
                first_rows[n] = a->first_row;
            if (first_rows && a->sampling.is_interleaved)
                first_rows[n + 1] = a->odd_row;
            n += a->sampling.is_interleaved ? 2 : 1;
        }
    return n;
}

static sono_status lay_out_rows(frame *f, sono_verasonics *v, sono_error *err)
{
    sono_receive_buffer *b = &v->buffer;
    const sono_vs_sampling *sampling = &sono_vs_chosen(v, 0, 0)->sampling;
    b->n_repeats = v->chosen.n_repeats;
    b->n_transmits = v->chosen.n_transmits;
    b->n_acquisitions = list_rows(NULL, v, 0);
    b->n_rows_each = sampling->n_rows;
    b->samples_per_row = sampling->samples_per_row;
    b->is_interleaved = sampling->is_interleaved;
    f->is_merged = b->n_acquisitions > b->n_transmits * (b->is_interleaved ? 2 : 1);
    b->n_channels = f->is_merged ? v->n_elements : b->n_columns;
    if (b->n_transmits * SONO_MAX(v->n_elements, b->n_channels) > SONO_MAX_TRACES)
        return sono_refuse(err, "Receive", "a frame of %zu transmits has more than %d traces",
                           b->n_transmits, SONO_MAX_TRACES);
    b->first_rows = calloc(SONO_MAX(b->n_repeats * b->n_acquisitions, 1), sizeof *b->first_rows);
    b->sources = calloc(SONO_MAX(b->n_transmits * b->n_channels, 1), sizeof *b->sources);
    if (!b->first_rows || !b->sources)
        return sono_fail_memory(err);
    for (size_t repeat = 0; repeat < b->n_repeats; repeat++)
        list_rows(b->first_rows + repeat * b->n_acquisitions, v, repeat);
    return SONO_OK;
}

/* A frame's channels are the buffer's columns, or once apertures are merged the probe's elements.
 * An element that two apertures share is taken from one of them. */
static void add_channels(frame *f, sono_verasonics *v, size_t transmit, size_t acquisition)
{
    const sono_receive_buffer *b = &v->buffer;
    for (size_t c = 0; c < b->n_columns; c++) {
        if (f->is_merged && isnan(v->elements[c]))
            continue;
        size_t trace = transmit * b->n_channels + (f->is_merged ? (size_t)v->elements[c] : c);
        f->elements[trace] = v->elements[c];
        b->sources[trace] = (sono_trace_source){acquisition, c};
    }
}

static void add_wave(frame *f, const sono_verasonics *v, size_t transmit)
{
    size_t n = v->n_elements;
    memcpy(f->delays_s + transmit * n, v->sum.delays_s, n * sizeof *f->delays_s);
    memcpy(f->weights + transmit * n, v->sum.weights, n * sizeof *f->weights);
    f->start_s[transmit] = sono_vs_chosen(v, 0, transmit)->start_s;
    f->peak_s[transmit] = v->sum.peak_s;
    f->is_mixed |= v->sum.is_mixed;
    f->cancels |= v->sum.cancels;
    for (size_t e = 0; e < n; e++)
        f->inverts |= v->sum.weights[e] * f->weights[e] < 0;
}

static sono_status read_frame(frame *f, sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    sono_receive_buffer *b = &v->buffer;
    size_t n = b->n_transmits, acquisition = 0;
    SONO_TRY(SONO_INPUT_SCRATCH(&f->delays_s, s, n * v->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f->weights, s, n * v->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f->elements, s, n * b->n_channels, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f->start_s, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f->peak_s, s, n, err));
    for (size_t i = 0; i < n * b->n_channels; i++) {
        f->elements[i] = NAN;
        b->sources[i].acquisition = SONO_NO_ACQUISITION;
    }
    for (size_t t = 0; t < n; t++) {
        for (const sono_vs_acquisition *a = sono_vs_chosen(v, 0, t); a;
             a = sono_vs_next_part(v, a)) {
            SONO_TRY(sono_vs_read_wave(v, a, err));
            add_channels(f, v, t, acquisition);
            acquisition += b->is_interleaved ? 2 : 1;
        }
        add_wave(f, v, t);
    }
    return SONO_OK;
}

static sono_status put_channels(const frame *f, sono_verasonics *v, sono_error *err)
{
    static const char key[] = "channel_elements";
    size_t n = v->buffer.n_channels, n_transmits = v->buffer.n_transmits;
    bool is_plain = n == v->n_elements, is_shared = true;
    for (size_t i = 0; i < n_transmits * n; i++) {
        double element = f->elements[i], first = f->elements[i % n];
        is_plain &= element == (double)(i % n);
        is_shared &= element == first || (isnan(element) && isnan(first));
    }
    if (f->is_merged)
        SONO_TRY(sono_input_note(v->input, err,
                                 "the receive apertures of each wave are merged, with a channel "
                                 "for each element"));
    if (is_plain)
        return SONO_OK;
    return is_shared ? sono_put_list(v->input, key, f->elements, n, err)
                     : sono_put_table(v->input, key, f->elements, n_transmits, n, err);
}

/* Echoes have the pulse's frequency, unless the scanner was set to keep a harmonic of it. Opposite
 * pulses that were not added keep the pulse's own, since beamform undoes their signs. */
static sono_status put_frequency(const frame *f, sono_verasonics *v, sono_error *err)
{
    const sono_vs_sampling *s = &sono_vs_chosen(v, 0, 0)->sampling;
    double pulse_hz = v->sum.frequency_hz, ratio = s->carrier_hz / pulse_hz;
    bool is_kept = fabs(pulse_hz - s->carrier_hz) <= 0.5 * s->band * s->carrier_hz;
    bool is_harmonic =
        f->cancels || (fabs(ratio - 2) < 0.2 && !f->inverts && v->chosen.n_repeats == 1);
    double frequency_hz = s->carrier_hz;
    const char *origin = "the frequency that Receive is set to";
    if (is_kept && is_harmonic && 2 * pulse_hz < 0.5 * s->rate_hz) {
        frequency_hz = 2 * pulse_hz;
        origin = "the second harmonic of the pulse in TW";
    } else if (is_kept && !is_harmonic) {
        frequency_hz = pulse_hz;
        origin = "that of the pulse in TW";
    }
    SONO_TRY(sono_input_put_number(v->input, "center_frequency_hz", frequency_hz, err));
    return isnan(frequency_hz)
               ? SONO_OK
               : sono_input_note(v->input, err, "center_frequency_hz is %s", origin);
}

static sono_status put_sampling(const frame *f, sono_verasonics *v, sono_error *err)
{
    const sono_vs_sampling *s = &sono_vs_chosen(v, 0, 0)->sampling;
    SONO_TRY(sono_input_put_number(v->input, "sample_rate_hz", s->rate_hz, err));
    SONO_TRY(put_frequency(f, v, err));
    if (s->is_interleaved)
        return sono_input_note(v->input, err, "%s makes each trace of two acquisitions",
                               s->mode.text);
    if (s->samples_per_row == 1)
        return SONO_OK;
    return sono_input_note(v->input, err,
                           "%s keeps 2 samples of every %zu; the rest are interpolated, to give RF",
                           s->mode.text, 2 * s->samples_per_row);
}

static sono_status note_time_zero(const frame *f, sono_verasonics *v, double lens_s,
                                  sono_error *err)
{
    sono_input *s = v->input;
    size_t n = v->buffer.n_transmits;
    SONO_TRY(sono_input_note(s, err, "t0_s = %s s (start depth: 2 x Receive.startDepth)",
                             sono_describe_span(f->start_s, n).text));
    SONO_TRY(sono_input_note(s, err, "     - %g s (lens: %sTrans.lensCorrection)", lens_s,
                             v->sum.sends ? "2 x " : ""));
    if (!v->sum.sends)
        return SONO_OK;
    return sono_input_note(s, err, "     - %s s (pulse peak: TW.peak)",
                           sono_describe_span(f->peak_s, n).text);
}

/* Leaves out whatever a workspace that was saved in part does not tell. */
static sono_status put_waves(const frame *f, sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    size_t n = v->buffer.n_transmits;
    bool sends = v->sum.sends, has_peak = !sends || !isnan(f->peak_s[0]);
    double lens_s = (sends ? 2 : 1) * v->lens_s, *t0_s = NULL;
    if (!sends)
        SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
    if (!v->has_probe || (sends && !v->has_waves))
        return SONO_OK;
    SONO_TRY(SONO_INPUT_SCRATCH(&t0_s, s, n, err));
    for (size_t t = 0; t < n; t++)
        t0_s[t] = f->start_s[t] - lens_s - (sends && has_peak ? f->peak_s[t] : 0);
    SONO_TRY(sono_input_put_number(s, "lens_delay_s", lens_s, err));
    if (has_peak)
        SONO_TRY(note_time_zero(f, v, lens_s, err));
    if (!sends)
        return sono_put_start_times(s, t0_s, n, err);
    SONO_TRY(
        sono_put_firings(s, (sono_firings){n, v->n_elements, f->delays_s, t0_s, f->weights}, err));
    if (!has_peak)
        cJSON_DeleteItemFromObjectCaseSensitive(s->contents.acquisition, "t0_s");
    return SONO_OK;
}

sono_status sono_vs_read_transmits(sono_verasonics *v, sono_error *err)
{
    frame f = {0};
    SONO_TRY(lay_out_rows(&f, v, err));
    SONO_TRY(read_frame(&f, v, err));
    SONO_TRY(put_sampling(&f, v, err));
    SONO_TRY(put_channels(&f, v, err));
    SONO_TRY(put_waves(&f, v, err));
    if (!f.is_mixed || sono_vs_given(v, "transmits"))
        return SONO_OK;
    return sono_input_lack(v->input, err, "acquisition.transmits",
                           "missing (Receive.mode 1 added the echoes of different waves together, "
                           "so say which of them to image)");
}
