/* The public header is the stage contract with a stable layout and nothing to link. Each of its
 * callbacks and calls stands for the one of pipeline/stage.h that has its name.
 *
 * A plugin is a filter. Frames that it emits for one input share a sequence number, so a saved
 * file of them replays, but not under MPI or --resume. A join by sequence matches the first of
 * them with the first, and so on, and flushed frames only with other flushed frames. Two inputs
 * of a join may both lie below a stage with `consume`, but not with a second such stage on the
 * way to only one of them. A `lead_in` cannot be given below an ensemble or a join. */
#include "stages/plugin.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "model/table.h"
#include "pipeline/job.h"
#include "stages/described_output.h"

_Static_assert(SONO_COUNT(((sono_plugin *)0)->inputs) == SONO_MAX_INPUTS &&
                   SONO_COUNT(((sono_plugin *)0)->outputs) == SONO_MAX_OUTPUTS &&
                   sizeof(sono_row_count) == sizeof(sono_table_count),
               "the public header states the engine's limits");

typedef struct {
    const sono_plugin *plugin;
    sono_input inputs[SONO_MAX_INPUTS];
    sono_described_output outputs[SONO_MAX_OUTPUTS];
    size_t out_size;
    alignas(max_align_t) char theirs[];
} plugin_state;

static sono_status status_of(const char *message, sono_status if_set, sono_error *err)
{
    return message ? sono_fail(err, if_set, NULL, "%s", message) : SONO_OK;
}

/* ---- Formats ---- */

static void describe_axes(sono_input *out, const sono_format *in)
{
    sono_axis axes[SONO_MAX_AXES] = {0};
    size_t n = 0;
    for (; n < in->n_axes; n++)
        if (in->axes[n].is_even)
            axes[n] = (sono_axis){in->axes[n].first, in->axes[n].last, in->axes[n].length};
    if (sono_format_has_grid(in) && in->grid.kind != SONO_GRID_POINTS) {
        axes[n++] = in->grid.z;
        if (in->grid.y.count > 1)
            axes[n++] = in->grid.y;
        axes[n] = in->grid.x;
    }
    for (size_t i = 0; i < SONO_MAX_AXES; i++) {
        const sono_axis *a = &axes[i];
        out->first[i] = a->count ? a->first : NAN;
        out->step[i] = a->count ? (a->last - a->first) / fmax((double)a->count - 1, 1) : NAN;
    }
}

static sono_status describe_input(sono_input *out, const sono_format *in, sono_error *err)
{
    const sono_acquisition *a = sono_format_is_channels(in) ? in->acquisition : NULL;
    cJSON *description = sono_format_describe(in);
    out->frame = sono_format_array(in);
    out->size = sono_format_size(in);
    describe_axes(out, in);
    out->is_image = sono_format_has_grid(in);
    out->json = description ? cJSON_PrintUnformatted(description) : NULL;
    cJSON_Delete(description);
    if (!out->json)
        return sono_fail_memory(err);
    if (!a)
        return SONO_OK;
    double *t0_s = calloc(in->n_transmits, sizeof *t0_s);
    out->t0_s = t0_s;
    if (!t0_s)
        return sono_fail_memory(err);
    for (size_t row = 0; row < in->n_transmits; row++)
        t0_s[row] = a->transmits[a->traces[row * in->n_channels].transmit].t0_s;
    out->sample_rate_hz = a->sample_rate_hz;
    out->center_frequency_hz = a->center_frequency_hz;
    out->sound_speed_m_per_s = a->sound_speed_m_per_s;
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    plugin_state *s = state;
    const sono_stage_class *type = sono_stage_type(stage);
    const sono_plugin *plugin = s->plugin = &((const sono_plugin_class *)type)->plugin;
    bool on_device =
        type->placement == SONO_ON_TARGET && sono_target_is_gpu(sono_stage_graph_target(stage));
    if (!on_device && !plugin->process && !plugin->consume)
        return sono_refuse(err, "type", "%s runs only on a GPU, and this graph has none",
                           plugin->name);
    if (sono_stage_is_in_shard(stage) && !type->has_memory)
        sono_stage_warn(stage, "it starts afresh for each shard of the frames, so it must carry "
                               "nothing from one frame to the next");
    for (size_t i = 0; sono_stage_input(stage, i); i++) {
        SONO_TRY(describe_input(&s->inputs[i], sono_stage_input(stage, i), err));
        s->inputs[i].on_device = on_device;
        s->inputs[i].next = sono_stage_input(stage, i + 1) ? &s->inputs[i + 1] : NULL;
    }
    const char *changes[SONO_MAX_OUTPUTS] = {0};
    if (plugin->configure)
        SONO_TRY(status_of(plugin->configure(s->theirs, s->inputs, changes), SONO_ERR_INPUT, err));
    if (plugin->lead_in)
        sono_stage_declare_lead_in(stage, plugin->lead_in(s->theirs));
    for (size_t port = 0; port < SONO_MAX_OUTPUTS && (!port || plugin->outputs[port]); port++)
        if (changes[port])
            SONO_TRY(sono_described_output_read(
                &s->outputs[port], sono_stage_output_format(stage, port), in, changes[port], err));
    s->out_size = sono_format_size(out);
    return SONO_OK;
}

