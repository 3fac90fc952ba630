/* The commands behind sonopipe.Operator. Its arrays come and go with a column for each frame. */
#include "gateway.h"
#include "sonopipe_operator.h"

/* json, device, n_threads. Gives the description too. */
static sono_status open_operator(sono_mex_call *call, sono_error *err)
{
    const char *json;
    sono_options options = {0};
    SONO_MEX_TRY(sono_mex_text(&json, call->in[0], err));
    SONO_MEX_TRY(sono_mex_text(&options.device, call->in[1], err));
    SONO_MEX_TRY(sono_mex_count(&options.n_threads, call->in[2], "n_threads", err));
    sono_operator *op;
    SONO_MEX_TRY(sono_operator_create(&op, json, &options, err));
    call->object = op;
    call->out[1] = mxCreateString(sono_operator_describe(op));
    return SONO_OK;
}

static size_t count_values(const sono_array *frame)
{
    size_t n = 1;
    for (size_t i = 0; i < frame->rank; i++)
        n *= frame->shape[i];
    return n;
}

/* From [frame][value] to frames of this shape. */
static void unfold(sono_array *columns, const sono_array *frame)
{
    columns->rank = 1 + frame->rank;
    columns->has_strides = false;
    for (size_t i = 0; i < frame->rank; i++)
        columns->shape[1 + i] = frame->shape[i];
}

static sono_status multiply_columns(sono_mex_call *call, sono_array in, bool is_adjoint,
                                    sono_error *err)
{
    sono_array frames[2];
    sono_operator_samples(call->object, &frames[is_adjoint]);
    sono_operator_images(call->object, &frames[!is_adjoint]);
    if (in.rank != 2 || in.shape[1] != count_values(&frames[0]))
        return sono_mex_refuse(err, "need columns of %zu values", count_values(&frames[0]));
    sono_array out = {.dtype = frames[1].dtype,
                      .rank = 2,
                      .shape = {in.shape[0], count_values(&frames[1])},
                      .on_device = in.on_device,
                      .card = in.card};
    SONO_MEX_TRY(in.on_device ? sono_mex_create_on_device(call->out, &out, err)
                              : sono_mex_create(call->out, &out, mxCreateDoubleScalar(1), err));
    unfold(&in, &frames[0]);
    unfold(&out, &frames[1]);
    return (is_adjoint ? sono_operator_adjoint : sono_operator_forward)(call->object, &out, &in,
                                                                        err);
}

/* columns, card, whether it is the adjoint */
static sono_status multiply(sono_mex_call *call, sono_error *err)
{
    sono_mex_frames in;
    sono_status status = sono_mex_frames_read(&in, call->in[0], call->in[1], err);
    if (status == SONO_OK)
        status = multiply_columns(call, in.array, mxIsLogicalScalarTrue(call->in[2]), err);
    sono_mex_frames_release(&in);
    return status;
}

static void close_operator(void *object)
{
    sono_operator *op = object;
    sono_operator_destroy(&op);
}

static const sono_mex_command commands[] = {{"multiply", 3, multiply}, {0}};

const sono_mex_kind sono_mex_operator = {
    "operator", {"open_operator", 3, open_operator}, commands, NULL, close_operator};
