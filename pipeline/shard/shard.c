/* What it means to a graph's stages that it is one shard of a job. */
#include "pipeline/shard/shard.h"

_Static_assert((int)SONO_SHARD_STAGES == (int)SONO_MAX_STAGES,
               "a shard has an entry for every stage");

bool sono_stage_is_in_shard(const sono_stage *stage) { return stage->node->graph->options.shard; }

uint64_t sono_stage_keep_from(const sono_stage *stage)
{
    const sono_shard *shard = stage->node->graph->options.shard;
    return shard ? shard->keep_from[stage->node->index] : 0;
}

size_t sono_stage_generation(const sono_stage *stage)
{
    return stage->node->graph->options.shard->generations[stage->node->index];
}

void sono_stage_need_whole_stream(sono_stage *stage, const char *reason)
{
    if (sono_instance_is_first(stage))
        stage->node->plan.needs_whole_stream = reason;
}

void sono_stage_keep_last_only(sono_stage *stage)
{
    if (sono_instance_is_first(stage))
        stage->node->plan.keeps_last_only = true;
}

static sono_status check_source(const sono_node *s, sono_error *err)
{
    if (s->config.next_output && !s->plan.traits.live)
        return sono_refuse(err, s->type->port_key,
                           "the config takes several of its output ports; give each a config of "
                           "its own, which chooses one with this key");
    if (s != s->graph->nodes[0]->config.source)
        return sono_refuse(err, "type", "it is a second source; give each a config of its own");
    if (s->plan.traits.live || !s->plan.traits.takes_turns)
        return sono_refuse(err, "type",
                           "%s is a live source, whose frames come once and to one process; record "
                           "them, and replay the file",
                           s->type->name);
    if (s->plan.traits.n_frames == SIZE_MAX)
        return sono_refuse(err, "loop", "a file that loops has no end; leave the key out");
    return SONO_OK;
}

static sono_status check_stage(const sono_node *s, sono_error *err)
{
    if (s->type->role == SONO_SOURCE)
        SONO_TRY(check_source(s, err));
    if (sono_node_is_irregular(s))
        return sono_refuse(err, "type",
                           "%s emits as it chooses, so a shard could not tell which frames are "
                           "missing from the output",
                           s->type->name);
    if (s->type->has_memory && !s->plan.has_lead_in)
        return sono_refuse(err, "type",
                           "%s carries state from frame to frame, and does not say what lead-in it "
                           "needs",
                           s->type->name);
    if (s->plan.lead_in_frames && s->plan.is_sparse)
        return sono_refuse(err, "input",
                           "%s needs a lead-in, which cannot be given below a stage that gathers "
                           "frames or joins them",
                           s->type->name);
    if (s->plan.needs_whole_stream)
        return sono_refuse(err, NULL, "%s", s->plan.needs_whole_stream);
    if (s->config.has_queue && s->edge.policy.overflow == SONO_DROP_OLDEST && !s->type->watches)
        return sono_refuse(err, "queue.overflow",
                           "frames that drop_oldest lets go could not be told from frames that are "
                           "still to be made; use block");
    return SONO_OK;
}

sono_status sono_graph_check_divisible(const sono_graph *graph, sono_error *err)
{
    SONO_EACH_NODE (s, graph)
        if (s->config.json)
            SONO_TRY(sono_node_blame(s, check_stage(s, err), err));
    return SONO_OK;
}