/* ---- What a callback may ask of the engine ---- */

typedef struct {
    sono_batch batch;
    sono_stage *stage;
    const sono_work *work;
    sono_frames emitted[SONO_MAX_OUTPUTS];
    sono_status status; /* of the GPU's calls, with *err */
    sono_error *err;
} call;

static const sono_frames *input_at(const sono_batch *batch, size_t input, size_t frame)
{
    const call *c = (const call *)batch;
    if (frame >= batch->n_frames || !sono_stage_input(c->stage, input))
        return NULL;
    return input ? &c->work->others[input - 1] : &c->work->in;
}

/* It has no data if there is no such output. */
static sono_frames output_at(const sono_batch *batch, size_t output)
{
    const call *c = (const call *)batch;
    if (batch->out && output < batch->n_frames)
        return sono_frames_part(&c->work->out, output, 1);
    return output < SONO_MAX_OUTPUTS ? c->emitted[output] : (sono_frames){0};
}

/* Copies bytes within the stage's memory space, or with no source clears them. */
static void fill(call *c, void *to, const void *from, size_t bytes)
{
    if (c->status == SONO_OK && sono_target_is_gpu(c->work->target))
        c->status = from ? sono_gpu_copy(to, from, bytes, c->work->stream, c->err)
                         : sono_gpu_clear(to, bytes, c->work->stream, c->err);
    else if (c->status == SONO_OK)
        from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
}

/* Tables start empty, and decibels with the level of the input, or 0 if it has none. */
static void prepare_output(call *c, const sono_frames *out)
{
    for (size_t f = 0; sono_format_is_table(out->format) && f < out->n_frames; f++)
        fill(c, sono_table_count_of(out->format, sono_frames_part(out, f, 1).data), NULL,
             sizeof(sono_table_count));
    if (sono_frames_levels(out))
        fill(c, sono_frames_levels(out),
             c->batch.n_frames ? sono_frames_levels(&c->work->in) : NULL,
             out->n_frames * sizeof(float));
}

static void *emit(const sono_batch *batch, size_t port)
{
    call *c = (call *)batch;
    if (batch->out || port >= SONO_MAX_OUTPUTS)
        return NULL;
    /* The frames that are sent now are no longer the stage's. */
    if (c->emitted[port].data)
        memset(c->emitted, 0, sizeof c->emitted);
    sono_frames *out = sono_stage_take_output(c->stage, port);
    if (!out)
        return NULL;
    sono_stage_emit(c->stage, out);
    c->emitted[port] = *out;
    prepare_output(c, out);
    return out->data;
}

static const void *input_data(const sono_batch *batch, size_t input)
{
    const sono_frames *in = input_at(batch, input, 0);
    return in ? in->data : NULL;
}

static sono_frame_stamp input_stamp(const sono_batch *batch, size_t input, size_t frame)
{
    const sono_frames *in = input_at(batch, input, frame);
    return in ? (sono_frame_stamp){in->stamps[frame].sequence, in->stamps[frame].timestamp_s}
              : (sono_frame_stamp){.timestamp_s = NAN};
}

