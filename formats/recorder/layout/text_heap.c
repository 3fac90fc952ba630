/* Global heap collections, as the HDF5 file format specification lays them out: a header, objects
 * numbered from 1, and then object 0, which is the free space. */
#include "formats/recorder/layout/text_heap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/recorder/layout/encoding.h"

enum { HEADER_BYTES = 16, SIZE_AT = 8 }; /* of a collection, and of an object */
enum { COLLECTION_BYTES = 4096, PAGE_BYTES = 4096 };
enum { REFERENCE_ADDRESS_AT = 4, REFERENCE_INDEX_AT = 12 };

static size_t object_bytes(size_t length) { return HEADER_BYTES + sono_round_up(length, 8); }

/* With the header of the free space that follows them. */
static size_t count_bytes(const sono_note *note)
{
    size_t bytes = HEADER_BYTES;
    for (size_t i = 0; i < note->n_texts; i++)
        bytes += object_bytes(strlen(note->texts[i]));
    return bytes;
}

/* A power cut may keep any of a write's pages and lose the rest, so texts are only added to a
 * collection within one page. */
size_t sono_text_heap_bytes_needed(const sono_text_heap *heap, const sono_note *note)
{
    size_t bytes = count_bytes(note);
    if (heap->free_at + bytes <= heap->end && heap->free_at % PAGE_BYTES + bytes <= PAGE_BYTES)
        return 0;
    return SONO_MAX(HEADER_BYTES + bytes, (size_t)COLLECTION_BYTES);
}

static int start_collection(sono_text_heap *heap, int fd, size_t address, size_t bytes)
{
    unsigned char header[HEADER_BYTES] = "GCOL\1";
    sono_encode(header + SIZE_AT, bytes, 8);
    *heap = (sono_text_heap){address, address + HEADER_BYTES, address + bytes, 0};
    return sono_disk_write(fd, header, sizeof header, address);
}

static void encode_objects(unsigned char *to, unsigned char *reference, sono_text_heap *heap,
                           const sono_note *note)
{
    for (size_t i = 0; i < note->n_texts; i++, reference += SONO_TEXT_REFERENCE_BYTES) {
        size_t length = strlen(note->texts[i]);
        sono_encode(to, ++heap->n_texts, 2);
        sono_encode(to + SIZE_AT, length, 8);
        memcpy(to + HEADER_BYTES, note->texts[i], length);
        sono_encode(reference, length, 4);
        sono_encode(reference + REFERENCE_ADDRESS_AT, heap->address, 8);
        sono_encode(reference + REFERENCE_INDEX_AT, heap->n_texts, 4);
        to += object_bytes(length);
        heap->free_at += object_bytes(length);
    }
    sono_encode(to + SIZE_AT, heap->end - heap->free_at, 8);
}

int sono_text_heap_add(unsigned char *references, sono_text_heap *heap, const sono_note *note,
                       int fd, size_t free_at)
{
    size_t bytes = count_bytes(note), free_bytes = sono_text_heap_bytes_needed(heap, note);
    unsigned char *objects = calloc(bytes, 1);
    if (!objects)
        return ENOMEM;
    int errnum = free_bytes ? start_collection(heap, fd, free_at, free_bytes) : 0;
    size_t at = heap->free_at;
    encode_objects(objects, references, heap, note);
    /* All of it is free space until the first header is replaced. */
    if (!errnum)
        errnum =
            sono_disk_write(fd, objects + HEADER_BYTES, bytes - HEADER_BYTES, at + HEADER_BYTES);
    if (!errnum)
        errnum = sono_disk_write(fd, objects, HEADER_BYTES, at);
    free(objects);
    return errnum;
}
