/* Arrays whose names differ only in their numbers, as frame_1/shot_1 and frame_1/shot_2 do, joined
 * into one. Errors name no key. */
#ifndef SONO_FORMATS_CONTAINERS_NUMBERED_H
#define SONO_FORMATS_CONTAINERS_NUMBERED_H

#include "formats/containers/store.h"

enum { SONO_NUMBERED_NAME_BYTES = 256 };

/* The name with a * for each number. False if it is too long for that. */
bool sono_numbered_pattern(char out[SONO_NUMBERED_NAME_BYTES], const char *name);

/* "frame" or "transmit" if the word that ends at `number`, within `name`, means that; or NULL. */
const char *sono_numbered_axis(const char *name, const char *number);

/* Joins the arrays that match a pattern, in which * stands for a number, or that lie in a group
 * that does. Each number that varies gives an axis, in numeric order. *out stays NULL if none
 * matches. */
sono_status sono_numbered_open(sono_lazy_array **out, sono_store *store, const char *pattern,
                               sono_error *err);

#endif
