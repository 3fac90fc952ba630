/* push: frames from the calling program. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/device.h"
#include "base/os/clock.h"
#include "kernels/pixels/pixels.h"
#include "model/json/advice.h"
#include "model/json/image_axes.h"
#include "model/pose_field.h"
#include "stages/list.h"
#include "stages/sources/attaching.h"
#include "stages/sources/fields.h"
#include "stages/sources/incoming.h"
#include "stages/sources/source.h"
#include "stages/sources/staging.h"
#include "stages/sources/uploader.h"

typedef struct {
    const cJSON *acquisition, *shape, *axes, *grid, *fields, *expected_poses;
    const char *quantity;
    int dtype;

    const sono_array *first; /* between preview and configure */
    sono_incoming incoming;
    sono_acquisition *parsed;
    sono_image_axes images;
    void *unconverted; /* room for a batch of images that come in another dtype than ours */
    sono_pose *poses;  /* that are expected */
    bool can_upload, warned;
    sono_uploader *uploader;
} push;

static const sono_option options[] = {
    {SONO_ACQUISITION_OPTION(push), .help = "how the frames were taken; images need none, and take "
                                            "its frame rate, centre frequency and sound speed"},
    {SONO_DTYPE_OPTION(push)},
    {SONO_SHAPE_OPTION(push)},
    {SONO_AXES_OPTION(push)},
    {SONO_IMAGE_GRID_OPTION(push)},
    {SONO_IMAGE_QUANTITY_OPTION(push)},
    {SONO_FIELDS_OPTION(push)},
    {SONO_OPTION(push, expected_poses), .json_types = "array",
     .help = "a 4 x 4 matrix or a position [x, y, z] for each place where the probe will stand, so "
             "that default grids cover the scan; each frame still brings its own pose"},
    {0},
};

static void preview(void *state, const sono_array *frames) { ((push *)state)->first = frames; }

static sono_status settle_frame(push *p, sono_error *err)
{
    const sono_array *first = p->first;
    sono_dtype dtype = first->dtype;
    sono_incoming_shape layout = {0};
    if (p->dtype >= 0)
        sono_dtype_from_name(&dtype, sono_dtype_names[p->dtype]);
    if (p->shape) {
        SONO_TRY(sono_incoming_read_shape(&layout, p->shape, err));
    } else {
        size_t rank = p->axes ? sono_json_length(p->axes) : 3, n_before = first->rank > rank;
        char got[SONO_ARRAY_TEXT];
        if (first->rank > rank + 1 || (p->axes && first->rank < rank) || !rank)
            return sono_refuse(err, "shape", "need %s, and perhaps frames in front, got %s",
                               p->grid   ? "an axis for each of the grid's, or each name in axes"
                               : p->axes ? "an axis for each name in axes"
                                         : "[transmit, channel, sample]",
                               sono_array_text(got, first));
        layout.rank = first->rank - n_before;
        memcpy(layout.shape, first->shape + n_before, layout.rank * sizeof *first->shape);
    }
    return sono_incoming_init(&p->incoming, dtype, &layout, p->axes, err);
}

static bool converts(const push *p)
{
    return p->grid && p->incoming.format.dtype != p->images.format.dtype;
}

static sono_status describe(sono_stage *stage, push *p, sono_error *err)
{
    const sono_target *target = sono_stage_graph_target(stage);
    sono_array frames;
    bool has_frame_axis;
    SONO_TRY(sono_incoming_split(&frames, &has_frame_axis, &p->incoming, p->first, err));
    p->can_upload = !frames.on_device && !p->grid && sono_uploader_suits(&frames);
    sono_stage_describe_source(
        stage, &(sono_source_traits){.n_frames = SIZE_MAX,
                                     .can_upload = p->can_upload,
                                     .n_at_once = sono_array_count_frames(&frames),
                                     .on_device = frames.on_device && sono_target_is_gpu(target) &&
                                                  !converts(p)});
    return SONO_OK;
}

