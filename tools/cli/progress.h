/* The progress line and the summary of a run, on standard error. */
#ifndef SONO_TOOLS_CLI_PROGRESS_H
#define SONO_TOOLS_CLI_PROGRESS_H

#include "pipeline/engine.h"

/* Redraws one line a few times a second, if standard error is a terminal. Once the run is stopping,
 * it says how many frames are left to store, with or without a terminal. */
void progress_show(sono_graph *graph, bool is_interrupted);
void progress_clear(void);

/* Replaces the terminal's last line. Control codes in the text become '?'. */
void progress_draw(char *line);

/* Says what was lost, if anything, and for a run that went well how much it did. Returns whether
 * any frame left a source. */
bool progress_summarise(sono_graph *graph, bool went_well);

/* The same from a report, which may be NULL. */
bool progress_summarise_report(const cJSON *report, bool went_well);

#endif
