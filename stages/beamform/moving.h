/* What beamform adds for frames that have a pose, so that its grid stays fixed while the probe
 * moves.
 *
 * The stage's own state is then only planned. The frames are imaged by a copy of it, which is
 * configured and started again whenever the pose changes. If the stage describes a medium, the copy
 * moves the probe within it. Otherwise it moves the grid the other way, which is exact for any
 * wave, and carries a wedge or a lens along with the probe. */
#ifndef SONO_STAGES_BEAMFORM_MOVING_H
#define SONO_STAGES_BEAMFORM_MOVING_H

#include "model/pose.h"
#include "pipeline/stage.h"

typedef struct sono_moving {
    int coordinates;

    bool is_on;                       /* in the stage's own state, if its grid is fixed */
    const struct sono_moving *parent; /* in a copy */
    const sono_format *in;
    bool checks_coverage;
    sono_pose pose;
    bool moves_probe;
    sono_format channels;         /* if so, the input with... */
    sono_acquisition acquisition; /* ...this */

    /* The rest is only in the stage's own state. */
    sono_stage *stage;
    sono_grid grid;
    void *unconfigured; /* the state as its options left it */
    size_t offset;      /* of this member in it */
    bool sums_transmits, has_placed;
    uint64_t n_unplaced;
    sono_stage *copy_stage;
    void *copy;
} sono_moving;

extern const char *const sono_coordinates_choices[];

// clang-format off
#define SONO_COORDINATES_OPTION(owner)                                                             \
    {.key = "coordinates", .offset = offsetof(owner, moving.coordinates),                          \
     .type = SONO_OPTION_CHOICE, .choices = sono_coordinates_choices,                              \
     .help = "the grid's coordinates, for frames with a pose: fixed, or those of the probe, "      \
             "which move with it. auto is fixed if the grid says where it lies across, or if a "   \
             "file's probe keeps to one plane and no stitch follows\n"                             \
             "A grid says so by x_m or y_m, or by being a sector or a list. With a fixed grid, "   \
             "layers and sound_speed_map are fixed too, while a wedge, and layers that begin "     \
             "with a lens, go with the probe. tables and `sonopipe focus` need probe."}
// clang-format on

/* Of the stage's other keys. */
typedef struct {
    const cJSON *grid, *layers;
    bool has_map, has_tables;
} sono_moving_keys;

/* At the start of configure, while `state`, which holds *m, has only its options. It may point *in
 * to a format whose probe has been moved. */
sono_status sono_moving_configure(sono_moving *m, sono_stage *stage, const void *state,
                                  const sono_moving_keys *keys, const sono_format **in,
                                  sono_error *err);

/* The stage chooses its grid from the keys that the first of these returns, as if nothing moved.
 * The second makes that the fixed grid, in the coordinates of *in. */
const cJSON *sono_moving_own_grid(const sono_moving *m, const cJSON *json);
sono_status sono_moving_place_grid(sono_grid *grid, sono_moving *m, const cJSON *json,
                                   sono_error *err);

/* At the end of configure. */
void sono_moving_describe(sono_format *out, const sono_moving *m);

/* Images whole frames. */
sono_status sono_moving_run(sono_moving *m, const sono_work *work, sono_error *err);

sono_status sono_moving_answer(const sono_moving *m, sono_query *query, sono_error *err);
void sono_moving_release(sono_moving *m);

#endif
