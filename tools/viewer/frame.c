#include "tools/viewer/frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"

static atomic_size_t held_bytes;

static sono_status read_acquisition(view_format *v, const cJSON *json, sono_error *err)
{
    sono_format *f = &v->format;
    if (!sono_format_is_channels(f) || !json) {
        sono_error_set(&v->no_legs, SONO_ERR_INPUT, NULL, "the stream states no acquisition");
        return SONO_OK;
    }
    SONO_TRY(sono_format_attach(&v->acquisition, f, json, err));
    (void)sono_acquisition_need_geometry(v->acquisition, &v->no_legs);
    return SONO_OK;
}

sono_status view_format_check_bytes(const sono_format *f, size_t bytes, sono_error *err)
{
    if (sono_format_is_table(f))
        return bytes % f->row_bytes == 0 && bytes / f->row_bytes <= f->capacity
                   ? SONO_OK
                   : sono_refuse(err, "shape", "takes up to %zu rows of %zu bytes, but %zu came",
                                 f->capacity, f->row_bytes, bytes);
    /* A false shape could overflow a size_t. */
    double need = (double)f->n_transmits * (double)sono_format_transmit_size(f) *
                  (double)sono_dtype_bytes(f->dtype);
    if (need != (double)bytes)
        return sono_refuse(err, "shape", "takes %.0f bytes, but %zu came", need, bytes);
    return SONO_OK;
}

sono_status view_format_create(view_format **out, const char *stage_name, const cJSON *description,
                               size_t bytes, sono_error *err)
{
    view_format *v = *out = calloc(1, sizeof *v);
    if (!v)
        return sono_fail_memory(err);
    v->n_holders = 1;
    v->stage_name = strdup(stage_name);
    if (!v->stage_name || !description)
        return sono_fail_memory(err);
    const sono_format *f = &v->format;
    SONO_TRY(sono_format_parse(&v->format, description, err));
    if (f->grid.kind == SONO_GRID_POINTS && !f->grid.points_m.host)
        return sono_refuse(err, "grid", "missing");
    SONO_TRY(view_format_check_bytes(f, bytes, err));
    return read_acquisition(v, sono_json_get(description, "acquisition"), err);
}

view_format *view_format_hold(view_format *format)
{
    format->n_holders++;
    return format;
}

void view_format_release(view_format **format)
{
    view_format *v = *format;
    *format = NULL;
    if (!v || --v->n_holders)
        return;
    sono_acquisition_destroy(&v->acquisition);
    sono_format_free(&v->format);
    free(v->stage_name);
    free(v);
}

sono_status view_frame_create(view_frame **out, const view_frame *model, sono_error *err)
{
    size_t bytes = model->bytes;
    view_frame *frame = *out = malloc(sizeof *frame + bytes);
    if (!frame)
        return sono_fail_memory(err);
    *frame = *model;
    frame->n_holders = 1;
    frame->format = view_format_hold(model->format);
    frame->data = memcpy(frame + 1, model->data, bytes);
    frame->made_s = sono_now_s();
    held_bytes += bytes;
    return SONO_OK;
}

view_frame *view_frame_hold(view_frame *frame)
{
    frame->n_holders++;
    return frame;
}

void view_frame_release(view_frame **frame)
{
    view_frame *f = *frame;
    *frame = NULL;
    if (!f || --f->n_holders)
        return;
    held_bytes -= f->bytes;
    view_format_release(&f->format);
    free(f);
}

size_t view_frames_bytes(void) { return held_bytes; }
