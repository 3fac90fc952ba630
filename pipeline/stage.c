/* What the engine does for a stage that asks. */
#include <stdarg.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/os/clock.h"
#include "pipeline/graph.h"

const char *sono_stage_input_name(const sono_stage *stage)
{
    const sono_stage *input = stage->named_input;
    while (input->type->role == SONO_SINK)
        input = input->named_input;
    return input->name;
}

const sono_stage_class *sono_stage_type(const sono_stage *stage) { return stage->type; }
const sono_target *sono_stage_graph_target(const sono_stage *stage)
{
    return &stage->graph->target;
}
const char *sono_stage_config(const sono_stage *stage) { return stage->graph->config_text; }
void *sono_stage_context(const sono_stage *stage) { return stage->graph->options.context; }
bool sono_stage_may_overwrite(const sono_stage *stage) { return stage->graph->options.overwrite; }
bool sono_stage_is_controlled(const sono_stage *stage) { return stage->graph->options.controlled; }
bool sono_stage_is_sparse(const sono_stage *stage) { return stage->is_sparse; }
bool sono_stage_is_live(const sono_stage *stage) { return stage->source->traits.live; }
bool sono_stage_is_muted(const sono_stage *stage) { return stage->graph->options.mutes_sinks; }
sono_threads *sono_stage_threads(const sono_stage *stage) { return stage->graph->target.threads; }
const sono_plan *sono_stage_plan(const sono_stage *stage) { return &stage->plan; }

const void *sono_stage_first_state(const sono_stage *stage)
{
    const sono_stage *first = (stage->instance_of ? stage->instance_of : stage)->configured;
    return first && first != stage ? first->state : NULL;
}

static sono_status find_file_catalog(const sono_catalog **out, const sono_stage *stage,
                                     sono_error *err)
{
    for (*out = stage->graph->options.catalog; *out; *out = (*out)->more)
        if ((*out)->read_array)
            return SONO_OK;
    return sono_refuse(err, NULL,
                       "cannot be read by sonopipe's core library, which MATLAB uses and which has "
                       "no HDF5; use the command, Python or libsonopipe");
}

/* A run is resumed only with the same values. */
static void note_values(sono_stage *stage, const double *values, size_t bytes)
{
    stage->arrays_checksum += sono_checksum(stage->arrays_checksum, values, bytes, NULL) + 1;
}

static void note_list(sono_stage *stage, const cJSON *json)
{
    if (cJSON_IsNumber(json))
        note_values(stage, &json->valuedouble, sizeof json->valuedouble);
    for (const cJSON *item = json->child; item; item = item->next)
        note_list(stage, item);
}

sono_status sono_stage_read_array(double **out, sono_stage *stage, const char *path,
                                  const sono_wanted_array *want, sono_error *err)
{
    const sono_catalog *catalog;
    *out = NULL;
    SONO_TRY(find_file_catalog(&catalog, stage, err));
    SONO_TRY(catalog->read_array(out, path, want, err));
    size_t bytes = *out ? sizeof **out : 0;
    for (size_t i = 0; i < want->rank; i++)
        bytes *= want->shape[i];
    note_values(stage, *out, bytes);
    return SONO_OK;
}

sono_status sono_stage_read_list(cJSON **out, sono_stage *stage, const char *path,
                                 const char *variable, sono_error *err)
{
    const sono_catalog *catalog;
    *out = NULL;
    SONO_TRY(find_file_catalog(&catalog, stage, err));
    SONO_TRY(catalog->read_list(out, path, variable, err));
    note_list(stage, *out);
    return SONO_OK;
}

void sono_stage_warn(sono_stage *stage, const char *format, ...)
{
    sono_graph *graph = stage->graph;
    /* A copy on a side branch would only repeat its original. */
    if (!graph->options.warn || stage->newest_only)
        return;
    /* Nor does each step of a slider need the same warning. */
    sono_stage *original = stage->instance_of ? stage->instance_of : stage;
    if (atomic_exchange(&original->has_warned, true) && stage->instance_of)
        return;
    char message[1024];
    int at = snprintf(message, sizeof message, "stage \"%s\": ", stage->name);
    va_list args;
    va_start(args, format);
    vsnprintf(message + at, sizeof message - (size_t)at, format, args);
    va_end(args);
    pthread_mutex_lock(&graph->warning_lock);
    graph->options.warn(graph->options.context, message);
    pthread_mutex_unlock(&graph->warning_lock);
}

