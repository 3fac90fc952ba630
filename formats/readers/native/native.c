/* What `save` and `record` wrote, with all its parts as one stream. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/list.h"
#include "base/os/path.h"
#include "formats/containers/hdf5_store.h"
#include "formats/input.h"
#include "formats/readers/native/stamp_columns.h"
#include "formats/readers/native/table_rows.h"
#include "formats/recorder/index.h"
#include "formats/recorder/parts.h"
#include "formats/recorder/uff_rows.h"
#include "model/keys.h"

/* One part is open at a time, in the input's store, array and framing. */
typedef struct {
    char first_path[PATH_MAX];
    char *run_id;
    sono_inventory listed; /* the parts, if the file is an index */
    bool has_checksums;

    /* For a recording; otherwise zero. */
    const char *uff_name; /* of its samples */
    sono_format recorded; /* with the acquisition below */
    sono_acquisition *acquisition;
    sono_uff_rows uff;
    size_t uff_span; /* that `uff` is for, plus 1; 0 for the description */
    sono_lazy_array *spare_column;
    char *row; /* and after it the spare traces; NULL if rows are frames */

    size_t n_parts, open_index;
    struct part {
        size_t index; /* in the run, or in the list */
        size_t end;   /* of its frames in the stream */
    } * parts;
    sono_stamp_columns stamps;
    sono_table_rows table;
} native;

static bool recognise(sono_input *input)
{
    if (!input->store || input->request->variable)
        return false;
    char *version = sono_store_attribute(input->store, "/", SONO_NAME_VERSION);
    bool found = version;
    free(version);
    return found;
}

static bool has_attribute(sono_store *store, const char *name, const char *expected)
{
    char *text = sono_store_attribute(store, "/", name);
    bool matches = text && strcmp(text, expected) == 0;
    free(text);
    return matches;
}

static sono_status parse_description(sono_input *s, const char *text, sono_error *err)
{
    cJSON *json = NULL;
    SONO_TRY(sono_json_parse(&json, text, strlen(text), err));
    sono_status status = sono_format_parse(&s->contents.format, json, err);
    const cJSON *acquisition = sono_json_get(json, "acquisition");
    if (status == SONO_OK && acquisition)
        status = sono_json_merge(s->contents.acquisition, acquisition, err);
    cJSON_Delete(json);
    return status;
}

static sono_status read_points(sono_grid *g, sono_lazy_array *a, sono_error *err)
{
    if (a->scalar != sono_scalar_of_dtype(SONO_F64) || a->is_complex || a->rank != 2 ||
        a->shape[0] != g->x.count || a->shape[1] != 3)
        return sono_refuse(err, SONO_NAME_POINTS, "need float64 [%zu, 3], got %s", g->x.count,
                           sono_lazy_describe(a).text);
    SONO_TRY(sono_host_check_free_bytes(g->x.count, sizeof(sono_point), SONO_NAME_POINTS, "points",
                                        err));
    sono_point *points_m = calloc(g->x.count, sizeof *points_m);
    if (!(g->points_m.host = points_m))
        return sono_fail_memory(err);
    SONO_TRY(sono_lazy_read_all(a, points_m, err));
    for (size_t i = 0; i < g->x.count; i++)
        if (!(sono_length(points_m[i]) <= 2 * SONO_MAX_DISTANCE_M))
            return sono_refuse(err, SONO_NAME_POINTS, "point %zu is not a place in metres", i);
    return SONO_OK;
}

/* The description only counts a list's points, since there may be millions. */
static sono_status complete_grid(sono_input *s, sono_error *err)
{
    sono_grid *g = &s->contents.format.grid;
    sono_lazy_array *array = NULL;
    if (g->kind != SONO_GRID_POINTS || g->points_m.host)
        return SONO_OK;
    SONO_TRY(sono_store_open(&array, s->store, SONO_NAME_POINTS, err));
    sono_status status = read_points(g, array, err);
    sono_lazy_destroy(&array);
    return status;
}

static sono_status read_description(sono_input *s, sono_error *err)
{
    char version[16];
    snprintf(version, sizeof version, "%d", SONO_FORMAT_VERSION);
    if (!has_attribute(s->store, SONO_NAME_FORMAT_VERSION, version))
        return sono_refuse(err, SONO_NAME_FORMAT_VERSION,
                           "is not %s, the only one that this sonopipe reads", version);
    char *text = sono_store_attribute(s->store, "/", SONO_NAME_DESCRIPTION);
    sono_status status = text ? parse_description(s, text, err) : sono_refuse(err, NULL, "missing");
    free(text);
    if (status != SONO_OK)
        sono_error_prefix(err, SONO_NAME_DESCRIPTION);
    return status;
}

