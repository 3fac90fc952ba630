/* Samples with no description: the request says what they are. */
#include <string.h>

#include "base/os/file.h"
#include "formats/input.h"
#include "model/json/advice.h"

typedef struct {
    int fd;
} raw;

static bool recognise(sono_input *input) { return !input->store; }

static sono_status refuse_undescribed(sono_input *s, sono_error *err)
{
    static const char dtype[] = "\"dtype\": \"<int16, float32, ...>\"",
                      shape[] = "\"shape\": [<transmits>, <channels>, <samples>]";
    const sono_read_request *request = s->request;
    const sono_status status =
        request->dtype || request->shape
            ? sono_input_refuse(s, err, request->dtype ? "shape" : "dtype",
                                "missing (a raw file needs dtype and shape); add {%s}",
                                request->dtype ? shape : dtype)
            : sono_refuse(err, NULL,
                          "is in no format that sonopipe reads (MAT, HDF5, .npy, .npz or CSV), so "
                          "export it to one of those. If it holds bare samples, give dtype and "
                          "shape, as in {%s, %s}",
                          dtype, shape);
    if (!request->grid && request->purpose == SONO_READ_FRAMES)
        sono_acquisition_add_missing(err, request->acquisition);
    return status;
}

static sono_status read_frame_layout(sono_lazy_array *frame, sono_input *s, sono_error *err)
{
    const sono_read_request *request = s->request;
    if (!request->dtype || !request->shape)
        return refuse_undescribed(s, err);
    if (!(frame->scalar = sono_scalar_from_name(request->dtype, &frame->is_complex)))
        return sono_input_refuse(s, err, "dtype",
                                 "need int8 to int64, uint8 to uint64, float16 to float64, "
                                 "complex64 or complex128, got \"%s\"",
                                 request->dtype);
    return sono_input_shape(frame, s, err);
}

/* Where frames come among the axes of the file. */
static sono_status find_frame_axis(size_t *out, sono_input *s, const sono_lazy_array *frame,
                                   const sono_axis_order *order, sono_error *err)
{
    size_t n_named = order->count;
    *out = 0;
    for (size_t i = 0; i < order->count; i++)
        if (order->roles[i] == SONO_AXIS_FRAME) {
            *out = i;
            n_named--;
        }
    if (!order->count && frame->rank > 3)
        return sono_input_refuse(s, err, "shape",
                                 "need [transmit, channel, sample] for one frame, or axes to name "
                                 "these %zu",
                                 frame->rank);
    if (order->count && n_named != frame->rank)
        return sono_input_refuse(s, err, "axes",
                                 "names %zu axes of a frame, but shape has %zu (shape leaves out "
                                 "the number of frames)",
                                 n_named, frame->rank);
    return SONO_OK;
}

static sono_status count_frames(size_t *out, sono_input *s, const sono_lazy_array *frame,
                                size_t file_bytes, sono_error *err)
{
    size_t header_bytes = s->request->header_bytes;
    size_t frame_bytes = sono_lazy_size(frame, 0) * sono_lazy_value_bytes(frame);
    if (file_bytes == 0)
        return sono_refuse(err, NULL, "the file is empty");
    if (header_bytes >= file_bytes)
        return sono_input_refuse(s, err, "header_bytes",
                                 "%zu leaves nothing of the file's %zu bytes", header_bytes,
                                 file_bytes);
    size_t bytes = file_bytes - header_bytes;
    *out = bytes / frame_bytes;
    if (bytes % frame_bytes)
        return sono_input_refuse(s, err, "shape",
                                 "its %zu bytes%s are no whole number of frames: a frame of %s is "
                                 "%zu bytes, which makes %zu with %zu bytes left over",
                                 bytes, header_bytes ? " after the header" : "",
                                 sono_lazy_describe(frame).text, frame_bytes, *out,
                                 bytes % frame_bytes);
    return SONO_OK;
}

static sono_status open_raw(sono_input *s, sono_error *err)
{
    raw *r = s->state;
    sono_lazy_array layout = {0};
    sono_axis_order order;
    size_t file_bytes = 0, axis = 0, n_frames = 0;
    SONO_TRY(sono_store_open_file(&r->fd, &file_bytes, s->path, err));
    SONO_TRY(read_frame_layout(&layout, s, err));
    SONO_TRY(sono_input_axes(&order, s, err));
    SONO_TRY(find_frame_axis(&axis, s, &layout, &order, err));
    SONO_TRY(count_frames(&n_frames, s, &layout, file_bytes, err));
    if (!order.count)
        for (size_t i = layout.rank; i--;)
            order.roles[order.count++] = (sono_axis_role)(SONO_AXIS_SAMPLE - i);

    memmove(layout.shape + axis + 1, layout.shape + axis, (layout.rank++ - axis) * sizeof(size_t));
    layout.shape[axis] = n_frames;
    SONO_TRY(sono_lazy_create_flat(&s->array, &layout, r->fd, s->request->header_bytes,
                                   s->request->big_endian, err));
    return sono_input_blame(s, s->request->axes ? "axes" : "shape",
                            sono_input_use_array(s, order, err));
}

static void release(sono_input *input)
{
    const raw *r = input->state;
    if (r->fd >= 0)
        sono_file_close(r->fd);
}

const sono_file_format sono_file_raw = {
    .name = "raw",
    .takes = SONO_TAKES_AXES | SONO_TAKES_BYTE_LAYOUT,
    .state_bytes = sizeof(raw),
    .recognise = recognise,
    .open = open_raw,
    .release = release,
};