static const void *input_field(const sono_batch *batch, size_t input, size_t frame,
                               const char *name)
{
    const sono_frames *in = input_at(batch, input, frame);
    return in ? sono_frames_field(in, name, frame) : NULL;
}

static void *output_field(const sono_batch *batch, size_t output, const char *name)
{
    sono_frames out = output_at(batch, output);
    return out.data ? sono_frames_field(&out, name, 0) : NULL;
}

static const char *add_row(const sono_batch *batch, size_t output, const void *row, size_t bytes)
{
    sono_frames out = output_at(batch, output);
    if (!out.data || !sono_format_is_table(out.format))
        return "add_row: that output is not a table";
    if (sono_target_is_gpu(((const call *)batch)->work->target))
        return "add_row: the table is in GPU memory";
    if (bytes != out.format->row_bytes)
        return "add_row: the row's size is not that of the table's columns";
    sono_table_append(out.format, out.data, row);
    return NULL;
}

static const sono_engine engine = {emit,        input_data,   input_stamp,
                                   input_field, output_field, add_row};

/* ---- The callbacks ---- */

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    plugin_state *s = state;
    for (size_t i = 0; i < SONO_MAX_INPUTS; i++)
        s->inputs[i].max_frames = sono_stage_plan(stage)->batch_frames;
    if (!s->plugin->start)
        return SONO_OK;
    return status_of(s->plugin->start(s->theirs, s->inputs), SONO_ERR_INPUT, err);
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    plugin_state *s = state;
    const plugin_state *next = new_state;
    (void)stage, (void)in;
    return status_of(s->plugin->retune(s->theirs, next->theirs, next->inputs), SONO_ERR_INPUT, err);
}

/* Serves as process, consume and flush, which the work tells apart. */
static sono_status work_on(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    plugin_state *s = state;
    const sono_plugin *plugin = s->plugin;
    bool on_device = s->inputs->on_device;
    size_t n_frames = work->out.data ? work->in.n_frames : work->n_taken;
    call c = {.batch = {.in = work->in.data,
                        .out = work->out.data,
                        .n_frames = n_frames,
                        .in_size = s->inputs->size,
                        .out_size = s->out_size,
                        .sequence = n_frames ? work->in.stamps->sequence : 0,
                        .stream = work->stream,
                        .engine = &engine},
              .stage = stage,
              .work = work,
              .err = err};
    if (work->out.data)
        prepare_output(&c, &work->out);
    SONO_TRY(c.status);
    const char *(*callback)(void *, const sono_batch *) =
        !n_frames        ? plugin->flush
        : work->out.data ? (on_device ? plugin->process_on_device : plugin->process)
                         : (on_device ? plugin->consume_on_device : plugin->consume);
    const char *message = callback(s->theirs, &c.batch);
    SONO_TRY(c.status);
    return status_of(message, on_device ? SONO_ERR_DEVICE : SONO_ERR_INPUT, err);
}

static void release(void *state)
{
    plugin_state *s = state;
    if (s->plugin && s->plugin->release)
        s->plugin->release(s->theirs);
    for (size_t i = 0; i < SONO_MAX_INPUTS; i++) {
        cJSON_free((char *)s->inputs[i].json);
        free((double *)s->inputs[i].t0_s);
    }
    for (size_t i = 0; i < SONO_MAX_OUTPUTS; i++)
        sono_described_output_free(&s->outputs[i]);
}

/* ---- Checking a class ---- */

