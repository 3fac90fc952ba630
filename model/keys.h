/* The option tables of the objects that stages share, for their help and schema. */
#ifndef SONO_MODEL_KEYS_H
#define SONO_MODEL_KEYS_H

#include "base/options.h"
#include "model/grid.h"

extern const sono_option sono_acquisition_options[], sono_probe_options[], sono_transmit_options[],
    sono_grid_options[], sono_layer_options[], sono_wedge_options[], sono_field_options[];

/* These convert a point from and to a JSON list, [x, y, z]. */
sono_status sono_point_parse(sono_point *out, const cJSON *json, double limit_m, const char *key,
                             sono_error *err);
cJSON *sono_point_describe(sono_point p);

/* Limits, well above real use. */
#define SONO_MAX_ELEMENTS 65536
#define SONO_MAX_TRANSMITS 65536
#define SONO_MAX_TRACES (1 << 26)
#define SONO_MAX_SAMPLES (1 << 24)
#define SONO_MAX_AXIS (1 << 20)
#define SONO_MAX_PIXELS INT32_MAX
#define SONO_MAX_VALUES ((size_t)1 << 48) /* in a frame */
#define SONO_MAX_ROWS (1 << 24)
#define SONO_MAX_DISTANCE_M 1000

/* Rows for the table of a stage whose state has a `const cJSON *acquisition`. */
#define SONO_ACQUISITION_OPTION(owner)                                                             \
    SONO_OPTION(owner, acquisition), .gives = SONO_GIVES_ACQUISITION, .json_types = "object",      \
                                     .members = sono_acquisition_options

#endif
