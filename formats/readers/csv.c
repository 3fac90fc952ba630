/* One frame as a table of text. It has no signature, so the file's name tells it from a raw one. */
#include <math.h>
#include <string.h>

#include "formats/containers/csv_table.h"
#include "formats/input.h"
#include "formats/writers/export.h"

typedef struct {
    sono_lazy_array array;
    const double *values;
} held_array;

static bool recognise(sono_input *input)
{
    const char *path = input->path;
    return !input->store &&
           (sono_path_has_extension(path, ".csv") || sono_path_has_extension(path, ".tsv") ||
            (sono_path_has_extension(path, ".txt") && !input->request->dtype));
}

static sono_status read_held(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                             sono_threads *threads, sono_error *err)
{
    (void)err;
    sono_threads_copy(threads, to, ((held_array *)array)->values + first_value,
                      n_values * sizeof(double));
    return SONO_OK;
}

/* Printed times are rounded, so their steps are only nearly equal. */
static bool rises_evenly(const double *values, size_t n, size_t step)
{
    const double mean = n > 1 ? (values[(n - 1) * step] - values[0]) / (double)(n - 1) : 0;
    for (size_t i = 1; i < n; i++)
        if (!(fabs(values[i * step] - values[(i - 1) * step] - mean) < mean / 2))
            return false;
    return n >= 3;
}

/* No echo is a steady ramp, so a first row or column that is one labels the others. */
static sono_status drop_labels(sono_csv_table *t, sono_input *s, sono_error *err)
{
    enum { LEAST_UNNAMED = 8 };
    if (!t->has_names && t->n_rows > 1 && t->n_columns > 2 &&
        sono_csv_counts_up(t->values, t->n_columns, 1)) {
        memmove(t->values, t->values + t->n_columns, --t->n_rows * t->n_columns * sizeof(double));
        SONO_TRY(sono_input_note(s, err, "its first row numbers the columns, and is not read"));
    }
    const bool is_index =
        t->has_names && !*t->first_name && sono_csv_counts_up(t->values, t->n_rows, t->n_columns);
    const bool is_ramp = !s->request->keeps_layout && !s->request->grid &&
                         t->n_rows >= (t->has_names ? 3 : LEAST_UNNAMED) &&
                         rises_evenly(t->values, t->n_rows, t->n_columns);
    if (t->n_columns < 2 || !(is_index || is_ramp))
        return SONO_OK;
    SONO_TRY(sono_input_note(
        s, err,
        "its first column runs evenly from %g to %g, as times or row numbers do, and is not read",
        t->values[0], t->values[(t->n_rows - 1) * t->n_columns]));
    t->n_columns--;
    for (size_t i = 0; i < t->n_rows; i++)
        memmove(t->values + i * t->n_columns, t->values + i * (t->n_columns + 1) + 1,
                t->n_columns * sizeof(double));
    return SONO_OK;
}

/* NumPy's users write a row for each channel, and MATLAB and oscilloscopes a column. */
static sono_status choose_order(sono_axis_order *out, const sono_csv_table *t, sono_input *s,
                                sono_error *err)
{
    SONO_TRY(sono_input_axes(out, s, err));
    if (out->count || s->request->keeps_layout)
        return SONO_OK;
    if (t->n_rows == t->n_columns)
        SONO_TRY(sono_input_lack(s, err, "axes",
                                 "missing (the table is square); give [\"sample\", \"channel\"] if "
                                 "each column is a channel, or else [\"channel\", \"sample\"]"));
    const bool has_channel_columns = t->n_rows > t->n_columns;
    if (has_channel_columns)
        *out = (sono_axis_order){2, {SONO_AXIS_SAMPLE, SONO_AXIS_CHANNEL}};
    return sono_input_note(s, err, "of its %zu rows and %zu columns, each %s is read as a channel",
                           t->n_rows, t->n_columns, has_channel_columns ? "column" : "row");
}

static sono_status open_csv(sono_input *s, sono_error *err)
{
    sono_csv_table *t = s->state;
    sono_axis_order order;
    SONO_TRY(sono_csv_read(t, s->path, err));
    if (t->n_headings)
        SONO_TRY(sono_input_note(s, err, "the numbers follow %zu line%s of headings", t->n_headings,
                                 t->n_headings == 1 ? "" : "s"));
    SONO_TRY(drop_labels(t, s, err));
    held_array *held = malloc(sizeof *held);
    if (!held)
        return sono_fail_memory(err);
    *held = (held_array){{.scalar = sono_scalar_of_dtype(SONO_F64),
                          .rank = 2,
                          .shape = {t->n_rows, t->n_columns},
                          .held_bytes = t->n_rows * t->n_columns * sizeof(double),
                          .read_run = read_held},
                         t->values};
    s->array = &held->array;
    SONO_TRY(choose_order(&order, t, s, err));
    return sono_input_blame(s, "axes", sono_input_use_array(s, order, err));
}

static void release(sono_input *input) { free(((sono_csv_table *)input->state)->values); }

const sono_file_format sono_file_csv = {
    .name = "CSV",
    .takes = SONO_TAKES_AXES,
    .state_bytes = sizeof(sono_csv_table),
    .recognise = recognise,
    .open = open_csv,
    .release = release,
};
