/* The commands behind sonopipe.Pipeline. */
#include <math.h>

#include "gateway.h"

/* json, path, device, output, n_threads */
static sono_status open_pipeline(sono_mex_call *call, sono_error *err)
{
    const char *json, *path;
    sono_options options = {0};
    SONO_MEX_TRY(sono_mex_text(&json, call->in[0], err));
    SONO_MEX_TRY(sono_mex_text(&path, call->in[1], err));
    SONO_MEX_TRY(sono_mex_text(&options.device, call->in[2], err));
    SONO_MEX_TRY(sono_mex_text(&options.output, call->in[3], err));
    SONO_MEX_TRY(sono_mex_count(&options.n_threads, call->in[4], "n_threads", err));
    sono_pipeline *p;
    SONO_MEX_TRY(path ? sono_pipeline_open_file(&p, path, &options, err)
                      : sono_pipeline_open(&p, json, &options, err));
    call->object = p;
    return SONO_OK;
}

typedef sono_status frames_step(sono_mex_call *call, const sono_array *frames, sono_error *err);

/* The first two arguments are the frames and their card. */
static sono_status with_frames(frames_step *step, sono_mex_call *call, sono_error *err)
{
    sono_mex_frames frames;
    sono_status status = sono_mex_frames_read(&frames, call->in[0], call->in[1], err);
    if (status == SONO_OK)
        status = step(call, &frames.array, err);
    sono_mex_frames_release(&frames);
    return status;
}

/* frames, card, fields, of which a pose changes the plan. Gives whether the number of outputs is
 * unknown. */
static sono_status prepare_frames(sono_mex_call *call, const sono_array *frames, sono_error *err)
{
    sono_array result;
    SONO_MEX_TRY(sono_mex_set_fields(call->object, call->in[2], frames, err));
    SONO_MEX_TRY(sono_pipeline_prepare(call->object, &result, frames, err));
    call->out[0] = mxCreateLogicalScalar(result.shape[0] == SONO_UNKNOWN_COUNT);
    return SONO_OK;
}

/* frames, card, order, fields */
static sono_status process_frames(sono_mex_call *call, const sono_array *frames, sono_error *err)
{
    sono_array result;
    SONO_MEX_TRY(sono_mex_set_fields(call->object, call->in[3], frames, err));
    SONO_MEX_TRY(sono_pipeline_prepare(call->object, &result, frames, err));
    SONO_MEX_TRY(result.on_device ? sono_mex_create_on_device(call->out, &result, err)
                                  : sono_mex_create(call->out, &result, call->in[2], err));
    return sono_pipeline_process(call->object, &result, frames, err);
}

/* frames, card, the first frame to push, fields. Gives the next, or 0 once all have been pushed. */
static sono_status push_frames(sono_mex_call *call, const sono_array *frames, sono_error *err)
{
    size_t next;
    SONO_MEX_TRY(sono_mex_count(&next, call->in[2], "first", err));
    if (!next)
        SONO_MEX_TRY(sono_mex_set_fields(call->object, call->in[3], frames, err));
    sono_status status = sono_pipeline_push_batch(call->object, frames, &next, err);
    call->out[0] = mxCreateDoubleScalar(status == SONO_END ? 0 : (double)next);
    return status == SONO_END ? SONO_OK : status;
}

static sono_status push(sono_mex_call *call, sono_error *err)
{
    return with_frames(push_frames, call, err);
}

static sono_status flush(sono_mex_call *call, sono_error *err)
{
    return sono_pipeline_flush(call->object, err);
}

static sono_status verify_frame(sono_mex_call *call, const sono_array *frame, sono_error *err)
{
    const char *json;
    SONO_MEX_TRY(sono_pipeline_verify(call->object, &json, frame, err));
    call->out[0] = mxCreateString(json);
    return SONO_OK;
}

static sono_status add_imaging_for(sono_mex_call *call, const sono_array *frames, sono_error *err)
{
    const char *keys;
    SONO_MEX_TRY(sono_mex_text(&keys, call->in[2], err));
    return sono_pipeline_add_imaging(call->object, keys, frames, err);
}

/* frames, card, keys */
static sono_status add_imaging(sono_mex_call *call, sono_error *err)
{
    return with_frames(add_imaging_for, call, err);
}

static sono_status prepare(sono_mex_call *call, sono_error *err)
{
    return with_frames(prepare_frames, call, err);
}

static sono_status process(sono_mex_call *call, sono_error *err)
{
    return with_frames(process_frames, call, err);
}

static sono_status verify(sono_mex_call *call, sono_error *err)
{
    return with_frames(verify_frame, call, err);
}

static sono_status verify_source(sono_mex_call *call, sono_error *err)
{
    return verify_frame(call, NULL, err);
}

