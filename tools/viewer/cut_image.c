/* One transmit of an image, one frame of an ensemble, both planes of an overlay or each component
 * of a vector, and one slice or projection of a volume. Beside it come smaller tiles: a volume's
 * other planes, or every view. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json_build.h"
#include "render/colour_scale.h"
#include "render/layout.h"
#include "tools/viewer/plane.h"

enum { X, Y, Z };
enum { MOST_TILE_VALUES = 1 << 16 };

/* One image of the frame, seen along one axis. */
typedef struct {
    size_t image, slice;
    int normal;
    bool is_projection; /* Each value is then the strongest along the normal. */
} cut;

static size_t count_along(const sono_grid *g, int axis)
{
    return axis == X ? g->x.count : axis == Y ? g->y.count : g->z.count;
}

static bool is_volume(const sono_grid *g)
{
    return g->x.count > 1 && g->y.count > 1 && g->z.count > 1;
}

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

/* Slices share their volume's scale, and views their frame's, or an empty one would look as bright
 * as any. */
static sono_status put_shared_peak(cJSON *header, const view_frame *frame, size_t image,
                                   sono_error *err)
{
    const sono_format *f = &frame->format->format;
    bool has_views = sono_format_has_panels(f);
    size_t n = sono_grid_size(&f->grid), first = has_views ? 0 : image * n;
    float peak = 0;
    if ((!has_views && !is_volume(&f->grid)) || sono_format_holds(f, SONO_DECIBELS) ||
        sono_format_is_overlay(f))
        return SONO_OK;
    for (size_t i = 0; i < (has_views ? sono_format_size(f) : n); i++)
        peak = view_peak(peak, view_value(frame, first + i));
    return sono_json_put(header, "peak", cJSON_CreateNumber(peak), err);
}

/* Of one value, or of a vector whose components lie `stride` apart. */
static float strength_of(const view_plane *plane, size_t at, size_t n_components, size_t stride,
                         bool is_db)
{
    float value = view_value(plane->frame, at), squares = value * value;
    for (size_t k = 1; k < n_components; k++) {
        value = view_value(plane->frame, at + k * stride);
        squares += value * value;
    }
    return n_components > 1 ? squares : is_db ? value : fabsf(value);
}

/* Gives each value of the plane, which is slice 0, the slice in which it is strongest. */
static void find_strongest(uint32_t *slices, float *best, const view_plane *plane, size_t n_slices)
{
    const sono_format *f = &plane->frame->format->format;
    size_t n_components = sono_format_is_vector(f) ? f->n_transmits : 1;
    bool is_db = view_plane_is_in_decibels(plane);
    for (size_t r = 0; r < plane->n_rows; r++, slices += plane->n_columns)
        for (size_t s = 0; s < n_slices; s++)
            for (size_t c = 0; c < plane->n_columns; c++) {
                size_t at = plane->columns[c] + r * plane->row_stride + s * plane->slice_stride;
                float strength =
                    strength_of(plane, at, n_components, sono_grid_size(&f->grid), is_db);
                if (!s || strength > best[c] || isnan(best[c])) {
                    best[c] = strength;
                    slices[c] = (uint32_t)s;
                }
            }
}

static sono_status write_slices(view_reply *reply, const view_plane *plane, const char *suffix,
                                sono_error *err)
{
    char name[32];
    float *to;
    size_t n = plane->n_rows * plane->n_columns;
    if (n > plane->most_values)
        return SONO_OK;
    snprintf(name, sizeof name, "slices%s", suffix);
    SONO_TRY(view_reply_add_array(&to, reply, name, n, err));
    for (size_t i = 0; i < n; i++)
        to[i] = (float)plane->slices[i];
    return SONO_OK;
}

