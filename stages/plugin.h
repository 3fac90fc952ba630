/* A user's stage, as a stage type of the engine's. */
#ifndef SONO_STAGES_PLUGIN_H
#define SONO_STAGES_PLUGIN_H

#include "include/sonopipe_plugin.h"
#include "pipeline/stage.h"

enum { SONO_MAX_PLUGIN_KEYS = 60 };

typedef struct {
    sono_stage_class base;
    const sono_plugin *plugin;
    sono_option options[SONO_MAX_PLUGIN_KEYS + 1];
} sono_plugin_class;

/* Checks what the plugin declares. *out points into itself. */
sono_status sono_plugin_class_init(sono_plugin_class *out, const sono_plugin *plugin,
                                   sono_error *err);

#endif
