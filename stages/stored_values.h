/* Numbers that a config leaves in a file: {"path": FILE, "variable": NAME} in place of a list. */
#ifndef SONO_STAGES_STORED_VALUES_H
#define SONO_STAGES_STORED_VALUES_H

#include "pipeline/stage.h"

/* Whether a value of a config has that form. */
bool sono_names_stored_values(const cJSON *json);

/* In configure: the array as a config would list it, for the caller to delete. `own_path` is
 * resolved, and stands in for an absent "path"; it may be NULL. Errors name `key`. */
sono_status sono_read_stored_values(cJSON **out, sono_stage *stage, const cJSON *json,
                                    const char *own_path, const char *key, sono_error *err);

/* A copy of an acquisition, which may be NULL, with every such value read. The caller deletes it,
 * after a failure too. */
sono_status sono_read_stored_acquisition(cJSON **out, sono_stage *stage, const cJSON *acquisition,
                                         const char *own_path, sono_error *err);

#endif
