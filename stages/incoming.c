#include "stages/incoming.h"

#include <string.h>

#include "base/array.h"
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
    *out = (sono_incoming){.dtype = dtype, .layout = *layout, .in_order = true, .is_named = axes};
    memcpy(out->roles, roles, layout->rank * sizeof *roles);

    size_t length[N_ROLES] = {1, 1, 1, 1};
    int faster = N_ROLES, slowest = TRANSMIT;
    for (size_t i = layout->rank; i-- > 0;) {
        if (roles[i] == IQ && (layout->shape[i] != 2 || sono_dtype_is_complex(dtype)))
            return sono_refuse(err, "axes", "\"iq\" must be an axis of length 2 in a real array");
        length[roles[i]] = layout->shape[i];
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

sono_status sono_incoming_read_shape(sono_layout *out, const cJSON *shape, sono_error *err)
{
    *out = (sono_layout){.rank = sono_json_length(shape)};
    for (size_t i = 0; i < SONO_MIN(out->rank, (size_t)SONO_MAX_RANK); i++)
        SONO_TRY(sono_json_count(&out->shape[i], cJSON_GetArrayItem(shape, (int)i), 1,
                                 SONO_MAX_TRACES, "shape", err));
    return SONO_OK;
}

sono_status sono_incoming_parse(sono_incoming *out, int dtype, const cJSON *shape,
                                const cJSON *axes, sono_error *err)
{
    sono_dtype type;
    if (dtype < 0 || !sono_dtype_from_name(&type, sono_dtype_names[dtype]))
        return sono_refuse(err, "dtype", "missing (the type of the samples)");
    if (!shape)
        return sono_refuse(err, "shape", "missing ([transmit, channel, sample] of one frame)");
    sono_layout layout;
    SONO_TRY(sono_incoming_read_shape(&layout, shape, err));
    return sono_incoming_init(out, type, &layout, axes, err);
}

static sono_array one_of_theirs(const sono_incoming *incoming)
{
    sono_array a = {.dtype = incoming->dtype, .rank = incoming->layout.rank};
    memcpy(a.shape, incoming->layout.shape, sizeof incoming->layout.shape);
    return a;
}

/* The last n_roles axes have these roles, and one before them counts frames. */
static sono_array reorder(const sono_array *theirs, const int *roles, size_t n_roles)
{
    sono_array from = sono_array_strided(theirs), out = from;
    out.rank = 1 + IQ;
    for (size_t i = 0; i < SONO_MAX_AXES; i++)
        out.shape[i] = 1;
    for (size_t i = 0, n_before = from.rank - n_roles; i < from.rank; i++) {
        size_t to = i < n_before ? 0 : 1 + (size_t)roles[i - n_before];
        out.shape[to] = from.shape[i];
        out.strides[to] = from.strides[i];
        if (to != 1 + IQ)
            continue;
        out.dtype = sono_dtype_complex(from.dtype);
        if (from.strides[i] != (ptrdiff_t)sono_dtype_bytes(from.dtype))
            out.imaginary = (char *)from.data + from.strides[i];
    }
    return out;
}

sono_status sono_incoming_split(sono_array *out, bool *has_frame_axis,
                                const sono_incoming *incoming, const sono_array *theirs,
                                sono_error *err)
{
    static const int usual[] = {TRANSMIT, CHANNEL, SAMPLE};
    sono_array frame = one_of_theirs(incoming);
    size_t n_roles = incoming->is_named ? frame.rank : SONO_MIN(theirs->rank, SONO_COUNT(usual));
    *has_frame_axis = theirs->rank > n_roles;
    if (theirs->dtype == frame.dtype && theirs->rank == n_roles + *has_frame_axis) {
        sono_array want = reorder(&frame, incoming->roles, frame.rank);
        *out = reorder(theirs,
                       incoming->is_named ? incoming->roles : usual + SONO_COUNT(usual) - n_roles,
                       n_roles);
        want.shape[0] = out->shape[0];
        if (memcmp(want.shape, out->shape, sizeof want.shape) == 0)
            return SONO_OK;
    }
    char want[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    return sono_refuse(err, theirs->dtype != frame.dtype ? "dtype" : "shape",
                       "need frames of %s, got %s", sono_array_text(want, &frame),
                       sono_array_text(got, theirs));
}

void sono_incoming_copy(const sono_incoming *incoming, void *to, const void *from,
                        size_t n_transmits, sono_threads *threads)
{
    sono_array theirs = one_of_theirs(incoming);
    theirs.data = (void *)from;
    theirs = reorder(&theirs, incoming->roles, theirs.rank);
    theirs.shape[1 + TRANSMIT] = n_transmits;
    sono_array ours = sono_array_packed(&theirs, to);
    sono_array_move(&ours, &theirs, threads);
}
