#include "tools/viewer/refracted_delays.h"

#include "model/refraction/wedge.h"

static bool is_current(const view_refracted_delays *delays, const view_format *format,
                       const cJSON *layers, double f_number, double y_m)
{
    /* Any y but that of a row of elements takes the contours of a volume, which serve them all. */
    return delays->format == format && delays->f_number == f_number &&
           (delays->y_m == y_m || !delays->refraction ||
            delays->refraction->medium.n_drifts != 1) &&
           (layers ? sono_json_equal(delays->json, layers) : !delays->json);
}

sono_status view_refracted_delays_update(view_refracted_delays *delays, view_format *format,
                                         const cJSON *layers, double f_number, double y_m,
                                         sono_error *err)
{
    const sono_acquisition *a = format->acquisition;
    f_number = sono_aperture_choose(a, f_number).f_number;
    if (is_current(delays, format, layers, f_number, y_m))
        return SONO_OK;
    view_refracted_delays_clear(delays);
    sono_aperture aperture = {.f_number = a->probe.has_normals ? f_number : 0,
                              .transmit_weights = true};
    SONO_TRY(sono_layers_choose(&delays->layers, layers, a, err));
    SONO_TRY(sono_legs_create(&delays->legs, a, &aperture, err));
    SONO_TRY(sono_refraction_create(&delays->refraction, &delays->legs, &delays->layers, a, y_m,
                                    y_m, err));
    delays->format = view_format_hold(format);
    delays->json = cJSON_Duplicate(layers, true);
    delays->f_number = f_number;
    delays->y_m = y_m;
    return SONO_OK;
}

void view_refracted_delays_clear(view_refracted_delays *delays)
{
    view_format_release(&delays->format);
    cJSON_Delete(delays->json);
    sono_refraction_destroy(&delays->refraction);
    sono_legs_destroy(&delays->legs);
    sono_layers_destroy(&delays->layers);
    *delays = (view_refracted_delays){0};
}
