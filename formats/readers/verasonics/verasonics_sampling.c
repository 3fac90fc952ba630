/* Receive: the acquisitions of a block, and how their rows were sampled. */
#include <math.h>
#include <string.h>

#include "formats/readers/verasonics/verasonics.h"

static const char mode_name[] = "Receive.sampleMode", rate_name[] = "Receive.decimSampleRate",
                  carrier_name[] = "Receive.demodFrequency", thinning_name[] = "Receive.quadDecim",
                  end_name[] = "Receive.endSample";

static void read_mode(sono_vs_sampling *s, sono_workspace *w, size_t rcv)
{
    static const sono_vs_sampling modes[] = {
        {{"NS200BW"}, .samples_per_row = 1, .band = 2},
        {{"NS200BWI"}, .samples_per_row = 1, .band = 2, .is_interleaved = true},
        {{"BS100BW"}, .samples_per_row = 2, .band = 1},
        {{"BS67BW"}, .samples_per_row = 1, .band = 2.0 / 3},
        {{"BS50BW"}, .samples_per_row = 4, .band = 0.5},
        {{"custom"}, .samples_per_row = 1, .band = INFINITY},
    };
    sono_workspace_matrix(w, mode_name, rcv);
    sono_word mode = sono_workspace_word(w, mode_name, rcv);
    *s = modes[0];
    for (size_t i = 0; i < SONO_COUNT(modes); i++)
        if (strcmp(mode.text, modes[i].mode.text) == 0)
            *s = modes[i];
    if (strcmp(mode.text, s->mode.text) != 0)
        sono_workspace_refuse(
            w, mode_name, rcv,
            "need NS200BW, NS200BWI, BS100BW, BS67BW, BS50BW or custom, got \"%s\"", mode.text);
    size_t n = s->samples_per_row;
    size_t stated = sono_workspace_integer_or(w, thinning_name, rcv, 1, INT32_MAX, n);
    if (stated != n)
        sono_workspace_refuse(w, thinning_name, rcv, "is %zu, but %s %s has %zu", stated, mode_name,
                              mode.text, n);
}

/* Pairs are a quarter period apart, so the carrier is an odd multiple of a quarter of the rate. */
static bool is_quadrature(double rate_hz, double carrier_hz)
{
    return fabs(fmod(4 * carrier_hz / rate_hz, 2) - 1) < 0.01;
}

static void read_carrier_of_pairs(sono_vs_sampling *s, sono_verasonics *v, size_t rcv)
{
    sono_workspace *w = &v->w;
    bool states_thinning = sono_workspace_has(w, thinning_name, rcv);
    if (states_thinning && v->has_probe && !sono_workspace_has(w, carrier_name, rcv)) {
        s->carrier_hz = s->rate_hz / 4 * (2 * floor(2 * v->frequency_hz / s->rate_hz) + 1);
        return;
    }
    s->carrier_hz = 1e6 * sono_workspace_number(w, carrier_name, rcv, 0.01, 200, "MHz");
    /* Without quadDecim, the rate may be that of the rows that are kept. */
    if (!states_thinning && !is_quadrature(s->rate_hz, s->carrier_hz))
        s->rate_hz *= (double)s->samples_per_row;
    if (!is_quadrature(s->rate_hz, s->carrier_hz))
        sono_workspace_refuse(w, carrier_name, rcv,
                              "%g MHz is not a quarter of %s, as this sample mode needs",
                              1e-6 * s->carrier_hz, rate_name);
}

static void read_rates(sono_vs_sampling *s, sono_verasonics *v, size_t rcv)
{
    sono_workspace *w = &v->w;
    s->rate_hz = 1e6 * sono_workspace_number(w, rate_name, rcv, 0.04, 1000, "MHz");
    if (s->samples_per_row > 1)
        read_carrier_of_pairs(s, v, rcv);
    else if (strcmp(s->mode.text, "BS67BW") == 0)
        s->carrier_hz = 0.75 * s->rate_hz;
    else if (sono_workspace_has(w, carrier_name, rcv))
        s->carrier_hz = 1e6 * sono_workspace_number(w, carrier_name, rcv, 0.01, 200, "MHz");
    else
        s->carrier_hz = v->frequency_hz;
}

static void begin_acquisition(sono_verasonics *v, size_t index)
{
    sono_workspace *w = &v->w;
    const sono_vs_event *step = v->steps[index];
    sono_vs_acquisition *a = &v->acquisitions[v->n_acquisitions++];
    *a = (sono_vs_acquisition){
        .first_step = index, .first_row = step->first_row, .next_part = SONO_VS_NONE};
    sono_vs_sampling *s = &a->sampling;
    read_mode(s, w, step->rcv);
    read_rates(s, v, step->rcv);
    a->start_s = 2 * sono_vs_read_time_s(v, "Receive.startDepth", step->rcv, 1e4);
    size_t end = sono_workspace_integer(w, end_name, step->rcv, step->first_row + 1, INT32_MAX);
    s->n_rows = end - step->first_row;
    if (end > v->buffer.n_rows)
        sono_workspace_refuse(w, end_name, step->rcv, "is %zu, but RcvData{%zu} has %zu rows", end,
                              v->buffer_index + 1, v->buffer.n_rows);
    if (index && a[-1].first_row + a[-1].sampling.n_rows > a->first_row)
        sono_workspace_refuse(w, "Receive.startSample", step->rcv,
                              "comes before %s of Receive(%zu)", end_name,
                              v->steps[index - 1]->rcv + 1);
    if (s->samples_per_row > 1 && s->n_rows % 2)
        sono_workspace_refuse(w, end_name, step->rcv, "makes %zu rows, which are not pairs",
                              s->n_rows);
}

sono_status sono_vs_read_acquisitions(sono_verasonics *v, sono_error *err)
{
    static const char *const alike[] = {
        mode_name, rate_name, carrier_name, end_name, "Receive.startDepth", NULL};
    SONO_TRY(SONO_INPUT_SCRATCH(&v->acquisitions, v->input, v->n_steps, err));
    for (size_t i = 0; i < v->n_steps; i++) {
        if (i && v->steps[i]->first_row == v->steps[i - 1]->first_row)
            sono_workspace_match(&v->w, alike, v->steps[i]->rcv, v->steps[i - 1]->rcv,
                                 "to whose rows Receive.mode 1 adds it");
        else
            begin_acquisition(v, i);
        SONO_TRY(v->w.status);
        sono_vs_acquisition *a = &v->acquisitions[v->n_acquisitions - 1];
        const sono_vs_sampling *s = &a->sampling;
        a->n_steps++;
        for (size_t block = 0; block < v->n_blocks; block++)
            v->steps[block * v->n_steps + i]->record_s =
                (double)(s->n_rows * (s->is_interleaved ? 2 : s->samples_per_row)) / s->rate_hz;
    }
    return SONO_OK;
}
