/* Commercial probes by name. */
#ifndef SONO_MODEL_JSON_PROBE_NAMES_H
#define SONO_MODEL_JSON_PROBE_NAMES_H

#include "base/json.h"

/* If an acquisition's `probe` is a name, or has one, puts that probe's geometry in its place. Keys
 * beside the name stay as they are. The probe's centre frequency is added
 * unless the acquisition has one. */
sono_status sono_probe_expand_name(cJSON *acquisition, sono_error *err);

#endif
