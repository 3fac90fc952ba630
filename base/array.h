/* Arrays in any order of memory. */
#ifndef SONO_BASE_ARRAY_H
#define SONO_BASE_ARRAY_H

#include "base/dtype.h"
#include "base/threads.h"

/* Refuses one that a program cannot have meant, or that is too large to count. */
sono_status sono_array_check(const sono_array *a, sono_error *err);

size_t sono_array_bytes(const sono_array *a);

/* The same array with its strides spelled out. */
sono_array sono_array_strided(const sono_array *a);

/* A packed array on the host with its dtype and shape. */
sono_array sono_array_packed(const sono_array *a, void *data);

/* n entries of the first axis. */
sono_array sono_array_rows(const sono_array *a, size_t first, size_t n);

/* For frames of [transmit][channel][sample] behind one or two axes that count them. The second
 * gives them behind one: from `first` on, at most n, and as many as lie evenly spaced. */
size_t sono_array_count_frames(const sono_array *frames);
sono_array sono_array_frames(const sono_array *frames, size_t first, size_t n);

bool sono_array_is_like(const sono_array *a, const sono_array *b); /* in dtype and shape */

/* For people: "int16 [96, 96, 4096]". Returns text. */
enum { SONO_ARRAY_TEXT = 160 };
char *sono_array_text(char text[SONO_ARRAY_TEXT], const sono_array *a);

/* Between like arrays on the host. */
void sono_array_move(const sono_array *to, const sono_array *from, sono_threads *threads);

/* Between like arrays anywhere. */
sono_status sono_array_transfer(const sono_array *to, const sono_array *from, sono_threads *threads,
                                sono_error *err);

#endif
