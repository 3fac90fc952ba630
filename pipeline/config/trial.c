#include "pipeline/trial.h"

#include <stdlib.h>

#include "pipeline/config/config.h"

sono_status sono_stage_create_trial(sono_stage **out, const sono_stage *stage, sono_error *err)
{
    sono_instance *trial = *out = calloc(1, sizeof *trial);
    if (!trial)
        return sono_fail_memory(err);
    trial->node = stage->node;
    trial->made_in = UINT64_MAX;
    trial->json = stage->json;
    trial->fed_by = stage->fed_by;
    memcpy((void *)trial->ports, (const void *)stage->ports, sizeof trial->ports);
    trial->in = stage->in;
    trial->out = stage->out;
    trial->plan = stage->plan;
    return SONO_OK;
}

void sono_stage_destroy_trial(sono_stage **trial)
{
    if (*trial)
        sono_instance_clear(*trial);
    free(*trial);
    *trial = NULL;
}

bool sono_stage_feeds(const sono_stage *stage, const sono_stage_class *type)
{
    const sono_graph *graph = stage->node->graph;
    for (size_t i = 0; i < graph->n_configured; i++)
        for (const sono_node *s = graph->nodes[i]; s && graph->nodes[i]->type == type;
             s = s->config.named_input)
            if (s == stage->node->config.configured)
                return true;
    return false;
}

bool sono_stage_source_has_end(const sono_stage *stage)
{
    const sono_source_traits *traits = &stage->node->config.source->plan.traits;
    return traits->n_frames != SIZE_MAX && !traits->live && !traits->rate_hz;
}
