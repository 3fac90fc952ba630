/* Runs a config's first frames on the chosen device and through each stage's float64 reference.
 * docs/howto/verify.md describes the result. */
#ifndef SONO_ANALYSIS_VERIFY_VERIFY_H
#define SONO_ANALYSIS_VERIFY_VERIFY_H

#include "pipeline/engine.h"

/* `frame` feeds a `push` source, and is NULL for any other. No sink is started, so nothing is
 * written or bound; a live source is waited for. A wrong image is not an error: *out, which the
 * caller deletes, then has "ok": false, and a "message" that says where. */
sono_status sono_graph_verify(cJSON **out, const cJSON *config, const sono_graph_options *options,
                              const sono_array *frame, sono_error *err);

#endif
