/* How one format differs from another. A flat description has "acquisition.t0_s" and the like in
 * place of "acquisition". Differences are members that replace its own whole; null removes one. */
#ifndef SONO_FORMATS_RECORDER_DIFFERENCES_H
#define SONO_FORMATS_RECORDER_DIFFERENCES_H

#include "base/json.h"
#include "model/format.h"

/* The caller deletes what each of these gives, which is NULL if memory ran out. */

/* Takes the description, which may be NULL. */
cJSON *sono_description_flatten(cJSON *description);

/* The two halves of a flat description. The first borrows its values. */
cJSON *sono_description_less_acquisition(const cJSON *flat);
cJSON *sono_description_acquisition(const cJSON *flat);

cJSON *sono_differences_find(const cJSON *from, const cJSON *to);

/* Borrows its values from both. The differences may be NULL. */
cJSON *sono_differences_apply(const cJSON *flat, const cJSON *differences);

/* Refuses a format whose frames cannot follow those of `first` in one file. */
sono_status sono_differences_check(const sono_format *first, const sono_format *next,
                                   sono_error *err);

#endif