void sono_stage_note(sono_stage *stage, const char *format, ...)
{
    char line[512], *notes;
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (asprintf(&notes, "%s%s\n", stage->notes ? stage->notes : "", line) < 0)
        return;
    free(stage->notes);
    stage->notes = notes;
}

void sono_stage_name_kernel(sono_stage *stage, const char *name) { stage->kernel = name; }

static const char *const kind_names[] = {"channel data", "an image for each transmit", "an image",
                                         "an ensemble", "an overlay"};

void sono_stage_set_bad_input(const sono_stage *stage, const char *cause, sono_error *err)
{
    char text[128];
    sono_error_set(err, SONO_ERR_INPUT, "input", "\"%s\" gives %s, %s, but %s",
                   sono_stage_input_name(stage), kind_names[stage->in.kind],
                   sono_format_text(text, sizeof text, &stage->in), cause);
}

const sono_format *sono_stage_input(const sono_stage *stage, size_t input)
{
    return input > stage->n_ports ? NULL : input ? &stage->ports[input - 1]->in : &stage->in;
}

bool sono_stage_asked_for_input(const sono_stage *stage, size_t input)
{
    return input && (stage->instance_of ? stage->instance_of : stage)->ports[input - 1]->is_unnamed;
}

void sono_stage_set_bad_input_at(const sono_stage *stage, size_t input, const char *cause,
                                 sono_error *err)
{
    sono_stage_set_bad_input(input ? stage->ports[input - 1] : stage, cause, err);
}

sono_status sono_stage_gather(sono_stage *stage, size_t n_frames, size_t stride, sono_error *err)
{
    const sono_stage *source = stage->source;
    if (stage->instance_of)
        return SONO_OK;
    if (stage->is_sparse)
        return sono_stage_refuse_input(
            stage, "its frames are not consecutive, since they come from an ensemble or a join",
            err);
    size_t n_held =
        source->traits.n_positions ? source->traits.n_positions : source->traits.n_frames;
    size_t limit = source->type->accept ? 0 : stage->graph->options.max_frames;
    if (n_held < n_frames)
        return sono_refuse(err, "n_frames",
                           "\"%s\" has only %zu frame%s, too few for one %s of %zu", source->name,
                           n_held, n_held == 1 ? "" : "s", stage->type->name, n_frames);
    if (limit && limit < n_frames)
        return sono_refuse(
            err, "n_frames",
            "the run is limited to %zu of the source's frames, too few for one %s of %zu", limit,
            stage->type->name, n_frames);
    stage->window = (sono_window_shape){.n_frames = n_frames, .stride = stride};
    stage->is_sparse = true;
    return SONO_OK;
}

sono_status sono_stage_need_kind(const sono_stage *stage, sono_kind kind, const char *hint,
                                 sono_error *err)
{
    if (stage->in.kind == kind)
        return SONO_OK;
    char cause[256];
    snprintf(cause, sizeof cause, "%s needs %s; %s", stage->type->name, kind_names[kind], hint);
    return sono_stage_refuse_input(stage, cause, err);
}

void sono_stage_bypass(sono_stage *stage) { stage->bypassed = true; }

void sono_stage_request_groups(sono_stage *stage, size_t n_transmits)
{
    stage->source->asked_group_transmits = n_transmits;
}

void sono_stage_request_deterministic(sono_stage *stage)
{
    stage->source->asked_deterministic = true;
}

void sono_stage_request_exact_samples(sono_stage *stage)
{
    stage->source->asked_exact_samples = true;
}

void sono_stage_hold_groups(sono_stage *stage) { stage->holds_groups = true; }

void sono_stage_request_single_frames(sono_stage *stage)
{
    if (stage->edge.policy.overflow == SONO_BLOCK && !stage->is_sparse)
        stage->source->asked_single_frames = true;
}

