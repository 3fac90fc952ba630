/* Arrays of any strides, on the host or a device. */
#ifndef SONO_BASE_ARRAY_H
#define SONO_BASE_ARRAY_H

#include "base/dtype.h"
#include "base/threads.h"

/* Refuses an array whose description is invalid, or whose size would overflow. */
sono_status sono_array_check(const sono_array *a, sono_error *err);

size_t sono_array_bytes(const sono_array *a);

/* Returns the same array with explicit strides. */
sono_array sono_array_strided(const sono_array *a);

/* Returns a packed host array at `data`, with a's dtype and shape. */
sono_array sono_array_packed(const sono_array *a, void *data);

/* Returns n entries of the first axis, starting at `first`. */
sono_array sono_array_rows(const sono_array *a, size_t first, size_t n);

/* These take frames of [transmit][channel][sample] with one or two leading axes that count them.
 * The second returns frames with a single leading axis. It starts at `first`, and takes as many as
 * are evenly spaced in memory, up to n. */
size_t sono_array_count_frames(const sono_array *frames);
sono_array sono_array_frames(const sono_array *frames, size_t first, size_t n);

/* Whether its values follow each other in C order, with complex ones interleaved. */
bool sono_array_is_packed(const sono_array *a);

bool sono_array_is_like(const sono_array *a, const sono_array *b); /* in dtype and shape */

/* Writes a description such as "int16 [96, 96, 4096]", and returns text. */
enum { SONO_ARRAY_TEXT = 160 };
char *sono_array_text(char text[SONO_ARRAY_TEXT], const sono_array *a);

/* Copies between two host arrays of the same dtype and shape. */
void sono_array_move(const sono_array *to, const sono_array *from, sono_threads *threads);

/* The same for arrays that may be on the host or a device. */
sono_status sono_array_transfer(const sono_array *to, const sono_array *from, sono_threads *threads,
                                sono_error *err);

#endif
