/* One transmit of an image, one frame of an ensemble or both planes of an overlay, and one slice of
 * a volume. */
#include <stdlib.h>

#include "base/json_build.h"
#include "tools/viewer/plane.h"

enum { X, Y, Z };

/* A grid that is one plane is seen from its face, whatever was asked. */
static int choose_normal(const sono_grid *g, int wanted)
{
    if (g->y.count == 1)
        return Y;
    return g->z.count == 1 ? Z : g->x.count == 1 ? X : wanted;
}

static sono_status write_points(view_reply *reply, const sono_grid *g, sono_error *err)
{
    float *to;
    SONO_TRY(view_reply_add_array(&to, reply, "points_m", 3 * g->x.count, err));
    for (size_t i = 0; i < g->x.count; i++) {
        sono_point p = sono_grid_pixel(g, i);
        *to++ = (float)p.x;
        *to++ = (float)p.y;
        *to++ = (float)p.z;
    }
    return SONO_OK;
}

/* Slices share their volume's scale, or an empty one would look as bright as any. */
static sono_status put_volume_peak(cJSON *header, const view_frame *frame, size_t first,
                                   sono_error *err)
{
    float peak = 0;
    size_t n = sono_grid_size(&frame->format->format.grid);
    for (size_t i = 0; i < n; i++)
        peak = view_peak(peak, view_value(frame, first + i));
    return sono_json_put(header, "peak", cJSON_CreateNumber(peak), err);
}

static sono_status write_slice(view_reply *reply, const view_frame *frame, size_t first,
                               const view_choice *choice, sono_error *err)
{
    const sono_format *f = &frame->format->format;
    const size_t counts[] = {f->grid.x.count, f->grid.y.count, f->grid.z.count};
    const size_t strides[] = {1, counts[X], counts[X] * counts[Y]};
    int normal = choose_normal(&f->grid, choice->normal);
    int across = normal == X ? Y : X, down = normal == Z ? Y : Z;
    size_t slice = SONO_MIN(choice->slice, counts[normal] - 1);
    size_t *columns = calloc(counts[across] + 1, sizeof *columns);
    if (!columns)
        return sono_fail_memory(err);
    for (size_t c = 0; c < counts[across]; c++)
        columns[c] = first + slice * strides[normal] + c * strides[across];
    view_plane plane = {frame,        columns,       counts[across],
                        counts[down], strides[down], .is_whole = f->grid.kind == SONO_GRID_POINTS};
    sono_status status = view_plane_write(reply, &plane, err);
    if (status == SONO_OK && sono_format_is_overlay(f)) {
        for (size_t c = 0; c < counts[across]; c++)
            columns[c] += sono_grid_size(&f->grid);
        plane.is_flow = true;
        status = view_plane_write(reply, &plane, err);
    }
    free(columns);
    SONO_TRY(status);
    if (counts[normal] > 1 && !sono_format_holds(f, SONO_DECIBELS) && !sono_format_is_overlay(f))
        SONO_TRY(put_volume_peak(reply->header, frame, first, err));
    SONO_TRY(sono_json_put(reply->header, "normal", cJSON_CreateNumber(normal), err));
    return sono_json_put(reply->header, "slice", cJSON_CreateNumber((double)slice), err);
}

sono_status view_cut_image(view_reply *reply, const view_frame *frame, const view_choice *choice,
                           bool lists_points, sono_error *err)
{
    const sono_format *f = &frame->format->format;
    bool is_list = f->grid.kind == SONO_GRID_POINTS;
    if (is_list && f->grid.x.count > VIEW_MAX_PLANE)
        return sono_refuse(err, "grid.points_m", "lists %zu points, and the viewer shows up to %d",
                           f->grid.x.count, VIEW_MAX_PLANE);
    bool is_ensemble = sono_format_is_stack(f, SONO_ENSEMBLE);
    size_t n_images = sono_format_is_overlay(f) ? 1 : f->n_transmits;
    size_t image = SONO_MIN(is_ensemble ? choice->member : choice->transmit, n_images - 1);
    sono_json_add_number(reply->header, is_ensemble ? "member" : "transmit", (double)image);
    sono_json_add_number(reply->header, is_ensemble ? "n_members" : "n_transmits",
                         (double)n_images);
    SONO_TRY(write_slice(reply, frame, image * sono_grid_size(&f->grid), choice, err));
    return is_list && lists_points ? write_points(reply, &f->grid, err) : SONO_OK;
}
