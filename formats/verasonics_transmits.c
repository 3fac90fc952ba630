/* TX and TW: each acquisition's wave, its channels and its time zero. */
#include <math.h>
#include <string.h>

#include "formats/geometry.h"
#include "formats/verasonics.h"
#include "model/keys.h"

/* Each table has a row for each acquisition. */
typedef struct {
    size_t count;
    double *delays_s;         /* [element]; NAN if it is silent */
    double *elements;         /* [column]; NAN if it is unused */
    double *start_s, *peak_s; /* the peak is NAN if nothing is sent */
    double *pulse_s;          /* [element], of one TX */
} frame;

static double read_time_s(sono_verasonics *v, const char *name, size_t entry, double most_periods)
{
    double periods = sono_workspace_number(&v->w, name, entry, 0, most_periods, "wavelengths");
    sono_vs_check_periods(&v->w, name, entry, periods);
    return periods / v->frequency_hz;
}

static double read_peak_s(sono_verasonics *v, size_t tx)
{
    size_t n = sono_workspace_count(&v->w, "TW.peak");
    size_t waveform = n > 1 || sono_workspace_has(&v->w, "TX.waveform", tx)
                          ? sono_workspace_integer(&v->w, "TX.waveform", tx, 1, n ? n : INT32_MAX)
                          : 1;
    return read_time_s(v, "TW.peak", waveform - 1, 1000);
}

/* Pulses that the scanner added together are one wave if their elements fire at the same times, or
 * half a period apart to invert one. */
static sono_status add_senders(frame *f, sono_verasonics *v, size_t tx)
{
    double *delays_s = f->delays_s + (f->count - 1) * v->n_elements;
    double *peak_s = &f->peak_s[f->count - 1];
    SONO_TRY(sono_vs_read_delays(f->pulse_s, v, tx));
    for (size_t e = 0; e < v->n_elements; e++) {
        if (!isnan(f->pulse_s[e]) && isnan(*peak_s))
            *peak_s = read_peak_s(v, tx);
        if (isnan(delays_s[e]))
            delays_s[e] = f->pulse_s[e];
        else if (fabs(delays_s[e] - f->pulse_s[e]) * v->frequency_hz > 0.51)
            sono_input_warn(v->input, "Receive.mode 1 added the echoes of different waves "
                                      "together; only the first is in focus");
    }
    return v->w.status;
}

static void begin_acquisition(frame *f, sono_verasonics *v, const sono_vs_event *step)
{
    size_t a = f->count++;
    for (size_t e = 0; e < v->n_elements; e++)
        f->delays_s[a * v->n_elements + e] = NAN;
    for (size_t c = 0; c < v->buffer.n_columns; c++)
        f->elements[a * v->buffer.n_columns + c] = NAN;
    f->start_s[a] = 2 * read_time_s(v, "Receive.startDepth", step->rcv, 1e4);
    f->peak_s[a] = NAN;
    v->buffer.first_rows[a] = step->first_row;
}

static sono_status read_frame(frame *f, sono_verasonics *v)
{
    for (size_t i = 0; i < v->n_steps; i++) {
        const sono_vs_event *step = v->steps[i];
        if (i && step->first_row == v->steps[i - 1]->first_row)
            sono_workspace_match(&v->w, (const char *[]){"Receive.startDepth", NULL}, step->rcv,
                                 v->steps[i - 1]->rcv, "to whose rows Receive.mode 1 adds it");
        else
            begin_acquisition(f, v, step);
        SONO_TRY(sono_vs_add_receivers(f->elements + (f->count - 1) * v->buffer.n_columns, v,
                                       step->rcv));
        if (step->tx != SONO_VS_NONE)
            SONO_TRY(add_senders(f, v, step->tx));
    }
    return SONO_OK;
}

/* Acquisitions that only listen cannot share a frame with echoes. */
static void drop_listeners(frame *f, sono_verasonics *v)
{
    size_t n = 0, n_elements = v->n_elements, n_columns = v->buffer.n_columns;
    for (size_t a = 0; a < f->count; a++) {
        if (isnan(f->peak_s[a]))
            continue;
        memmove(f->delays_s + n * n_elements, f->delays_s + a * n_elements,
                n_elements * sizeof(double));
        memmove(f->elements + n * n_columns, f->elements + a * n_columns,
                n_columns * sizeof(double));
        f->start_s[n] = f->start_s[a];
        f->peak_s[n] = f->peak_s[a];
        v->buffer.first_rows[n++] = v->buffer.first_rows[a];
    }
    if (n && n < f->count)
        sono_input_warn(v->input,
                        "%zu of each frame's %zu acquisitions have no transmit, and are left out",
                        f->count - n, f->count);
    f->count = n ? n : f->count;
}

static sono_status put_channels(const frame *f, sono_verasonics *v, sono_error *err)
{
    static const char key[] = "channel_elements";
    size_t n = v->buffer.n_columns;
    bool is_plain = n == v->n_elements, is_shared = true;
    for (size_t i = 0; i < f->count * n; i++) {
        double element = f->elements[i], first = f->elements[i % n];
        is_plain &= element == (double)(i % n);
        is_shared &= element == first || (isnan(element) && isnan(first));
    }
    if (is_plain)
        return SONO_OK;
    return is_shared ? sono_put_list(v->input, key, f->elements, n, err)
                     : sono_put_table(v->input, key, f->elements, f->count, n, err);
}

static sono_status put_waves(const frame *f, sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    bool sends = !isnan(f->peak_s[0]);
    double lens_s = (sends ? 2 : 1) * v->lens_s, *t0_s = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&t0_s, s, f->count, err));
    for (size_t a = 0; a < f->count; a++)
        t0_s[a] = f->start_s[a] - lens_s - (sends ? f->peak_s[a] : 0);
    SONO_TRY(sono_input_put_number(s, "lens_delay_s", lens_s, err));
    SONO_TRY(sono_input_note(s, err, "t0_s = %s s (start depth: 2 x Receive.startDepth)",
                             sono_describe_span(f->start_s, f->count).text));
    SONO_TRY(sono_input_note(s, err, "     - %g s (lens: %sTrans.lensCorrection)", lens_s,
                             sends ? "2 x " : ""));
    if (!sends) {
        SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
        return sono_put_start_times(s, t0_s, f->count, err);
    }
    SONO_TRY(sono_input_note(s, err, "     - %s s (pulse peak: TW.peak)",
                             sono_describe_span(f->peak_s, f->count).text));
    return sono_put_firings(s, (sono_firings){f->count, v->n_elements, f->delays_s, t0_s, NULL},
                            err);
}

sono_status sono_vs_read_transmits(sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    size_t n = v->n_steps;
    if (n * SONO_MAX(v->n_elements, v->buffer.n_columns) > SONO_MAX_TRACES)
        return sono_refuse(err, "Receive", "a frame of %zu acquisitions has more than %d traces", n,
                           SONO_MAX_TRACES);
    if (!(v->buffer.first_rows = calloc(n, sizeof *v->buffer.first_rows)))
        return sono_fail_memory(err);
    frame f = {0};
    SONO_TRY(SONO_INPUT_SCRATCH(&f.delays_s, s, n * v->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f.elements, s, n * v->buffer.n_columns, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f.start_s, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f.peak_s, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&f.pulse_s, s, v->n_elements, err));
    SONO_TRY(read_frame(&f, v));
    drop_listeners(&f, v);
    v->buffer.n_acquisitions = f.count;
    SONO_TRY(put_channels(&f, v, err));
    return put_waves(&f, v, err);
}
