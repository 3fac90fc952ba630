/* The timestamps and fields that a program gives with the frames that it pushes. */
#include <stdlib.h>

#include "base/array.h"
#include "base/json_build.h"
#include "library/pipeline.h"
#include "stages/sources/fields.h"

static const sono_field_spec timestamp = {.name = "timestamp_s", .type = SONO_NUMBER_F64};

typedef struct {
    size_t n_frames;
    bool has_frame_axis;
} frame_count;

/* The config's push stage; NULL if it has none. */
static const cJSON *find_source(const sono_pipeline *p)
{
    for (const cJSON *s = sono_json_get(p->config, "stages")->child; s; s = s->next)
        if (strcmp(cJSON_GetStringValue(sono_json_get(s, "type")), "push") == 0)
            return s;
    return NULL;
}

static const sono_format *source_format(const sono_pipeline *p)
{
    return sono_graph_format(p->graph, sono_config_stage_name(find_source(p)));
}

static const sono_field_spec *find_field(const sono_format *f, const char *name)
{
    return strcmp(name, timestamp.name) == 0 ? &timestamp : sono_format_field(f, name);
}

static sono_status read_type(sono_number_type *out, const sono_named_array *given, sono_error *err)
{
    if (!given->name || !given->dtype || !given->data || given->rank > SONO_COUNT(given->shape))
        return sono_refuse(err, "fields", "each needs a name, a dtype, data and at most 3 axes");
    for (size_t t = 0; sono_number_names[t]; t++)
        if (strcmp(given->dtype, sono_number_names[t]) == 0) {
            *out = (sono_number_type)t;
            return SONO_OK;
        }
    return sono_refuse(err, given->name, "need integers, float32 or float64, got %.40s",
                       given->dtype);
}

/* A field whose name has a meaning needs no more than that. Any other is as its first value. */
static void describe_field(cJSON *entry, const sono_named_array *given, frame_count count)
{
    sono_json_add_text(entry, "name", given->name);
    if (strcmp(given->name, sono_field_pose.name) == 0 ||
        strcmp(given->name, sono_field_wavelength.name) == 0)
        return;
    sono_json_add_text(entry, "dtype", given->dtype);
    sono_json_add_text(entry, "unit", given->unit && *given->unit ? given->unit : NULL);
    cJSON *shape = sono_json_add_list(entry, "shape");
    size_t first = count.has_frame_axis && given->rank && given->shape[0] == count.n_frames;
    for (size_t i = first; i < given->rank; i++)
        sono_json_add_number(shape, NULL, (double)given->shape[i]);
}

/* Adds to the source's `fields` those that it lacks. If the graph refuses them, it is as before. */
static sono_status declare(sono_pipeline *p, const sono_named_array *fields, size_t n_fields,
                           const sono_array *frames, frame_count count, sono_error *err)
{
    const cJSON *before = sono_json_get(find_source(p), "fields");
    cJSON *list = before ? cJSON_Duplicate(before, true) : cJSON_CreateArray();
    size_t n_new = 0;
    for (const sono_named_array *given = fields; given < fields + n_fields; given++)
        if (!find_field(source_format(p), given->name)) {
            describe_field(sono_json_add_object(list, NULL), given, count);
            n_new++;
        }
    sono_status status = sono_json_check_built(list, err);
    if (status == SONO_OK && n_new)
        status = sono_pipeline_replan(p, sono_config_stage_name(find_source(p)), "fields", list,
                                      frames, err);
    cJSON_Delete(list);
    return status;
}

/* Stages plan by whether frames have a pose, so it is declared before the first plan. */
static sono_status declare_pose(sono_pipeline *p, const sono_array *frames, sono_error *err)
{
    const cJSON *before = sono_json_get(find_source(p), "fields");
    for (const cJSON *field = before ? before->child : NULL; field; field = field->next) {
        const char *name = cJSON_GetStringValue(sono_json_get(field, "name"));
        if (!name || strcmp(name, sono_field_pose.name) == 0)
            return SONO_OK;
    }
    cJSON *list = before ? cJSON_Duplicate(before, true) : cJSON_CreateArray();
    sono_json_add_text(sono_json_add_object(list, NULL), "name", sono_field_pose.name);
    sono_status status = sono_json_check_built(list, err);
    if (status == SONO_OK)
        status = sono_pipeline_replan(p, sono_config_stage_name(find_source(p)), "fields", list,
                                      frames, err);
    cJSON_Delete(list);
    return status;
}

/* Whether the numbers are n_frames values of the field. Axes of length 1 do not count. */
static bool has_shape(const sono_named_array *given, size_t n_frames, const sono_field_spec *field)
{
    const size_t want[] = {n_frames, field->shape[0], field->shape[1]};
    for (size_t i = 0, k = 0;; i++, k++) {
        while (i < given->rank && given->shape[i] == 1)
            i++;
        while (k < SONO_COUNT(want) && want[k] <= 1)
            k++;
        if (i == given->rank || k == SONO_COUNT(want))
            return i == given->rank && k == SONO_COUNT(want);
        if (given->shape[i] != want[k])
            return false;
    }
}

