/* Numbers that a config leaves in a file: {"path": FILE, "variable": NAME} in place of a list. */
#ifndef SONO_STAGES_STORED_VALUES_H
#define SONO_STAGES_STORED_VALUES_H

#include "pipeline/stage.h"

typedef struct {
    sono_stage *stage;      /* in its configure; or NULL outside a graph, and then... */
    sono_list_reader *read; /* ...this reads the files */
    const char *own_path;   /* resolved; it stands in for an absent "path", and may be NULL */
} sono_value_files;

/* The array as a config would list it, for the caller to delete. Errors name `key`. */
sono_status sono_read_stored_values(cJSON **out, const sono_value_files *files, const cJSON *json,
                                    const char *key, sono_error *err);

/* A copy of an acquisition, which may be NULL, with every such value read. The caller deletes it,
 * after a failure too. */
sono_status sono_read_stored_acquisition(cJSON **out, const sono_value_files *files,
                                         const cJSON *acquisition, sono_error *err);

#endif
