/* The class of a stage that is written against the public header. */
#ifndef SONO_STAGES_PLUGIN_H
#define SONO_STAGES_PLUGIN_H

#include "include/sonopipe_plugin.h"
#include "pipeline/stage.h"

enum { SONO_MAX_PLUGIN_KEYS = 60 };

typedef struct {
    sono_stage_class base;
    const sono_plugin *declared;
    sono_plugin plugin; /* a copy, with zeros for the members that its ABI lacks */
    sono_option options[SONO_MAX_PLUGIN_KEYS + 1];
} sono_plugin_class;

/* Those that are built in; NULL-terminated. */
extern const sono_plugin *const sono_listed_plugins[];

/* Checks what the plugin declares. *out points into itself. */
sono_status sono_plugin_class_init(sono_plugin_class *out, const sono_plugin *declared,
                                   sono_error *err);

#endif