/* The arrays' names end in the suffix, and `into` says what they are. */
static sono_status write_cut(view_reply *reply, cJSON *into, const char *suffix,
                             const view_frame *frame, cut c, sono_error *err)
{
    static const char *const names[] = {"values", "second", "third"};
    const sono_format *f = &frame->format->format;
    const sono_grid *g = &f->grid;
    const size_t strides[] = {1, g->x.count, g->x.count * g->y.count};
    int across = c.normal == X ? Y : X, down = c.normal == Z ? Y : Z;
    bool is_overlay = sono_format_is_overlay(f);
    size_t n_planes = is_overlay || sono_format_is_vector(f) ? f->n_transmits : 1;
    size_t width = count_along(g, across), height = count_along(g, down);
    size_t *columns = calloc(width + 1, sizeof *columns);
    uint32_t *slices = c.is_projection ? calloc(width * height + 1, sizeof *slices) : NULL;
    float *best = calloc(width + 1, sizeof *best);
    char name[32];
    view_plane plane = {frame,
                        columns,
                        width,
                        height,
                        strides[down],
                        .is_whole = g->kind == SONO_GRID_POINTS,
                        .most_values = *suffix ? MOST_TILE_VALUES : VIEW_MAX_PLANE,
                        .slices = slices,
                        .slice_stride = strides[c.normal],
                        .name = name,
                        .header = into};
    sono_status status =
        columns && best && (slices || !c.is_projection) ? SONO_OK : sono_fail_memory(err);
    for (size_t k = 0; k < SONO_MIN(n_planes, SONO_COUNT(names)) && status == SONO_OK; k++) {
        for (size_t i = 0; i < width; i++)
            columns[i] = (c.image + k) * sono_grid_size(g) + i * strides[across] +
                         (slices ? 0 : c.slice * strides[c.normal]);
        plane.is_flow = is_overlay && k;
        if (slices && (!k || is_overlay))
            find_strongest(slices, best, &plane, count_along(g, c.normal));
        snprintf(name, sizeof name, "%s%s", plane.is_flow ? "flow" : names[k], suffix);
        status = view_plane_write(reply, &plane, err);
    }
    if (status == SONO_OK && slices)
        status = write_slices(reply, &plane, suffix, err);
    free(columns);
    free(slices);
    free(best);
    sono_json_add_number(into, "normal", c.normal);
    sono_json_add_number(into, "slice", (double)c.slice);
    sono_json_add_flag(into, "is_projection", c.is_projection);
    return status;
}

static sono_status write_tile(view_reply *reply, cJSON *tiles, const view_frame *frame, cut c,
                              sono_error *err)
{
    char suffix[16];
    snprintf(suffix, sizeof suffix, "%zu", sono_json_length(tiles));
    cJSON *tile = sono_json_add_object(tiles, NULL);
    sono_json_add_number(tile, "transmit", (double)c.image);
    return tile ? write_cut(reply, tile, suffix, frame, c, err) : sono_fail_memory(err);
}

/* With the main cut, a volume's tiles make three planes and a projection. */
static sono_status write_tiles(view_reply *reply, const view_frame *frame, cut main,
                               const view_choice *choice, sono_error *err)
{
    const sono_format *f = &frame->format->format;
    bool has_views = sono_format_has_panels(f) &&
                     (f->grid.kind != SONO_GRID_POINTS || sono_format_size(f) <= VIEW_MAX_PLANE);
    if (!has_views && !is_volume(&f->grid))
        return SONO_OK;
    cJSON *tiles = sono_json_add_list(reply->header, "tiles");
    for (size_t i = 0; i < (has_views ? f->n_transmits : 3); i++) {
        cut c = main;
        if (has_views) {
            c.image = i;
        } else if (i == 2) {
            c.is_projection = !main.is_projection;
        } else {
            c.normal = (int)i + ((int)i >= main.normal);
            c.slice = SONO_MIN(choice->slices[c.normal], count_along(&f->grid, c.normal) - 1);
            c.is_projection = false;
        }
        SONO_TRY(write_tile(reply, tiles, frame, c, err));
    }
    return SONO_OK;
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
    size_t n_images = sono_format_is_overlay(f) || sono_format_is_vector(f) ? 1 : f->n_transmits;
    cut c = {.image = SONO_MIN(is_ensemble ? choice->member : choice->transmit, n_images - 1),
             .normal = choose_normal(&f->grid, choice->normal),
             .is_projection = choice->projects && is_volume(&f->grid)};
    c.slice = SONO_MIN(choice->slice, count_along(&f->grid, c.normal) - 1);
    sono_json_add_number(reply->header, is_ensemble ? "member" : "transmit", (double)c.image);
    sono_json_add_number(reply->header, is_ensemble ? "n_members" : "n_transmits",
                         (double)n_images);
    SONO_TRY(write_cut(reply, reply->header, "", frame, c, err));
    SONO_TRY(put_shared_peak(reply->header, frame, c.image, err));
    if (choice->has_tiles)
        SONO_TRY(write_tiles(reply, frame, c, choice, err));
    return is_list && lists_points ? write_points(reply, &f->grid, err) : SONO_OK;
}
