/* Where a table keeps its texts, which HDF5 reads as strings of variable length. It only ever gains
 * texts, and is valid between any two of its writes. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_TEXT_HEAP_H
#define SONO_FORMATS_RECORDER_LAYOUT_TEXT_HEAP_H

#include "base/common.h"

enum { SONO_NOTE_MAX_TEXTS = 2, SONO_TEXT_REFERENCE_BYTES = 16 };
enum { SONO_NOTE_MAX_TEXT_BYTES = 1 << 28 };

/* A row of a table. */
typedef struct {
    uint64_t number;
    size_t n_texts;
    const char *texts[SONO_NOTE_MAX_TEXTS];
} sono_note;

/* Its last collection. Starts zeroed. */
typedef struct {
    size_t address, free_at, end, n_texts;
} sono_text_heap;

/* The bytes that a note's texts need for a new collection; usually none. */
size_t sono_text_heap_bytes_needed(const sono_text_heap *heap, const sono_note *note);

/* Stores the texts, putting any new collection at `free_at`, and gives a reference to each. Returns
 * 0 or an errno value. */
int sono_text_heap_add(unsigned char *references, sono_text_heap *heap, const sono_note *note,
                       int fd, size_t free_at);

#endif