static sono_status read_key(sono_option *out, const sono_key *key, const sono_plugin_class *type,
                            sono_error *err)
{
    static const struct {
        sono_option_type type;
        size_t bytes;
    } kinds[] = {[SONO_KEY_NUMBER] = {SONO_OPTION_NUMBER, sizeof(double)},
                 [SONO_KEY_COUNT] = {SONO_OPTION_COUNT, sizeof(size_t)},
                 [SONO_KEY_FLAG] = {SONO_OPTION_FLAG, sizeof(bool)},
                 [SONO_KEY_TEXT] = {SONO_OPTION_TEXT, sizeof(char *)}};
    if ((size_t)key->type >= SONO_COUNT(kinds))
        return sono_refuse(err, key->name, "%d is no sono_key_type", (int)key->type);
    if (key->offset + kinds[key->type].bytes > type->plugin.state_bytes)
        return sono_refuse(err, key->name, "its offset lies outside state_bytes");
    if (key->type <= SONO_KEY_COUNT && !(key->min < key->max))
        return sono_refuse(err, key->name, "need a min below its max");
    /* The engine makes no use of a stage's description, so a plugin may read it as its own text. */
    const bool is_description = key->type == SONO_KEY_TEXT && strcmp(key->name, "description") == 0;
    for (const sono_option *o = sono_common_options(&type->base); o->key; o++)
        if (!is_description && strcmp(o->key, key->name) == 0)
            return sono_refuse(err, key->name, "every stage has a key of that name");
    *out = (sono_option){.key = key->name,
                         .offset = offsetof(plugin_state, theirs) + key->offset,
                         .type = kinds[key->type].type,
                         .required = key->required,
                         .live = key->live,
                         .def = key->initial,
                         .min = key->min,
                         .max = key->max,
                         .help = key->help ? key->help : ""};
    return SONO_OK;
}

static sono_status check_callbacks(const sono_plugin *plugin, sono_error *err)
{
    bool is_short = plugin->process || plugin->process_on_device;
    bool is_long = plugin->consume || plugin->consume_on_device;
    if (!is_short && !is_long)
        return sono_refuse(err, "process", "missing, and so is consume");
    if (is_short && is_long)
        return sono_refuse(err, "consume", "a stage has this or process, not both");
    if (is_short && (plugin->flush || plugin->outputs[1]))
        return sono_refuse(err, plugin->flush ? "flush" : "outputs",
                           "needs consume in place of process");
    if (is_short && !plugin->has_memory && (plugin->retune || plugin->lead_in))
        return sono_refuse(err, plugin->retune ? "retune" : "lead_in", "needs has_memory");
    return SONO_OK;
}

sono_status sono_plugin_class_init(sono_plugin_class *out, const sono_plugin *declared,
                                   sono_error *err)
{
    if (declared->abi != 1 && declared->abi != SONO_PLUGIN_ABI)
        return sono_refuse(err, "abi",
                           "need 1 or %d, got %d; build it again with this sonopipe_plugin.h",
                           SONO_PLUGIN_ABI, declared->abi);
    *out = (sono_plugin_class){.declared = declared};
    const sono_plugin *plugin =
        memcpy(&out->plugin, declared,
               declared->abi == 1 ? offsetof(sono_plugin, consume) : sizeof *plugin);
    if (!plugin->name || !*plugin->name)
        return sono_refuse(err, "name", "missing");
    SONO_TRY(check_callbacks(plugin, err));
    bool is_long = plugin->consume || plugin->consume_on_device;
    bool has_gpu_code = plugin->process_on_device || plugin->consume_on_device;
    out->base = (sono_stage_class){.name = plugin->name,
                                   .help = plugin->help ? plugin->help : "A plugin",
                                   .state_bytes = sizeof(plugin_state) + plugin->state_bytes,
                                   .options = out->options,
                                   .placement = has_gpu_code ? SONO_ON_TARGET : SONO_ON_HOST,
                                   .has_memory = plugin->has_memory || is_long,
                                   .configure = configure,
                                   .start = start,
                                   .retune = plugin->retune ? retune : NULL,
                                   .process = is_long ? NULL : work_on,
                                   .consume = is_long ? work_on : NULL,
                                   .flush = plugin->flush ? work_on : NULL,
                                   .release = release};
    memcpy(out->base.inputs, plugin->inputs, sizeof plugin->inputs);
    memcpy(out->base.outputs, plugin->outputs, sizeof plugin->outputs);
    for (size_t i = 0; plugin->keys && plugin->keys[i].name; i++) {
        if (i == SONO_MAX_PLUGIN_KEYS)
            return sono_refuse(err, "keys", "at most %d", SONO_MAX_PLUGIN_KEYS);
        SONO_TRY(read_key(&out->options[i], &plugin->keys[i], out, err));
    }
    return SONO_OK;
}
