/* Building a message piece by piece. */
#ifndef SONO_BASE_TEXT_APPEND_H
#define SONO_BASE_TEXT_APPEND_H

#include <stddef.h>

/* Adds to the end of `text`, and cuts off what does not fit in `size` bytes. */
void sono_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same for an array of char. */
#define SONO_APPEND(array, ...) sono_append(array, sizeof(array), __VA_ARGS__)

#endif
