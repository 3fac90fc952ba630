/* The time that a command spends before frames flow, and the line that shows it on a terminal. */
#ifndef SONO_TOOLS_CLI_SETUP_PROGRESS_H
#define SONO_TOOLS_CLI_SETUP_PROGRESS_H

/* The time between these two counts as set-up. If standard error is a terminal, a thread redraws
 * one line meanwhile, so anything else that is printed must lock the stream and clear the line. */
void setup_progress_begin(void);
void setup_progress_end(void);

/* For a graph's option `announce`: names the step that the line shows. */
void setup_progress_announce(const char *step, const char *stage_name);

/* The seconds of set-up so far. */
double setup_progress_total_s(void);

#endif
