/* Applies the catalog's rules of fusion to the graph. */
#include "pipeline/plan/plan.h"

static bool apply_rule(sono_instance *runner, const sono_instance *absorbed, sono_fusion_side side,
                       bool is_required)
{
    sono_fusion pair = {runner, runner->state, absorbed->state, is_required};
    for (const sono_catalog *c = runner->node->graph->options.catalog; c; c = c->more)
        for (const sono_fusion_rule *rule = c->fusion_rules; rule && rule->apply; rule++)
            if (rule->runner == runner->node->type && rule->absorbed == absorbed->node->type &&
                rule->side == side)
                return rule->apply(&pair);
    return false;
}

/* Sinks that only watch are not counted, so that adding one never changes the plan. */
static bool is_receiver(const sono_node *next, const sono_node *s)
{
    return next->plan.input == s && sono_node_runs(next) && !next->type->watches &&
           !next->plan.watcher;
}

sono_node *sono_node_only_receiver(const sono_node *s)
{
    sono_node *only = NULL;
    SONO_EACH_NODE (next, s->graph) {
        if (only && is_receiver(next, s))
            return NULL;
        if (is_receiver(next, s))
            only = next;
    }
    return only;
}

static int queue_weight(const sono_node *s)
{
    return s->config.has_queue + (s->edge.policy.overflow != SONO_BLOCK);
}

/* Fused stages share one queue. A dropping policy wins, and then one that the config gives. */
static void share_queue(sono_node *runner, const sono_node *first, const sono_node *second)
{
    const sono_node *owner = queue_weight(second) > queue_weight(first) ? second : first;
    runner->edge.policy = owner->edge.policy;
    runner->config.has_queue = owner->config.has_queue;
    runner->plan.queue_owner = owner->plan.queue_owner;
}

static void fuse_with_next(sono_node *s)
{
    sono_node *next = sono_node_only_receiver(s);
    if (!next || !apply_rule(&s->first, &next->first, SONO_ABSORBED_AFTER, false))
        return;
    next->plan.runner = s;
    s->plan.last_fused = next;
    share_queue(s, s, next);
    SONO_EACH_NODE (after, s->graph)
        if (is_receiver(after, next))
            after->plan.input = s;
}

static void fuse_with_previous(sono_node *s)
{
    sono_node *previous = s->plan.input;
    /* A caller's batches are long, and a pool of them between two stages would shorten them. */
    const bool is_required = s->config.source->plan.borrows || s->config.source->plan.uploads;
    if (!previous || sono_node_only_receiver(previous) != s ||
        previous->plan.last_fused != previous ||
        !apply_rule(&s->first, &previous->first, SONO_ABSORBED_BEFORE, is_required))
        return;
    previous->plan.runner = s;
    s->plan.input = previous->plan.input;
    share_queue(s, previous, s);
}

void sono_plan_fusion(sono_graph *graph, sono_fusion_side side)
{
    SONO_EACH_NEW_NODE (s, graph)
        if (sono_node_runs(s))
            (side == SONO_ABSORBED_AFTER ? fuse_with_next : fuse_with_previous)(s);
}

bool sono_generation_fuse(sono_generation *generation, const sono_node *runner)
{
    sono_instance *const *instances = generation->instances, *instance = instances[runner->index];
    const sono_node *next = runner->plan.last_fused, *previous = runner->config.fed_by;
    if (next != runner && !apply_rule(instance, instances[next->index], SONO_ABSORBED_AFTER, true))
        return false;
    /* Stages that have nothing to do may stand between the runner and the one that it absorbed. */
    while (!previous->plan.runner)
        previous = previous->config.fed_by;
    return previous->plan.runner != runner ||
           apply_rule(instance, instances[previous->index], SONO_ABSORBED_BEFORE, true);
}
