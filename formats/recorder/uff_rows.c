#include "formats/recorder/uff_rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "formats/containers/scalar.h"

enum { TRACES_PER_ITEM = 64 };

static sono_status list_spares(sono_uff_rows *rows, sono_error *err)
{
    const sono_acquisition *a = rows->format->acquisition;
    bool *is_stored = calloc(a->n_traces, sizeof *is_stored);
    if (!is_stored)
        return sono_fail_memory(err);
    int32_t *trace = rows->trace_of;
    for (size_t t = 0; t < a->n_transmits; t++)
        for (size_t e = 0; e < a->probe.n_elements; e++, trace++)
            if (sono_acquisition_is_dead(a, t, e))
                *trace = -1;
            else if (*trace >= 0)
                is_stored[*trace] = true;
    for (size_t i = 0; i < a->n_traces; i++)
        if (!is_stored[i])
            rows->spares[rows->n_spares++] = i;
    free(is_stored);
    return SONO_OK;
}

static sono_status plan_traces(sono_uff_rows *rows, sono_error *err)
{
    const sono_acquisition *a = rows->format->acquisition;
    rows->shape[0] = a->n_transmits;
    rows->shape[1] = a->probe.n_elements;
    rows->shape[2] = rows->format->n_samples;
    SONO_TRY(sono_host_check_free_bytes(a->n_transmits * a->probe.n_elements,
                                        sizeof *rows->trace_of, "acquisition",
                                        "pairs of a transmit and an element", err));
    rows->trace_of = calloc(a->n_transmits * a->probe.n_elements, sizeof *rows->trace_of);
    rows->spares = calloc(a->n_traces, sizeof *rows->spares);
    if (!rows->trace_of || !rows->spares)
        return sono_fail_memory(err);
    SONO_TRY(sono_acquisition_map_traces(rows->trace_of, a, err));
    SONO_TRY(list_spares(rows, err));
    rows->is_plain = a->is_dense && !rows->n_spares;
    return SONO_OK;
}

static size_t count_per_turn(const sono_grid *g)
{
    return g->kind == SONO_GRID_POINTS ? 1 : g->x.count * g->y.count;
}

/* USTB takes the phase of a round trip out of each pixel: to its depth, or in a sector to its
 * distance from the apex. */
