/* The commands behind sonopipe.Producer. Only finish waits for the pipeline, and only over TCP. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gateway.h"
#include "sonopipe_producer.h"

/* The build sets this if the producer's library that it links has ZeroMQ. */
#ifndef SONO_MEX_TCP
#define SONO_MEX_TCP 0
#endif

typedef struct {
    sono_producer *ring; /* NULL before a frame has given its size, and after a run has ended */
    size_t frame_bytes;
    sono_dtype dtype;
    uint64_t sequence;
    char endpoint[];
} producer;

static sono_status open_producer(sono_mex_call *call, sono_error *err)
{
    const char *endpoint;
    SONO_MEX_TRY(sono_mex_text(&endpoint, call->in[0], err));
    if (!endpoint || (strncmp(endpoint, "shm://", 6) != 0 &&
                      (!SONO_MEX_TCP || strncmp(endpoint, "tcp://", 6) != 0)))
        return sono_mex_refuse(err, "endpoint: need shm://NAME%s, got \"%s\"",
                               SONO_MEX_TCP ? " or tcp://HOST:PORT" : "", endpoint ? endpoint : "");
    producer *p = call->object = calloc(1, sizeof *p + strlen(endpoint) + 1);
    if (!p)
        return sono_mex_fail(err, SONO_ERR_MEMORY, "out of memory");
    memcpy(p->endpoint, endpoint, strlen(endpoint) + 1);
    return SONO_OK;
}

/* The shape is not stated: a scanner's buffer folds its transmits into its rows. */
static sono_producer_status begin(producer *p, sono_array *slot, size_t frame_bytes,
                                  double timestamp_s)
{
    static const char *const names[] = {
        [SONO_I16] = "int16",     [SONO_I32] = "int32",      [SONO_F32] = "float32",
        [SONO_F64] = "float64",   [SONO_CI16] = "int16",     [SONO_CI32] = "int32",
        [SONO_C64] = "complex64", [SONO_C128] = "complex128"};
    if (frame_bytes != p->frame_bytes || slot->dtype != p->dtype)
        sono_producer_close(&p->ring);
    p->frame_bytes = frame_bytes;
    p->dtype = slot->dtype;
    const sono_producer_options options = {.endpoint = p->endpoint,
                                           .n_transmits = 1,
                                           .transmit_bytes = frame_bytes,
                                           .skip_when_full = true,
                                           .timeout_s = 1e-9 /* one look */};
    if (!p->ring && sono_producer_open_typed(&p->ring, &options, names[p->dtype], NULL, 0) ==
                        SONO_PRODUCER_ERROR)
        return SONO_PRODUCER_ERROR;
    return sono_producer_begin(p->ring, &slot->data, p->sequence, timestamp_s);
}

/* A run that has ended is no error: the next frame looks for the next run. */
static sono_status settle(producer *p, sono_producer_status status, sono_error *err)
{
    if (status == SONO_PRODUCER_ERROR)
        sono_mex_set_error(err, SONO_ERR_INPUT, "%s", sono_producer_error(p->ring));
    if (status == SONO_PRODUCER_ERROR || status == SONO_PRODUCER_CLOSED)
        sono_producer_close(&p->ring);
    return status == SONO_PRODUCER_ERROR ? SONO_ERR_INPUT : SONO_OK;
}

/* frame, timestamp_s. Gives whether it was sent. */
static sono_status send_frame(sono_mex_call *call, sono_error *err)
{
    producer *p = call->object;
    sono_array frame;
    double timestamp_s;
    SONO_MEX_TRY(sono_mex_view(&frame, call->in[0], err));
    SONO_MEX_TRY(sono_mex_number(&timestamp_s, call->in[1], err));
    sono_array slot = frame;
    slot.imaginary = NULL;
    size_t bytes = mxGetNumberOfElements(call->in[0]) * sono_mex_value_bytes(frame.dtype);
    sono_producer_status status = begin(p, &slot, bytes, timestamp_s);
    if (status == SONO_PRODUCER_OK) {
        SONO_MEX_TRY(sono_array_copy(&slot, &frame, err));
        status = sono_producer_publish(p->ring, 1);
    }
    SONO_MEX_TRY(settle(p, status, err));
    p->sequence++;
    call->out[0] = mxCreateLogicalScalar(status == SONO_PRODUCER_OK);
    return SONO_OK;
}

/* Over TCP, frames may still be queued here, and closing would lose them. */
static sono_status end_stream(producer *p, sono_error *err)
{
    const int longest_s = 10;
    const time_t start = time(NULL);
    sono_producer_status status;
    while ((status = sono_producer_end(p->ring)) == SONO_PRODUCER_TIMEOUT &&
           sono_producer_slot(p->ring, 0))
        if (difftime(time(NULL), start) > longest_s)
            return sono_mex_fail(err, SONO_ERR_TIMEOUT,
                                 "\"%s\": the pipeline has not taken the last frames in %d s; call "
                                 "finish again, or close",
                                 p->endpoint, longest_s);
    return settle(p, status, err);
}

static sono_status finish(sono_mex_call *call, sono_error *err)
{
    producer *p = call->object;
    sono_status status = p->ring ? end_stream(p, err) : SONO_OK;
    if (status == SONO_ERR_TIMEOUT)
        return status;
    sono_producer_close(&p->ring);
    p->sequence = 0;
    return status;
}

static void close_producer(void *object)
{
    sono_producer_close(&((producer *)object)->ring);
    free(object);
}

static const sono_mex_command commands[] = {{"send", 2, send_frame}, {"finish", 0, finish}, {0}};

const sono_mex_kind sono_mex_producer = {
    .name = "producer",
    .open = {"open_producer", 1, open_producer},
    .commands = commands,
    .close = close_producer,
};