void sono_stage_describe_source(sono_stage *stage, const sono_source_traits *traits)
{
    stage->traits = *traits;
}

void sono_stage_declare_held(sono_stage *stage, size_t bytes) { stage->held_bytes += bytes; }

void sono_stage_declare_memory(sono_stage *stage, sono_space space, size_t bytes)
{
    stage->own_bytes[space] += bytes;
}

sono_frames *sono_stage_take(sono_stage *stage)
{
    size_t n_left = stage->plan.n_frames - stage->metrics.frames_out - stage->playback.n_skipped;
    if (!n_left || (sono_stage_is_stopping(stage) && !stage->traits.live))
        return NULL;
    stage->buffer = sono_output_port_take(&stage->output_port);
    sono_frames *frames = &stage->buffer->frames;
    frames->n_frames = SONO_MIN(frames->n_frames, n_left);
    return frames;
}

sono_status sono_stage_send(sono_stage *stage, size_t n_transmits, sono_error *err)
{
    sono_buffer *p = stage->buffer;
    if (!p->generation) {
        pthread_mutex_lock(&stage->graph->lock);
        sono_buffer_set_generation(p, stage->graph->generation, stage);
        pthread_mutex_unlock(&stage->graph->lock);
    }
    if (!p->is_repeat)
        sono_changes_begin(stage, p);
    if (!p->is_repeat && !p->n_ready && n_transmits >= stage->plan.group_transmits)
        sono_caller_await(stage);
    if (!p->n_ready)
        sono_positions_assign(stage, p, p->frames.n_frames);
    if (n_transmits < stage->out.n_transmits)
        return sono_buffer_publish(p, n_transmits / stage->plan.group_transmits, err);
    p->whole_s = sono_now_s();
    sono_positions_commit(stage, p);
    sono_metrics_count_out(&stage->metrics, p->frames.stamps, sono_buffer_count(p));
    if (stage->traits.takes_turns)
        sono_playback_advance(stage, p);
    sono_status status = sono_buffer_publish(p, stage->output_port.n_groups, err);
    stage->buffer = NULL;
    sono_buffer_release(p);
    return status;
}

uint64_t sono_stage_n_sent(const sono_stage *stage) { return stage->metrics.frames_out; }

void sono_stage_abandon(sono_stage *stage)
{
    if (!stage->buffer)
        return;
    sono_buffer_abandon(stage->buffer);
    sono_buffer_release(stage->buffer);
    stage->buffer = NULL;
}

void sono_stage_count_dropped(sono_stage *stage, size_t n_frames)
{
    stage->metrics.dropped += n_frames;
}

void sono_stage_count_committed(sono_stage *stage, int64_t n_frames)
{
    stage->metrics.committed += (uint64_t)n_frames;
}

void sono_stage_tally(sono_stage *stage, sono_tally tally, uint64_t n)
{
    stage->metrics.tallies[tally] += n;
}

void sono_stage_count_busy(sono_stage *stage, double begin_s, uint64_t sequence)
{
    sono_span span = {stage, 0, sequence, begin_s, sono_now_s()};
    stage->metrics.busy_ns += (uint64_t)(1e9 * (span.end_s - begin_s));
    sono_trace_add(&stage->graph->trace, &span);
}

void sono_stage_fail_run(sono_stage *stage, sono_error *err)
{
    sono_stage_blame(stage, err->status, err);
    sono_graph_fail(stage->graph, err);
}

bool sono_stage_is_stopping(const sono_stage *stage) { return stage->graph->stopping; }

bool sono_stage_sleep_until(sono_stage *stage, double time_s)
{
    sono_graph *graph = stage->graph;
    pthread_mutex_lock(&graph->lock);
    while (!graph->stopping && sono_now_s() < time_s)
        sono_cond_wait_until(&graph->changed, &graph->lock, time_s);
    pthread_mutex_unlock(&graph->lock);
    return !graph->stopping;
}

void sono_stage_set_watched(sono_stage *stage, bool watched) { stage->watched = watched; }

void sono_stage_set_disk_free(sono_stage *stage, size_t bytes)
{
    /* 0 stands for no disk. */
    stage->metrics.disk_free_bytes = SONO_MAX(bytes, 1);
}
