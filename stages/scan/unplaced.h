/* Counts the frames that a stage cannot place, and tells the user of the first and of their number.
 */
#ifndef SONO_STAGES_SCAN_UNPLACED_H
#define SONO_STAGES_SCAN_UNPLACED_H

#include <inttypes.h>

#include "model/pose_field.h"
#include "pipeline/stage.h"

/* Sets whether the pose can be used. `outcome` says what becomes of a frame that has none. A matrix
 * of numbers that is no placement is a mistake, and is refused unless the frames are live. */
static inline sono_status sono_check_pose(bool *is_placed, uint64_t *n_unplaced, sono_stage *stage,
                                          const sono_pose *pose, const sono_stamp *stamp,
                                          const char *outcome, sono_error *err)
{
    const char *fault = sono_pose_fault(pose);
    *is_placed = !fault;
    if (fault && sono_pose_is_known(pose) && !sono_stage_is_live(stage))
        return sono_refuse(err, "pose", "that of frame %" PRIu64 " %s", stamp->sequence, fault);
    if (fault && (*n_unplaced)++ == 0)
        sono_stage_warn(stage, "frame %" PRIu64 " %s, since its pose %s", stamp->sequence, outcome,
                        fault);
    return SONO_OK;
}

static inline void sono_report_unplaced(uint64_t n_unplaced, sono_stage *stage)
{
    if (n_unplaced > 1)
        sono_stage_warn(stage, "%" PRIu64 " frames had no pose that could be used", n_unplaced);
}

#endif
