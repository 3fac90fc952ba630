/* The part of a probe that an acquisition uses, across which a window is laid. */
#ifndef SONO_MODEL_SPAN_H
#define SONO_MODEL_SPAN_H

#include "model/acquisition.h"

typedef struct {
    sono_box box;           /* of the centres of the elements that hear, or that send alone */
    size_t outermost[2][2]; /* those elements with the [least, greatest] x, and then y */
    bool faces_down;        /* false for a ring or a deep bowl, which is taken to have no ends */
} sono_span;

sono_span sono_span_find(const sono_acquisition *a);

/* An element's weight in a window that lies across the whole span. */
double sono_span_weight(const sono_span *span, const sono_probe *probe, size_t element,
                        sono_window window);

/* Sets leg->ends to how far the span extends on each side of the element. */
void sono_span_set_ends(sono_leg *leg, const sono_span *span, const sono_probe *probe);

#endif
