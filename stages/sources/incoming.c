#include "stages/sources/incoming.h"

#include <string.h>

#include "base/array.h"
#include "model/keys.h"

enum { TRANSMIT, CHANNEL, SAMPLE, IQ, FRAME, REPEAT, WAVELENGTH, POSITION, N_ROLES };
static const char *const role_names[] = {"transmit", "channel",    "sample",   "iq", "frame",
                                         "repeat",   "wavelength", "position", NULL};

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
        /* The positions of a pulse-echo scan are its channels. */
        roles[i] = roles[i] == POSITION ? CHANNEL : roles[i];
        if (named[roles[i]])
            return sono_refuse(err, "axes", "\"%s\" is named twice", role_names[roles[i]]);
        named[roles[i]] = true;
    }
    return named[SAMPLE] ? SONO_OK : sono_refuse(err, "axes", "no axis is named \"sample\"");
}

static sono_array one_of_theirs(const sono_incoming *incoming)
{
    sono_array a = {.dtype = incoming->dtype, .rank = incoming->layout.rank};
    memcpy(a.shape, incoming->layout.shape, sizeof a.shape);
    return a;
}

/* An axis that counts frames. */
typedef struct {
    size_t length;
    ptrdiff_t stride;
} counter;

typedef struct {
    sono_array first;                /* frame, as [1][transmit][channel][sample] */
    counter counters[SONO_MAX_AXES]; /* slowest first; those that follow on in memory are joined */
    size_t n_counters, n_wavelengths;
} reordered;

static void add_counter(reordered *r, const sono_array *from, size_t axis)
{
    counter next = {from->shape[axis], from->strides[axis]};
    if (next.length == 1)
        return;
    if (r->n_counters &&
        r->counters[r->n_counters - 1].stride == (ptrdiff_t)next.length * next.stride)
        next.length *= r->counters[--r->n_counters].length;
    r->counters[r->n_counters++] = next;
}

/* The last n_roles axes have these roles, and one before them counts frames. */
static reordered reorder(const sono_array *theirs, const int *roles, size_t n_roles)
{
    sono_array from = sono_array_strided(theirs);
    reordered r = {.first = from, .n_wavelengths = 1};
    size_t n_before = from.rank - n_roles;
    r.first.rank = 1 + IQ;
    for (size_t i = 0; i < SONO_MAX_AXES; i++)
        r.first.shape[i] = 1;
    for (size_t i = 0; i < from.rank; i++)
        if (i < n_before || roles[i - n_before] == FRAME)
            add_counter(&r, &from, i);
    for (size_t i = n_before; i < from.rank; i++) {
        int role = roles[i - n_before];
        if (role < IQ) {
            r.first.shape[1 + role] = from.shape[i];
            r.first.strides[1 + role] = from.strides[i];
        } else if (role == IQ) {
            r.first.shape[1 + IQ] = from.shape[i];
            r.first.dtype = sono_dtype_complex(from.dtype);
            if (from.strides[i] != (ptrdiff_t)sono_dtype_bytes(from.dtype))
                r.first.imaginary = from.data ? (char *)from.data + from.strides[i] : NULL;
        } else if (role != FRAME) {
            add_counter(&r, &from, i);
            r.n_wavelengths = role == WAVELENGTH ? from.shape[i] : r.n_wavelengths;
        }
    }
    return r;
}

/* With one or two axes that count frames. */
static sono_status list_frames(sono_array *out, const reordered *r, sono_error *err)
{
    if (r->n_counters > 2)
        return sono_refuse(err, "axes",
                           "three axes count frames, and no two of them are neighbours in memory; "
                           "put frame, repeat and wavelength side by side");
    *out = r->first;
    if (r->n_counters == 2) {
        memmove(out->shape + 1, out->shape, out->rank * sizeof *out->shape);
        memmove(out->strides + 1, out->strides, out->rank++ * sizeof *out->strides);
    }
    for (size_t i = 0; i < r->n_counters; i++) {
        out->shape[i] = r->counters[i].length;
        out->strides[i] = r->counters[i].stride;
    }
    return SONO_OK;
}

