/* What to tell a user whose acquisition is incomplete. Each message names every key that an image
 * needs and the acquisition lacks, at any depth, and ends with a snippet that holds them all. */
#ifndef SONO_MODEL_JSON_ADVICE_H
#define SONO_MODEL_JSON_ADVICE_H

#include "base/json.h"

/* Fails because the acquisition lacks `key`. */
void sono_acquisition_set_missing(sono_error *err, const cJSON *json, const char *key,
                                  bool is_complex);
#define sono_acquisition_missing(err, json, key, is_complex)                                       \
    (sono_acquisition_set_missing(err, json, key, is_complex), SONO_ERR_INPUT)

/* Fails if `probe` or `transmits` is there but lacks a key. */
sono_status sono_acquisition_check_members(const cJSON *json, bool is_complex, sono_error *err);

/* For a graph that measures velocities. Fails if the frame rate is missing along with other keys.
 * If it is the only one, timestamps may still supply it. */
sono_status sono_acquisition_check_for_velocity(const cJSON *json, bool is_complex,
                                                sono_error *err);

/* For an error that comes before the frames are known. If the acquisition, which may be NULL, is
 * incomplete, this adds what it lacks to the message. */
void sono_acquisition_add_missing(sono_error *err, const cJSON *json);

#endif
