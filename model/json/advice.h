/* What to tell a user whose acquisition is incomplete, or does not fit the frames. */
#ifndef SONO_MODEL_JSON_ADVICE_H
#define SONO_MODEL_JSON_ADVICE_H

#include "base/json.h"
#include "model/format.h"

/* Fails because the acquisition lacks `key`. The message also names every other key that imaging
 * needs and `json` lacks, with a snippet that holds them all. */
void sono_acquisition_set_missing(sono_error *err, const cJSON *json, const char *key,
                                  bool is_complex);
#define sono_acquisition_missing(err, json, key, is_complex)                                       \
    (sono_acquisition_set_missing(err, json, key, is_complex), SONO_ERR_INPUT)

/* For an acquisition that was refused for frames of this format. If it fits them with their axes in
 * another order, the error ends with those `axes` in place of its own advice. */
void sono_acquisition_suggest_axes(sono_error *err, const cJSON *json, const sono_format *format);

#endif