static sono_status attach_acquisition(sono_format *format, const sono_stage *stage, push *p,
                                      sono_error *err)
{
    const bool is_stated = p->shape || !p->first;
    const sono_unnamed_array array = {is_stated ? p->incoming.layout.shape : p->first->shape,
                                      is_stated ? p->incoming.layout.rank : p->first->rank,
                                      sono_dtype_is_complex(format->dtype), is_stated};
    return sono_source_attach(&p->parsed, format, stage, NULL, p->acquisition,
                              p->axes ? NULL : &array, err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    push *p = state;
    (void)in;
    if (!p->grid && !p->acquisition) {
        sono_error_set(err, SONO_ERR_INPUT, "acquisition",
                       "missing (how the frames were taken; images need a grid instead)");
        sono_acquisition_add_missing(err, NULL);
        return SONO_ERR_INPUT;
    }
    if (!p->grid && p->quantity)
        return sono_refuse(err, "quantity", "this key is for images, which need a grid");
    if (p->grid) {
        SONO_TRY(sono_image_axes_parse(&p->images, p->grid, p->axes, err));
        p->axes = p->images.trace_axes;
    }
    SONO_TRY(p->first ? settle_frame(p, err)
                      : sono_incoming_parse(&p->incoming, p->dtype, p->shape, p->axes, err));
    if (p->grid)
        SONO_TRY(sono_image_axes_settle(&p->images, &p->incoming.format, p->quantity,
                                        p->acquisition, err));
    if (p->first)
        SONO_TRY(describe(stage, p, err));
    *out = p->grid ? p->images.format : p->incoming.format;
    SONO_TRY(sono_format_parse_fields(out, p->fields, err));
    out->n_poses = sono_json_length(p->expected_poses);
    if (out->n_poses)
        SONO_TRY(
            sono_poses_parse(&p->poses, p->expected_poses, out->n_poses, "expected_poses", err));
    out->poses = p->poses;
    return p->grid ? SONO_OK : attach_acquisition(out, stage, p, err);
}

static size_t count_unconverted_bytes(const sono_stage *stage, const push *p)
{
    return converts(p)
               ? sono_stage_plan(stage)->batch_frames * sono_format_bytes(&p->incoming.format)
               : 0;
}

static bool uploads(const sono_stage *stage, const push *p)
{
    return p->can_upload && sono_stage_plan(stage)->out_space == SONO_DEVICE;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const push *p = state;
    (void)err;
    if (uploads(stage, p))
        sono_stage_declare_memory(
            stage, SONO_PINNED,
            sono_uploader_bytes(&p->incoming.format, sono_stage_plan(stage)->batch_frames));
    sono_stage_declare_memory(stage, SONO_HOST, count_unconverted_bytes(stage, p));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    push *p = state;
    if (uploads(stage, p))
        return sono_uploader_create(&p->uploader, &p->incoming.format,
                                    sono_stage_plan(stage)->batch_frames,
                                    sono_stage_graph_target(stage), err);
    return converts(p) ? sono_memory_create(&p->unconverted, SONO_HOST,
                                            count_unconverted_bytes(stage, p), err)
                       : SONO_OK;
}

static sono_status split(const void *state, sono_array *out, bool *has_frame_axis,
                         const sono_array *frames, sono_error *err)
{
    return sono_incoming_split(out, has_frame_axis, &((const push *)state)->incoming, frames, err);
}

/* Sets *is_checked if the copy has shown that all the values are finite. */
static sono_status copy_in(bool *is_checked, sono_stage *stage, void *to, const sono_array *from,
                           sono_error *err)
{
    sono_space space = sono_stage_plan(stage)->out_space;
    size_t value_bytes = sono_dtype_bytes(from->dtype);
    *is_checked = false;
    if (to == from->data) /* the engine has borrowed the array */
        return SONO_OK;
    if (space != SONO_DEVICE && !from->on_device && sono_array_is_packed(from) &&
        (uintptr_t)from->data % sono_dtype_bytes(sono_dtype_real(from->dtype)) == 0) {
        *is_checked =
            sono_staging_copy(to, from->data, from->dtype, sono_array_bytes(from) / value_bytes,
                              space == SONO_PINNED, sono_stage_threads(stage));
        return SONO_OK;
    }
    sono_array ours = sono_array_packed(from, to);
    ours.on_device = space == SONO_DEVICE;
    ours.card = sono_stage_graph_target(stage)->gpu.index;
    ours.stream = from->on_device ? from->stream : NULL;
    return sono_array_transfer(&ours, from, sono_stage_threads(stage), err);
}

/* Whether a glance shows that no frame is all zero. Real traces may well begin with zeros. */
static bool are_plainly_heard(const sono_frames *frames)
{
    const sono_format *format = frames->format;
    const size_t size = sono_format_size(format), n = SONO_MIN(size - size / 2, (size_t)4096);
    for (size_t f = 0; f < frames->n_frames; f++) {
        const char *middle =
            (const char *)frames->data + (f * size + size / 2) * sono_dtype_bytes(format->dtype);
        if (sono_scan(middle, format->dtype, n, NULL).silent)
            return false;
    }
    return true;
}

/* Each group sets off while the next is copied. Integers cannot be refused half-way. */
static sono_status send_in_groups(sono_stage *stage, push *p, sono_frames *frames,
                                  const sono_array *from, sono_error *err)
{
    const sono_format *format = frames->format;
    sono_array frame = *from;
    frame.rank--;
    memmove(frame.shape, frame.shape + 1, frame.rank * sizeof *frame.shape);
    memmove(frame.strides, frame.strides + 1, frame.rank * sizeof *frame.strides);
    size_t n_all = format->n_transmits, group = sono_stage_plan(stage)->group_transmits;
    bool silent = true, is_checked;
    for (size_t first = 0, n; first < n_all; first += n) {
        n = SONO_MIN(group, n_all - first);
        char *to = (char *)frames->data + first * (sono_format_bytes(format) / n_all);
        sono_array transmits = sono_array_rows(&frame, first, n);
        SONO_TRY(copy_in(&is_checked, stage, to, &transmits, err));
        if (silent)
            SONO_TRY(
                sono_source_check(&silent, to, format, first, n, sono_stage_threads(stage), err));
        if (silent && first + n == n_all)
            sono_source_warn_silent(stage, frames->stamps[0].sequence, &p->warned);
        SONO_TRY(sono_stage_send(stage, first + n, err));
    }
    return SONO_OK;
}

/* The uploader says only which frame is bad. A packed copy of that one shows where. */
static sono_status refuse_frame(const sono_frames *frames, const sono_array *from, size_t index,
                                sono_error *err)
{
    const sono_format *format = frames->format;
    const sono_array frame = sono_array_rows(from, index, 1);
    sono_array copy = sono_array_packed(&frame, NULL);
    SONO_TRY(sono_memory_create(&copy.data, SONO_HOST, sono_format_bytes(format), err));
    sono_array_move(&copy, &frame, NULL);
    if (sono_source_check(NULL, copy.data, format, 0, format->n_transmits, NULL, err) == SONO_OK)
        sono_error_set(err, SONO_ERR_INPUT, NULL, "it was changed while it was being read");
    sono_memory_destroy(copy.data, SONO_HOST);
    sono_error_prefix(err, "frame %" PRIu64, frames->stamps[index].sequence);
    return err->status;
}

/* An array on a GPU is copied once no upload to the same buffer, of frames that were refused, can
 * be under way. */
static sono_status upload(sono_uploaded *found, sono_stage *stage, push *p, void *to,
                          const sono_array *from, sono_error *err)
{
    bool is_checked;
    if (from->on_device) {
        *found = (sono_uploaded){from->shape[0], from->shape[0]};
        SONO_TRY(sono_stream_finish(sono_uploader_stream(p->uploader), err));
        SONO_TRY(copy_in(&is_checked, stage, to, from, err));
    }
    SONO_TRY(sono_gpu_select(NULL, sono_stage_graph_target(stage)->gpu.index, err));
    return from->on_device ? SONO_OK : sono_uploader_run(p->uploader, found, to, from, err);
}

/* The frames before a bad one are still sent. */
static sono_status upload_and_send(sono_stage *stage, push *p, sono_frames *frames,
                                   const sono_array *from, sono_error *err)
{
    const double begin_s = sono_now_s();
    sono_uploaded found;
    SONO_TRY(upload(&found, stage, p, frames->data, from, err));
    SONO_TRY(sono_stage_mark_queued(stage, sono_uploader_stream(p->uploader), err));
    sono_stage_count_busy(stage, begin_s, frames->stamps[0].sequence);
    if (found.first_silent < found.first_bad)
        sono_source_warn_silent(stage, frames->stamps[found.first_silent].sequence, &p->warned);
    const sono_status refusal = found.first_bad < frames->n_frames
                                    ? refuse_frame(frames, from, found.first_bad, err)
                                    : SONO_OK;
    frames->n_frames = found.first_bad;
    if (frames->n_frames)
        SONO_TRY(sono_stage_send(stage, frames->format->n_transmits, err));
    return refusal;
}

static void stamp_frames(const sono_frames *frames, uint64_t sequence, const sono_stamp *given)
{
    /* They all arrive at once, and reading the clock for each would delay a long batch. */
    const double arrival_s = sono_unix_time_s();
    for (size_t f = 0; f < frames->n_frames; f++) {
        sono_stamp *stamp = &frames->stamps[f];
        if (given)
            *stamp = given[f];
        else
            sono_fields_clear(stamp, frames->format);
        sono_source_stamp_at(stamp, frames->format, sequence + f, arrival_s);
        if (given && !isnan(given[f].timestamp_s)) {
            stamp->timestamp_s = given[f].timestamp_s;
            stamp->clock = SONO_CLOCK_SCANNER;
        }
    }
}

static sono_status accept_frames(sono_stage *stage, void *state, const sono_array *all,
                                 const sono_stamp *stamps, sono_error *err)
{
    push *p = state;
    sono_frames *frames = sono_stage_take(stage);
    if (!frames)
        return sono_refuse(err, NULL, "the graph takes no more frames");
    const sono_format *format = frames->format;
    const sono_plan *plan = sono_stage_plan(stage);
    uint64_t sequence = sono_stage_n_sent(stage);
    frames->n_frames = SONO_MIN(frames->n_frames, all->shape[0]);
    stamp_frames(frames, sequence, stamps);
    sono_array from = sono_array_rows(all, 0, frames->n_frames);
    if (p->uploader) {
        sono_device_visit visit = sono_device_enter(sono_stage_graph_target(stage)->gpu.index);
        sono_status status = upload_and_send(stage, p, frames, &from, err);
        sono_device_leave(visit);
        return status;
    }
    double begin_s = sono_now_s();
    bool is_checked = false;
    bool in_groups = plan->group_transmits < format->n_transmits && !from.on_device &&
                     plan->out_space != SONO_DEVICE && sono_dtype_is_integer(format->dtype);
    SONO_TRY(in_groups ? send_in_groups(stage, p, frames, &from, err)
                       : copy_in(&is_checked, stage, converts(p) ? p->unconverted : frames->data,
                                 &from, err));
    if (converts(p))
        sono_image_convert(frames->data, format, p->unconverted, from.dtype, frames->n_frames);
    sono_stage_count_busy(stage, begin_s, sequence);
    if (in_groups)
        return SONO_OK;
    return plan->out_space == SONO_DEVICE ||
                   (is_checked && !converts(p) && are_plainly_heard(frames))
               ? sono_stage_send(stage, format->n_transmits, err)
               : sono_source_send_checked(stage, frames, &p->warned, err);
}

static void release(void *state)
{
    push *p = state;
    sono_uploader_destroy(&p->uploader);
    sono_acquisition_destroy(&p->parsed);
    sono_image_axes_free(&p->images);
    free(p->poses);
    sono_memory_destroy(p->unconverted, SONO_HOST);
}

const sono_stage_class sono_stage_push = {
    .name = "push",
    .help = "Frames from a program that calls the library; dtype and shape default to the first "
            "one's\n"
            "An array has at most 5 axes. If three of them count frames, two consecutive ones "
            "must be neighbours in memory.",
    .state_bytes = sizeof(push),
    .options = options,
    .size_key = "shape",
    .role = SONO_SOURCE,
    .preview = preview,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .split = split,
    .accept = accept_frames,
    .release = release,
};
