/* upload and download: the copies between host and GPU. On a CPU they copy nothing. */
#include "pipeline/stage.h"

typedef struct {
    size_t transmits_per_stream;
} transfer;

static const sono_option options[] = {
    {SONO_OPTION(transfer, transmits_per_stream), .min = 1, .max = 65536,
     .help = "a frame travels in groups of this many, each on its own stream; default the "
             "planner's choice"},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    const transfer *t = state;
    (void)in, (void)out, (void)err;
    if (t->transmits_per_stream)
        sono_stage_request_groups(stage, t->transmits_per_stream);
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const sono_frames *in = &work->in, *out = &work->out;
    (void)stage, (void)state;
    for (size_t i = 0; i < in->format->n_fields; i++)
        if (in->fields[i])
            SONO_TRY(sono_gpu_copy(out->fields[i], in->fields[i],
                                   in->n_frames * sono_field_bytes(&in->format->fields[i]),
                                   work->stream, err));
    return sono_gpu_copy(sono_work_data(work, out), sono_work_data(work, in),
                         sono_work_size(work) * sono_dtype_bytes(in->format->dtype), work->stream,
                         err);
}

#define TRANSFER                                                                                   \
    .state_bytes = sizeof(transfer), .options = options, .takes_groups = true,                     \
    .configure = configure, .process = process

const sono_stage_class sono_stage_upload = {
    .name = "upload",
    .help = "Copy to the GPU. The planner adds it; name one to tune it",
    .placement = SONO_TO_DEVICE,
    TRANSFER,
};

const sono_stage_class sono_stage_download = {
    .name = "download",
    .help = "Copy from the GPU. The planner adds it; name one to tune it",
    .placement = SONO_TO_HOST,
    TRANSFER,
};
