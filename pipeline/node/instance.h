/* An instance is a stage under one generation of settings: its options, its state and its formats.
 * It is the `sono_stage` that callbacks are given. Each node has a first instance for the whole
 * run, and a live change makes a later one for each node that it touches. */
#ifndef SONO_PIPELINE_NODE_INSTANCE_H
#define SONO_PIPELINE_NODE_INSTANCE_H

#include "pipeline/stage.h"

typedef struct sono_node sono_node;
typedef struct sono_stage sono_instance;

struct sono_stage {
    sono_node *node;
    uint64_t made_in;  /* the number of its generation; 0 for the first instance */
    const cJSON *json; /* its keys, which a later instance owns */
    void *state;
    sono_instance *fed_by, *ports[SONO_MAX_INPUTS - 1]; /* as in its node's config */

    /* From configure. */
    sono_format in, out;
    sono_format outputs[SONO_MAX_OUTPUTS - 1]; /* of a filter's further ports */
    struct sono_stage_file *files;             /* that it reads or writes */
    uint64_t arrays_checksum;                  /* of those that it has read from files */
    size_t held_bytes;                         /* taken already, so no longer among what is free */
    bool holds_groups;
    char *notes;

    /* For prepare and start, and from them. */
    sono_plan plan;
    size_t own_bytes[SONO_DEVICE + 1];
    const char *_Atomic kernel;
    bool started;

    /* Of a later instance. */
    size_t n_holders;
    cJSON *live_keys;              /* all that have been set */
    sono_acquisition *acquisition; /* a source's */
};

static inline bool sono_instance_is_first(const sono_instance *instance)
{
    return instance->made_in == 0;
}

#endif
