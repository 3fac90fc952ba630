/* What a stage may ask about the stages above it. */
#ifndef SONO_PIPELINE_UPSTREAM_H
#define SONO_PIPELINE_UPSTREAM_H

#include "pipeline/stage.h"

/* From prepare on: the frames in the longest window that the stage's input is made from, or 0 if no
 * stage above it has windows. */
size_t sono_stage_input_window(const sono_stage *stage);

#endif
