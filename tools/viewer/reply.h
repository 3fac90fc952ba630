/* A message to a page: arrays of float32, a JSON header, and the header's length as a uint32. The
 * header's "arrays" gives each one's [first, count]. */
#ifndef SONO_TOOLS_VIEWER_REPLY_H
#define SONO_TOOLS_VIEWER_REPLY_H

#include "base/json.h"

typedef struct {
    cJSON *header;
    char *bytes; /* kept from one message to the next */
    size_t n_bytes, capacity;
} view_reply;

/* Starts a message, and takes the header over. */
void view_reply_begin(view_reply *reply, cJSON *header);

/* *out is to be filled before the next array is added. */
sono_status view_reply_add_array(float **out, view_reply *reply, const char *name, size_t count,
                                 sono_error *err);
sono_status view_reply_end(view_reply *reply, sono_error *err);
void view_reply_destroy(view_reply *reply);

#endif
