/* push: frames from the calling program. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "stages/incoming.h"
#include "stages/list.h"
#include "stages/source.h"

typedef struct {
    const cJSON *acquisition, *shape, *axes;
    int dtype;

    const sono_array *first; /* between preview and configure */
    sono_incoming incoming;
    sono_acquisition *parsed;
    uint64_t next_sequence;
    bool warned;
} push;

static const sono_option options[] = {
    {SONO_ACQUISITION_OPTION(push), .required = true, .help = "how the frames were taken"},
    {SONO_DTYPE_OPTION(push)},
    {SONO_SHAPE_OPTION(push)},
    {SONO_AXES_OPTION(push)},
    {0},
};

static void preview(void *state, const sono_array *frame) { ((push *)state)->first = frame; }

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    push *p = state;
    (void)stage, (void)in;
    for (int i = 0; p->first && p->dtype < 0 && sono_dtype_names[i]; i++)
        if (strcmp(sono_dtype_names[i], sono_dtype_name(p->first->dtype)) == 0)
            p->dtype = i;
    sono_dtype dtype;
    if (p->first && !p->shape && sono_dtype_from_name(&dtype, sono_dtype_names[p->dtype]))
        SONO_TRY(sono_incoming_init(&p->incoming, dtype, &p->first->layout, p->axes, err));
    else
        SONO_TRY(sono_incoming_parse(&p->incoming, p->dtype, p->shape, p->axes, err));
    *out = p->incoming.format;
    return sono_format_attach(&p->parsed, out, p->acquisition, err);
}

static const char *array_text(char *text, size_t size, sono_dtype dtype, const sono_layout *layout)
{
    size_t at = (size_t)snprintf(text, size, "%s [", sono_dtype_name(dtype));
    for (size_t i = 0; i < SONO_MIN(layout->rank, (size_t)SONO_MAX_RANK); i++)
        at += (size_t)snprintf(text + at, size - at, "%s%zu", i ? ", " : "", layout->shape[i]);
    snprintf(text + at, size - at, "]");
    return text;
}

static sono_status accept_frame(sono_stage *stage, void *state, const sono_array *frame,
                                sono_error *err)
{
    push *p = state;
    const sono_layout *layout = &p->incoming.layout;
    if (frame->dtype != p->incoming.dtype || frame->layout.rank != layout->rank ||
        memcmp(frame->layout.shape, layout->shape, layout->rank * sizeof *layout->shape) != 0) {
        char want[128], got[128];
        return sono_refuse(err, frame->dtype != p->incoming.dtype ? "dtype" : "shape",
                           "need %s, got %s",
                           array_text(want, sizeof want, p->incoming.dtype, layout),
                           array_text(got, sizeof got, frame->dtype, &frame->layout));
    }
    sono_frames *frames = sono_stage_take(stage);
    if (!frames)
        return sono_refuse(err, NULL, "the graph takes no more frames");
    double begin_s = sono_now_s();
    sono_incoming_copy(&p->incoming, frames->data, frame->data, frames->format->n_transmits,
                       sono_stage_threads(stage));
    frames->stamps[0] = sono_source_stamp(frames->format, p->next_sequence);
    sono_stage_count_busy(stage, begin_s, p->next_sequence);
    SONO_TRY(sono_source_send_checked(stage, frames, &p->warned, err));
    p->next_sequence++;
    return SONO_OK;
}

static void release(void *state) { sono_acquisition_destroy(&((push *)state)->parsed); }

const sono_stage_class sono_stage_push = {
    .name = "push",
    .help =
        "Frames from a program that calls the library; dtype and shape default to the first one's",
    .state_bytes = sizeof(push),
    .options = options,
    .role = SONO_SOURCE,
    .preview = preview,
    .configure = configure,
    .accept = accept_frame,
    .release = release,
};
