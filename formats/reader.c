#include "formats/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/containers/hdf5_process.h"
#include "formats/input.h"
#include "model/json/advice.h"
#include "model/json/image_axes.h"

/* The first that recognises a file reads it. Those before sono_file_variable see to `variable`
 * themselves. */
static const sono_file_format *const formats[] = {
    &sono_file_native,   &sono_file_uff,    &sono_file_zea,        &sono_file_mfmc,
    &sono_file_variable, &sono_file_picmus, &sono_file_brain,      &sono_file_verasonics,
    &sono_file_must,     &sono_file_ipasc,  &sono_file_only_array, &sono_file_npy,
    &sono_file_csv,      &sono_file_raw,
};

struct sono_reader {
    sono_input input;
    const sono_file_format *format;
    char format_name[64];

    /* If the request has a grid: the array is read as channel data, and given out as images. */
    sono_image_axes images;
    sono_dtype stored_dtype;
    void *unconverted; /* room for a frame, unless that is the images' dtype */
};

static sono_status choose_format(sono_reader *r, sono_error *err)
{
    sono_input *s = &r->input;
    for (size_t i = 0; i < SONO_COUNT(formats) && !r->format; i++)
        if (formats[i]->recognise(s))
            r->format = formats[i];
    if (s->fault.status != SONO_OK)
        return (*err = s->fault).status;
    SONO_TRY(sono_store_check(s->store, SONO_OK, err));
    if (s->request->purpose == SONO_READ_LAYOUT && r->format != &sono_file_verasonics)
        return sono_refuse(err, NULL, "is not a Verasonics workspace, with Trans and Receive");
    if (!r->format && s->request->purpose == SONO_READ_SUMMARY)
        r->format = &sono_file_unknown;
    if (!r->format) {
        char arrays[200];
        sono_status status =
            sono_input_refuse(s, err, "variable",
                              "missing (this %s file has no layout that sonopipe knows, so name "
                              "its channel data); %s",
                              s->store->kind, sono_store_list(arrays, sizeof arrays, s->store));
        if (!s->request->grid && s->request->purpose == SONO_READ_FRAMES)
            sono_acquisition_add_missing(err, s->request->acquisition);
        return status;
    }
    if (r->format->name && s->store)
        snprintf(r->format_name, sizeof r->format_name, "%s (%s)", r->format->name, s->store->kind);
    else
        snprintf(r->format_name, sizeof r->format_name, "%s",
                 s->store ? s->store->kind : r->format->name);
    s->contents.format_name = r->format_name;
    return SONO_OK;
}

static sono_status refuse_idle_keys(sono_reader *r, sono_error *err)
{
    const sono_read_request *request = r->input.request;
    const struct {
        const char *key;
        bool given;
        unsigned needs;
        const char *use;
    } keys[] = {
        {"variable", request->variable, SONO_TAKES_VARIABLE, "MAT, HDF5 and .npz files"},
        {"grid", request->grid, SONO_TAKES_AXES, "images in raw and NumPy files, or with variable"},
        {"axes", request->axes, SONO_TAKES_AXES, "raw and NumPy files, or with variable"},
        {"wavelength", request->wavelength, SONO_TAKES_AXES | SONO_TAKES_WAVELENGTH,
         "IPASC files, and arrays that have such an axis"},
        {"buffer", request->buffer, SONO_TAKES_BUFFER, "Verasonics workspaces"},
        {"subsequence", request->subsequence && cJSON_GetNumberValue(request->subsequence) != 0,
         SONO_TAKES_SUBSEQUENCES, "files that hold a scanner's sequence"},
        {"subsequences", request->subsequences, SONO_TAKES_SUBSEQUENCES,
         "files that hold a scanner's sequence"},
        {"undo_gain", request->undo_gain, SONO_TAKES_UNDO_GAIN, "zea and MFMC files"},
        {"header_bytes", request->header_bytes, SONO_TAKES_BYTE_LAYOUT, "raw files"},
        {"byte_order", request->big_endian, SONO_TAKES_BYTE_LAYOUT, "raw files"},
    };
    for (size_t i = 0; i < SONO_COUNT(keys); i++)
        if (keys[i].given && !(r->format->takes & keys[i].needs))
            return sono_input_refuse(&r->input, err, keys[i].key,
                                     "this key is for %s, and the file is read as %s", keys[i].use,
                                     r->format_name);
    return SONO_OK;
}

