/* Sweeps a sound speed, or another key, to find the value that gives the sharpest image; or
 * estimates a sound-speed map. docs/howto/quality.md and docs/howto/media.md describe the results.
 */
#ifndef SONO_ANALYSIS_FOCUS_FOCUS_H
#define SONO_ANALYSIS_FOCUS_FOCUS_H

#include "pipeline/engine.h"

/* Zero is the default of each. */
typedef struct {
    const sono_array *frames; /* for a `push` source: one frame or several */
    size_t frame;
    const char *key;

    /* Low, high and perhaps a count. The text is how the user wrote them, and NULL if they gave
     * none. */
    const char *range_text;
    double range[3];
    size_t n_range;

    /* A map is estimated in place of the sweep. If the caller is to write it, the path is refused
     * if the graph reads it. */
    bool finds_map;
    const char *map_path;

    bool fixed_waves;
    bool gives_config; /* if there is a best value, the result's "config" is the graph with it */
    bool names_flags;  /* errors say "--frame", and not "frame" */
} sono_focus_request;

/* Sets *out to what `sonopipe focus --json` prints; the caller deletes it. A curve with no peak is
 * not an error. No sink is started, and a live source is waited for. */
sono_status sono_graph_focus(cJSON **out, const cJSON *config, const sono_graph_options *options,
                             const sono_focus_request *request, sono_error *err);

#endif
