/* Builds JSON with one check at the end. If a value cannot be added for lack of memory, the object
 * or list that it was for is marked as spoiled, and cJSON prints no tree with a spoiled part. `to`
 * may be NULL from a failed allocation. If the key is NULL, `to` must be a list. */
#ifndef SONO_BASE_JSON_BUILD_H
#define SONO_BASE_JSON_BUILD_H

#include "base/json.h"

/* Takes ownership of value, which may be NULL too. Returns it if it was added, and otherwise
 * NULL. */
cJSON *sono_json_add(cJSON *to, const char *key, cJSON *value);

cJSON *sono_json_add_object(cJSON *to, const char *key);
cJSON *sono_json_add_list(cJSON *to, const char *key);
void sono_json_add_number(cJSON *to, const char *key, double value);
void sono_json_add_flag(cJSON *to, const char *key, bool value);

/* Adds nothing for a NULL text. */
void sono_json_add_text(cJSON *to, const char *key, const char *text);

/* Fails for NULL, or a tree with a spoiled part. */
sono_status sono_json_check_built(const cJSON *json, sono_error *err);

/* Returns the tree if no part is spoiled. Otherwise it deletes the tree and returns NULL. */
cJSON *sono_json_if_built(cJSON *json);

#endif
