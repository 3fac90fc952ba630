/* A plane of over 4 M values, or 65,536 for a tile, is reduced to the strongest of each block. A
 * longer list of points is refused. */
#include "tools/viewer/plane.h"

#include <string.h>

enum { MAX_SIDE = 1 << 14 }; /* of a browser's canvas */

typedef struct {
    size_t columns, rows;
} pair;

static pair size_with(const view_plane *p, pair steps)
{
    return (pair){sono_ceil_div(p->n_columns, steps.columns), sono_ceil_div(p->n_rows, steps.rows)};
}

static pair choose_steps(const view_plane *p)
{
    if (p->is_whole)
        return (pair){1, 1};
    size_t most = p->most_values ? p->most_values : VIEW_MAX_PLANE;
    pair steps = {sono_ceil_div(p->n_columns, MAX_SIDE), sono_ceil_div(p->n_rows, MAX_SIDE)};
    for (pair size = size_with(p, steps); size.columns * size.rows > most;
         size = size_with(p, steps))
        ++*(size.columns > size.rows ? &steps.columns : &steps.rows);
    return steps;
}

static float value_at(const view_plane *p, size_t row, size_t column)
{
    size_t first = p->columns[column];
    size_t behind = p->slices ? p->slices[row * p->n_columns + column] * p->slice_stride : 0;
    return first == VIEW_NO_COLUMN ? NAN
                                   : view_value(p->frame, first + row * p->row_stride + behind);
}

static void copy(float *to, const view_plane *p)
{
    bool is_one_run =
        p->frame->format->format.dtype == SONO_F32 && p->row_stride == p->n_columns && !p->slices;
    for (size_t c = 0; c < p->n_columns && is_one_run; c++)
        is_one_run = p->columns[c] != VIEW_NO_COLUMN && p->columns[c] == p->columns[0] + c;
    if (is_one_run) {
        memcpy(to, (const float *)p->frame->data + p->columns[0],
               p->n_rows * p->n_columns * sizeof *to);
        return;
    }
    for (size_t r = 0; r < p->n_rows; r++)
        for (size_t c = 0; c < p->n_columns; c++)
            *to++ = value_at(p, r, c);
}

bool view_plane_is_in_decibels(const view_plane *plane)
{
    const sono_format *f = &plane->frame->format->format;
    return sono_format_holds(f, SONO_DECIBELS) || sono_format_holds(f, SONO_POWER_OVERLAY) ||
           (sono_format_holds(f, SONO_VELOCITY_OVERLAY) && !plane->is_flow);
}

static void reduce(float *to, const view_plane *p, pair steps)
{
    bool is_db = view_plane_is_in_decibels(p);
    pair size = size_with(p, steps);
    for (size_t i = 0; i < size.rows * size.columns; i++)
        to[i] = NAN;
    for (size_t r = 0; r < p->n_rows; r++)
        for (size_t c = 0; c < p->n_columns; c++) {
            float *best = &to[r / steps.rows * size.columns + c / steps.columns];
            float value = value_at(p, r, c);
            if (isnan(*best) || (is_db ? value > *best : fabsf(value) > fabsf(*best)))
                *best = value;
        }
}

static sono_status put_pair(cJSON *header, const char *key, pair p, sono_error *err)
{
    return sono_json_put(header, key, cJSON_CreateIntArray((int[]){p.columns, p.rows}, 2), err);
}

sono_status view_plane_write(view_reply *reply, const view_plane *plane, sono_error *err)
{
    pair steps = choose_steps(plane), size = size_with(plane, steps);
    float *values, peak = 0;
    cJSON *header = plane->header ? plane->header : reply->header;
    SONO_TRY(view_reply_add_array(&values, reply, plane->name ? plane->name : "values",
                                  size.columns * size.rows, err));
    if (steps.columns * steps.rows == 1)
        copy(values, plane);
    else
        reduce(values, plane, steps);
    if (!view_plane_is_in_decibels(plane))
        for (size_t i = 0; i < size.columns * size.rows; i++)
            peak = view_peak(peak, values[i]);
    SONO_TRY(sono_json_put(header, "peak", cJSON_CreateNumber(peak), err));
    SONO_TRY(put_pair(header, "size", size, err));
    return put_pair(header, "steps", steps, err);
}

sono_status view_cut(view_reply *reply, const view_frame *frame, const view_choice *choice,
                     bool lists_points, sono_error *err)
{
    const sono_format *f = &frame->format->format;
    return sono_format_is_channels(f) ? view_cut_channels(reply, frame, choice, err)
           : sono_format_has_grid(f)  ? view_cut_image(reply, frame, choice, lists_points, err)
                                      : view_cut_plain(reply, frame, choice, err);
}
