#include "formats/input.h"

#include "base/free_bytes.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/list.h"

static sono_status choose_wavelength(sono_input *input, sono_error *err)
{
    size_t n = sono_framing_get_shape(input->framing)->length[SONO_AXIS_WAVELENGTH], chosen;
    if (!input->request->wavelength)
        return SONO_OK;
    SONO_TRY(
        sono_json_count(&chosen, input->request->wavelength, 0, (double)n - 1, "wavelength", err));
    sono_framing_choose_wavelength(input->framing, chosen);
    return sono_input_note(input, err, "only wavelength %zu of its %zu is read, counting from 0",
                           chosen, n);
}

static sono_status note_counters(sono_input *input, sono_axis_order order, sono_error *err)
{
    const sono_framing_shape *shape = sono_framing_get_shape(input->framing);
    char text[128] = "", *end = text;
    for (size_t i = 0; i < order.count; i++)
        if (order.roles[i] > SONO_AXIS_IQ && shape->length[order.roles[i]] > 1)
            end += sprintf(end, " x %zu %s", shape->length[order.roles[i]],
                           order.roles[i] == SONO_AXIS_REPEAT ? "repeats" : "wavelengths");
    if (!*text)
        return SONO_OK;
    return sono_input_note(input, err, "its frames are %zu%s, the last running fastest",
                           shape->length[SONO_AXIS_FRAME], text);
}

sono_status sono_input_use_array(sono_input *input, sono_axis_order order, sono_error *err)
{
    SONO_TRY(sono_framing_create(&input->framing, input->array, order, err));
    const sono_framing_shape *shape = sono_framing_get_shape(input->framing);
    const sono_scalar *scalar = input->array->scalar;
    SONO_TRY(choose_wavelength(input, err));
    input->contents.n_frames = shape->n_frames;
    input->contents.held_bytes = shape->held_bytes;
    input->contents.n_per_wavelength = shape->n_per_wavelength;
    SONO_TRY(sono_format_of_channels(
        &input->contents.format, shape->dtype, shape->length[SONO_AXIS_TRANSMIT],
        shape->length[SONO_AXIS_CHANNEL], shape->length[SONO_AXIS_SAMPLE], err));
    if (shape->length[SONO_AXIS_WAVELENGTH] > 1)
        input->contents.format.n_wavelengths = shape->length[SONO_AXIS_WAVELENGTH];
    SONO_TRY(note_counters(input, order, err));
    if (!scalar->is_widened)
        return SONO_OK;
    return sono_input_note(input, err, "samples are stored as %s and read as %s, unchanged",
                           scalar->name, sono_dtype_name(scalar->dtype));
}

sono_status sono_input_axes(sono_axis_order *out, sono_input *input, sono_error *err)
{
    *out = (sono_axis_order){0};
    if (!input->request->axes)
        return SONO_OK;
    return sono_input_blame(input, "axes", sono_axis_order_parse(out, input->request->axes, err));
}

sono_status sono_input_shape(sono_lazy_array *out, sono_input *input, sono_error *err)
{
    const cJSON *shape = input->request->shape;
    if (!cJSON_IsArray(shape) || !shape->child || sono_json_length(shape) > SONO_N_AXES)
        return sono_input_blame(
            input, "shape",
            sono_json_mismatch(err, NULL, "a list such as [transmit, channel, sample]", shape));
    out->rank = 0;
    for (const cJSON *length = shape->child; length; length = length->next)
        SONO_TRY(sono_input_blame(
            input, "shape",
            sono_json_count(&out->shape[out->rank++], length, 1, INT32_MAX, NULL, err)));
    return SONO_OK;
}

sono_status sono_input_note(sono_input *input, sono_error *err, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (const cJSON *note = input->contents.notes->child; note; note = note->next)
        if (strcmp(note->valuestring, text) == 0)
            return SONO_OK;
    return cJSON_AddItemToArray(input->contents.notes, cJSON_CreateString(text))
               ? SONO_OK
               : sono_fail_memory(err);
}

sono_status sono_input_lack(sono_input *input, sono_error *err, const char *key, const char *format,
                            ...)
{
    char text[700], *problem = input->contents.problem;
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (input->request->purpose != SONO_READ_SUMMARY)
        return sono_input_refuse(input, err, key, "%s", text);
    if (!*problem)
        snprintf(problem, sizeof input->contents.problem, "%s: %s", key, text);
    return SONO_OK;
}

sono_status sono_input_create_poses(sono_input *input, sono_error *err)
{
    sono_contents *c = &input->contents;
    SONO_TRY(sono_host_check_free_bytes(c->n_frames, sizeof *c->poses, NULL, "poses", err));
    if (!(c->poses = calloc(SONO_MAX(c->n_frames, 1), sizeof *c->poses)))
        return sono_fail_memory(err);
    return sono_format_add_field(&c->format, &sono_field_pose, err);
}

sono_status sono_input_add_part(sono_input *input, const char *path, sono_error *err)
{
    char **added = (char **)sono_list_extend((void *)&input->contents.part_paths,
                                             &input->contents.n_parts, sizeof *added);
    return added && (*added = strdup(path)) ? SONO_OK : sono_fail_memory(err);
}

void sono_input_warn(sono_input *input, const char *format, ...)
{
    char text[sizeof input->contents.warning], *warning = input->contents.warning;
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    size_t at = strlen(warning);
    if (at + strlen(text) + 2 < sizeof text && !strstr(warning, text))
        stpcpy(stpcpy(warning + at, at ? ". " : ""), text);
}

struct sono_scratch {
    struct sono_scratch *next;
    void *block;
};

sono_status sono_input_adopt(sono_input *input, void *block, sono_error *err)
{
    struct sono_scratch *link = block ? malloc(sizeof *link) : NULL;
    if (!link) {
        free(block);
        return sono_fail_memory(err);
    }
    *link = (struct sono_scratch){input->scratch, block};
    input->scratch = link;
    return SONO_OK;
}

void sono_input_free_scratch(sono_input *input)
{
    for (struct sono_scratch *link; (link = input->scratch); free(link)) {
        input->scratch = link->next;
        free(link->block);
    }
}

sono_status sono_input_put(sono_input *input, const char *key, cJSON *value, sono_error *err)
{
    cJSON *object = input->contents.acquisition;
    const char *dot = strchr(key, '.');
    if (dot) {
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)(dot - key), key);
        cJSON *inner = sono_json_get(object, name);
        object = inner ? inner : cJSON_AddObjectToObject(object, name);
    }
    return sono_json_put(object, dot ? dot + 1 : key, value, err);
}

sono_status sono_input_put_number(sono_input *input, const char *key, double value, sono_error *err)
{
    return isnan(value) ? SONO_OK : sono_input_put(input, key, cJSON_CreateNumber(value), err);
}