static sono_status plan_turns(sono_uff_rows *rows, sono_error *err)
{
    const sono_format *f = rows->format;
    const sono_grid *g = &f->grid;
    size_t n = sono_grid_size(g) / count_per_turn(g);
    SONO_TRY(sono_host_check_free_bytes(n, 2 * sizeof *rows->turns, "grid", "pixels", err));
    if (!(rows->turns = calloc(n, 2 * sizeof *rows->turns)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < n; i++) {
        double depth_m =
            g->kind == SONO_GRID_POINTS ? sono_grid_pixel(g, i).z : sono_axis_at(&g->z, i);
        double phase_rad = -4 * SONO_PI * f->mixer_hz * depth_m / f->sound_speed_m_per_s;
        rows->turns[2 * i] = (float)cos(phase_rad);
        rows->turns[2 * i + 1] = (float)sin(phase_rad);
    }
    return SONO_OK;
}

sono_status sono_uff_rows_init(sono_uff_rows *rows, const sono_format *format, sono_error *err)
{
    *rows = (sono_uff_rows){.format = format,
                            .shape = {format->n_transmits, 1, sono_grid_size(&format->grid)}};
    if (sono_format_is_channels(format))
        return plan_traces(rows, err);
    return format->dtype == SONO_C64 && format->mixer_hz > 0 ? plan_turns(rows, err) : SONO_OK;
}

void sono_uff_rows_free(sono_uff_rows *rows)
{
    free(rows->trace_of);
    free(rows->spares);
    free(rows->turns);
    *rows = (sono_uff_rows){0};
}

size_t sono_uff_pixel_index(const sono_grid *grid, size_t pixel)
{
    size_t per_depth = grid->x.count * grid->y.count;
    return pixel % per_depth * grid->z.count + pixel / per_depth;
}

typedef struct {
    float real, imaginary;
} phasor;

/* Sense is 1 towards UFF's phase, and -1 back. */
static phasor turned(const sono_uff_rows *rows, size_t pixel, phasor value, float sense)
{
    if (!rows->turns)
        return value;
    const float *turn = rows->turns + 2 * (pixel / count_per_turn(&rows->format->grid));
    return (phasor){value.real * turn[0] - value.imaginary * sense * turn[1],
                    value.imaginary * turn[0] + value.real * sense * turn[1]};
}

typedef struct {
    const sono_uff_packed *to;
    const sono_uff_rows *rows;
    const char *frames;
    size_t n_traces; /* stored, in all the frames */
} packing;

static void pack_image(void *context, size_t image, size_t worker)
{
    const packing *p = context;
    const sono_format *f = p->rows->format;
    float *real = (float *)p->to->parts[0], *imaginary = (float *)p->to->parts[1];
    size_t n = p->rows->shape[2];
    (void)worker;
    for (size_t pixel = 0; pixel < n; pixel++) {
        size_t from = image * n + pixel, to = image * n + sono_uff_pixel_index(&f->grid, pixel);
        if (f->dtype == SONO_F32) {
            real[to] = ((const float *)p->frames)[from];
            continue;
        }
        phasor value = turned(p->rows, pixel, ((const phasor *)p->frames)[from], 1);
        real[to] = value.real;
        imaginary[to] = value.imaginary;
    }
}

static void unpack_images(void *frame, const sono_uff_rows *rows, const void *row)
{
    const sono_format *f = rows->format;
    size_t n = rows->shape[2];
    for (size_t first = 0; first < f->n_transmits * n; first += n)
        for (size_t pixel = 0; pixel < n; pixel++) {
            size_t from = first + sono_uff_pixel_index(&f->grid, pixel);
            if (f->dtype == SONO_F32)
                ((float *)frame)[first + pixel] = ((const float *)row)[from];
            else
                ((phasor *)frame)[first + pixel] =
                    turned(rows, pixel, ((const phasor *)row)[from], -1);
        }
}

static void pack_traces(void *context, size_t item, size_t worker)
{
    const packing *p = context;
    const sono_format *f = p->rows->format;
    const sono_scalar *scalar = sono_scalar_of_dtype(f->dtype);
    size_t n_parts = sono_dtype_is_complex(f->dtype) ? 2 : 1;
    size_t n = p->rows->shape[0] * p->rows->shape[1], part_bytes = f->n_samples * scalar->bytes;
    size_t end = SONO_MIN(p->n_traces, (item + 1) * TRACES_PER_ITEM);
    (void)worker;
    for (size_t i = item * TRACES_PER_ITEM; i < end; i++) {
        int32_t trace = p->rows->trace_of[i % n];
        if (trace < 0)
            continue;
        const char *from =
            p->frames + i / n * sono_format_bytes(f) + (size_t)trace * n_parts * part_bytes;
        for (size_t part = 0; part < n_parts; part++)
            scalar->gather(p->to->parts[part] + i * part_bytes, 1, from + part * scalar->bytes,
                           n_parts, f->n_samples);
    }
}

void sono_uff_rows_pack(const sono_uff_packed *to, const sono_uff_rows *rows, const void *frames,
                        size_t n_frames, sono_threads *threads)
{
    packing p = {to, rows, frames, n_frames * rows->shape[0] * rows->shape[1]};
    size_t bytes = sono_uff_trace_bytes(rows);
    if (sono_format_is_channels(rows->format))
        sono_threads_for(threads, sono_ceil_div(p.n_traces, TRACES_PER_ITEM), pack_traces, &p);
    else
        sono_threads_for(threads, p.n_traces, pack_image, &p);
    for (size_t f = 0; f < n_frames; f++)
        for (size_t i = 0; i < rows->n_spares; i++)
            memcpy(to->spares + (f * rows->n_spares + i) * bytes,
                   p.frames + f * sono_format_bytes(rows->format) + rows->spares[i] * bytes, bytes);
}

void sono_uff_rows_unpack(void *frame, const sono_uff_rows *rows, const void *row,
                          const void *spares)
{
    size_t bytes = sono_uff_trace_bytes(rows);
    if (!sono_format_is_channels(rows->format)) {
        unpack_images(frame, rows, row);
        return;
    }
    for (size_t i = 0; i < rows->shape[0] * rows->shape[1]; i++)
        if (rows->trace_of[i] >= 0)
            memcpy((char *)frame + (size_t)rows->trace_of[i] * bytes, (const char *)row + i * bytes,
                   bytes);
    for (size_t i = 0; i < rows->n_spares; i++)
        memcpy((char *)frame + rows->spares[i] * bytes, (const char *)spares + i * bytes, bytes);
}

sono_status sono_uff_check_frame(const sono_format *format, sono_error *err)
{
    char text[SONO_FORMAT_TEXT];
    if (sono_format_has_transmits(format) || sono_format_is_image(format) ||
        sono_format_is_stack(format, SONO_ENSEMBLE) || sono_format_is_overlay(format))
        return SONO_OK;
    return sono_refuse(err, "input", "UFF cannot describe %s, %s; use save",
                       sono_format_noun(format), sono_format_text(text, sizeof text, format));
}
