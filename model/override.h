/* What a file says of its acquisition, under what the user says. */
#ifndef SONO_MODEL_OVERRIDE_H
#define SONO_MODEL_OVERRIDE_H

#include "base/json.h"

/* `given` may be NULL; a null in it takes the file's key away. The caller deletes *out, after a
 * failure too. */
sono_status sono_acquisition_override(cJSON **out, const cJSON *from_file, const cJSON *given,
                                      sono_error *err);

#endif
