/* What a graph's threads call while frames flow. */
#ifndef SONO_PIPELINE_RUN_RUN_H
#define SONO_PIPELINE_RUN_RUN_H

#include "pipeline/plan/plan.h"

/* The `relieve` of every edge under a live source, and the frames in its backlog. */
sono_relief sono_drain_relieve(void *receiver, uint64_t sequence, double waited_s);
size_t sono_node_count_backlog(const sono_node *source);

/* sono_graph_ask, for a caller who holds the plan lock. */
void sono_preview_demand(sono_node *named, bool again);

/* Starts a stage on a preview's branch, or the instance that stands for it, if that has not been
 * done. False if it cannot be, which the program is told. */
bool sono_preview_wake(sono_node *s, sono_instance *version);

/* A source's playback. These are called under the graph's lock but for the last. */
typedef struct {
    bool sets_paused, paused, seeks;
    size_t position;
} sono_cue;

void sono_playback_cue(sono_node *source, const sono_cue *cue);
bool sono_playback_is_at_end(const sono_node *source);
void sono_playback_advance(sono_node *source, const sono_buffer *buffer);

/* A source's first frames get their positions, which count once the buffer is whole. */
void sono_positions_assign(sono_node *source, sono_buffer *buffer, size_t n_frames);
void sono_positions_commit(sono_node *source, const sono_buffer *buffer);

/* The same for frames that are skipped, which have positions but no serials. */
void sono_positions_pass(sono_node *source, const sono_buffer *buffer);

/* Whether the stage gives an output for the source's frame at this index, if no frame is lost. */
bool sono_node_gives_at(const sono_node *stage, uint64_t index);

/* The same for a frame whose origin is known, as a position has it. */
bool sono_node_gives_since(const sono_node *stage, uint64_t index, uint64_t origin);

/* Moves on the watermarks of all of a stage's output ports, or ends them. */
void sono_node_pass(sono_node *s, uint64_t watermark);
void sono_node_end_outputs(sono_node *s);

/* After a live change, notes the first pushed frame that each changed window can begin at. */
void sono_positions_note_changes(sono_graph *graph);

/* A file or simulation whose frames are pulled sends a buffer, or ends, only when it is asked to.
 * So it reads ahead, but every edge's newest frame is the one that the caller holds. */
void sono_caller_await(sono_node *source);

/* Under the graph's lock: the caller has not asked for more, so the file's end is not final. */
bool sono_caller_may_seek(const sono_node *source);

/* Ends the stream that the caller pushes, and takes back the frame that it holds. */
void sono_caller_let_go(sono_graph *graph);

/* A stage's thread. */
void *sono_node_work(void *stage);

/* In place of that thread, a caller who has just pushed a buffer has the stage work on it. */
void sono_node_work_in_call(sono_node *s);

/* An empty buffer for the node's output. During a loan it may point into the caller's array. */
sono_buffer *sono_node_take_buffer(sono_node *s);

/* After a push of so many frames, and the work on them within the call. */
sono_status sono_loan_advance(sono_graph *graph, size_t n_frames, sono_error *err);

/* The generation must be the newest, with the graph's lock held, or that of a buffer which the
 * caller holds. Any other could be freed meanwhile. */
void sono_buffer_set_generation(sono_buffer *buffer, sono_generation *generation,
                                const sono_node *sender);

/* `out` is made of these frames of `in`, and takes their generation, stamps and positions. */
void sono_buffer_inherit(sono_buffer *out, const sono_node *sender, const sono_buffer *in,
                         size_t first, size_t n_frames);

/* Notes the frame at which each change of the buffer's generation begins. */
void sono_changes_begin(sono_node *source, const sono_buffer *buffer);

#endif
