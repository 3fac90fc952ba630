/* What `save` and `record` wrote, with all its parts as one stream. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/input.h"
#include "formats/parts.h"
#include "model/keys.h"

enum { SEQUENCE, TIMESTAMP, CLOCK, LEVEL, N_STAMP_COLUMNS, STAMPS_AT_ONCE = 1024 };

/* One part is open at a time, in the input's store, array and framing. */
typedef struct {
    char first_path[PATH_MAX];
    char *run_id;
    bool is_uff;
    sono_format stored;            /* of a row, which for UFF has every pair */
    sono_acquisition *acquisition; /* only where pairs are picked from the rows */
    char *row;

    size_t n_parts, open_part;
    size_t *part_ends; /* frames up to the end of each */

    sono_lazy_array *stamp_columns[N_STAMP_COLUMNS];
    sono_slice in_stamps; /* rows of the open part that are in the arrays below */
    uint64_t sequences[STAMPS_AT_ONCE];
    double timestamps_s[STAMPS_AT_ONCE];
    uint8_t clocks[STAMPS_AT_ONCE];
    float levels[STAMPS_AT_ONCE];
} own;

static bool recognise(sono_input *input)
{
    char *version =
        input->store ? sono_store_attribute(input->store, "/", SONO_NAME_VERSION) : NULL;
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

static sono_status plan_rows(sono_input *s, sono_error *err)
{
    own *o = s->state;
    const sono_format *f = &s->contents.format;
    o->stored = *f;
    o->is_uff = f->kind == SONO_CHANNELS && sono_store_has(s->store, SONO_NAME_UFF_DATA);
    if (!o->is_uff || !sono_json_get(s->contents.acquisition, "pairs"))
        return SONO_OK;
    SONO_TRY(sono_acquisition_create(&o->acquisition, s->contents.acquisition, f->n_transmits,
                                     f->n_channels, sono_dtype_is_complex(f->dtype), err));
    o->stored.n_transmits = o->acquisition->n_transmits;
    o->stored.n_channels = o->acquisition->probe.n_elements;
    return SONO_OK;
}

static bool holds_saved_rows(const sono_lazy_array *a, const sono_format *f)
{
    sono_layout layout = sono_format_layout(f);
    bool is_compound = sono_dtype_is_complex(f->dtype) && !sono_dtype_is_integer(f->dtype);
    return a->scalar == sono_scalar_of_dtype(f->dtype) && a->is_complex == is_compound &&
           a->rank == layout.rank + 1 &&
           memcmp(a->shape + 1, layout.shape, layout.rank * sizeof(size_t)) == 0;
}

static bool holds_uff_rows(const sono_framing_shape *shape, const sono_format *f)
{
    return shape->dtype == f->dtype && shape->length[SONO_AXIS_TRANSMIT] == f->n_transmits &&
           shape->length[SONO_AXIS_CHANNEL] == f->n_channels &&
           shape->length[SONO_AXIS_SAMPLE] == f->n_samples;
}

static sono_status open_samples(size_t *n_rows, sono_input *s, sono_error *err)
{
    const own *o = s->state;
    const char *name = o->is_uff ? SONO_NAME_UFF_DATA : SONO_NAME_SAVED_DATA;
    const sono_axis_order order = {
        4, {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    SONO_TRY(sono_store_open(&s->array, s->store, name, err));
    *n_rows = s->array->shape[0];
    if (o->is_uff) {
        SONO_TRY(sono_framing_create(&s->framing, s->array, order, err));
        const sono_framing_shape *shape = sono_framing_get_shape(s->framing);
        *n_rows = shape->length[SONO_AXIS_FRAME];
        s->contents.held_bytes = SONO_MAX(s->contents.held_bytes, shape->held_bytes);
    }
    if (o->is_uff ? !holds_uff_rows(sono_framing_get_shape(s->framing), &o->stored)
                  : !holds_saved_rows(s->array, &o->stored))
        return sono_refuse(err, name, "%s disagrees with the file's description",
                           sono_lazy_describe(s->array).text);
    return SONO_OK;
}

/* The samples are opened first, so in a file being written the stamps cannot be fewer. */
static sono_status open_stamps(sono_input *s, size_t n_rows, sono_error *err)
{
    static const char *const columns[N_STAMP_COLUMNS][2] = {{SONO_NAME_SEQUENCE, "uint64"},
                                                            {SONO_NAME_TIMESTAMP, "float64"},
                                                            {SONO_NAME_CLOCK, "uint8"},
                                                            {SONO_NAME_LEVEL, "float32"}};
    own *o = s->state;
    for (size_t i = 0; i < (o->stored.quantity == SONO_DECIBELS ? N_STAMP_COLUMNS : LEVEL); i++) {
        SONO_TRY(sono_store_open(&o->stamp_columns[i], s->store, columns[i][0], err));
        const sono_lazy_array *a = o->stamp_columns[i];
        if (strcmp(a->scalar->name, columns[i][1]) != 0 || a->is_complex || a->rank != 1 ||
            a->shape[0] < n_rows)
            return sono_refuse(err, columns[i][0], "need %s [%zu], got %s", columns[i][1], n_rows,
                               sono_lazy_describe(a).text);
    }
    return SONO_OK;
}

static void close_part(sono_input *s)
{
    own *o = s->state;
    for (size_t i = 0; i < N_STAMP_COLUMNS; i++)
        sono_lazy_destroy(&o->stamp_columns[i]);
    sono_framing_destroy(&s->framing);
    sono_lazy_destroy(&s->array);
    sono_store_destroy(&s->store);
    o->in_stamps.count = 0;
    o->open_part = SIZE_MAX;
}

/* Leaves the store NULL if the file is not this run's part of that index. */
static sono_status open_part(size_t *n_rows, sono_input *s, size_t index, sono_error *err)
{
    own *o = s->state;
    char path[PATH_MAX];
    double stated_index = NAN;
    sono_part_path(path, o->first_path, index);
    close_part(s);
    sono_status status = access(path, F_OK) ? SONO_OK : sono_store_create(&s->store, path, err);
    if (s->store && has_attribute(s->store, SONO_NAME_RUN, o->run_id))
        status = sono_store_number(&stated_index, s->store, SONO_NAME_PART_INDEX, err);
    if (status == SONO_OK && (index ? stated_index != (double)index : isnan(stated_index))) {
        close_part(s);
        return SONO_OK;
    }
    if (status == SONO_OK && (status = open_samples(n_rows, s, err)) == SONO_OK)
        status = open_stamps(s, *n_rows, err);
    if (status == SONO_OK)
        o->open_part = index;
    else if (index)
        sono_error_prefix(err, "its part \"%s\"", path);
    return status;
}

static sono_status add_part(sono_input *s, size_t n_rows, sono_error *err)
{
    own *o = s->state;
    if ((o->n_parts & (o->n_parts - 1)) == 0) {
        size_t *ends = realloc(o->part_ends, (2 * o->n_parts + 1) * sizeof *ends);
        if (!ends)
            return sono_fail_memory(err);
        o->part_ends = ends;
    }
    s->contents.n_frames += n_rows;
    o->part_ends[o->n_parts++] = s->contents.n_frames;
    return SONO_OK;
}

/* A part is counted only after the next has been looked for: if that exists, this one is complete,
 * so the stream of a run that is still writing has no gap. */
static sono_status find_parts(sono_input *s, bool follow, sono_error *err)
{
    own *o = s->state;
    char next[PATH_MAX];
    double was_continued = 0;
    for (bool more = true; more;) {
        size_t n_rows = 0;
        sono_part_path(next, o->first_path, o->n_parts + 1);
        more = follow && access(next, F_OK) == 0;
        SONO_TRY(open_part(&n_rows, s, o->n_parts, err));
        if (!s->store)
            break;
        SONO_TRY(add_part(s, n_rows, err));
        SONO_TRY(sono_store_number(&was_continued, s->store, SONO_NAME_HAS_NEXT, err));
    }
    if (!o->n_parts)
        return sono_refuse(err, NULL, "has no " SONO_NAME_PART_INDEX ", or has just been replaced");
    sono_part_path(next, o->first_path, o->n_parts);
    if (follow && was_continued > 0 && (!s->store || access(next, F_OK)))
        snprintf(s->contents.warning, sizeof s->contents.warning,
                 "the run went on in \"%.300s\", which is missing or is another run's; only the "
                 "%zu frames before it are read",
                 next, s->contents.n_frames);
    return o->n_parts > 1 ? sono_input_note(s, err, "in %zu parts", o->n_parts) : SONO_OK;
}

static sono_status open_own(sono_input *s, sono_error *err)
{
    own *o = s->state;
    double index = 0;
    SONO_TRY(sono_path_resolve(o->first_path, s->path, err));
    SONO_TRY(read_description(s, err));
    SONO_TRY(complete_grid(s, err));
    SONO_TRY(plan_rows(s, err));
    if (!(o->run_id = sono_store_attribute(s->store, "/", SONO_NAME_RUN)))
        return sono_refuse(err, SONO_NAME_RUN, "missing");
    SONO_TRY(sono_store_number(&index, s->store, SONO_NAME_PART_INDEX, err));
    if (index > 0)
        SONO_TRY(sono_input_note(
            s, err, "this is part %g of a run, read alone; its first file reads them all", index));
    SONO_TRY(find_parts(s, !(index > 0), err));
    s->contents.format_name = o->is_uff ? "sonopipe recording (UFF)" : "sonopipe (HDF5)";
    s->contents.has_stamps = true;
    if (!o->acquisition)
        return SONO_OK;
    s->contents.held_bytes += sono_format_bytes(&o->stored);
    return (o->row = malloc(sono_format_bytes(&o->stored))) ? SONO_OK : sono_fail_memory(err);
}

static sono_status load_stamps(own *o, size_t row, sono_error *err)
{
    void *const to[N_STAMP_COLUMNS] = {o->sequences, o->timestamps_s, o->clocks, o->levels};
    size_t part = o->open_part, n_rows = o->part_ends[part] - (part ? o->part_ends[part - 1] : 0);
    sono_slice slice = {0, row, SONO_MIN(n_rows - row, (size_t)STAMPS_AT_ONCE)};
    o->in_stamps.count = 0;
    for (size_t i = 0; i < N_STAMP_COLUMNS && o->stamp_columns[i]; i++)
        SONO_TRY(sono_lazy_read(o->stamp_columns[i], to[i], slice, NULL, err));
    for (size_t i = 0; i < slice.count; i++)
        if (o->clocks[i] > SONO_CLOCK_FRAME_RATE)
            return sono_refuse(err, SONO_NAME_CLOCK, "%d is no known clock", o->clocks[i]);
    o->in_stamps = slice;
    return SONO_OK;
}

/* Here and below, the order counts frames within the open part. */
static sono_status read_stamps(own *o, const sono_frame_order *order, sono_error *err)
{
    for (size_t i = 0; i < order->n_frames; i++) {
        size_t row = order->first_frame + i;
        if (row < o->in_stamps.first || row >= o->in_stamps.first + o->in_stamps.count)
            SONO_TRY(load_stamps(o, row, err));
        size_t k = row - o->in_stamps.first;
        if (order->stamps)
            order->stamps[i] =
                (sono_stamp){o->sequences[k], o->timestamps_s[k], (sono_clock)o->clocks[k]};
        if (order->levels && o->stamp_columns[LEVEL])
            order->levels[i] = o->levels[k];
    }
    return SONO_OK;
}

static sono_status read_samples(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    const own *o = s->state;
    const sono_acquisition *a = o->acquisition;
    if (!o->is_uff)
        return sono_lazy_read(s->array, order->data,
                              (sono_slice){0, order->first_frame, order->n_frames}, order->threads,
                              err);
    if (!a)
        return sono_framing_read(s->framing, order->data, order->first_frame, order->n_frames,
                                 order->threads, err);
    size_t trace_bytes = o->stored.n_samples * sono_dtype_bytes(o->stored.dtype);
    char *to = order->data;
    for (size_t i = 0; i < order->n_frames; i++) {
        SONO_TRY(
            sono_framing_read(s->framing, o->row, order->first_frame + i, 1, order->threads, err));
        for (size_t k = 0; k < a->n_traces; k++, to += trace_bytes) {
            size_t stored = a->traces[k].transmit * a->probe.n_elements + a->traces[k].element;
            memcpy(to, o->row + stored * trace_bytes, trace_bytes);
        }
    }
    return SONO_OK;
}

/* Opens the part that holds a frame of the stream, and gives the frames that it holds. */
static sono_status seek(sono_slice *held, sono_input *s, size_t frame, sono_error *err)
{
    const own *o = s->state;
    size_t part = 0, n_rows = 0;
    for (size_t high = o->n_parts - 1; part < high;) {
        size_t middle = (part + high) / 2;
        if (o->part_ends[middle] > frame)
            high = middle;
        else
            part = middle + 1;
    }
    held->first = part ? o->part_ends[part - 1] : 0;
    held->count = o->part_ends[part] - held->first;
    if (part == o->open_part)
        return SONO_OK;
    SONO_TRY(open_part(&n_rows, s, part, err));
    if (n_rows >= held->count)
        return SONO_OK;
    close_part(s);
    return sono_refuse(err, NULL, "part %zu has been removed or replaced since it was opened",
                       part);
}

static sono_status read_own(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    for (size_t done = 0; done < order->n_frames;) {
        sono_slice held;
        SONO_TRY(seek(&held, s, order->first_frame + done, err));
        size_t row = order->first_frame + done - held.first;
        sono_frame_order within = {
            .data = (char *)order->data + done * sono_format_bytes(&s->contents.format),
            .stamps = order->stamps ? order->stamps + done : NULL,
            .levels = order->levels ? order->levels + done : NULL,
            .first_frame = row,
            .n_frames = SONO_MIN(order->n_frames - done, held.count - row),
            .threads = order->threads,
        };
        SONO_TRY(read_samples(s, &within, err));
        SONO_TRY(read_stamps(s->state, &within, err));
        done += within.n_frames;
    }
    return SONO_OK;
}

static void release(sono_input *input)
{
    own *o = input->state;
    close_part(input);
    sono_acquisition_destroy(&o->acquisition);
    sono_grid_destroy(&input->contents.format.grid);
    free(o->run_id);
    free(o->row);
    free(o->part_ends);
}

const sono_file_format sono_file_own = {
    .name = "sonopipe",
    .state_bytes = sizeof(own),
    .recognise = recognise,
    .open = open_own,
    .read = read_own,
    .release = release,
};
