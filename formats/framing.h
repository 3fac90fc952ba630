/* A stored array, with its axes in any order, as frames of [transmit][channel][sample]. Three axes
 * count frames: `frame` runs slowest, and within it `repeat` and `wavelength` in the order named.
 */
#ifndef SONO_FORMATS_FRAMING_H
#define SONO_FORMATS_FRAMING_H

#include "formats/containers/lazy_array.h"
#include "model/format.h"

typedef enum {
    SONO_AXIS_FRAME,
    SONO_AXIS_TRANSMIT,
    SONO_AXIS_CHANNEL,
    SONO_AXIS_SAMPLE,
    SONO_AXIS_IQ,
    SONO_AXIS_REPEAT,
    SONO_AXIS_WAVELENGTH,
    SONO_N_AXES,
} sono_axis_role;

/* Slowest first. */
typedef struct {
    size_t count;
    sono_axis_role roles[SONO_N_AXES];
} sono_axis_order;

/* Reads a list of names. The error names no key. */
sono_status sono_axis_order_parse(sono_axis_order *out, const struct cJSON *names, sono_error *err);

typedef struct {
    sono_dtype dtype;
    size_t length[SONO_N_AXES]; /* 1 for an axis that the array lacks */
    size_t frame_axis;          /* of the array; its rank if it has none */
    size_t n_frames;            /* with their repeats and wavelengths */
    size_t n_per_wavelength;    /* frames in a row that have the same one */
    size_t held_bytes;
} sono_framing_shape;

typedef struct sono_framing sono_framing;

/* The order is matched to the array's last axes, so leading axes of length 1 may be absent from
 * either. Of the axes before those, a stack's own keeps its meaning and one more counts frames. An
 * empty order means transmit, channel, sample. The array outlives the framing. */
sono_status sono_framing_create(sono_framing **out, sono_lazy_array *array, sono_axis_order order,
                                sono_error *err);
void sono_framing_destroy(sono_framing **framing);

/* From now on it gives only the frames of one wavelength, which is below that axis's length. */
void sono_framing_choose_wavelength(sono_framing *framing, size_t wavelength);

const sono_framing_shape *sono_framing_get_shape(const sono_framing *framing);

sono_status sono_framing_read(sono_framing *framing, void *to, size_t first_frame, size_t n_frames,
                              sono_threads *threads, sono_error *err);

#endif
