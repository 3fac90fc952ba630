#include "base/cuda/unlocked.h"

#include <pthread.h>

#include "base/os/aligned.h"

/* It lies ahead of the memory that the caller gets, which keeps its alignment. */
typedef struct header {
    _Alignas(256) struct header *next;
    size_t bytes;
} header;

static _Atomic(header *) first;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *sono_unlocked_create(size_t bytes)
{
    header *block = sono_aligned_allocate(sizeof *block, sizeof *block + bytes);
    if (!block)
        return NULL;
    pthread_mutex_lock(&lock);
    *block = (header){first, bytes};
    first = block;
    pthread_mutex_unlock(&lock);
    return block + 1;
}

bool sono_unlocked_destroy(void *memory)
{
    header *before = NULL;
    pthread_mutex_lock(&lock);
    header *block = first;
    for (; block && block + 1 != memory; block = block->next)
        before = block;
    if (block && before)
        before->next = block->next;
    else if (block)
        first = block->next;
    pthread_mutex_unlock(&lock);
    if (!block)
        return false;
    sono_aligned_free(block);
    return true;
}

bool sono_unlocked_holds(const void *address)
{
    if (!first)
        return false;
    pthread_mutex_lock(&lock);
    const header *block = first;
    while (block && (uintptr_t)address - (uintptr_t)(block + 1) >= block->bytes)
        block = block->next;
    pthread_mutex_unlock(&lock);
    return block;
}
