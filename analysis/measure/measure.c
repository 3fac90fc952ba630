/* From an image's values to its envelope, and from that to the figures that were asked for. */
#include "analysis/measure/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/measure/figures.h"
#include "base/dtype.h"
#include "base/json_build.h"

static const double default_radius_m = 1e-3;

static const char *const lists[] = {"points", "regions", "contrasts", "indications"};

typedef struct {
    const void *pixels;
    sono_dtype dtype;
    const sono_measure_scale *scale;
    const sono_measure_request *request;
    size_t first_view, end_view;
    envelope_image image; /* of the view at hand */
    sono_box zone;
    size_t *peaks; /* [point] */
    size_t n_unlisted;
} job;

static float from_decibels(double db, const sono_measure_scale *s)
{
    return (float)((s->is_power ? sqrt(s->level) : s->level) * pow(10, db / 20));
}

static sono_status take_envelope(job *j, size_t view, sono_error *err)
{
    const sono_measure_scale *s = j->scale;
    envelope_image *image = &j->image;
    const size_t n = sono_grid_size(s->grid);
    const void *pixels = (const char *)j->pixels + view * n * sono_dtype_bytes(j->dtype);
    bool is_clipped = s->is_decibels && s->range_db > 0,
         is_complex = sono_dtype_is_complex(j->dtype);
    image->floor = is_clipped ? from_decibels(-(float)s->range_db, s) : -1;
    image->ceiling = is_clipped ? from_decibels(0, s) : INFINITY;
    for (size_t i = 0; i < n; i++) {
        double value = sono_dtype_load(pixels, j->dtype, is_complex ? 2 * i : i);
        if (value < 0 && !is_complex && !s->is_decibels && !s->is_signed)
            return sono_refuse(
                err, "quantity",
                "pixel %zu is negative, so the image is no %s; it may be in decibels, or a signal",
                i, s->is_power ? "power" : "magnitude");
        image->values[i] = s->is_decibels ? from_decibels(value, s)
                           : is_complex
                               ? (float)hypot(value, sono_dtype_load(pixels, j->dtype, 2 * i + 1))
                           : s->is_power ? (float)sqrt(value)
                                         : (float)fabs(value);
        if (image->is_negative)
            image->is_negative[i] = value < 0;
        if (!isfinite(image->values[i]))
            return sono_refuse(err, NULL, "pixel %zu is not finite", i);
    }
    return SONO_OK;
}

/* The height of the lobe of the other sign that follows the one at this pixel, along depth. */
static double next_lobe(const envelope_image *image, size_t pixel, ptrdiff_t stride)
{
    const size_t n = sono_grid_size(&image->grid);
    const bool is_negative = image->is_negative[pixel];
    size_t n_own = 0;
    double most = 0;
    for (; pixel < n && image->is_negative[pixel] == is_negative; pixel += (size_t)stride)
        n_own += image->values[pixel] > 0;
    for (size_t i = 0; i < n_own + 2 && pixel < n && image->is_negative[pixel] != is_negative;
         i++, pixel += (size_t)stride)
        most = fmax(most, image->values[pixel]);
    return most;
}

/* Even a pulse of 100% bandwidth has a next half cycle that is 0.4 of its strongest. A list of
 * points cannot show that it has none. */
static bool has_carrier(const envelope_image *image)
{
    const double least_share = 0.3;
    const sono_grid *g = &image->grid;
    const ptrdiff_t stride = (ptrdiff_t)(g->x.count * g->y.count);
    size_t best = 0;
    for (size_t i = 0; i < sono_grid_size(g); i++)
        best = image->values[i] > image->values[best] ? i : best;
    return g->z.count < 3 || fmax(next_lobe(image, best, stride), next_lobe(image, best, -stride)) >
                                 least_share * image->values[best];
}

/* Levels count from the strongest pixel that is searched, in any of the views. */
static sono_status find_strongest(job *j, sono_error *err)
{
    envelope_image *image = &j->image;
    for (size_t view = j->first_view; view < j->end_view; view++) {
        SONO_TRY(take_envelope(j, view, err));
        if (image->is_negative && j->scale->may_be_rf &&
            (j->scale->has_frequency || has_carrier(image)))
            return sono_refuse(err, NULL,
                               "an image of real RF has no envelope; add demodulate after the "
                               "source, or give one_way if it is a photoacoustic pressure");
        size_t best = SIZE_MAX;
        for (size_t i = 0; i < sono_grid_size(&image->grid); i++)
            if ((best == SIZE_MAX || image->values[i] > image->values[best]) &&
                (!image->zone ||
                 sono_measure_box_holds(image->zone, sono_grid_pixel(&image->grid, i))))
                best = i;
        if (best == SIZE_MAX) {
            sono_measure_refuse_place(&image->grid, "it holds no pixel", err);
            sono_error_prefix(err, "%s", j->request->within->label);
            return err->status;
        }
        sono_point ignored;
        image->strongest = fmax(image->strongest, image->grid.kind == SONO_GRID_POINTS
                                                      ? image->values[best]
                                                      : sono_measure_summit(&ignored, image, best));
    }
    return SONO_OK;
}

/* Among several views, one that is blank at a point has no row for it. */
static sono_status add_points(size_t *n_peaks, cJSON *rows, job *j, sono_error *err)
{
    const sono_measure_request *r = j->request;
    const bool may_be_blank =
        j->end_view - j->first_view > 1 && j->image.strongest > fmax(j->image.floor, 0);
    for (size_t i = 0; i < (r->n_points || r->n_regions ? r->n_points : 1); i++) {
        sono_point near_m;
        size_t *peak = &j->peaks[*n_peaks];
        if ((r->n_points && sono_measure_read_point(&near_m, &r->points[i], &j->image.grid, err)) ||
            sono_measure_find_peak(peak, &j->image, r->n_points ? &near_m : NULL, may_be_blank,
                                   err)) {
            if (r->n_points)
                sono_error_prefix(err, "%s", r->points[i].label);
            return err->status;
        }
        if (*peak == SIZE_MAX)
            continue;
        sono_measure_point(sono_json_add_object(rows, NULL), &j->image, *peak);
        ++*n_peaks;
    }
    return SONO_OK;
}

