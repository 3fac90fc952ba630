/* replay --preset: the stages that follow the complex image, for each kind of picture. */
#ifndef SONO_TOOLS_CLI_PRESETS_H
#define SONO_TOOLS_CLI_PRESETS_H

#include "pipeline/engine.h"

typedef enum { PRESET_BMODE, PRESET_POWER, PRESET_COLOR, PRESET_ULM } preset;

/* NULL gives PRESET_BMODE. */
sono_status preset_parse(preset *out, const char *name, sono_error *err);

typedef struct {
    cJSON *config; /* so far: the source "rf", and the stages that make an image of each frame */
    sono_graph *graph; /* the same with the user's keys, planned */
    size_t max_frames; /* of the run, or 0 */

    /* The stages whose frames go to a file of numbers, and to one of rows. The picture is made from
     * the config's last stage. */
    const char *values, *rows;
} preset_graph;

/* Adds the stages of a preset other than PRESET_BMODE. g->values starts as the last stage so far.
 */
sono_status preset_add_flow(preset_graph *g, preset kind, sono_error *err);

#endif