static size_t count_row_bytes(const sono_uff_rows *uff)
{
    return uff->shape[0] * uff->shape[1] * sono_uff_trace_bytes(uff);
}

static sono_status plan_rows(sono_input *s, sono_error *err)
{
    native *o = s->state;
    const sono_format *f = &s->contents.format;
    const char *name =
        sono_format_is_channels(f) ? SONO_NAME_UFF_CHANNELS "/data" : SONO_NAME_UFF_IMAGES "/data";
    if (!sono_store_has(s->store, name))
        return SONO_OK;
    SONO_TRY(sono_uff_check_frame(f, err));
    o->uff_name = name;
    o->recorded = *f;
    if (sono_format_is_channels(f)) {
        bool from_iq = sono_json_get(s->contents.acquisition, "demodulation_frequency_hz");
        SONO_TRY(sono_acquisition_create(&o->acquisition, s->contents.acquisition, f->n_transmits,
                                         f->n_channels, from_iq, err));
        SONO_TRY(sono_acquisition_need_geometry(o->acquisition, err));
        o->recorded.acquisition = o->acquisition;
    }
    return sono_uff_rows_init(&o->uff, &o->recorded, err);
}

static bool holds_saved_rows(const sono_lazy_array *a, const sono_format *f)
{
    sono_layout layout = sono_format_layout(f);
    bool is_compound = sono_dtype_is_complex(f->dtype) && !sono_dtype_is_integer(f->dtype);
    return a->scalar == sono_scalar_of_dtype(f->dtype) && a->is_complex == is_compound &&
           a->rank == layout.rank + 1 &&
           memcmp(a->shape + 1, layout.shape, layout.rank * sizeof(size_t)) == 0;
}

static sono_status disagree(const char *name, const sono_lazy_array *a, sono_error *err)
{
    return sono_refuse(err, name, "%s disagrees with the file's description",
                       sono_lazy_describe(a).text);
}

static sono_status open_saved_rows(size_t *n_rows, sono_input *s, sono_error *err)
{
    if (sono_format_is_table(&s->contents.format))
        return sono_table_rows_open(&((native *)s->state)->table, n_rows, s->store,
                                    &s->contents.format, err);
    SONO_TRY(sono_store_open(&s->array, s->store, SONO_NAME_SAVED_DATA, err));
    *n_rows = s->array->shape[0];
    return holds_saved_rows(s->array, &s->contents.format)
               ? SONO_OK
               : disagree(SONO_NAME_SAVED_DATA, s->array, err);
}

static sono_status open_spares(sono_input *s, size_t n_rows, sono_error *err)
{
    native *o = s->state;
    SONO_TRY(sono_store_open(&o->spare_column, s->store, SONO_NAME_SPARES, err));
    const sono_lazy_array *a = o->spare_column;
    bool agrees = a->scalar == sono_scalar_of_dtype(o->recorded.dtype) && a->shape[0] >= n_rows &&
                  sono_lazy_size(a, 1) * sono_lazy_value_bytes(a) ==
                      o->uff.n_spares * sono_uff_trace_bytes(&o->uff);
    return agrees ? SONO_OK : disagree(SONO_NAME_SPARES, a, err);
}

