/* Frames that another program hands us, with their axes in its own order. One of its arrays may
 * hold several: `frame` runs slowest, and within it `repeat` and `wavelength` in the order named.
 */
#ifndef SONO_STAGES_SOURCES_INCOMING_H
#define SONO_STAGES_SOURCES_INCOMING_H

#include "pipeline/stage.h"

/* The keys that describe them, for a stage whose state has `int dtype` and `const cJSON *shape,
 * *axes`. */
#define SONO_DTYPE_OPTION(owner)                                                                   \
    SONO_OPTION(owner, dtype), .def = -1, .choices = sono_dtype_names,                             \
                               .help = "the type of the samples"
#define SONO_SHAPE_OPTION(owner)                                                                   \
    SONO_OPTION(owner, shape),                                                                     \
        .json_types = "array",                                                                     \
        .help = "the shape of one frame: [transmit, channel, sample], or as in axes"
#define SONO_AXES_OPTION(owner)                                                                    \
    SONO_OPTION(owner, axes),                                                                      \
        .json_types = "array",                                                                     \
        .help =                                                                                    \
            "names for shape, slowest first: transmit, channel, sample, iq for I, Q pairs, and "   \
            "frame, repeat and wavelength for further frames"

typedef struct {
    size_t rank, shape[SONO_MAX_AXES];
} sono_incoming_shape;

typedef struct {
    sono_format format;         /* ours, with no acquisition yet */
    sono_dtype dtype;           /* theirs */
    sono_incoming_shape layout; /* theirs */
    size_t n_frames;            /* in an array of that shape */
    size_t n_per_wavelength;    /* frames in a row that have the same one */
    bool in_order;              /* their bytes are ours */
    bool by_transmit;           /* each of their transmits lies in one piece */
    bool is_named;              /* by `axes` */
    int roles[SONO_MAX_AXES];
} sono_incoming;

/* From a config's keys; axes may be NULL, and dtype is an index into sono_dtype_names. */
sono_status sono_incoming_parse(sono_incoming *out, int dtype, const cJSON *shape,
                                const cJSON *axes, sono_error *err);

sono_status sono_incoming_read_shape(sono_incoming_shape *out, const cJSON *shape, sono_error *err);

/* For a known dtype and shape. */
sono_status sono_incoming_init(sono_incoming *out, sono_dtype dtype,
                               const sono_incoming_shape *layout, const cJSON *axes,
                               sono_error *err);

/* One such array, or several along a first axis, as frames for sono_array_frames. */
sono_status sono_incoming_split(sono_array *out, bool *has_frame_axis,
                                const sono_incoming *incoming, const sono_array *theirs,
                                sono_error *err);

/* Copies transmits of one of an array's frames into our order: fewer than the whole frame only if
 * by_transmit. `from` needs no alignment. */
void sono_incoming_copy(const sono_incoming *incoming, void *to, const void *from, size_t frame,
                        size_t n_transmits, sono_threads *threads);

#endif
