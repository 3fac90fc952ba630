/* The legs of a delay curve. Through layers they take a while to make, so a page keeps its last. */
#ifndef SONO_TOOLS_VIEWER_REFRACTED_DELAYS_H
#define SONO_TOOLS_VIEWER_REFRACTED_DELAYS_H

#include "model/refraction/refraction.h"
#include "tools/viewer/frame.h"

/* It starts zeroed. */
typedef struct {
    view_format *format;
    cJSON *json;
    double f_number, y_m;

    sono_layers layers;
    sono_legs legs;
    sono_refraction *refraction;
} view_refracted_delays;

/* Makes delays->legs those of the format's acquisition, for points at this y. `layers` may be
 * NULL. */
sono_status view_refracted_delays_update(view_refracted_delays *delays, view_format *format,
                                         const cJSON *layers, double f_number, double y_m,
                                         sono_error *err);
void view_refracted_delays_clear(view_refracted_delays *delays);

#endif
