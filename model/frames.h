/* Frames in memory, with their stamps and fields. */
#ifndef SONO_MODEL_FRAMES_H
#define SONO_MODEL_FRAMES_H

#include "base/target.h"
#include "model/format.h"

/* One frame or a batch, each after the other in C order. */
typedef struct {
    const sono_format *format;
    size_t n_frames;
    void *data;
    sono_stamp *stamps; /* [frame], on the host */

    /* For each of the format's fields that is_with_data, its values [frame] in the same space as
     * data. The others are NULL. */
    void *fields[SONO_MAX_FIELDS];
} sono_frames;

static inline sono_frames sono_frames_part(const sono_frames *all, size_t first, size_t n)
{
    sono_frames part = *all;
    part.n_frames = n;
    part.data = (char *)all->data + first * sono_format_bytes(all->format);
    part.stamps += first;
    for (size_t i = 0; i < all->format->n_fields; i++)
        if (all->fields[i])
            part.fields[i] =
                (char *)all->fields[i] + first * sono_field_bytes(&all->format->fields[i]);
    return part;
}

/* One frame's value of the format's field i. */
static inline void *sono_frames_field_at(const sono_frames *frames, size_t i, size_t frame)
{
    const sono_field_spec *field = &frames->format->fields[i];
    return field->is_with_data ? (char *)frames->fields[i] + frame * sono_field_bytes(field)
                               : (char *)frames->stamps[frame].fields + field->offset;
}

/* The same by name; NULL if the format has no such field. */
void *sono_frames_field(const sono_frames *frames, const char *name, size_t frame);

/* [frame], in the same space as the data; NULL unless the frames are in decibels. */
static inline float *sono_frames_levels(const sono_frames *frames)
{
    return sono_frames_field(frames, sono_field_level.name, 0);
}

/* The memory for the data of n_frames, and for the fields that lie with it. */
size_t sono_frames_bytes(const sono_format *f, size_t n_frames);

/* Points `data` and `fields` into such memory. */
void sono_frames_place(sono_frames *frames, const sono_format *f, void *memory, size_t n_frames);

/* Copies the stamps and all fields to host frames of the same format, from frames in `space`. */
sono_status sono_frames_copy_fields(const sono_frames *to, const sono_frames *from,
                                    sono_space space, sono_error *err);

/* Copies to a stamp the fields that both formats have there, by name. A join uses it for its other
 * inputs. */
void sono_stamp_copy_fields(sono_stamp *to, const sono_format *to_format, const sono_stamp *from,
                            const sono_format *from_format);

#endif
