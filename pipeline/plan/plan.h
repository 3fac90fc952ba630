/* From configured nodes to the ones that run, with their formats, devices and memory. */
#ifndef SONO_PIPELINE_PLAN_PLAN_H
#define SONO_PIPELINE_PLAN_PLAN_H

#include "pipeline/config/config.h"

/* The planner's own sinks: a stage's preview, and the end from which the caller pulls. */
extern const sono_stage_class sono_stage_preview, sono_stage_pull;

/* Gives the program a preview's frame, or the reason why there is none. */
void sono_preview_answer(sono_node *preview, const sono_frames *frame, uint64_t generation,
                         const char *error);

static inline bool sono_node_is_on_demand(const sono_node *s)
{
    return s->plan.watcher && s->plan.watcher->type == &sono_stage_preview;
}

/* Whether its state stays when a live change touches it. */
static inline bool sono_node_keeps_state(const sono_node *s)
{
    return s->type->role != SONO_FILTER || s->type->retune || sono_node_has_memory(s) ||
           !s->config.configured;
}

static inline size_t sono_node_n_groups(const sono_node *s)
{
    return s->type->takes_groups ? s->plan.input->output_port.n_groups : 1;
}

/* A copy uses one stream, because the bus would take those of several in any order. */
static inline size_t sono_node_n_streams(const sono_node *s)
{
    return sono_node_copies(s) ? 1 : sono_node_n_groups(s);
}

/* The buffers that a stage with windows holds beside the one that it fills: the last window if they
 * overlap, and one for a look back. */
static inline size_t sono_window_buffers_kept(const sono_node *s)
{
    bool may_repeat = s->graph->options.controlled && s->config.source->plan.traits.takes_turns;
    return s->plan.window.n_frames
               ? (size_t)may_repeat + (s->plan.window.stride < s->plan.window.n_frames)
               : 0;
}

/* The index from which a stage lays out its windows, given a position's origin. */
static inline uint64_t sono_window_origin(const sono_node *s, uint64_t origin)
{
    return s->plan.window.follows_clock ? origin : 0;
}

/* The index at which the first window begins that ends at this index or later. */
static inline uint64_t sono_window_first(const sono_node *s, uint64_t index)
{
    const sono_window_shape *w = &s->plan.window;
    return index < w->n_frames ? 0 : sono_round_up(index + 1 - w->n_frames, w->stride);
}

/* The same on the grid that begins at a position's origin. */
static inline uint64_t sono_window_first_since(const sono_node *s, uint64_t index, uint64_t origin)
{
    origin = sono_window_origin(s, origin);
    return origin + sono_window_first(s, index - origin);
}

/* The stages that run, each after its input; returns how many. */
size_t sono_graph_running_order(sono_node **out, const sono_graph *graph);

/* The configured stage of this name, or the last, among those that are not sinks. */
sono_status sono_graph_find_output(sono_node **out, const sono_graph *graph, const char *wanted,
                                   const char *key, sono_error *err);

/* Calls the stage's `configure`, once the instance has its options and its input. */
sono_status sono_instance_configure(sono_instance *instance, sono_error *err);

/* The node that gets the output of s, if there is just one but for sinks that watch. */
sono_node *sono_node_only_receiver(const sono_node *s);

/* That receiver if it could run on the caller's thread, and whether it is the caller. */
sono_node *sono_plan_next_in_call(const sono_node *s);
bool sono_plan_ends_call(const sono_node *s);

/* Whether the stages can read a source's frames in the caller's GPU memory. */
bool sono_plan_may_borrow(const sono_node *source, size_t n_groups);

/* After fusion, gives the caller's thread the stages that it runs. */
void sono_plan_in_call(sono_node *source);

/* Lets each node absorb its neighbour on that side, where a rule allows it. */
void sono_plan_fusion(sono_graph *graph, sono_fusion_side side);

/* Fuses the runner's new instance as the plan has fused its first. False if a rule refuses. */
bool sono_generation_fuse(sono_generation *generation, const sono_node *runner);

/* After a filter's configure: its output gets the fields in the stamps of all its inputs. */
sono_status sono_instance_inherit_fields(sono_instance *instance, sono_error *err);

/* Plans the nodes that have waited for a stage's output, whose format is now known. The caller
 * holds the revision and plan locks. *pulled is a new node for the caller's end, or NULL if that
 * stays. */
sono_status sono_plan_below(sono_node **pulled, sono_node *settled, sono_error *err);

/* Takes a node out of the plan for now. */
void sono_node_postpone(sono_node *s);

sono_status sono_plan_check_frame(const sono_node *source, sono_error *err);
void sono_plan_buffers(sono_node *source);

/* Sizes the pools of the new nodes, and of the `settled` one unless that is NULL. */
sono_status sono_plan_memory(sono_graph *graph, sono_node *settled, sono_error *err);
size_t sono_node_bytes(const sono_node *stage, sono_space space);

/* While the graph runs: refuses bytes that are not free, and prepares and starts a state. */
sono_status sono_check_free_bytes(const sono_node *stage, sono_space space, size_t bytes,
                                  sono_error *err);
sono_status sono_instance_start_late(sono_stage *stage, sono_error *err);

#endif
