#include "base/cuda/large_pages.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/gpu.h"
#include "base/os/memory.h"

static const size_t least_bytes = 4 << 20;

typedef struct block {
    struct block *next;
    void *pages;
    size_t bytes;
} block;

static block *first;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void free_block(block *b)
{
    if (b->pages)
        sono_pages_free(b->pages, b->bytes);
    free(b);
}

void *sono_large_pages_create(size_t bytes)
{
    sono_error ignored;
    block *b = bytes < least_bytes ? NULL : malloc(sizeof *b);
    if (!b)
        return NULL;
    void *pages = sono_pages_allocate_for_device(bytes);
    *b = (block){.pages = pages, .bytes = bytes};
    if (!pages || sono_gpu_lock(pages, bytes, &ignored) != SONO_OK) {
        free_block(b);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    b->next = first;
    first = b;
    pthread_mutex_unlock(&lock);
    return pages;
}

bool sono_large_pages_destroy(void *memory)
{
    pthread_mutex_lock(&lock);
    block **link = &first;
    while (*link && (*link)->pages != memory)
        link = &(*link)->next;
    block *b = *link;
    if (b)
        *link = b->next;
    pthread_mutex_unlock(&lock);
    if (!b)
        return false;
    sono_gpu_unlock(memory);
    free_block(b);
    return true;
}
