/* For a stage that plans itself again while it runs, or whose defaults depend on the rest of the
 * graph. */
#ifndef SONO_PIPELINE_TRIAL_H
#define SONO_PIPELINE_TRIAL_H

#include "pipeline/stage.h"

/* A stand-in with the stage's inputs and plan, for configuring and starting a further state on the
 * stage's own thread. Its notes and declarations reach nobody. sono_stage_first_state gives the
 * state of the stage itself. */
sono_status sono_stage_create_trial(sono_stage **out, const sono_stage *stage, sono_error *err);
void sono_stage_destroy_trial(sono_stage **trial);

/* Whether the config has a stage of this type anywhere below this one. */
bool sono_stage_feeds(const sono_stage *stage, const sono_stage_class *type);

/* Whether its source has a known number of frames, and sends them as fast as they are taken. */
bool sono_stage_source_has_end(const sono_stage *stage);

#endif