/* False if an integer field cannot hold the number exactly. */
static bool convert(void *to, sono_number_type to_type, const void *from, sono_number_type type)
{
    double value = sono_number_load(from, type);
    bool is_long = (type == SONO_NUMBER_I64 || type == SONO_NUMBER_U64) &&
                   (to_type == SONO_NUMBER_I64 || to_type == SONO_NUMBER_U64);
    if (type == to_type || is_long) {
        memcpy(to, from, sono_number_bytes(type));
        return type == to_type || sono_number_load(to, to_type) == value;
    }
    sono_number_store(to, to_type, value);
    return to_type >= SONO_NUMBER_F32 || sono_number_load(to, to_type) == value;
}

static sono_status store(sono_pipeline *p, const sono_named_array *given, sono_error *err)
{
    sono_number_type type;
    SONO_TRY(read_type(&type, given, err));
    const sono_field_spec *field = find_field(source_format(p), given->name);
    if (!field || field->is_with_data)
        return sono_refuse(
            err, given->name,
            "the source has no such field; give it with the first frames, or list it "
            "in the source's fields");
    size_t n = sono_field_size(field), bytes = sono_number_bytes(type);
    bool is_for_each = has_shape(given, p->n_stamps, field);
    if (!is_for_each && !has_shape(given, 1, field))
        return sono_refuse(err, given->name, "need %d x %d numbers, or that for each of %zu frames",
                           SONO_MAX(field->shape[0], 1), SONO_MAX(field->shape[1], 1), p->n_stamps);
    for (size_t f = 0; f < p->n_stamps; f++) {
        sono_stamp *stamp = &p->stamps[f];
        char *to = field == &timestamp ? (char *)&stamp->timestamp_s
                                       : (char *)stamp->fields + field->offset;
        const char *from = (const char *)given->data + (is_for_each ? f * n * bytes : 0);
        for (size_t i = 0; i < n; i++, from += bytes, to += sono_number_bytes(field->type))
            if (!convert(to, field->type, from, type))
                return sono_refuse(err, given->name, "it holds %s, which %g is not",
                                   sono_number_names[field->type], sono_number_load(from, type));
        if (field == &timestamp && !isfinite(stamp->timestamp_s))
            return sono_refuse(err, given->name, "need a finite number, got %g",
                               stamp->timestamp_s);
    }
    return SONO_OK;
}

static sono_status check_all_given(const sono_pipeline *p, const sono_named_array *fields,
                                   size_t n_fields, sono_error *err)
{
    const cJSON *declared;
    cJSON_ArrayForEach(declared, sono_json_get(find_source(p), "fields"))
    {
        const char *name = cJSON_GetStringValue(sono_json_get(declared, "name"));
        size_t i = 0;
        while (i < n_fields && strcmp(fields[i].name, name) != 0)
            i++;
        if (i == n_fields)
            return sono_refuse(err, name, "missing (every frame of this source has that field)");
    }
    return SONO_OK;
}

static sono_status set_fields(sono_pipeline *p, const sono_named_array *fields, size_t n_fields,
                              const sono_array *frames, sono_error *err)
{
    if (!find_source(p) || !frames)
        return sono_refuse(err, NULL, "fields go with the frames of a push source");
    sono_number_type type;
    for (size_t i = 0; i < n_fields; i++)
        SONO_TRY(read_type(&type, &fields[i], err));
    for (size_t i = 0; i < n_fields && !p->is_started; i++)
        if (strcmp(fields[i].name, sono_field_pose.name) == 0)
            SONO_TRY(declare_pose(p, frames, err));
    sono_array all;
    frame_count count;
    SONO_TRY(sono_pipeline_plan(p, frames, err));
    SONO_TRY(sono_graph_split(&all, &count.has_frame_axis, p->graph, frames, err));
    p->n_stamps = count.n_frames = sono_array_count_frames(&all);
    if (!p->is_started)
        SONO_TRY(declare(p, fields, n_fields, frames, count, err));
    const sono_format *format = source_format(p);
    if (!(p->stamps = calloc(p->n_stamps, sizeof *p->stamps)))
        return sono_fail_memory(err);
    for (size_t f = 0; f < p->n_stamps; f++) {
        sono_fields_clear(&p->stamps[f], format);
        p->stamps[f].timestamp_s = NAN;
    }
    for (size_t i = 0; i < n_fields; i++)
        SONO_TRY(store(p, &fields[i], err));
    return check_all_given(p, fields, n_fields, err);
}

sono_status sono_pipeline_set_fields(sono_pipeline *p, const sono_named_array *fields,
                                     size_t n_fields, const sono_array *frames, sono_error *err)
{
    sono_pipeline_drop_fields(p, SONO_OK);
    sono_status status = set_fields(p, fields, n_fields, frames, err);
    return status == SONO_OK ? status : sono_pipeline_drop_fields(p, status);
}

sono_status sono_pipeline_check_fields(const sono_pipeline *p, size_t n_frames, sono_error *err)
{
    if (!p->stamps)
        return check_all_given(p, NULL, 0, err);
    return n_frames == p->n_stamps
               ? SONO_OK
               : sono_refuse(err, "fields", "they were set for %zu frames, but %zu came",
                             p->n_stamps, n_frames);
}

sono_status sono_pipeline_drop_fields(sono_pipeline *p, sono_status status)
{
    free(p->stamps);
    p->stamps = NULL;
    return status;
}
