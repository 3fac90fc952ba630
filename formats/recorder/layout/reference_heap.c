/* A global heap collection that is written with all its objects, each a null reference. Filling one
 * in changes nothing that a reader of an earlier snapshot follows. */
#include "formats/recorder/layout/reference_heap.h"

#include "formats/recorder/layout/encoding.h"

enum { HEADER_BYTES = 16, SIZE_AT = 8 }; /* of a collection, and of an object */
enum { ADDRESS_BYTES = 8, OBJECT_BYTES = HEADER_BYTES + ADDRESS_BYTES };
enum { N_OBJECTS = (SONO_REFERENCE_HEAP_BYTES - HEADER_BYTES) / OBJECT_BYTES };

_Static_assert(HEADER_BYTES + N_OBJECTS * OBJECT_BYTES == SONO_REFERENCE_HEAP_BYTES,
               "no free space is left to describe");

bool sono_reference_heap_is_full(const sono_reference_heap *heap)
{
    return !heap->address || heap->n_used == N_OBJECTS;
}

static int write_empty(int fd, size_t address)
{
    unsigned char image[SONO_REFERENCE_HEAP_BYTES] = "GCOL\1";
    sono_encode(image + SIZE_AT, sizeof image, 8);
    for (size_t i = 0; i < N_OBJECTS; i++) {
        unsigned char *object = image + HEADER_BYTES + i * OBJECT_BYTES;
        sono_encode(object, i + 1, 2);
        sono_encode(object + SIZE_AT, ADDRESS_BYTES, 8);
    }
    return sono_disk_write(fd, image, sizeof image, address);
}

int sono_reference_heap_add(sono_reference_heap *heap, int fd, size_t new_at, size_t target)
{
    int errnum = new_at ? write_empty(fd, new_at) : 0;
    if (new_at)
        *heap = (sono_reference_heap){.address = new_at};
    size_t at = heap->address + HEADER_BYTES + heap->n_used++ * OBJECT_BYTES + HEADER_BYTES;
    return errnum ? errnum : sono_write_encoded(fd, target, ADDRESS_BYTES, at);
}
