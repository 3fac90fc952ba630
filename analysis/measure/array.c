/* Measuring an image in a program's memory. */
#include <stdlib.h>
#include <string.h>

#include "analysis/measure/figures.h"
#include "base/array.h"
#include "model/format.h"

static sono_status read_positive(double *out, const cJSON *description, const char *key,
                                 sono_error *err)
{
    const cJSON *json = sono_json_get(description, key);
    return json ? sono_json_number(out, json, 1e-300, 1e300, key, err) : SONO_OK;
}

static sono_status read_scale(sono_measure_scale *s, const cJSON *description, sono_dtype dtype,
                              sono_error *err)
{
    enum { SIGNAL, MAGNITUDE, POWER, DECIBELS };
    static const char *const quantities[] = {"signal", "magnitude", "power", "decibels", NULL};
    const cJSON *json = sono_json_get(description, "quantity");
    bool is_complex = sono_dtype_is_complex(dtype);
    int quantity = is_complex ? SIGNAL : MAGNITUDE;
    if (json)
        SONO_TRY(sono_json_choice(&quantity, json, quantities, "quantity", err));
    if (is_complex && quantity != SIGNAL)
        return sono_refuse(err, "quantity", "a complex image holds a signal, not %s",
                           quantities[quantity]);
    s->may_be_rf =
        !is_complex && quantity == SIGNAL && !cJSON_IsTrue(sono_json_get(description, "one_way"));
    s->has_frequency = sono_json_get(description, "center_frequency_hz");
    s->is_signed = quantity == SIGNAL;
    s->is_decibels = quantity == DECIBELS;
    s->is_power = quantity == POWER ||
                  (s->is_decibels && cJSON_IsTrue(sono_json_get(description, "of_power")));
    s->level = 1;
    SONO_TRY(read_positive(&s->level, description, "level", err));
    return read_positive(&s->range_db, description, "range_db", err);
}

/* Gives the frame that was asked for, without the axis of frames. */
static sono_status pick_frame(sono_array *out, const sono_array *images, sono_measure_scale *scale,
                              const cJSON *axes, const sono_measure_request *request,
                              sono_error *err)
{
    const sono_grid *g = scale->grid;
    const char *first = cJSON_GetStringValue(axes ? axes->child : NULL);
    const bool has_views = first && strcmp(first, SONO_VIEW) == 0;
    sono_array want = {.dtype = images->dtype, .rank = has_views};
    if (g->kind != SONO_GRID_POINTS)
        want.shape[want.rank++] = g->z.count;
    if (g->y.count > 1)
        want.shape[want.rank++] = g->y.count;
    want.shape[want.rank++] = g->x.count;
    if (sono_json_length(axes) > want.rank && first)
        return sono_refuse(err, "axes", "it holds an image for each %.100s, and not one", first);

    /* MATLAB leaves out an axis of one view, as it is its last. */
    scale->n_views = has_views;
    if (has_views && images->rank < want.rank)
        memmove(want.shape, want.shape + 1, --want.rank * sizeof *want.shape);
    else if (has_views)
        scale->n_views = want.shape[0] = images->shape[images->rank - want.rank];
    bool has_frame_axis = images->rank == want.rank + 1;
    SONO_TRY(sono_measure_check_frame(request, has_frame_axis ? images->shape[0] : 1, err));
    *out = *images;
    if (has_frame_axis) {
        *out = sono_array_rows(images, request->frame, 1);
        out->rank--;
        memmove(out->shape, out->shape + 1, out->rank * sizeof *out->shape);
        memmove(out->strides, out->strides + 1, out->rank * sizeof *out->strides);
    }
    char need[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    return sono_array_is_like(out, &want)
               ? SONO_OK
               : sono_refuse(err, "shape", "the grid needs %s, or several of those, got %s",
                             sono_array_text(need, &want), sono_array_text(got, images));
}

static sono_status measure_on_grid(cJSON **out, const sono_array *images, const cJSON *description,
                                   const sono_grid *grid, const sono_measure_request *request,
                                   sono_error *err)
{
    sono_measure_scale scale = {
        .grid = grid, .view_names = sono_json_get_path(description, "coordinates.view.values")};
    sono_array frame;
    SONO_TRY(read_scale(&scale, description, images->dtype, err));
    SONO_TRY(pick_frame(&frame, images, &scale, sono_json_get(description, "axes"), request, err));
    sono_array packed = sono_array_packed(&frame, malloc(sono_array_bytes(&frame)));
    sono_status status =
        packed.data ? sono_array_transfer(&packed, &frame, NULL, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_measure_pixels(out, packed.data, packed.dtype, &scale, request, err);
    free(packed.data);
    return status;
}

sono_status sono_measure_array(cJSON **out, const sono_array *images, const cJSON *description,
                               const sono_measure_request *request, sono_error *err)
{
    const cJSON *json = sono_json_get(description, "grid");
    if (!json)
        return sono_refuse(err, "grid", "missing (only an image can be measured)");
    SONO_TRY(sono_array_check(images, err));
    if (!images->data)
        return sono_refuse(err, NULL, "the image is empty");
    sono_grid grid = {0};
    sono_status status = sono_grid_parse(&grid, json, err);
    if (status == SONO_OK)
        status = measure_on_grid(out, images, description, &grid, request, err);
    sono_grid_destroy(&grid);
    return status;
}
