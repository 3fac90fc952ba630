/* Rows that did not fit a table are counted in the report, and the run warns of the first. */
#ifndef SONO_PIPELINE_RUN_OVERFLOW_H
#define SONO_PIPELINE_RUN_OVERFLOW_H

#include "pipeline/run/run.h"

/* For a finished buffer of what this stage gave. It does nothing unless that holds tables on the
 * host, so a GPU's tables are counted when they have been downloaded. */
void sono_count_overflow(sono_node *s, const sono_buffer *buffer);

#endif
