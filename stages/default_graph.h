/* The stages that `replay`, `focus` and the bindings' one-call `beamform` put after a source. */
#ifndef SONO_STAGES_DEFAULT_GRAPH_H
#define SONO_STAGES_DEFAULT_GRAPH_H

#include "base/json.h"
#include "model/format.h"

/* Appends to a config's list of stages those that turn the source's frames into one image each.
 * For channel data they end in the stage "sum"; an image needs none. `beamform_keys` is an object
 * of the user's keys for the stage "das", or NULL. */
sono_status sono_add_imaging_stages(cJSON *stages, const sono_format *source,
                                    const cJSON *beamform_keys, sono_error *err);

#endif
