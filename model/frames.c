#include "model/frames.h"

void *sono_frames_field(const sono_frames *frames, const char *name, size_t frame)
{
    const sono_field_spec *field = sono_format_field(frames->format, name);
    size_t i = field ? (size_t)(field - frames->format->fields) : 0;
    return field && (frames->fields[i] || !field->is_with_data)
               ? sono_frames_field_at(frames, i, frame)
               : NULL;
}

/* Gives the size of the memory, and points `fields` into it unless it is NULL. */
static size_t lay_out(void **fields, const sono_format *f, char *memory, size_t n_frames)
{
    size_t end = n_frames * sono_format_bytes(f);
    for (size_t i = 0; i < f->n_fields; i++) {
        if (!f->fields[i].is_with_data)
            continue;
        end = sono_round_up(end, sono_number_bytes(f->fields[i].type));
        if (memory)
            fields[i] = memory + end;
        end += n_frames * sono_field_bytes(&f->fields[i]);
    }
    return end;
}

size_t sono_frames_bytes(const sono_format *f, size_t n_frames)
{
    return lay_out(NULL, f, NULL, n_frames);
}

void sono_frames_place(sono_frames *frames, const sono_format *f, void *memory, size_t n_frames)
{
    frames->data = memory;
    lay_out(frames->fields, f, memory, n_frames);
}

sono_status sono_frames_copy_fields(const sono_frames *to, const sono_frames *from,
                                    sono_space space, sono_error *err)
{
    for (size_t i = 0; i < from->format->n_fields; i++) {
        size_t bytes = from->n_frames * sono_field_bytes(&from->format->fields[i]);
        if (from->fields[i] && space == SONO_DEVICE)
            SONO_TRY(sono_gpu_copy_now(to->fields[i], from->fields[i], bytes, err));
        else if (from->fields[i])
            memcpy(to->fields[i], from->fields[i], bytes);
    }
    memcpy(to->stamps, from->stamps, from->n_frames * sizeof *to->stamps);
    return SONO_OK;
}

void sono_stamp_copy_fields(sono_stamp *to, const sono_format *to_format, const sono_stamp *from,
                            const sono_format *from_format)
{
    for (size_t i = 0; i < from_format->n_fields; i++) {
        const sono_field_spec *a = &from_format->fields[i];
        const sono_field_spec *b = sono_format_field(to_format, a->name);
        if (b && !a->is_with_data && sono_field_is_like(a, b))
            memcpy(to->fields + b->offset, from->fields + a->offset, sono_field_bytes(a));
    }
}
