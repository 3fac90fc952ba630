#include "formats/readers/verasonics/verasonics_rows.h"

#include <stdlib.h>
#include <string.h>

static size_t count_chunk_rows(const sono_vs_rows *r)
{
    return SONO_MAX(r->array->chunk[r->array->rank - 1], 1);
}

static size_t count_window_bytes(const sono_vs_rows *r)
{
    return r->capacity * r->buffer->n_columns * sono_lazy_value_bytes(r->array);
}

size_t sono_vs_rows_plan(sono_vs_rows *r, const sono_receive_buffer *b, sono_lazy_array *array,
                         sono_framing *framing)
{
    enum { MOST_BYTES_AHEAD = 1 << 25 };
    size_t n_rows = b->n_acquisitions * b->n_rows_each;
    *r = (sono_vs_rows){.buffer = b, .array = array, .gathered = *b};
    r->gathered.first_rows = NULL;
    if (b->n_repeats == 1 && 2 * n_rows >= b->n_rows) {
        r->framing = framing;
        return sono_framing_get_shape(framing)->held_bytes + sono_receive_buffer_bytes(b);
    }
    /* Reading on to the end of a chunk saves inflating it again for the next frame. */
    size_t n_ahead = SONO_MIN(count_chunk_rows(r) - 1,
                              MOST_BYTES_AHEAD / (b->n_columns * sono_lazy_value_bytes(array)));
    r->capacity = SONO_MIN(n_rows + n_ahead, b->n_rows);
    r->gathered.n_rows = n_rows;
    return array->held_bytes + count_window_bytes(r) + sono_receive_buffer_bytes(&r->gathered);
}

static sono_status allocate(sono_vs_rows *r, sono_error *err)
{
    sono_receive_buffer *g = &r->gathered;
    if (r->samples)
        return SONO_OK;
    if (!r->framing && !r->window && !(r->window = malloc(count_window_bytes(r))))
        return sono_fail_memory(err);
    if (!g->first_rows && !(g->first_rows = calloc(g->n_acquisitions, sizeof *g->first_rows)))
        return sono_fail_memory(err);
    for (size_t a = 0; a < g->n_acquisitions; a++)
        g->first_rows[a] = r->framing ? r->buffer->first_rows[a] : a * g->n_rows_each;
    return (r->samples = malloc(sono_receive_buffer_bytes(g))) ? SONO_OK : sono_fail_memory(err);
}

/* Makes the window hold the row `first`, and the rows to `end` too if it has to be read. */
static sono_status load_window(sono_vs_rows *r, size_t slot, size_t first, size_t end,
                               sono_threads *threads, sono_error *err)
{
    if (slot == r->slot && first >= r->first_row && first < r->first_row + r->n_rows)
        return SONO_OK;
    size_t rank = r->array->rank, chunk_rows = count_chunk_rows(r);
    end = SONO_MIN(sono_ceil_div(end, chunk_rows) * chunk_rows, r->buffer->n_rows);
    sono_lazy_box box = {.first = {slot}, .count = {1}};
    box.count[rank - 2] = r->buffer->n_columns;
    box.first[rank - 1] = first;
    box.count[rank - 1] = SONO_MIN(end - first, r->capacity);
    r->n_rows = 0;
    SONO_TRY(sono_lazy_read_box(r->array, r->window, &box, threads, err));
    r->slot = slot;
    r->first_row = first;
    r->n_rows = box.count[rank - 1];
    return SONO_OK;
}

static void copy_rows(const sono_vs_rows *r, size_t to_row, size_t first, size_t n)
{
    const sono_scalar *scalar = r->array->scalar;
    size_t bytes = sono_dtype_bytes(r->gathered.dtype);
    for (size_t c = 0; c < r->gathered.n_columns; c++) {
        char *to = r->samples + (c * r->gathered.n_rows + to_row) * bytes;
        const char *from = r->window + (c * r->n_rows + first - r->first_row) * scalar->bytes;
        if (scalar->is_widened)
            scalar->gather(to, 1, from, 1, n);
        else
            memcpy(to, from, n * bytes);
    }
}

/* Acquisitions that follow one another in the block are read together. */
static sono_status gather(sono_vs_rows *r, size_t slot, const size_t *first_rows,
                          sono_threads *threads, sono_error *err)
{
    size_t n_each = r->buffer->n_rows_each, n_acquisitions = r->buffer->n_acquisitions;
    for (size_t a = 0, n_done = 0; a < n_acquisitions;) {
        size_t first = first_rows[a], end = first;
        for (; a < n_acquisitions && first_rows[a] == end; a++)
            end += n_each;
        for (size_t n; first < end; first += n, n_done += n) {
            SONO_TRY(load_window(r, slot, first, end, threads, err));
            n = SONO_MIN(end, r->first_row + r->n_rows) - first;
            copy_rows(r, n_done, first, n);
        }
    }
    return SONO_OK;
}

sono_status sono_vs_rows_read(sono_vs_rows *r, void *to, size_t slot, size_t repeat,
                              sono_threads *threads, sono_error *err)
{
    const sono_receive_buffer *b = r->buffer;
    SONO_TRY(allocate(r, err));
    SONO_TRY(r->framing
                 ? sono_framing_read(r->framing, r->samples, slot, 1, threads, err)
                 : gather(r, slot, b->first_rows + repeat * b->n_acquisitions, threads, err));
    sono_receive_buffer_decode(&r->gathered, 0, to, r->samples, threads);
    return SONO_OK;
}

void sono_vs_rows_release(sono_vs_rows *r)
{
    free(r->gathered.first_rows);
    free(r->samples);
    free(r->window);
}
