/* The producer's calls: their order, their waiting, and the choice of slot. */
#include <stdarg.h>
#include <stdlib.h>

#include "base/os/aligned.h"
#include "producer/link.h"
#include "producer/ring.h"

/* How long the death of the pipeline can go unnoticed. */
static const double moment_s = 0.05;

/* A build for rings alone needs no ZeroMQ, and so no libstdc++. */
#ifdef SONO_PRODUCER_RING_ONLY
static const sono_link *const socket_link = NULL;
#else
static const sono_link *const socket_link = &sono_socket_link;
#endif

sono_producer_status sono_producer_fail(sono_producer *p, sono_producer_status status,
                                        const char *format, ...)
{
    int at = snprintf(p->error, sizeof p->error, "\"%.256s\": ", p->endpoint);
    va_list args;
    va_start(args, format);
    vsnprintf(p->error + at, sizeof p->error - (size_t)at, format, args);
    va_end(args);
    return status;
}

sono_producer_status sono_producer_fail_closed(sono_producer *p)
{
    return sono_producer_fail(
        p, SONO_PRODUCER_CLOSED, "the pipeline has ended%s",
        p->link == socket_link
            ? ", or has another producer, or refused the frames' dtype, shape or size"
            : "");
}

const char *sono_producer_error(const sono_producer *producer)
{
    return producer ? producer->error : "out of memory";
}

typedef sono_producer_status step(sono_producer *p, double wait_s);

static sono_producer_status keep_trying(sono_producer *p, step *attempt, const char *awaited)
{
    double timeout_s = p->options.timeout_s ? p->options.timeout_s : INFINITY;
    double deadline_s = sono_now_s() + timeout_s, left_s = timeout_s;
    while (left_s > 0) {
        sono_producer_status status = attempt(p, fmin(left_s, moment_s));
        if (status != SONO_PRODUCER_TIMEOUT)
            return status;
        left_s = deadline_s - sono_now_s();
    }
    return sono_producer_fail(p, SONO_PRODUCER_TIMEOUT, "waited %g s for %s", timeout_s,
                              p->slots ? awaited : "a pipeline to open it");
}

static sono_producer_status find_pipeline(sono_producer *p, double wait_s)
{
    return p->slots ? SONO_PRODUCER_OK : p->link->connect(p, wait_s);
}

static sono_producer_status create_link(sono_producer *p)
{
    const sono_producer_options *o = &p->options;
    if (sono_is_ring_endpoint(p->endpoint))
        p->link = &sono_ring_link;
    else if (strncmp(p->endpoint, "tcp://", 6) == 0 || strncmp(p->endpoint, "ipc://", 6) == 0)
        p->link = socket_link;
    if (!p->link)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "need %sshm://NAME",
                                  socket_link ? "tcp://HOST:PORT, ipc://PATH or " : "");
    if (!o->n_transmits || !o->transmit_bytes ||
        o->transmit_bytes > SIZE_MAX / 1024 / o->n_transmits)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                  "a frame cannot be %zu transmits of %zu bytes", o->n_transmits,
                                  o->transmit_bytes);
    if (!(o->timeout_s >= 0))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "timeout_s cannot be %g", o->timeout_s);
    p->frame_bytes = o->n_transmits * o->transmit_bytes;
    p->state = sono_aligned_allocate(64, (p->link->state_bytes + 63) / 64 * 64);
    if (!p->state)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "out of memory");
    memset(p->state, 0, p->link->state_bytes);
    return p->link->create(p);
}

static sono_producer_status state_type(sono_producer *p, const char *dtype, const size_t *shape,
                                       size_t rank)
{
    sono_frame_type *type = &p->frame_type;
    if (dtype && !sono_sample_type_find(dtype))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "acquire takes no dtype \"%.32s\"",
                                  dtype);
    snprintf(type->dtype, sizeof type->dtype, "%s", dtype ? dtype : "");
    for (size_t i = 0; i < rank; i++) {
        if (rank > SONO_FRAME_TYPE_RANK || !shape || !shape[i] || shape[i] > INT32_MAX)
            return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                      "a shape has up to %d lengths, each from 1 to 2^31 - 1",
                                      SONO_FRAME_TYPE_RANK);
        type->shape[type->rank++] = (uint32_t)shape[i];
    }
    return SONO_PRODUCER_OK;
}

sono_producer_status sono_producer_open(sono_producer **out, const sono_producer_options *options)
{
    return sono_producer_open_typed(out, options, NULL, NULL, 0);
}

sono_producer_status sono_producer_open_typed(sono_producer **out,
                                              const sono_producer_options *options,
                                              const char *dtype, const size_t *shape, size_t rank)
{
    const char *endpoint = options->endpoint ? options->endpoint : "";
    sono_producer *p = *out = calloc(1, sizeof *p + strlen(endpoint) + 1);
    if (!p)
        return SONO_PRODUCER_ERROR;
    p->options = *options;
    p->options.endpoint = memcpy(p->endpoint, endpoint, strlen(endpoint) + 1);
    p->slot = SIZE_MAX;
    p->is_open =
        state_type(p, dtype, shape, rank) == SONO_PRODUCER_OK && create_link(p) == SONO_PRODUCER_OK;
    return p->is_open ? keep_trying(p, find_pipeline, "") : SONO_PRODUCER_ERROR;
}

/* The first free one after the last that was used, or n_slots. */
static size_t find_free(const sono_producer *p)
{
    for (size_t i = 1; i <= p->n_slots; i++)
        if (p->link->is_free(p, (p->slot + i) % p->n_slots))
            return (p->slot + i) % p->n_slots;
    return p->n_slots;
}

