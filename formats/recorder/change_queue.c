#include "formats/recorder/change_queue.h"

#include <stdlib.h>
#include <string.h>

sono_status sono_change_queue_add(sono_change_queue *queue, uint64_t sequence, const char *key,
                                  const char *value, sono_error *err)
{
    size_t key_bytes = strlen(key) + 1, value_bytes = strlen(value) + 1;
    if (key_bytes + value_bytes > SONO_NOTE_MAX_TEXT_BYTES)
        return sono_refuse(err, key, "a change has at most %d bytes", SONO_NOTE_MAX_TEXT_BYTES);
    sono_queued_change *change = malloc(sizeof *change + key_bytes + value_bytes);
    if (!change)
        return sono_fail_memory(err);
    change->next = NULL;
    change->note = (sono_note){sequence, 2, {change->text, change->text + key_bytes}};
    memcpy(change->text, key, key_bytes);
    memcpy(change->text + key_bytes, value, value_bytes);
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = change;
    queue->newest = change;
    return SONO_OK;
}

void sono_change_queue_drop(sono_change_queue *queue)
{
    sono_queued_change *oldest = queue->oldest;
    queue->oldest = oldest->next;
    free(oldest);
}
