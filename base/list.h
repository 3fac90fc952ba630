/* Plain C arrays: growing one, and sorting one. */
#ifndef SONO_BASE_LIST_H
#define SONO_BASE_LIST_H

#include "base/common.h"

/* Appends a zeroed item and returns it. The list must start as NULL with a count of 0, and grow
 * only by this call. It may move, and the caller frees it. If memory runs out, this returns NULL
 * and changes nothing. */
#define SONO_LIST_EXTEND(list, count) sono_list_extend(&(list), &(count), sizeof *(list))
void *sono_list_extend(void *list_at, size_t *count, size_t item_bytes);

/* Sorts in rising order. No value may be NaN. */
void sono_sort_doubles(double *values, size_t n);

#endif
