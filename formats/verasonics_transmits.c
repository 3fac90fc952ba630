/* TX and TW: each acquisition's wave, its channels and its time zero. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/verasonics.h"
#include "model/keys.h"

typedef struct {
    size_t first_row;
    double *delays;   /* [element], in periods; NAN if it is silent */
    size_t *elements; /* [column] */
    size_t n_senders, last_sender;
    double start_s, peak_s;
} acquisition;

typedef struct {
    acquisition *list;
    size_t count;
    double *delays; /* a row for each acquisition, and one to spare */
    size_t *elements;
} frame;

static double read_periods(sono_workspace *w, const char *name, size_t entry, double max)
{
    double periods = sono_workspace_number(w, name, entry, 0, max, "wavelengths");
    sono_vs_check_periods(w, name, entry, periods);
    return periods;
}

static double read_peak_s(sono_verasonics *v, size_t tx)
{
    size_t n = sono_workspace_count(&v->w, "TW.peak");
    size_t waveform = n > 1 || sono_workspace_has(&v->w, "TX.waveform", tx)
                          ? sono_workspace_integer(&v->w, "TX.waveform", tx, 1, n ? n : INT32_MAX)
                          : 1;
    return read_periods(&v->w, "TW.peak", waveform - 1, 1000) / v->frequency_hz;
}

/* Pulses that the scanner added together are one wave if their elements fire at the same times, or
 * half a period apart to invert one. */
static sono_status add_senders(acquisition *a, sono_verasonics *v, double *delays, size_t tx)
{
    sono_contents *contents = &v->input->contents;
    bool is_first = !a->n_senders;
    SONO_TRY(sono_vs_read_delays(delays, v, tx));
    for (size_t e = 0; e < v->n_elements; e++)
        if (isnan(a->delays[e]) && !isnan(delays[e])) {
            a->delays[e] = delays[e];
            a->n_senders++;
            a->last_sender = e;
        } else if (fabs(a->delays[e] - delays[e]) > 0.51) {
            snprintf(contents->warning, sizeof contents->warning,
                     "Receive.mode 1 added the echoes of TX(%zu) to those of another wave; only "
                     "the first is in focus",
                     tx + 1);
        }
    if (is_first && a->n_senders)
        a->peak_s = read_peak_s(v, tx);
    return v->w.status;
}

static acquisition *begin_acquisition(frame *f, sono_verasonics *v, const sono_vs_event *step)
{
    acquisition *a = &f->list[f->count];
    *a = (acquisition){.first_row = step->first_row,
                       .delays = f->delays + f->count * v->n_elements,
                       .elements = f->elements + f->count * v->buffer.n_columns};
    f->count++;
    for (size_t e = 0; e < v->n_elements; e++)
        a->delays[e] = NAN;
    for (size_t c = 0; c < v->buffer.n_columns; c++)
        a->elements[c] = SONO_VS_NONE;
    a->start_s = 2 * read_periods(&v->w, "Receive.startDepth", step->rcv, 1e4) / v->frequency_hz;
    return a;
}

static sono_status read_frame(frame *f, sono_verasonics *v)
{
    acquisition *a = NULL;
    for (size_t i = 0; i < v->n_steps; i++) {
        const sono_vs_event *step = v->steps[i];
        if (a && a->first_row == step->first_row)
            sono_workspace_match(&v->w, (const char *[]){"Receive.startDepth", NULL}, step->rcv,
                                 v->steps[i - 1]->rcv, "to whose rows Receive.mode 1 adds it");
        else
            a = begin_acquisition(f, v, step);
        SONO_TRY(sono_vs_add_receivers(a->elements, v, step->rcv));
        if (step->tx != SONO_VS_NONE)
            SONO_TRY(add_senders(a, v, f->delays + v->n_steps * v->n_elements, step->tx));
    }
    return SONO_OK;
}

/* Acquisitions that only listen cannot share a frame with echoes. */
static void drop_listeners(frame *f, sono_contents *contents)
{
    size_t n = 0;
    for (size_t i = 0; i < f->count; i++)
        if (f->list[i].n_senders)
            f->list[n++] = f->list[i];
    if (n && n < f->count)
        snprintf(contents->warning, sizeof contents->warning,
                 "%zu of each frame's %zu acquisitions have no transmit, and are left out",
                 f->count - n, f->count);
    f->count = n ? n : f->count;
}

/* NAN is null. The list may be NULL from a failed allocation. */
static sono_status append(cJSON *list, double value, sono_error *err)
{
    bool ok = list && cJSON_AddItemToArray(list, isnan(value) ? cJSON_CreateNull()
                                                              : cJSON_CreateNumber(value));
    return ok ? SONO_OK : sono_fail_memory(err);
}

static cJSON *append_row(cJSON *table)
{
    cJSON *row = cJSON_CreateArray();
    cJSON_AddItemToArray(table, row);
    return row;
}

static sono_status put_channels(const frame *f, sono_verasonics *v, sono_error *err)
{
    size_t n = v->buffer.n_columns;
    bool is_plain = n == v->n_elements, is_shared = true;
    for (size_t i = 0; i < f->count * n; i++) {
        is_plain &= f->list[i / n].elements[i % n] == i % n;
        is_shared &= f->list[i / n].elements[i % n] == f->list[0].elements[i % n];
    }
    if (is_plain)
        return SONO_OK;
    cJSON *table = cJSON_CreateArray();
    SONO_TRY(sono_input_put(v->input, "channel_elements", table, err));
    for (const acquisition *a = f->list; a < f->list + (is_shared ? 1 : f->count); a++) {
        cJSON *row = is_shared ? table : append_row(table);
        for (size_t c = 0; c < n; c++)
            SONO_TRY(
                append(row, a->elements[c] == SONO_VS_NONE ? NAN : (double)a->elements[c], err));
    }
    return SONO_OK;
}

