/* From a tap's message to a frame. */
#ifndef SONO_TOOLS_VIEWER_TAP_MESSAGE_H
#define SONO_TOOLS_VIEWER_TAP_MESSAGE_H

#include <zmq.h>

#include "tools/viewer/frame.h"

enum { VIEW_TAP_PARTS = 3 };

/* The last good message's format, which the next will most likely share. It starts zeroed. */
typedef struct {
    cJSON *description;
    view_format *format;
} view_tap_reader;

sono_status view_tap_read(view_frame **out, view_tap_reader *reader,
                          zmq_msg_t parts[VIEW_TAP_PARTS], sono_error *err);
void view_tap_reader_clear(view_tap_reader *reader);

#endif
