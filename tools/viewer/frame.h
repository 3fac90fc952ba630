/* The viewer's own copies of frames, shared read-only between pages. */
#ifndef SONO_TOOLS_VIEWER_FRAME_H
#define SONO_TOOLS_VIEWER_FRAME_H

#include <stdatomic.h>

#include "base/json.h"
#include "model/format.h"

typedef struct {
    atomic_size_t n_holders;
    char *stage_name;
    sono_format format;
    sono_acquisition *acquisition;
    sono_error no_legs; /* why it has no delay curves, if its status says so */
} view_format;

typedef struct {
    atomic_size_t n_holders;
    view_format *format;
    sono_stamp stamp;
    double level; /* that 0 dB stands for; NAN if there is none */
    double made_s;
    size_t bytes; /* of a table, those of its counted rows alone */
    uint64_t n_overflowed;
    const void *data;
} view_frame;

/* From what sono_format_describe gives, for a frame of this many bytes. Release *out, after a
 * failure too. */
sono_status view_format_create(view_format **out, const char *stage_name, const cJSON *description,
                               size_t bytes, sono_error *err);
view_format *view_format_hold(view_format *format);
void view_format_release(view_format **format);

/* Refuses a count of bytes that no frame of this format has. */
sono_status view_format_check_bytes(const sono_format *f, size_t bytes, sono_error *err);

/* Copies the model and its data. */
sono_status view_frame_create(view_frame **out, const view_frame *model, sono_error *err);
view_frame *view_frame_hold(view_frame *frame);
void view_frame_release(view_frame **frame);

/* Of every frame that is held. */
size_t view_frames_bytes(void);

#endif
