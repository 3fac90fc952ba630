/* From an image's values to its envelope, and from that to the figures that were asked for. */
#include "analysis/measure/measure.h"

#include <stdlib.h>

#include "analysis/measure/figures.h"
#include "base/dtype.h"
#include "base/json_build.h"

static const double default_radius_m = 1e-3;

static float from_decibels(double db, const sono_measure_scale *s)
{
    return (float)((s->is_power ? sqrt(s->level) : s->level) * pow(10, db / 20));
}

static sono_status take_envelope(envelope_image *image, const void *pixels, sono_dtype dtype,
                                 const sono_measure_scale *s, sono_error *err)
{
    bool is_clipped = s->is_decibels && s->range_db > 0, is_complex = sono_dtype_is_complex(dtype);
    image->floor = is_clipped ? from_decibels(-(float)s->range_db, s) : -1;
    image->ceiling = is_clipped ? from_decibels(0, s) : INFINITY;
    for (size_t i = 0; i < sono_grid_size(s->grid); i++) {
        double value = sono_dtype_load(pixels, dtype, is_complex ? 2 * i : i);
        if (value < 0 && !is_complex && !s->is_decibels && !s->is_signed)
            return sono_refuse(
                err, "quantity",
                "pixel %zu is negative, so the image is no %s; it may be in decibels", i,
                s->is_power ? "power" : "magnitude");
        image->values[i] = s->is_decibels ? from_decibels(value, s)
                           : is_complex
                               ? (float)hypot(value, sono_dtype_load(pixels, dtype, 2 * i + 1))
                           : s->is_power ? (float)sqrt(value)
                                         : (float)fabs(value);
        if (!isfinite(image->values[i]))
            return sono_refuse(err, NULL, "pixel %zu is not finite", i);
    }
    return SONO_OK;
}

static sono_status add_point(cJSON *list, const envelope_image *image,
                             const sono_measure_place *place, sono_error *err)
{
    sono_point near_m;
    if (!sono_measure_read_point(&near_m, place, &image->grid, err) &&
        !sono_measure_point(sono_json_add_object(list, NULL), image, &near_m, err))
        return SONO_OK;
    sono_error_prefix(err, "%s", place->label);
    return err->status;
}

static sono_status add_figures(cJSON *result, const envelope_image *image,
                               const sono_measure_request *r, sono_error *err)
{
    sono_json_add_number(result, "frame", (double)r->frame);
    cJSON *points = sono_json_add_list(result, "points");
    if (!r->n_points && !r->n_regions)
        SONO_TRY(sono_measure_point(sono_json_add_object(points, NULL), image, NULL, err));
    for (size_t i = 0; i < r->n_points; i++)
        SONO_TRY(add_point(points, image, &r->points[i], err));
    SONO_TRY(sono_measure_regions(result, image, r->regions, r->n_regions, err));
    return sono_json_check_built(result, err);
}

sono_status sono_measure_pixels(cJSON **out, const void *pixels, sono_dtype dtype,
                                const sono_measure_scale *scale,
                                const sono_measure_request *request, sono_error *err)
{
    envelope_image image = {.grid = *scale->grid,
                            .values = calloc(sono_grid_size(scale->grid), sizeof(float)),
                            .radius_m = request->radius_m ? request->radius_m : default_radius_m,
                            .dashes = request->names_flags ? "--" : ""};
    cJSON *result = cJSON_CreateObject();
    sono_status status =
        image.values ? take_envelope(&image, pixels, dtype, scale, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = add_figures(result, &image, request, err);
    free(image.values);
    if (status == SONO_OK)
        *out = result;
    else
        cJSON_Delete(result);
    return status;
}

sono_status sono_measure_check_frame(const sono_measure_request *request, size_t n_frames,
                                     sono_error *err)
{
    return request->frame < n_frames
               ? SONO_OK
               : sono_refuse(err, request->names_flags ? "--frame" : "frame",
                             "there is no frame %zu: they count from 0, and it has %zu",
                             request->frame, n_frames);
}
