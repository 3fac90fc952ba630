#include "formats/rows.h"

#include <stdlib.h>

#include "formats/scalar.h"

enum { TRACES_PER_ITEM = 64 };

sono_status sono_rows_init(sono_rows *rows, const sono_write_request *request,
                           const sono_structure *structure, sono_error *err)
{
    const sono_acquisition *a = request->format->acquisition;
    const sono_column *data = &structure->columns[SONO_COLUMN_DATA];
    bool is_complex = sono_dtype_is_complex(request->format->dtype);
    rows->format = request->format;
    if (request->layout != SONO_FILE_UFF || (!is_complex && !a->has_pairs))
        return SONO_OK;
    rows->n_stored_traces = a->n_transmits * a->probe.n_elements;
    if (!(rows->trace_of = calloc(rows->n_stored_traces, sizeof *rows->trace_of)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < (is_complex ? 2 : 1); i++)
        if (!(rows->parts[i] = calloc(data->rows_per_chunk, data->row_bytes)))
            return sono_fail_memory(err);
    return sono_acquisition_map_traces(rows->trace_of, a, err);
}

void sono_rows_free(sono_rows *rows)
{
    free(rows->trace_of);
    free(rows->parts[0]);
    free(rows->parts[1]);
}

typedef struct {
    const sono_rows *rows;
    const char *data;
    size_t n_traces; /* stored, in all the frames */
} spreading;

static void spread_traces(void *context, size_t item, size_t worker)
{
    const spreading *s = context;
    const sono_format *f = s->rows->format;
    size_t n_parts = sono_dtype_is_complex(f->dtype) ? 2 : 1, n = s->rows->n_stored_traces;
    const sono_scalar *scalar = sono_scalar_of_dtype(f->dtype);
    size_t part_bytes = f->n_samples * scalar->bytes;
    size_t end = SONO_MIN(s->n_traces, (item + 1) * TRACES_PER_ITEM);
    (void)worker;
    for (size_t i = item * TRACES_PER_ITEM; i < end; i++) {
        int32_t trace = s->rows->trace_of[i % n];
        if (trace < 0)
            continue;
        const char *from =
            s->data + i / n * sono_format_bytes(f) + (size_t)trace * n_parts * part_bytes;
        for (size_t part = 0; part < n_parts; part++)
            scalar->gather(s->rows->parts[part] + i * part_bytes, 1, from + part * scalar->bytes,
                           n_parts, f->n_samples);
    }
}

void sono_rows_fill(sono_rows *rows, const void *data, const sono_stamp *stamps,
                    const float *levels, size_t n_frames, sono_threads *threads)
{
    for (size_t i = 0; i < n_frames; i++) {
        rows->sequences[i] = stamps[i].sequence;
        rows->timestamps_s[i] = stamps[i].timestamp_s;
        rows->clocks[i] = (uint8_t)stamps[i].clock;
    }
    if (rows->trace_of) {
        spreading s = {rows, data, n_frames * rows->n_stored_traces};
        sono_threads_for(threads, sono_ceil_div(s.n_traces, TRACES_PER_ITEM), spread_traces, &s);
    }
    rows->columns[SONO_COLUMN_DATA] = rows->trace_of ? rows->parts[0] : data;
    rows->columns[SONO_COLUMN_IMAGINARY] = rows->parts[1];
    rows->columns[SONO_COLUMN_SEQUENCE] = rows->sequences;
    rows->columns[SONO_COLUMN_TIMESTAMP] = rows->timestamps_s;
    rows->columns[SONO_COLUMN_CLOCK] = rows->clocks;
    rows->columns[SONO_COLUMN_LEVEL] = levels;
}