/* frames, card, options */
static sono_status focus_frames(sono_mex_call *call, const sono_array *frames, sono_error *err)
{
    const char *options, *json;
    SONO_MEX_TRY(sono_mex_text(&options, call->in[frames ? 2 : 0], err));
    SONO_MEX_TRY(sono_pipeline_focus(call->object, &json, frames, options, err));
    call->out[0] = mxCreateString(json);
    return SONO_OK;
}

static sono_status focus(sono_mex_call *call, sono_error *err)
{
    return with_frames(focus_frames, call, err);
}

/* options */
static sono_status focus_source(sono_mex_call *call, sono_error *err)
{
    return focus_frames(call, NULL, err);
}

static sono_status give_frame(sono_mex_call *call, const sono_frame *frame, const mxArray *order,
                              sono_error *err)
{
    const sono_frame_info *info = sono_pipeline_frame_info(call->object, frame);
    const char *names[] = {"sequence", "timestamp_s", "level", "n_overflowed", "fields"};
    const double values[] = {(double)frame->sequence, frame->timestamp_s, frame->level,
                             (double)info->n_overflowed};
    call->out[1] = mxCreateStructMatrix(1, 1, 5, names);
    for (int i = 0; i < 4; i++)
        mxSetFieldByNumber(call->out[1], 0, i, mxCreateDoubleScalar(values[i]));
    mxSetFieldByNumber(call->out[1], 0, 4, sono_mex_create_fields(info));
    if (info->n_columns)
        return sono_mex_create_table(call->out, frame, info, err);
    sono_array theirs = frame->array;
    if (!theirs.rank)
        theirs.rank = theirs.shape[0] = 1;
    sono_array copy = theirs;
    SONO_MEX_TRY(sono_mex_create(call->out, &copy, order, err));
    return sono_array_copy(&copy, &theirs, err);
}

/* order. Gives two empty arrays at the end. */
static sono_status pull(sono_mex_call *call, sono_error *err)
{
    sono_frame frame;
    sono_status status = sono_pipeline_pull(call->object, &frame, INFINITY, err);
    if (status != SONO_END)
        return status == SONO_OK ? give_frame(call, &frame, call->in[0], err) : status;
    call->out[0] = mxCreateDoubleMatrix(0, 0, mxREAL);
    call->out[1] = mxCreateDoubleMatrix(0, 0, mxREAL);
    return SONO_OK;
}

/* stage, order */
static sono_status peek(sono_mex_call *call, sono_error *err)
{
    const char *stage;
    sono_frame frame;
    SONO_MEX_TRY(sono_mex_text(&stage, call->in[0], err));
    SONO_MEX_TRY(sono_pipeline_peek(call->object, &frame, stage, INFINITY, err));
    return give_frame(call, &frame, call->in[1], err);
}

static sono_status set(sono_mex_call *call, sono_error *err)
{
    const char *json;
    SONO_MEX_TRY(sono_mex_text(&json, call->in[0], err));
    return sono_pipeline_set(call->object, json ? json : "", err);
}

static sono_status get(sono_mex_call *call, sono_error *err)
{
    const char *key, *json;
    SONO_MEX_TRY(sono_mex_text(&key, call->in[0], err));
    SONO_MEX_TRY(sono_pipeline_get(call->object, &json, key ? key : "", err));
    call->out[0] = mxCreateString(json);
    return SONO_OK;
}

static sono_status describe(sono_mex_call *call, sono_error *err)
{
    const char *stage, *json;
    SONO_MEX_TRY(sono_mex_text(&stage, call->in[0], err));
    SONO_MEX_TRY(sono_pipeline_describe(call->object, &json, stage, err));
    call->out[0] = mxCreateString(json);
    return SONO_OK;
}

static sono_status report(sono_mex_call *call, sono_error *err)
{
    const char *json;
    SONO_MEX_TRY(sono_pipeline_report(call->object, &json, err));
    call->out[0] = mxCreateString(json);
    return SONO_OK;
}

static const char *next_warning(void *object) { return sono_pipeline_warning(object); }

static void close_pipeline(void *object) { sono_pipeline_close(&(sono_pipeline *){object}); }

static const sono_mex_command commands[] = {
    {"add_imaging", 3, add_imaging},
    {"prepare", 3, prepare},
    {"process", 4, process},
    {"push", 4, push},
    {"flush", 0, flush},
    {"verify", 2, verify},
    {"verify_source", 0, verify_source},
    {"focus", 3, focus},
    {"focus_source", 1, focus_source},
    {"pull", 1, pull},
    {"peek", 2, peek},
    {"set", 1, set},
    {"get", 1, get},
    {"describe", 1, describe},
    {"report", 0, report},
    {0},
};

const sono_mex_kind sono_mex_pipeline = {
    .name = "pipeline",
    .open = {"open_pipeline", 5, open_pipeline},
    .commands = commands,
    .next_warning = next_warning,
    .close = close_pipeline,
};
