/* Faults in the data and the geometry that explain a bad image where the arithmetic is right. A
 * finding is {"stage", "kind", "message"} and the numbers behind it. */
#ifndef SONO_ANALYSIS_VERIFY_DIAGNOSE_H
#define SONO_ANALYSIS_VERIFY_DIAGNOSE_H

#include "kernels/das/das.h"
#include "pipeline/stage.h"

/* Adds to the list what is wrong with one frame of channel data; other frames have no findings. */
sono_status sono_diagnose_samples(cJSON *findings, const char *stage_name, const sono_frames *frame,
                                  sono_threads *threads, sono_error *err);

/* Adds the shares of delays outside the record to result's "delays", and to its "findings" if they
 * are most. */
sono_status sono_diagnose_delays(cJSON *result, const char *stage_name,
                                 const sono_das_problem *problem, size_t n_pixels, sono_error *err);

#endif
