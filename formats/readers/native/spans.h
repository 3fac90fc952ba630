/* The runs of frames of equal format in a file of ours and its parts. Errors name no file. */
#ifndef SONO_FORMATS_READERS_NATIVE_SPANS_H
#define SONO_FORMATS_READERS_NATIVE_SPANS_H

#include "formats/containers/store.h"
#include "model/format.h"

typedef struct {
    size_t first_frame;
    sono_format format; /* it borrows any points, and its acquisition is NULL */

    /* As in formats/recorder/differences.h. Spans of one part share a description, which the first
     * owns. */
    struct cJSON *description, *differences;
} sono_span;

/* Starts zeroed. */
typedef struct {
    sono_span *list;
    size_t count;
} sono_spans;

/* Adds those of a part, which holds these frames of the stream. Every format must be able to follow
 * `first`, whose points outlive the spans. */
sono_status sono_spans_add_part(sono_spans *spans, sono_store *part, sono_slice frames,
                                const sono_format *first, sono_error *err);
void sono_spans_free(sono_spans *spans);

/* The span that holds a frame, and the frame after its last: SIZE_MAX for the last span. With no
 * spans, every frame is in span 0. */
size_t sono_spans_find(const sono_spans *spans, size_t frame, size_t *end);

/* The caller deletes it; NULL if memory ran out. */
struct cJSON *sono_span_acquisition(const sono_span *span);

#endif
