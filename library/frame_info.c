/* The fields and the table of a frame that has been pulled or peeked at. */
#include "base/array.h"
#include "library/pipeline.h"
#include "model/table.h"

/* `from` lies in the same memory as the frame does. */
static sono_status fetch(void *to, const void *from, size_t bytes, const sono_array *frame,
                         sono_error *err)
{
    if (!frame->on_device) {
        memcpy(to, from, bytes);
        return SONO_OK;
    }
    sono_array ours = {.data = to, .dtype = SONO_I16, .rank = 1, .shape = {(bytes + 1) / 2}};
    sono_array theirs = ours;
    theirs.data = (void *)from;
    theirs.on_device = true;
    theirs.card = frame->card;
    return sono_array_transfer(&ours, &theirs, NULL, err);
}

static sono_named_array describe(const sono_field_spec *spec, const void *data)
{
    return (sono_named_array){.name = spec->name,
                              .dtype = sono_number_names[spec->type],
                              .unit = spec->unit,
                              .rank = (size_t) !!spec->shape[0] + !!spec->shape[1],
                              .shape = {spec->shape[0], spec->shape[1]},
                              .data = data};
}

static sono_status hold_table(sono_held_frame *held, const sono_array *frame, sono_error *err)
{
    const sono_format *f = &held->format;
    sono_table_count count;
    SONO_TRY(fetch(&count, sono_table_count_of(f, frame->data), sizeof count, frame, err));
    sono_frame_info *info = &held->info;
    info->n_rows = (size_t)SONO_MIN(count.n_rows, (uint64_t)f->capacity);
    info->n_overflowed = count.n_overflowed + (count.n_rows - info->n_rows);
    info->row_bytes = f->row_bytes;
    info->n_columns = f->n_columns;
    for (size_t i = 0; i < f->n_columns; i++)
        held->columns[i] = describe(&f->columns[i], (char *)frame->data + f->columns[i].offset);
    return SONO_OK;
}

sono_status sono_pipeline_hold(sono_frame *out, sono_held_frame *held, const sono_frames *frames,
                               sono_error *err)
{
    const sono_format *f = &held->format;
    held->data = NULL;
    held->format = *frames->format;
    held->info = (sono_frame_info){.fields = held->fields, .columns = held->columns};
    out->sequence = frames->stamps->sequence;
    out->timestamp_s = frames->stamps->timestamp_s;
    out->level = 0;
    for (size_t i = 0; i < f->n_fields; i++) {
        const sono_field_spec *field = &f->fields[i];
        const void *value = sono_frames_field_at(frames, i, 0);
        size_t bytes = sono_field_bytes(field);
        if (bytes > sizeof held->values[i])
            return sono_refuse(err, "fields", "\"%s\" is too large to be given", field->name);
        SONO_TRY(fetch(held->values[i], value, bytes,
                       field->is_with_data ? &out->array : &(sono_array){0}, err));
        if (sono_field_is_like(field, &sono_field_level))
            out->level = sono_number_load(held->values[i], field->type);
        else
            held->fields[held->info.n_fields++] = describe(field, held->values[i]);
    }
    if (sono_format_is_table(f))
        SONO_TRY(hold_table(held, &out->array, err));
    held->data = out->array.data;
    return SONO_OK;
}

const sono_frame_info *sono_pipeline_frame_info(sono_pipeline *p, const sono_frame *frame)
{
    if (!frame->array.data)
        return NULL;
    if (frame->array.data == p->pulled.data)
        return &p->pulled.info;
    pthread_mutex_lock(&p->lock);
    bool was_peeked = frame->array.data == p->peeked_info.data;
    pthread_mutex_unlock(&p->lock);
    return was_peeked ? &p->peeked_info.info : NULL;
}

const void *sono_pipeline_field(sono_pipeline *p, const sono_frame *frame, const char *name)
{
    const sono_frame_info *info = sono_pipeline_frame_info(p, frame);
    for (size_t i = 0; info && name && i < info->n_fields; i++)
        if (strcmp(info->fields[i].name, name) == 0)
            return info->fields[i].data;
    return NULL;
}
