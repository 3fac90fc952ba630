#include "stages/incoming.h"

#include <string.h>

#include "model/keys.h"

enum { TRANSMIT, CHANNEL, SAMPLE, IQ, N_ROLES };
static const char *const role_names[] = {"transmit", "channel", "sample", "iq", NULL};

static sono_status read_roles(int *roles, size_t rank, const cJSON *axes, sono_error *err)
{
    if (!axes) {
        if (rank > 3)
            return sono_refuse(err, "shape",
                               "need [transmit, channel, sample], or axes to name these %zu", rank);
        for (size_t i = 0; i < rank; i++)
            roles[i] = (int)(3 - rank + i);
        return SONO_OK;
    }
    if (sono_json_length(axes) != rank)
        return sono_refuse(err, "axes", "names %zu axes, but shape has %zu", sono_json_length(axes),
                           rank);
    bool named[N_ROLES] = {0};
    for (size_t i = 0; i < rank; i++) {
        SONO_TRY(
            sono_json_choice(&roles[i], cJSON_GetArrayItem(axes, (int)i), role_names, "axes", err));
        if (named[roles[i]])
            return sono_refuse(err, "axes", "\"%s\" is named twice", role_names[roles[i]]);
        named[roles[i]] = true;
    }
    return named[SAMPLE] ? SONO_OK : sono_refuse(err, "axes", "no axis is named \"sample\"");
}

sono_status sono_incoming_init(sono_incoming *out, sono_dtype dtype, const sono_layout *layout,
                               const cJSON *axes, sono_error *err)
{
    int roles[SONO_MAX_RANK];
    if (layout->rank < 1 || layout->rank > SONO_MAX_RANK)
        return sono_refuse(err, "shape", "need 1 to %d axes, got %zu", SONO_MAX_RANK, layout->rank);
    SONO_TRY(read_roles(roles, layout->rank, axes, err));
    *out = (sono_incoming){.dtype = dtype, .layout = *layout, .in_order = true, .step[IQ] = 1};

    size_t length[N_ROLES] = {1, 1, 1, 1}, step = sono_dtype_is_complex(dtype) ? 2 : 1;
    int faster = N_ROLES, slowest = TRANSMIT;
    for (size_t i = layout->rank; i-- > 0; step *= layout->shape[i]) {
        if (roles[i] == IQ && (layout->shape[i] != 2 || sono_dtype_is_complex(dtype)))
            return sono_refuse(err, "axes", "\"iq\" must be an axis of length 2 in a real array");
        length[roles[i]] = layout->shape[i];
        out->step[roles[i]] = step;
        if (layout->shape[i] == 1)
            continue;
        out->in_order &= roles[i] < faster;
        slowest = faster = roles[i];
    }
    out->by_transmit = slowest == TRANSMIT || length[TRANSMIT] == 1;
    return sono_format_of_channels(&out->format,
                                   length[IQ] == 2 ? sono_dtype_complex(dtype) : dtype,
                                   length[TRANSMIT], length[CHANNEL], length[SAMPLE], err);
}

sono_status sono_incoming_parse(sono_incoming *out, int dtype, const cJSON *shape,
                                const cJSON *axes, sono_error *err)
{
    sono_dtype type;
    if (dtype < 0 || !sono_dtype_from_name(&type, sono_dtype_names[dtype]))
        return sono_refuse(err, "dtype", "missing (the type of the samples)");
    if (!shape)
        return sono_refuse(err, "shape", "missing ([transmit, channel, sample] of one frame)");
    sono_layout layout = {.rank = sono_json_length(shape)};
    for (size_t i = 0; i < SONO_MIN(layout.rank, (size_t)SONO_MAX_RANK); i++)
        SONO_TRY(sono_json_count(&layout.shape[i], cJSON_GetArrayItem(shape, (int)i), 1,
                                 SONO_MAX_TRACES, "shape", err));
    return sono_incoming_init(out, type, &layout, axes, err);
}

typedef struct {
    const sono_incoming *incoming;
    char *to;
    const char *from;
} reordering;

/* Inlined for each size, so that the copies become single moves. */
static inline void gather(char *to, const char *from, const size_t *step, size_t n_samples,
                          size_t n_parts, size_t bytes)
{
    for (size_t s = 0; s < n_samples; s++)
        for (size_t part = 0; part < n_parts; part++, to += bytes)
            memcpy(to, from + (s * step[SAMPLE] + part * step[IQ]) * bytes, bytes);
}

static void reorder_transmit(void *context, size_t transmit, size_t worker)
{
    const reordering *r = context;
    const sono_format *f = &r->incoming->format;
    const size_t *step = r->incoming->step;
    size_t bytes = sono_dtype_bytes(sono_dtype_real(f->dtype));
    size_t n_parts = sono_dtype_is_complex(f->dtype) ? 2 : 1;
    (void)worker;
    for (size_t c = 0; c < f->n_channels; c++) {
        char *to = r->to + (transmit * f->n_channels + c) * f->n_samples * n_parts * bytes;
        const char *from = r->from + (transmit * step[TRANSMIT] + c * step[CHANNEL]) * bytes;
        if (bytes == 2)
            gather(to, from, step, f->n_samples, n_parts, 2);
        else if (bytes == 4)
            gather(to, from, step, f->n_samples, n_parts, 4);
        else
            gather(to, from, step, f->n_samples, n_parts, 8);
    }
}

void sono_incoming_copy(const sono_incoming *incoming, void *to, const void *from,
                        size_t n_transmits, sono_threads *threads)
{
    const sono_format *f = &incoming->format;
    reordering r = {incoming, to, from};
    if (incoming->in_order)
        sono_threads_copy(threads, to, from, n_transmits * (sono_format_bytes(f) / f->n_transmits));
    else
        sono_threads_for(threads, n_transmits, reorder_transmit, &r);
}