static sono_status check_dtype(sono_input *s, sono_error *err)
{
    const char *given = s->request->dtype, *ours = sono_dtype_name(s->contents.format.dtype);
    const char *stored = s->array ? sono_scalar_name(s->array->scalar, s->array->is_complex) : ours;
    if (!given || strcmp(given, ours) == 0 || strcmp(given, stored) == 0)
        return SONO_OK;
    return sono_input_refuse(s, err, "dtype", "the file holds %s, not %s", stored, given);
}

/* Leading axes of length 1 make no difference. */
static bool is_same_shape(const size_t *a, size_t a_rank, const size_t *b, size_t b_rank)
{
    for (size_t i = 1; i <= SONO_MAX(a_rank, b_rank); i++)
        if ((i <= a_rank ? a[a_rank - i] : 1) != (i <= b_rank ? b[b_rank - i] : 1))
            return false;
    return true;
}

/* A shape may be that of a frame as it is stored, or as it is delivered. */
static sono_status check_shape(sono_input *s, sono_error *err)
{
    if (!s->request->shape)
        return SONO_OK;
    sono_lazy_array given;
    SONO_TRY(sono_input_shape(&given, s, err));
    if (s->request->axes) {
        size_t stored[SONO_LAZY_MAX_RANK], rank = 0;
        for (size_t i = 0; i < s->array->rank; i++)
            if (sono_lazy_stored_axis(s->array, i) !=
                sono_framing_get_shape(s->framing)->frame_axis)
                stored[rank++] = s->array->shape[sono_lazy_stored_axis(s->array, i)];
        if (is_same_shape(given.shape, given.rank, stored, rank))
            return SONO_OK;
    }
    sono_layout layout = sono_format_layout(&s->contents.format);
    if (is_same_shape(given.shape, given.rank, layout.shape, layout.rank))
        return SONO_OK;
    char text[128];
    return sono_input_refuse(s, err, "shape", "disagrees with the file, whose frames are %s",
                             sono_format_text(text, sizeof text, &s->contents.format));
}

static sono_status open_format(sono_reader *r, sono_error *err)
{
    if (r->format->state_bytes && !(r->input.state = calloc(1, r->format->state_bytes)))
        return sono_fail_memory(err);
    return r->format->open(&r->input, err);
}

static sono_status become_images(sono_reader *r, sono_error *err)
{
    sono_input *s = &r->input;
    sono_format *format = &s->contents.format;
    size_t bytes = sono_format_bytes(format);
    SONO_TRY(sono_image_axes_settle(&r->images, format, s->request->quantity,
                                    s->request->acquisition, err));
    r->stored_dtype = format->dtype;
    *format = r->images.format;
    if (format->dtype == r->stored_dtype)
        return SONO_OK;
    s->contents.held_bytes += bytes;
    return (r->unconverted = malloc(bytes)) ? SONO_OK : sono_fail_memory(err);
}

static sono_status open_file(sono_reader *r, sono_error *err)
{
    sono_input *s = &r->input;
    SONO_TRY(sono_store_create(&s->store, s->path, err));
    SONO_TRY(choose_format(r, err));
    SONO_TRY(refuse_idle_keys(r, err));
    SONO_TRY(open_format(r, err));
    if (r->format->takes & SONO_TAKES_BYTE_LAYOUT)
        return SONO_OK;
    SONO_TRY(check_dtype(s, err));
    return check_shape(s, err);
}

static sono_status open_images(sono_reader *r, sono_error *err)
{
    const sono_read_request *given = r->input.request;
    sono_read_request as_traces = *given;
    SONO_TRY(sono_image_axes_parse(&r->images, given->grid, given->axes, err));
    as_traces.axes = r->images.trace_axes;
    r->input.request = &as_traces;
    sono_status status = open_file(r, err);
    r->input.request = given;
    return status == SONO_OK ? become_images(r, err) : status;
}

static sono_status open_source(sono_reader *r, sono_error *err)
{
    sono_input *s = &r->input;
    s->path = strdup(s->request->path);
    s->contents.acquisition = cJSON_CreateObject();
    s->contents.notes = cJSON_CreateArray();
    if (!s->path || !s->contents.acquisition || !s->contents.notes)
        return sono_fail_memory(err);
    if (sono_is_pattern(s->path)) {
        r->format = &sono_file_series;
        return open_format(r, err);
    }
    if (s->request->quantity && !s->request->grid)
        return sono_input_refuse(s, err, "quantity",
                                 "this key is for an array of images, which needs a grid");
    return s->request->grid ? open_images(r, err) : open_file(r, err);
}

