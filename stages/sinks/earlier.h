#ifndef SONO_STAGES_SINKS_EARLIER_H
#define SONO_STAGES_SINKS_EARLIER_H

#include "pipeline/stage.h"

/* In a sink's finish: no frame came, so it has left an earlier run's file in place. That is a
 * warning if the run was stopped, and otherwise an error, since the file would pass for this run's.
 */
sono_status sono_stage_leave_earlier(sono_stage *stage, const char *path, sono_error *err);

#endif