sono_status sono_incoming_init(sono_incoming *out, sono_dtype dtype,
                               const sono_incoming_shape *layout, const cJSON *axes,
                               sono_error *err)
{
    const double most_values = 0x1p50;
    int roles[SONO_MAX_AXES];
    if (layout->rank < 1 || layout->rank > SONO_MAX_AXES)
        return sono_refuse(err, "shape", "need 1 to %d axes, got %zu", SONO_MAX_AXES, layout->rank);
    SONO_TRY(read_roles(roles, layout->rank, axes, err));
    *out = (sono_incoming){.dtype = dtype, .layout = *layout, .in_order = true, .is_named = axes};
    memcpy(out->roles, roles, layout->rank * sizeof *roles);

    size_t length[N_ROLES] = {1, 1, 1, 1, 1, 1, 1};
    int faster = N_ROLES, slowest = TRANSMIT;
    double n_values = 1;
    for (size_t i = layout->rank; i-- > 0;) {
        if (roles[i] == IQ && (layout->shape[i] != 2 || sono_dtype_is_complex(dtype)))
            return sono_refuse(err, "axes", "\"iq\" must be an axis of length 2 in a real array");
        if (roles[i] == WAVELENGTH)
            out->n_per_wavelength = length[REPEAT];
        length[roles[i]] = layout->shape[i];
        n_values *= (double)layout->shape[i];
        if (layout->shape[i] == 1)
            continue;
        out->in_order &= roles[i] < faster && roles[i] <= IQ;
        slowest = faster = roles[i];
    }
    SONO_TRY(sono_format_of_channels(&out->format,
                                     length[IQ] == 2 ? sono_dtype_complex(dtype) : dtype,
                                     length[TRANSMIT], length[CHANNEL], length[SAMPLE], err));
    if (n_values > most_values)
        return sono_refuse(err, "shape", "%.3g values are too many for one array", n_values);
    out->n_frames = length[FRAME] * length[REPEAT] * length[WAVELENGTH];
    out->by_transmit = out->n_frames == 1 && (slowest == TRANSMIT || length[TRANSMIT] == 1);
    out->format.n_wavelengths = length[WAVELENGTH] > 1 ? length[WAVELENGTH] : 0;
    sono_array theirs = one_of_theirs(out), ignored;
    reordered r = reorder(&theirs, roles, theirs.rank);
    return list_frames(&ignored, &r, err);
}

sono_status sono_incoming_read_shape(sono_incoming_shape *out, const cJSON *shape, sono_error *err)
{
    *out = (sono_incoming_shape){.rank = sono_json_length(shape)};
    for (size_t i = 0; i < SONO_MIN(out->rank, (size_t)SONO_MAX_AXES); i++)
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
    sono_incoming_shape layout;
    SONO_TRY(sono_incoming_read_shape(&layout, shape, err));
    return sono_incoming_init(out, type, &layout, axes, err);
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
        reordered want = reorder(&frame, incoming->roles, frame.rank);
        reordered got = reorder(
            theirs, incoming->is_named ? incoming->roles : usual + SONO_COUNT(usual) - n_roles,
            n_roles);
        for (size_t i = 0; i < frame.rank; i++)
            *has_frame_axis |= incoming->roles[i] > IQ;
        if (memcmp(want.first.shape, got.first.shape, sizeof want.first.shape) == 0 &&
            want.n_wavelengths == got.n_wavelengths)
            return list_frames(out, &got, err);
    }
    char want[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    return sono_refuse(err, theirs->dtype != frame.dtype ? "dtype" : "shape",
                       "need frames of %s, got %s", sono_array_text(want, &frame),
                       sono_array_text(got, theirs));
}

void sono_incoming_copy(const sono_incoming *incoming, void *to, const void *from, size_t frame,
                        size_t n_transmits, sono_threads *threads)
{
    sono_array theirs = one_of_theirs(incoming);
    sono_error ignored; /* sono_incoming_init has made the same list */
    theirs.data = (void *)from;
    reordered r = reorder(&theirs, incoming->roles, theirs.rank);
    list_frames(&theirs, &r, &ignored);
    theirs = sono_array_frames(&theirs, frame, 1);
    theirs.shape[1 + TRANSMIT] = n_transmits;
    sono_array ours = sono_array_packed(&theirs, to);
    sono_array_move(&ours, &theirs, threads);
}
