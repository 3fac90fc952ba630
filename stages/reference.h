/* For a stage's `reference` callback. */
#ifndef SONO_STAGES_REFERENCE_H
#define SONO_STAGES_REFERENCE_H

#include "pipeline/stage.h"

/* Where in the output frame a query's i-th value lies. */
static inline size_t sono_query_index(const sono_query *q, size_t i)
{
    return q->indices ? q->indices[i] : i;
}

/* Gives value `index` of the output frame. `out` starts as zero. */
typedef void sono_value_ref(double out[2], const void *context, const sono_frames *in,
                            size_t index);

/* Answers a query value by value, on the graph's threads. */
void sono_answer_each(sono_stage *stage, const sono_query *query, sono_value_ref *value,
                      const void *context);

/* Where value `index` of a frame is. */
static inline const void *sono_value_at(const sono_frames *frame, size_t index)
{
    return (const char *)frame->data + index * sono_dtype_bytes(frame->format->dtype);
}

#endif
