/* Counts the frames that a stage cannot place, and tells the user of the first and of their number.
 */
#ifndef SONO_STAGES_SCAN_UNPLACED_H
#define SONO_STAGES_SCAN_UNPLACED_H

#include <inttypes.h>

#include "model/pose_field.h"
#include "pipeline/stage.h"

/* Returns whether the pose can be used. `outcome` says what becomes of a frame that has none. */
static inline bool sono_check_pose(uint64_t *n_unplaced, sono_stage *stage, const sono_pose *pose,
                                   const sono_stamp *stamp, const char *outcome)
{
    const char *fault = sono_pose_fault(pose);
    if (fault && (*n_unplaced)++ == 0)
        sono_stage_warn(stage, "frame %" PRIu64 " %s, since its pose %s", stamp->sequence, outcome,
                        fault);
    return !fault;
}

static inline void sono_report_unplaced(uint64_t n_unplaced, sono_stage *stage)
{
    if (n_unplaced > 1)
        sono_stage_warn(stage, "%" PRIu64 " frames had no pose that could be used", n_unplaced);
}

#endif