static sono_wave find_wave(const frame *f)
{
    for (size_t i = 0; i < f->count; i++)
        if (f->list[i].n_senders > 1)
            return SONO_WAVE_DELAYS;
    return f->list[0].n_senders ? SONO_WAVE_SINGLE_ELEMENT : SONO_WAVE_NONE;
}

static sono_status put_transmits(const frame *f, sono_verasonics *v, sono_wave wave,
                                 sono_error *err)
{
    bool is_single = wave == SONO_WAVE_SINGLE_ELEMENT;
    const char *type = wave == SONO_WAVE_NONE ? "none" : is_single ? "single_element" : "delays";
    SONO_TRY(sono_input_put(v->input, "transmits.type", cJSON_CreateString(type), err));
    if (wave == SONO_WAVE_NONE)
        return SONO_OK;
    cJSON *list = cJSON_CreateArray();
    SONO_TRY(sono_input_put(v->input, is_single ? "transmits.elements" : "transmits.delays_s", list,
                            err));
    for (const acquisition *a = f->list; a < f->list + f->count; a++) {
        if (is_single) {
            SONO_TRY(append(list, (double)a->last_sender, err));
            continue;
        }
        cJSON *row = append_row(list);
        for (size_t e = 0; e < v->n_elements; e++)
            SONO_TRY(append(row, a->delays[e] / v->frequency_hz, err));
    }
    return SONO_OK;
}

typedef struct {
    const char *name;
    double least_s, most_s;
} term;

static sono_status put_time_zero(const frame *f, sono_verasonics *v, sono_wave wave,
                                 sono_error *err)
{
    bool is_single = wave == SONO_WAVE_SINGLE_ELEMENT, has_pulse = wave != SONO_WAVE_NONE;
    double lens_s = (has_pulse ? 2 : 1) * v->lens_s;
    term terms[] = {
        {.name = "start depth (2 x Receive.startDepth)"},
        {.name = has_pulse ? "lens (2 x Trans.lensCorrection)" : "lens (Trans.lensCorrection)"},
        {.name = "pulse peak (TW.peak)"},
        {.name = "firing (TX.Delay)"}};
    size_t n_terms = 2 + (size_t)has_pulse + is_single;
    bool varies = false;
    cJSON *list = cJSON_CreateArray();
    SONO_TRY(sono_input_put(v->input, "t0_s", list, err));
    double t0_s = 0;
    for (const acquisition *a = f->list; a < f->list + f->count; a++) {
        double values_s[] = {a->start_s, -lens_s, -a->peak_s,
                             -a->delays[a->last_sender] / v->frequency_hz};
        t0_s = 0;
        for (size_t i = 0; i < n_terms; i++) {
            terms[i].least_s = a == f->list ? values_s[i] : fmin(terms[i].least_s, values_s[i]);
            terms[i].most_s = a == f->list ? values_s[i] : fmax(terms[i].most_s, values_s[i]);
            varies |= terms[i].least_s < terms[i].most_s;
            t0_s += values_s[i];
        }
        SONO_TRY(append(list, t0_s, err));
    }
    if (!varies)
        SONO_TRY(sono_input_put_number(v->input, "t0_s", t0_s, err));
    SONO_TRY(sono_input_put_number(v->input, "lens_delay_s", lens_s, err));
    for (const term *t = terms; t < terms + n_terms; t++)
        SONO_TRY(t->least_s < t->most_s
                     ? sono_input_note(v->input, err, "t0_s term, %s: %+g to %+g s", t->name,
                                       t->least_s, t->most_s)
                     : sono_input_note(v->input, err, "t0_s term, %s: %+g s", t->name, t->least_s));
    return SONO_OK;
}

static sono_status describe_frame(frame *f, sono_verasonics *v, sono_error *err)
{
    SONO_TRY(read_frame(f, v));
    drop_listeners(f, &v->input->contents);
    v->buffer.n_acquisitions = f->count;
    for (size_t i = 0; i < f->count; i++)
        v->buffer.first_rows[i] = f->list[i].first_row;
    sono_wave wave = find_wave(f);
    SONO_TRY(put_transmits(f, v, wave, err));
    SONO_TRY(put_channels(f, v, err));
    return put_time_zero(f, v, wave, err);
}

sono_status sono_vs_read_transmits(sono_verasonics *v, sono_error *err)
{
    size_t n = v->n_steps;
    if (n * SONO_MAX(v->n_elements, v->buffer.n_columns) > SONO_MAX_TRACES)
        return sono_refuse(err, "Receive", "a frame of %zu acquisitions has more than %d traces", n,
                           SONO_MAX_TRACES);
    frame f = {.list = calloc(n, sizeof *f.list),
               .delays = calloc((n + 1) * v->n_elements, sizeof *f.delays),
               .elements = calloc(n * v->buffer.n_columns, sizeof *f.elements)};
    v->buffer.first_rows = calloc(n, sizeof *v->buffer.first_rows);
    sono_status status = f.list && f.delays && f.elements && v->buffer.first_rows
                             ? describe_frame(&f, v, err)
                             : sono_fail_memory(err);
    free(f.list);
    free(f.delays);
    free(f.elements);
    return status;
}
