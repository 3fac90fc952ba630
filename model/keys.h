/* The option tables of the objects that stages share, for their help and schema. */
#ifndef SONO_MODEL_KEYS_H
#define SONO_MODEL_KEYS_H

#include "base/options.h"

extern const sono_option sono_acquisition_options[], sono_grid_options[];

/* Limits, well above real use. */
#define SONO_MAX_ELEMENTS 65536
#define SONO_MAX_TRANSMITS 65536
#define SONO_MAX_TRACES (1 << 26)
#define SONO_MAX_SAMPLES (1 << 24)
#define SONO_MAX_AXIS (1 << 20)
#define SONO_MAX_PIXELS INT32_MAX
#define SONO_MAX_DISTANCE_M 1000

/* Rows for the table of a stage whose state has a `const cJSON *acquisition`. */
#define SONO_ACQUISITION_OPTION(owner)                                                             \
    SONO_OPTION(owner, acquisition), .json_types = "object", .members = sono_acquisition_options

#endif