static sono_status open_uff_rows(size_t *n_rows, sono_input *s, sono_error *err)
{
    const native *o = s->state;
    const sono_axis_order order = {
        4, {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    SONO_TRY(sono_store_open(&s->array, s->store, o->uff_name, err));
    SONO_TRY(sono_framing_create(&s->framing, s->array, order, err));
    const sono_framing_shape *shape = sono_framing_get_shape(s->framing);
    *n_rows = shape->length[SONO_AXIS_FRAME];
    s->contents.held_bytes = SONO_MAX(s->contents.held_bytes, shape->held_bytes);
    if (shape->dtype != o->recorded.dtype ||
        memcmp(&shape->length[SONO_AXIS_TRANSMIT], o->uff.shape, sizeof o->uff.shape) != 0)
        return disagree(o->uff_name, s->array, err);
    return o->uff.n_spares ? open_spares(s, *n_rows, err) : SONO_OK;
}

static void close_part(sono_input *s)
{
    native *o = s->state;
    sono_stamp_columns_close(&o->stamps);
    sono_table_rows_close(&o->table);
    sono_lazy_destroy(&o->spare_column);
    sono_framing_destroy(&s->framing);
    sono_lazy_destroy(&s->array);
    sono_store_destroy(&s->store);
    o->open_index = SIZE_MAX;
}

static void find_path(char path[PATH_MAX], const native *o, size_t index)
{
    sono_part_path(path, o->listed.count ? o->listed.files[index].path : o->first_path,
                   o->listed.count ? 0 : index);
}

/* Leaves the store NULL if the file is not this run's part of that index. */
static sono_status open_part(size_t *n_rows, sono_input *s, size_t index, sono_error *err)
{
    native *o = s->state;
    char path[PATH_MAX];
    double stated_index = NAN;
    const sono_stored_file *listed = o->listed.count ? &o->listed.files[index] : NULL;
    find_path(path, o, index);
    close_part(s);
    sono_status status =
        !sono_path_exists(path) ? SONO_OK : sono_store_create(&s->store, path, err);
    if (s->store && has_attribute(s->store, SONO_NAME_RUN, listed ? listed->run_id : o->run_id))
        status = sono_store_number(&stated_index, s->store, SONO_NAME_PART_INDEX, err);
    status = sono_store_check(s->store, status, err);
    if (status == SONO_OK &&
        (index && !listed ? stated_index != (double)index : isnan(stated_index))) {
        close_part(s);
        return SONO_OK;
    }
    if (status == SONO_OK)
        status = o->uff_name ? open_uff_rows(n_rows, s, err) : open_saved_rows(n_rows, s, err);
    /* After the samples, so that in a file being written the stamps cannot be fewer. */
    if (status == SONO_OK)
        status = sono_stamp_columns_open(&o->stamps, s->store, *n_rows, &s->contents.format,
                                         o->has_checksums, err);
    if (status == SONO_OK)
        o->open_index = index;
    else if (index || listed)
        sono_error_prefix(err, "its part \"%s\"", path);
    return status;
}

static sono_status list_change(void *changes, const sono_note *row, sono_error *err)
{
    cJSON *change = cJSON_CreateObject(), *value = NULL;
    if (!cJSON_AddItemToArray(changes, change) ||
        !cJSON_AddNumberToObject(change, SONO_NAME_SEQUENCE, (double)row->number) ||
        !cJSON_AddStringToObject(change, SONO_NAME_KEY, row->texts[0]))
        return sono_fail_memory(err);
    SONO_TRY(sono_json_parse(&value, row->texts[1], strlen(row->texts[1]), err));
    return sono_json_put(change, SONO_NAME_VALUE, value, err);
}

/* Frames are read by their spans alone, so only a summary has the changes. */
static sono_status list_changes(sono_input *s, sono_error *err)
{
    const sono_table_names names = {
        SONO_NAME_CHANGES, SONO_NAME_SEQUENCE, {SONO_NAME_KEY, SONO_NAME_VALUE}};
    if (s->request->purpose != SONO_READ_SUMMARY)
        return SONO_OK;
    if (!s->contents.changes && !(s->contents.changes = cJSON_CreateArray()))
        return sono_fail_memory(err);
    return sono_hdf5_visit_table(s->store, names, list_change, s->contents.changes, err);
}

static sono_status add_part(sono_input *s, size_t index, size_t n_rows, sono_error *err)
{
    native *o = s->state;
    char path[PATH_MAX];
    sono_slice frames = {0, s->contents.n_frames, n_rows};
    if (sono_spans_add_part(&s->spans, s->store, frames, &s->contents.format, err) != SONO_OK ||
        list_changes(s, err) != SONO_OK) {
        if (index)
            sono_error_prefix(err, "its part %zu", index);
        return err->status;
    }
    struct part *added = SONO_LIST_EXTEND(o->parts, o->n_parts);
    if (!added)
        return sono_fail_memory(err);
    *added = (struct part){index, s->contents.n_frames += n_rows};
    find_path(path, o, index);
    return sono_input_add_part(s, path, err);
}

static sono_status pass_gap(sono_input *s, size_t index, sono_error *err)
{
    const native *o = s->state;
    char path[PATH_MAX];
    find_path(path, o, index);
    if (!s->request->allow_gaps)
        return sono_refuse(err, NULL,
                           "its part \"%s\" is missing or is another run's; put it back under that "
                           "name, or set allow_gaps to read the parts that remain",
                           path);
    if (!*s->contents.warning)
        sono_input_warn(s,
                        "its part \"%.300s\" is missing or is another run's, so the frames of "
                        "that and any other such part are left out",
                        path);
    return SONO_OK;
}

/* A part is counted only after the next has been looked for: if that exists, this one is complete,
 * so the stream of a run that is still writing has no gap. */
static sono_status find_parts(sono_input *s, bool follow, sono_error *err)
{
    native *o = s->state;
    char next[PATH_MAX];
    double was_continued = 0;
    size_t index = 0;
    do {
        size_t n_rows = 0;
        sono_part_path(next, o->first_path, index + 1);
        bool has_next = follow && sono_path_exists(next);
        SONO_TRY(open_part(&n_rows, s, index, err));
        if (!s->store && (!index || !(was_continued > 0)))
            break;
        if (s->store) {
            SONO_TRY(add_part(s, index, n_rows, err));
            SONO_TRY(sono_store_number(&was_continued, s->store, SONO_NAME_HAS_NEXT, err));
        } else {
            SONO_TRY(pass_gap(s, index, err));
        }
        if (!has_next && follow && was_continued > 0 && !sono_path_exists(next)) {
            SONO_TRY(pass_gap(s, index + 1, err));
            index = sono_parts_find_next(o->first_path, index);
        } else {
            index = has_next ? index + 1 : 0;
        }
    } while (index);
    if (!o->n_parts)
        return sono_refuse(err, NULL, "has no " SONO_NAME_PART_INDEX ", or has just been replaced");
    return o->n_parts > 1 ? sono_input_note(s, err, "in %zu parts", o->n_parts) : SONO_OK;
}

static sono_status find_listed_parts(sono_input *s, sono_error *err)
{
    native *o = s->state;
    SONO_TRY(sono_index_read(&o->listed, s->store, o->first_path, err));
    for (size_t i = 0; i < o->listed.count; i++) {
        size_t n_rows = 0;
        SONO_TRY(open_part(&n_rows, s, i, err));
        SONO_TRY(s->store && n_rows == o->listed.files[i].n_frames ? add_part(s, i, n_rows, err)
                                                                   : pass_gap(s, i, err));
    }
    return sono_input_note(s, err, "in %zu part%s", o->n_parts, o->n_parts == 1 ? "" : "s");
}

/* The contents are those of the first frame, which may differ from the description. */
static sono_status adopt_first_span(sono_input *s, sono_error *err)
{
    const sono_spans *spans = &s->spans;
    if (!spans->count)
        return SONO_OK;
    s->contents.format = spans->list[0].format;
    s->contents.held_bytes += spans->count * sizeof *spans->list;
    cJSON_Delete(s->contents.acquisition);
    if (!(s->contents.acquisition = sono_span_acquisition(&spans->list[0])))
        return sono_fail_memory(err);
    return spans->count > 1
               ? sono_input_note(
                     s, err,
                     "its %s changes %zu time%s, first at frame %zu of the file; the above holds "
                     "for the frames before that",
                     sono_format_is_channels(&s->contents.format) ? "acquisition"
                                                                  : "grid, sound speed or range",
                     spans->count - 1, spans->count > 2 ? "s" : "", spans->list[1].first_frame)
               : SONO_OK;
}

static sono_status open_native(sono_input *s, sono_error *err)
{
    native *o = s->state;
    double index = 0;
    SONO_TRY(sono_path_resolve(o->first_path, s->path, err));
    SONO_TRY(read_description(s, err));
    SONO_TRY(complete_grid(s, err));
    SONO_TRY(plan_rows(s, err));
    if (!(o->run_id = sono_store_attribute(s->store, "/", SONO_NAME_RUN)))
        return sono_refuse(err, SONO_NAME_RUN, "missing");
    SONO_TRY(sono_store_number(&index, s->store, SONO_NAME_PART_INDEX, err));
    o->has_checksums = (s->request->one_part || s->request->keeps_checksums) &&
                       sono_store_has(s->store, SONO_NAME_CHECKSUM);
    if (index > 0)
        SONO_TRY(sono_input_note(
            s, err, "this is part %g of a run, read alone; its first file reads them all", index));
    SONO_TRY(sono_store_has(s->store, SONO_NAME_PARTS)
                 ? find_listed_parts(s, err)
                 : find_parts(s, !(index > 0) && !s->request->one_part, err));
    SONO_TRY(adopt_first_span(s, err));
    s->contents.format_name = o->uff_name ? "sonopipe recording (UFF)" : "sonopipe (HDF5)";
    s->contents.has_stamps = true;
    if (!o->uff_name || o->uff.is_plain)
        return SONO_OK;
    size_t bytes = count_row_bytes(&o->uff) + o->uff.n_spares * sono_uff_trace_bytes(&o->uff);
    s->contents.held_bytes += bytes;
    return (o->row = malloc(bytes)) ? SONO_OK : sono_fail_memory(err);
}

/* The order counts frames within the open part. */
static sono_status read_samples(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    const native *o = s->state;
    if (sono_format_is_table(&s->contents.format))
        return sono_table_rows_read(&o->table, &s->contents.format, order, err);
    if (!o->uff_name)
        return sono_lazy_read(s->array, order->data,
                              (sono_slice){0, order->first_frame, order->n_frames}, order->threads,
                              err);
    if (!o->row)
        return sono_framing_read(s->framing, order->data, order->first_frame, order->n_frames,
                                 order->threads, err);
    char *to = order->data, *spares = o->row + count_row_bytes(&o->uff);
    for (size_t i = 0; i < order->n_frames; i++, to += sono_format_bytes(&o->recorded)) {
        sono_slice row = {0, order->first_frame + i, 1};
        SONO_TRY(sono_framing_read(s->framing, o->row, row.first, 1, order->threads, err));
        if (o->spare_column)
            SONO_TRY(sono_lazy_read(o->spare_column, spares, row, order->threads, err));
        sono_uff_rows_unpack(to, &o->uff, o->row, spares);
    }
    return SONO_OK;
}

/* Opens the part that holds a frame of the stream, and gives the frames that it holds. */
static sono_status seek(sono_slice *held, sono_input *s, size_t frame, sono_error *err)
{
    const native *o = s->state;
    size_t part = 0, n_rows = 0;
    for (size_t high = o->n_parts - 1; part < high;) {
        size_t middle = (part + high) / 2;
        if (o->parts[middle].end > frame)
            high = middle;
        else
            part = middle + 1;
    }
    held->first = part ? o->parts[part - 1].end : 0;
    held->count = o->parts[part].end - held->first;
    size_t index = o->parts[part].index;
    if (index == o->open_index)
        return SONO_OK;
    SONO_TRY(open_part(&n_rows, s, index, err));
    if (n_rows >= held->count)
        return SONO_OK;
    close_part(s);
    return sono_refuse(err, NULL, "part %zu has been removed or replaced since it was opened",
                       index);
}

/* The phase of a recorded image goes by its own grid and sound speed. Readies the rows for a frame,
 * and gives the first frame that they are not for. */
static sono_status follow_span(size_t *end, sono_input *s, size_t frame, sono_error *err)
{
    native *o = s->state;
    *end = SIZE_MAX;
    if (!o->uff_name || sono_format_is_channels(&o->recorded))
        return SONO_OK;
    size_t span = sono_spans_find(&s->spans, frame, end);
    if (o->uff_span == span + 1)
        return SONO_OK;
    sono_uff_rows rows;
    o->uff_span = 0;
    o->recorded = s->spans.list[span].format;
    SONO_TRY(sono_uff_rows_init(&rows, &o->recorded, err));
    sono_uff_rows_free(&o->uff);
    o->uff = rows;
    o->uff_span = span + 1;
    return SONO_OK;
}

static sono_status read_native(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    native *o = s->state;
    for (size_t done = 0; done < order->n_frames;) {
        sono_slice held;
        size_t frame = order->first_frame + done, end = 0;
        SONO_TRY(seek(&held, s, frame, err));
        SONO_TRY(follow_span(&end, s, frame, err));
        end = SONO_MIN(end, held.first + held.count);
        sono_frame_order within = {
            .data = sono_frame_order_data(order, s, done),
            .stamps = order->stamps ? order->stamps + done : NULL,
            .levels = order->levels ? order->levels + done : NULL,
            .first_frame = frame - held.first,
            .n_frames = SONO_MIN(order->n_frames - done, end - frame),
            .threads = order->threads,
        };
        if (within.data)
            SONO_TRY(read_samples(s, &within, err));
        SONO_TRY(sono_stamp_columns_read(&o->stamps, &within, held.count, err));
        done += within.n_frames;
    }
    return SONO_OK;
}

static void release(sono_input *input)
{
    native *o = input->state;
    close_part(input);
    sono_uff_rows_free(&o->uff);
    sono_acquisition_destroy(&o->acquisition);
    sono_format_free(&input->contents.format);
    cJSON_Delete(input->contents.changes);
    sono_inventory_free(&o->listed);
    free(o->run_id);
    free(o->row);
    free(o->parts);
}

const sono_file_format sono_file_native = {
    .name = "sonopipe",
    .state_bytes = sizeof(native),
    .recognise = recognise,
    .open = open_native,
    .read = read_native,
    .release = release,
};
