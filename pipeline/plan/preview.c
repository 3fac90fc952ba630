/* The sink at the end of a preview's branch, which hands frames to the program. */
#include "pipeline/plan/plan.h"

void sono_preview_answer(sono_node *preview, const sono_frames *frame, uint64_t generation,
                         const char *error)
{
    const sono_graph_options *options = &preview->graph->options;
    sono_edge_end_demand(preview->plan.demand_edge);
    options->show(options->context,
                  &(sono_shown){preview->config.fed_by->name, frame, error, generation});
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)state, (void)err;
    sono_preview_answer(stage->node, &work->in, stage->node->run.tuned_to, NULL);
    return SONO_OK;
}

const sono_stage_class sono_stage_preview = {
    .name = "preview", .role = SONO_SINK, .watches = true, .process = process};
