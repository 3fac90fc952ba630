/* What a run says of itself, on standard error. */
#ifndef SONO_TOOLS_CLI_PROGRESS_H
#define SONO_TOOLS_CLI_PROGRESS_H

#include "pipeline/engine.h"

/* Redraws one line a few times a second, on a terminal only. Once the run is stopping, it
 * says anywhere how many frames are left to store. */
void progress_show(sono_graph *graph, bool is_interrupted);
void progress_clear(void);

/* Says what was lost, if anything, and for a run that went well how much it did. Returns whether
 * any frame left a source. */
bool progress_summarise(sono_graph *graph, bool went_well);

/* The same from a report, which may be NULL. */
bool progress_summarise_report(const cJSON *report, bool went_well);

#endif