/* That of the region named noise; NAN if there is none. */
static double stated_noise(const cJSON *regions)
{
    for (const cJSON *row = regions ? regions->child : NULL; row; row = row->next) {
        const char *name = cJSON_GetStringValue(sono_json_get(row, "name"));
        if (name && strcmp(name, "noise") == 0)
            return hypot(cJSON_GetNumberValue(sono_json_get(row, "mean")),
                         cJSON_GetNumberValue(sono_json_get(row, "deviation")));
    }
    return NAN;
}

static sono_status add_figures(cJSON *figures, job *j, sono_error *err)
{
    const sono_measure_request *r = j->request;
    const bool is_asked = r->indications || r->drop_db > 0 || r->threshold_db > 0 || r->within;
    size_t n_peaks = 0;
    SONO_TRY(add_points(&n_peaks, sono_json_add_list(figures, "points"), j, err));
    SONO_TRY(sono_measure_regions(figures, &j->image, r->regions, r->n_regions, err));
    cJSON *rows = sono_json_add_list(figures, "indications");
    if (is_asked)
        SONO_TRY(sono_measure_need_rows(&j->image, err));
    if (is_asked || r->n_points || !r->n_regions)
        SONO_TRY(sono_measure_indications(rows, &j->n_unlisted, &j->image, r,
                                          r->n_points ? j->peaks : NULL, n_peaks,
                                          stated_noise(sono_json_get(figures, "regions")), err));
    return sono_json_check_built(figures, err);
}

static const char *name_view(char text[32], const sono_measure_scale *s, size_t view)
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(s->view_names, (int)view));
    snprintf(text, 32, "%zu", view);
    return name ? name : text;
}

/* Moves one view's rows to the result's lists. */
static sono_status add_view(cJSON *result, job *j, size_t view, sono_error *err)
{
    char text[32];
    cJSON *figures = cJSON_CreateObject();
    sono_status status = take_envelope(j, view, err);
    if (status == SONO_OK)
        status = add_figures(figures, j, err);
    for (size_t i = 0; i < SONO_COUNT(lists) && status == SONO_OK; i++)
        for (cJSON *row; (row = cJSON_DetachItemFromArray(sono_json_get(figures, lists[i]), 0));) {
            sono_json_add_text(row, "view",
                               j->scale->n_views ? name_view(text, j->scale, view) : NULL);
            sono_json_add(sono_json_get(result, lists[i]), NULL, row);
        }
    cJSON_Delete(figures);
    return status;
}

static sono_status choose_views(job *j, sono_error *err)
{
    const sono_measure_scale *s = j->scale;
    const char *wanted = j->request->view, *key = j->request->names_flags ? "--view" : "view";
    char text[32], names[256] = "";
    j->end_view = SONO_MAX(s->n_views, 1);
    if (!wanted)
        return SONO_OK;
    for (size_t view = 0; view < s->n_views; view++) {
        const char *name = name_view(text, s, view);
        if (strcmp(name, wanted) == 0) {
            j->first_view = view;
            j->end_view = view + 1;
            return SONO_OK;
        }
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", name);
    }
    return sono_refuse(err, key, "there is no view \"%.32s\"; the image has%s", wanted,
                       s->n_views ? names : " no axis of views");
}

static sono_status measure_views(cJSON *result, job *j, sono_error *err)
{
    const sono_measure_place *within = j->request->within;
    SONO_TRY(choose_views(j, err));
    if (within)
        SONO_TRY(sono_measure_read_box(&j->zone, within, &j->image.grid, err));
    j->image.zone = within ? &j->zone : NULL;
    SONO_TRY(find_strongest(j, err));
    sono_json_add_number(result, "frame", (double)j->request->frame);
    for (size_t i = 0; i < SONO_COUNT(lists); i++)
        sono_json_add_list(result, lists[i]);
    for (size_t view = j->first_view; view < j->end_view; view++)
        SONO_TRY(add_view(result, j, view, err));
    sono_json_add_number(result, "n_unlisted", (double)j->n_unlisted);
    return sono_json_check_built(result, err);
}

sono_status sono_measure_pixels(cJSON **out, const void *pixels, sono_dtype dtype,
                                const sono_measure_scale *scale,
                                const sono_measure_request *request, sono_error *err)
{
    const size_t n = sono_grid_size(scale->grid);
    const bool has_signs = scale->is_signed && !sono_dtype_is_complex(dtype);
    job j = {.pixels = pixels,
             .dtype = dtype,
             .scale = scale,
             .request = request,
             .image = {.grid = *scale->grid,
                       .values = calloc(n, sizeof(float)),
                       .is_negative = has_signs ? calloc(n, sizeof(bool)) : NULL,
                       .radius_m = request->radius_m ? request->radius_m : default_radius_m,
                       .dashes = request->names_flags ? "--" : ""},
             .peaks = calloc(request->n_points + 1, sizeof(size_t))};
    cJSON *result = cJSON_CreateObject();
    sono_status status = j.image.values && j.peaks && (j.image.is_negative || !has_signs)
                             ? measure_views(result, &j, err)
                             : sono_fail_memory(err);
    free(j.image.values);
    free(j.image.is_negative);
    free(j.peaks);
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
