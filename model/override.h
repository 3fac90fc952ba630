/* Merges the user's acquisition over the one that a file states. */
#ifndef SONO_MODEL_OVERRIDE_H
#define SONO_MODEL_OVERRIDE_H

#include "base/json.h"

/* `given` may be NULL. A null value in it removes the file's key. The caller deletes *out, after a
 * failure too. */
sono_status sono_acquisition_override(cJSON **out, const cJSON *from_file, const cJSON *given,
                                      sono_error *err);

#endif
