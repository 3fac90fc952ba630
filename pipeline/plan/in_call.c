/* Chooses the stages that run on the thread of a caller who pushes frames.
 *
 * A GPU stage in the short form only queues work, and that takes less time than waking its thread.
 * So the chain of such stages below the source runs within each push. */
#include "pipeline/plan/plan.h"

sono_node *sono_plan_next_in_call(const sono_node *s)
{
    sono_node *next = sono_node_only_receiver(s);
    bool only_queues_work = next && next->plan.on_gpu && next->type->role == SONO_FILTER &&
                            !next->type->consume && !next->config.n_ports && !next->config.port_of;
    return only_queues_work ? next : NULL;
}

/* Frames that go through a pool on the host keep the caller busy, if they come in groups or
 * batches. The stages' own threads then queue the work. */
static bool works_in_call(const sono_node *source, size_t n_groups)
{
    const sono_source_traits *traits = &source->plan.traits;
    return source == source->graph->pushed && n_groups == 1 &&
           (traits->on_device || source->plan.uploads || traits->n_at_once == 1) &&
           sono_plan_next_in_call(source);
}

bool sono_plan_may_borrow(const sono_node *source, size_t n_groups)
{
    SONO_EACH_CONFIGURED (s, source->graph)
        if (s->type->watches)
            return false;
    return source->plan.traits.on_device && works_in_call(source, n_groups);
}

bool sono_plan_ends_call(const sono_node *s)
{
    return s->graph->pulled && sono_node_only_receiver(s) == s->graph->pulled;
}

/* Fields that lie with the data stay in the buffer's own memory, which must then hold a batch. */
static void keep_few_frames(sono_node *s, size_t n_frames)
{
    const sono_format *format = s->output_port.format;
    if (sono_frames_bytes(format, 1) == sono_format_bytes(format))
        s->output_port.own_frames = n_frames;
}

void sono_plan_in_call(sono_node *source)
{
    if (!works_in_call(source, source->output_port.n_groups))
        return;
    sono_node *s = source;
    for (sono_node *next; (next = sono_plan_next_in_call(s)); s = next) {
        s->plan.next_in_call = next;
        next->plan.held_by_caller = true;
        next->edge.policy = (sono_queue_policy){.depth = 1};
    }
    for (sono_node *each = source; (each = each->plan.next_in_call);)
        each->plan.retires_in_call = sono_plan_ends_call(s);
    s->plan.borrows = source->plan.borrows && sono_plan_ends_call(s);
    if (s->plan.borrows)
        keep_few_frames(s, source->output_port.own_frames);
}
