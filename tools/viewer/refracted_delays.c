#include "tools/viewer/refracted_delays.h"

#include "model/refraction/wedge.h"

static bool is_current(const view_refracted_delays *b, const view_format *format,
                       const cJSON *layers, double f_number, double y_m)
{
    /* Any y but that of a row of elements takes the contours of a volume, which serve them all. */
    return b->format == format && b->f_number == f_number &&
           (b->y_m == y_m || !b->refraction || b->refraction->medium.n_drifts != 1) &&
           (layers ? sono_json_equal(b->json, layers) : !b->json);
}

sono_status view_refracted_delays_update(view_refracted_delays *b, view_format *format,
                                         const cJSON *layers, double f_number, double y_m,
                                         sono_error *err)
{
    const sono_acquisition *a = format->acquisition;
    f_number = sono_aperture_choose(a, f_number).f_number;
    if (is_current(b, format, layers, f_number, y_m))
        return SONO_OK;
    view_refracted_delays_clear(b);
    sono_aperture aperture = {.f_number = a->probe.has_normals ? f_number : 0,
                              .transmit_weights = true};
    SONO_TRY(sono_layers_choose(&b->layers, layers, a, err));
    SONO_TRY(sono_legs_create(&b->legs, a, &aperture, err));
    SONO_TRY(sono_refraction_create(&b->refraction, &b->legs, &b->layers, a, y_m, y_m, err));
    b->format = view_format_hold(format);
    b->json = cJSON_Duplicate(layers, true);
    b->f_number = f_number;
    b->y_m = y_m;
    return SONO_OK;
}

void view_refracted_delays_clear(view_refracted_delays *b)
{
    view_format_release(&b->format);
    cJSON_Delete(b->json);
    sono_refraction_destroy(&b->refraction);
    sono_legs_destroy(&b->legs);
    sono_layers_destroy(&b->layers);
    *b = (view_refracted_delays){0};
}
