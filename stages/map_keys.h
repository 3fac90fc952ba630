/* A stage's sound_speed_map: its keys, and the map that they give. */
#ifndef SONO_STAGES_MAP_KEYS_H
#define SONO_STAGES_MAP_KEYS_H

#include "model/map/speed_map.h"
#include "pipeline/stage.h"

extern const sono_option sono_speed_map_options[];

/* A member that is null counts as absent, and an object with no others stands for no map. That is
 * how a live change takes either away. */
bool sono_speed_map_is_given(const cJSON *json);

/* In configure. Errors name the key and any file. Destroy it after a failure too. */
sono_status sono_speed_map_load(sono_speed_map *out, sono_stage *stage, const cJSON *json,
                                sono_error *err);

/* Puts the key, and the file if there is one, in front of an error. Returns its status. */
sono_status sono_speed_map_blame(const cJSON *json, sono_error *err);

#endif
