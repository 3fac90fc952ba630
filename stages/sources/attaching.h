/* Giving a source's channel data its acquisition, with advice when the two do not fit. */
#ifndef SONO_STAGES_SOURCES_ATTACHING_H
#define SONO_STAGES_SOURCES_ATTACHING_H

#include "model/json/fitting_axes.h"
#include "pipeline/stage.h"

/* sono_format_attach for what a file says, under what the user gave; either may be NULL. `unnamed`
 * is the array that the frames are cut from, or NULL if the user or the file has named its axes.
 * The stage is NULL unless it is being configured. */
sono_status sono_source_attach(sono_acquisition **out, sono_format *format, const sono_stage *stage,
                               const cJSON *from_file, const cJSON *given,
                               const sono_unnamed_array *unnamed, sono_error *err);

#endif
