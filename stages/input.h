/* Checks of a stage's input, for its `configure`. */
#ifndef SONO_STAGES_INPUT_H
#define SONO_STAGES_INPUT_H

#include "pipeline/stage.h"

/* These refuse an input that is not channel data, or not images along one axis of this name (with
 * NULL, one image). `hint` says what to do about it. */
sono_status sono_stage_need_channels(const sono_stage *stage, const char *hint, sono_error *err);
sono_status sono_stage_need_images(const sono_stage *stage, const char *axis, const char *hint,
                                   sono_error *err);

#endif
