/* Receive: how the rows of a buffer were sampled. */
#include <math.h>
#include <string.h>

#include "formats/verasonics.h"

static const char mode_name[] = "Receive.sampleMode", rate_name[] = "Receive.decimSampleRate",
                  carrier_name[] = "Receive.demodFrequency", thinning_name[] = "Receive.quadDecim",
                  end_name[] = "Receive.endSample";

static size_t read_samples_per_row(sono_workspace *w, size_t rcv)
{
    static const char *const modes[] = {"NS200BW", "BS100BW", "BS50BW"};
    sono_workspace_matrix(w, mode_name, rcv);
    sono_word mode = sono_workspace_word(w, mode_name, rcv);
    size_t i = 0;
    while (i < SONO_COUNT(modes) && strcmp(mode.text, modes[i]) != 0)
        i++;
    if (i == SONO_COUNT(modes))
        sono_workspace_refuse(w, mode_name, rcv, "need NS200BW, BS100BW or BS50BW, got \"%s\"",
                              mode.text);
    size_t n = (size_t)1 << i;
    size_t stated = sono_workspace_integer_or(w, thinning_name, rcv, 1, INT32_MAX, n);
    if (stated != n)
        sono_workspace_refuse(w, thinning_name, rcv, "is %zu, but %s has %zu", stated, mode.text,
                              n);
    return n;
}

static void read_rows(sono_verasonics *v)
{
    static const char *const alike[] = {mode_name, rate_name, carrier_name, NULL};
    sono_workspace *w = &v->w;
    sono_receive_buffer *b = &v->buffer;
    for (size_t i = 0; i < v->n_steps; i++) {
        const sono_vs_event *step = v->steps[i];
        sono_workspace_match(w, alike, step->rcv, v->steps[0]->rcv,
                             "and a frame has one kind of sampling");
        size_t end = sono_workspace_integer(w, end_name, step->rcv, step->first_row + 1, INT32_MAX);
        size_t n = end - step->first_row,
               gap = i ? step->first_row - v->steps[i - 1]->first_row : 0;
        if (end > b->n_rows)
            sono_workspace_refuse(w, end_name, step->rcv, "is %zu, but RcvData{%zu} has %zu rows",
                                  end, v->buffer_index + 1, b->n_rows);
        if (i && n != b->n_rows_each)
            sono_workspace_refuse(w, end_name, step->rcv,
                                  "makes %zu rows, but Receive(%zu) has %zu, and a frame's "
                                  "acquisitions need one length",
                                  n, v->steps[0]->rcv + 1, b->n_rows_each);
        if (gap && gap < n)
            sono_workspace_refuse(w, "Receive.startSample", step->rcv,
                                  "lies within the rows of Receive(%zu)", v->steps[i - 1]->rcv + 1);
        if (b->samples_per_row > 1 && n % 2)
            sono_workspace_refuse(w, end_name, step->rcv, "makes %zu rows, which are not pairs", n);
        b->n_rows_each = n;
    }
}

/* Pairs are a quarter period apart, so the carrier is an odd multiple of a quarter of the rate. */
static bool is_quadrature(double rate_hz, double carrier_hz)
{
    return fabs(fmod(4 * carrier_hz / rate_hz, 2) - 1) < 0.01;
}

static double read_carrier_hz(sono_verasonics *v, double *rate_hz, size_t rcv)
{
    sono_workspace *w = &v->w;
    bool states_thinning = sono_workspace_has(w, thinning_name, rcv);
    if (states_thinning && !sono_workspace_has(w, carrier_name, rcv))
        return *rate_hz / 4 * (2 * floor(2 * v->frequency_hz / *rate_hz) + 1);
    double carrier_hz = 1e6 * sono_workspace_number(w, carrier_name, rcv, 0.01, 200, "MHz");
    /* Without quadDecim, the rate may be that of the rows that are kept. */
    if (!states_thinning && !is_quadrature(*rate_hz, carrier_hz))
        *rate_hz *= (double)v->buffer.samples_per_row;
    if (!is_quadrature(*rate_hz, carrier_hz))
        sono_workspace_refuse(w, carrier_name, rcv,
                              "%g MHz is not a quarter of %s, as this sample mode needs",
                              1e-6 * carrier_hz, rate_name);
    return carrier_hz;
}

sono_status sono_vs_read_sampling(sono_verasonics *v, sono_error *err)
{
    sono_receive_buffer *b = &v->buffer;
    size_t rcv = v->steps[0]->rcv;
    b->samples_per_row = read_samples_per_row(&v->w, rcv);
    double rate_hz = 1e6 * sono_workspace_number(&v->w, rate_name, rcv, 0.04, 1000, "MHz");
    double carrier_hz =
        b->samples_per_row > 1 ? read_carrier_hz(v, &rate_hz, rcv) : v->frequency_hz;
    read_rows(v);
    SONO_TRY(v->w.status);
    v->record_s = (double)(v->n_steps * b->n_rows_each * b->samples_per_row) / rate_hz;
    SONO_TRY(sono_input_put_number(v->input, "sample_rate_hz", rate_hz, err));
    SONO_TRY(sono_input_put_number(v->input, "center_frequency_hz", carrier_hz, err));
    if (b->samples_per_row == 1)
        return SONO_OK;
    return sono_input_note(v->input, err,
                           "%s keeps 2 samples of every %zu; the rest are interpolated, to give RF",
                           sono_workspace_word(&v->w, mode_name, rcv).text, 2 * b->samples_per_row);
}