sono_status sono_reader_create(sono_reader **out, const sono_read_request *request, sono_error *err)
{
    sono_reader *r = calloc(1, sizeof *r);
    if (!r)
        return sono_fail_memory(err);
    sono_hdf5_processes_hold();
    r->input = (sono_input){.request = request,
                            .faulty_key = request->purpose == SONO_READ_LAYOUT ? "like" : "path"};
    sono_status status = open_source(r, err);
    status = sono_store_check(r->input.store, status, err);
    r->input.request = NULL;
    sono_input_free_scratch(&r->input);
    if (status != SONO_OK) {
        sono_error_prefix(err, "%s: \"%s\"", r->input.faulty_key, request->path);
        sono_reader_destroy(&r);
    }
    *out = r;
    return status;
}

void sono_reader_destroy(sono_reader **reader)
{
    if (!*reader)
        return;
    sono_input *s = &(*reader)->input;
    sono_framing_destroy(&s->framing);
    sono_lazy_destroy(&s->array);
    if (s->state && (*reader)->format->release)
        (*reader)->format->release(s);
    sono_store_destroy(&s->store);
    sono_spans_free(&s->spans);
    cJSON_Delete(s->contents.acquisition);
    cJSON_Delete(s->contents.notes);
    for (size_t i = 0; i < s->contents.n_parts; i++)
        free(s->contents.part_paths[i]);
    free((void *)s->contents.part_paths);
    cJSON_Delete(s->contents.subsequences);
    free(s->contents.poses);
    free(s->state);
    free(s->path);
    sono_image_axes_free(&(*reader)->images);
    free((*reader)->unconverted);
    free(*reader);
    sono_hdf5_processes_release();
    *reader = NULL;
}

const sono_contents *sono_reader_contents(const sono_reader *reader)
{
    return &reader->input.contents;
}

size_t sono_reader_span(const sono_reader *reader, size_t frame, size_t *n_frames)
{
    size_t end = 0, span = sono_spans_find(&reader->input.spans, frame, &end);
    end = SONO_MIN(end, reader->input.contents.n_frames);
    *n_frames = end > frame ? end - frame : 0;
    return span;
}

sono_status sono_reader_span_format(sono_format *out, cJSON **acquisition,
                                    const sono_reader *reader, size_t span, sono_error *err)
{
    const sono_input *s = &reader->input;
    *acquisition = NULL;
    if (span && span >= s->spans.count)
        return sono_refuse(err, "path", "\"%s\": has no span %zu", s->path, span);
    *out = span ? s->spans.list[span].format : s->contents.format;
    if (!sono_format_is_channels(out))
        return SONO_OK;
    *acquisition = span ? sono_span_acquisition(&s->spans.list[span])
                        : cJSON_Duplicate(s->contents.acquisition, true);
    return *acquisition ? SONO_OK : sono_fail_memory(err);
}

static sono_status read_converted(sono_reader *r, const sono_frame_order *order, sono_error *err)
{
    sono_input *s = &r->input;
    for (size_t i = 0; i < order->n_frames; i++) {
        SONO_TRY(sono_framing_read(s->framing, r->unconverted, order->first_frame + i, 1,
                                   order->threads, err));
        sono_image_convert(sono_frame_order_data(order, s, i), &s->contents.format, r->unconverted,
                           r->stored_dtype, 1);
    }
    return SONO_OK;
}

sono_status sono_reader_read(sono_reader *reader, void *data, sono_stamp *stamps, float *levels,
                             size_t first_frame, size_t n_frames, sono_threads *threads,
                             sono_error *err)
{
    sono_input *s = &reader->input;
    sono_frame_order order = {data, stamps, levels, first_frame, n_frames, threads};
    sono_status status;
    if (n_frames == 0)
        return SONO_OK;
    if (first_frame > s->contents.n_frames || n_frames > s->contents.n_frames - first_frame)
        status = sono_refuse(err, NULL, "has only %zu frames", s->contents.n_frames);
    else if (reader->unconverted)
        status = read_converted(reader, &order, err);
    else if (reader->format->read)
        status = reader->format->read(s, &order, err);
    else
        status = sono_framing_read(s->framing, data, first_frame, n_frames, threads, err);
    for (size_t i = 0; status == SONO_OK && stamps && s->contents.poses && i < n_frames; i++)
        sono_stamp_set_pose(&stamps[i], &s->contents.format, &s->contents.poses[first_frame + i]);
    if (status != SONO_OK)
        sono_error_prefix(err, "path: \"%s\": reading from frame %zu", s->path, first_frame);
    return status;
}
