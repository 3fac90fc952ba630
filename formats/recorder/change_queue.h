/* Live changes on their way to a file. */
#ifndef SONO_FORMATS_RECORDER_CHANGE_QUEUE_H
#define SONO_FORMATS_RECORDER_CHANGE_QUEUE_H

#include "base/error.h"
#include "formats/recorder/layout/text_heap.h"

typedef struct sono_queued_change {
    struct sono_queued_change *next;
    sono_note note; /* the sequence number, the key and the value */
    char text[];
} sono_queued_change;

/* Starts zeroed. */
typedef struct {
    sono_queued_change *oldest, *newest;
} sono_change_queue;

sono_status sono_change_queue_add(sono_change_queue *queue, uint64_t sequence, const char *key,
                                  const char *value, sono_error *err);

/* Frees the oldest, which must exist. */
void sono_change_queue_drop(sono_change_queue *queue);

#endif
