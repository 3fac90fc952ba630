#include "base/list.h"

#include <stdlib.h>
#include <string.h>

/* The capacity is always a power of two, so the count tells when the list is full. */
void *sono_list_extend(void *list_at, size_t *count, size_t item_bytes)
{
    char *list;
    memcpy(&list, list_at, sizeof list);
    if ((*count & (*count - 1)) == 0) {
        if (!(list = realloc(list, SONO_MAX(2 * *count, 1) * item_bytes)))
            return NULL;
        memcpy(list_at, &list, sizeof list);
    }
    return memset(list + (*count)++ * item_bytes, 0, item_bytes);
}

static int by_size(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void sono_sort_doubles(double *values, size_t n) { qsort(values, n, sizeof *values, by_size); }