static sono_producer_status take_slot(sono_producer *p, double wait_s)
{
    sono_producer_status status = find_pipeline(p, wait_s);
    if (status != SONO_PRODUCER_OK)
        return status;
    uint32_t n_signals = p->room->n_signals;
    if (p->link->is_closed(p))
        return sono_producer_fail_closed(p);
    if (find_free(p) == p->n_slots) {
        if (wait_s > 0)
            sono_shared_event_wait(p->room, n_signals, wait_s);
        return SONO_PRODUCER_TIMEOUT;
    }
    /* The first look may have caught the middle of a batch as it came free, and frames batch only
     * if they lie in order. */
    p->slot = find_free(p) % p->n_slots;
    return SONO_PRODUCER_OK;
}

sono_producer_status sono_producer_begin(sono_producer *producer, void **frame, uint64_t sequence,
                                         double timestamp_s)
{
    sono_producer *p = producer;
    *frame = NULL;
    if (!p || !p->is_open)
        return SONO_PRODUCER_ERROR;
    if (p->ended)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "a frame cannot begin after the end");
    if (sequence > SONO_MAX_SEQUENCE || isinf(timestamp_s))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                  "need a sequence number up to 2^53 and a finite timestamp");
    p->is_filling = false;
    bool may_skip = p->options.skip_when_full;
    sono_producer_status status = may_skip ? take_slot(p, 0) : keep_trying(p, take_slot, "room");
    bool skipped = may_skip && status == SONO_PRODUCER_TIMEOUT;
    if (status != SONO_PRODUCER_OK && !skipped)
        return status;
    p->next_sequence = sequence + 1;
    p->skipped_last = true; /* until some of it is published */
    if (skipped)
        return SONO_PRODUCER_SKIPPED;
    p->is_filling = true;
    p->n_published = 0;
    *p->fields = '\0';
    p->sequence = sequence;
    p->timestamp_s = timestamp_s;
    *frame = sono_producer_slot(p, p->slot);
    return SONO_PRODUCER_OK;
}

const char *sono_producer_print_number(char text[SONO_NUMBER_TEXT], double value)
{
    snprintf(text, SONO_NUMBER_TEXT, isnan(value) ? "null" : "%.17g", value);
    /* The caller's locale may write a decimal comma. */
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    return text;
}

static sono_producer_status add_field(sono_producer *p, const char *name, const double *values,
                                      size_t n)
{
    char key[48], number[SONO_NUMBER_TEXT];
    size_t start = strlen(p->fields), at = start, size = sizeof p->fields;
    snprintf(key, sizeof key, "\"%s\":", name);
    if (strstr(p->fields, key))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "this frame has its %s already", name);
    at += (size_t)snprintf(p->fields + at, size - at, "%s%s[", at ? "," : "", key);
    for (size_t i = 0; i < n && at < size; i++)
        at +=
            (size_t)snprintf(p->fields + at, size - at, "%s%c",
                             sono_producer_print_number(number, values[i]), i + 1 < n ? ',' : ']');
    if (at < size)
        return SONO_PRODUCER_OK;
    p->fields[start] = '\0';
    return sono_producer_fail(p, SONO_PRODUCER_ERROR, "%s has too many numbers for a field", name);
}

sono_producer_status sono_producer_set_field(sono_producer *producer, const char *name,
                                             const double *values, size_t n)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    sono_producer *p = producer;
    if (!p || !p->is_open)
        return SONO_PRODUCER_ERROR;
    if (!p->is_filling || p->n_published)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                  "a field is set between begin and the first publish");
    if (!name || !*name || strlen(name) > 31 || name[strspn(name, letters)] || !values || !n)
        return sono_producer_fail(
            p, SONO_PRODUCER_ERROR,
            "a field has numbers, and a name of up to 31 letters, digits and underscores");
    for (size_t i = 0; i < n; i++)
        if (isinf(values[i]))
            return sono_producer_fail(p, SONO_PRODUCER_ERROR, "%s cannot be infinite", name);
    return p->takes_fields
               ? add_field(p, name, values, n)
               : sono_producer_fail(
                     p, SONO_PRODUCER_ERROR,
                     "the pipeline takes no fields; declare %s in acquire's \"fields\"", name);
}

sono_producer_status sono_producer_publish(sono_producer *producer, size_t n_transmits)
{
    sono_producer *p = producer;
    if (!p || !p->is_open)
        return SONO_PRODUCER_ERROR;
    if (!p->is_filling)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "no frame is begun");
    if (n_transmits <= p->n_published || n_transmits > p->options.n_transmits)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                  "cannot publish %zu transmits of %zu, after %zu", n_transmits,
                                  p->options.n_transmits, p->n_published);
    sono_producer_status status = p->link->publish(p, n_transmits);
    p->n_published = n_transmits;
    p->skipped_last = false;
    p->is_filling = status == SONO_PRODUCER_OK && n_transmits < p->options.n_transmits;
    return status;
}

static sono_producer_status end_stream(sono_producer *p, double wait_s)
{
    sono_producer_status status = find_pipeline(p, wait_s);
    return status == SONO_PRODUCER_OK ? p->link->end(p, wait_s) : status;
}

sono_producer_status sono_producer_end(sono_producer *producer)
{
    if (!producer || !producer->is_open)
        return SONO_PRODUCER_ERROR;
    producer->is_filling = false;
    producer->ended = true;
    return keep_trying(producer, end_stream, "the pipeline to take the last frames");
}

void sono_producer_close(sono_producer **producer)
{
    sono_producer *p = *producer;
    if (p && p->state) {
        p->link->destroy(p);
        sono_aligned_free(p->state);
    }
    free(p);
    *producer = NULL;
}

void *sono_producer_slot(const sono_producer *producer, size_t index)
{
    return producer && index < producer->n_slots ? producer->slots + index * producer->frame_bytes
                                                 : NULL;
}
