#include "stages/plugin.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/job.h"

typedef struct {
    const sono_plugin *plugin;
    sono_input input;
    sono_acquisition *acquisition; /* these two are the output's, if it has its own */
    sono_format output;
    alignas(max_align_t) char theirs[];
} adapter;

static sono_status status_of(const char *message, sono_status if_set, sono_error *err)
{
    return message ? sono_fail(err, if_set, NULL, "%s", message) : SONO_OK;
}

static sono_status describe_input(sono_input *out, const sono_format *in, const cJSON *description,
                                  sono_error *err)
{
    const sono_acquisition *a = sono_format_is_channels(in) ? in->acquisition : NULL;
    out->frame = sono_format_array(in);
    out->is_image = sono_format_has_grid(in);
    out->json = cJSON_PrintUnformatted(description);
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

static sono_status alter(cJSON *description, const char *text, sono_error *err)
{
    cJSON *changes;
    SONO_TRY(sono_json_parse(&changes, text, strlen(text), err));
    sono_status status = cJSON_IsObject(changes)
                             ? sono_json_merge(description, changes, err)
                             : sono_json_mismatch(err, NULL, "a JSON object", changes);
    cJSON_Delete(changes);
    for (cJSON *member = description->child, *next; member; member = next) {
        next = member->next;
        if (cJSON_IsNull(member))
            cJSON_Delete(cJSON_DetachItemViaPointer(description, member));
    }
    return status;
}

static sono_status read_output(adapter *a, sono_format *out, cJSON *description, const char *text,
                               sono_error *err)
{
    SONO_TRY(alter(description, text, err));
    sono_status status = sono_format_parse(out, description, err);
    a->output = *out;
    SONO_TRY(status);
    if (!sono_format_is_channels(out))
        return SONO_OK;
    return sono_format_attach(&a->acquisition, out, sono_json_get(description, "acquisition"), err);
}

/* An image that it makes of channel data can go on to Doppler. */
static void carry_rates(sono_format *out, const sono_acquisition *a)
{
    out->frame_rate_hz = out->frame_rate_hz ? out->frame_rate_hz : fmax(a->frame_rate_hz, 0);
    out->center_frequency_hz =
        out->center_frequency_hz ? out->center_frequency_hz : fmax(a->center_frequency_hz, 0);
    out->sound_speed_m_per_s =
        out->sound_speed_m_per_s ? out->sound_speed_m_per_s : fmax(a->sound_speed_m_per_s, 0);
    out->one_way |= a->wave == SONO_WAVE_NONE;
}

static sono_status ask_plugin(adapter *a, const sono_format *in, sono_format *out,
                              cJSON *description, sono_error *err)
{
    const char *changes = NULL;
    SONO_TRY(describe_input(&a->input, in, description, err));
    if (a->plugin->configure)
        SONO_TRY(
            status_of(a->plugin->configure(a->theirs, &a->input, &changes), SONO_ERR_INPUT, err));
    if (changes && read_output(a, out, description, changes, err) != SONO_OK) {
        sono_error_prefix(err, "the output that it describes");
        return err->status;
    }
    if (sono_format_is_channels(in) && !sono_format_is_channels(out))
        carry_rates(out, in->acquisition);
    if (sono_format_holds(out, SONO_DECIBELS))
        return sono_refuse(err, "input",
                           "a plugin cannot give decibels; put it before log_compress");
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    adapter *a = state;
    const sono_plugin *plugin = a->plugin =
        ((const sono_plugin_class *)sono_stage_type(stage))->plugin;
    a->input.on_device =
        plugin->process_on_device && sono_target_is_gpu(sono_stage_graph_target(stage));
    if (!a->input.on_device && !plugin->process)
        return sono_refuse(err, "type", "%s runs only on a GPU, and this graph has none",
                           plugin->name);
    if (sono_stage_is_in_shard(stage))
        sono_stage_warn(stage, "it starts afresh for each share of the frames, so it must carry "
                               "nothing from one frame to the next");
    cJSON *description = sono_format_describe(in);
    sono_status status =
        description ? ask_plugin(a, in, out, description, err) : sono_fail_memory(err);
    cJSON_Delete(description);
    return status;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    adapter *a = state;
    a->input.max_frames = sono_stage_plan(stage)->batch_frames;
    if (!a->plugin->start)
        return SONO_OK;
    return status_of(a->plugin->start(a->theirs, &a->input), SONO_ERR_INPUT, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    adapter *a = state;
    (void)stage;
    sono_batch batch = {.in = work->in.data,
                        .out = work->out.data,
                        .n_frames = work->in.n_frames,
                        .in_size = sono_format_size(work->in.format),
                        .out_size = sono_format_size(work->out.format),
                        .sequence = work->in.stamps->sequence,
                        .stream = work->stream};
    if (a->input.on_device)
        return status_of(a->plugin->process_on_device(a->theirs, &batch), SONO_ERR_DEVICE, err);
    return status_of(a->plugin->process(a->theirs, &batch), SONO_ERR_INPUT, err);
}

static void release(void *state)
{
    adapter *a = state;
    if (a->plugin && a->plugin->release)
        a->plugin->release(a->theirs);
    cJSON_free((char *)a->input.json);
    free((double *)a->input.t0_s);
    sono_acquisition_destroy(&a->acquisition);
    sono_format_free(&a->output);
}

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
    if (key->offset + kinds[key->type].bytes > type->plugin->state_bytes)
        return sono_refuse(err, key->name, "its offset lies outside state_bytes");
    if (key->type <= SONO_KEY_COUNT && !(key->min < key->max))
        return sono_refuse(err, key->name, "need a min below its max");
    for (const sono_option *o = sono_common_options(&type->base); o->key; o++)
        if (strcmp(o->key, key->name) == 0)
            return sono_refuse(err, key->name, "every stage has a key of that name");
    *out = (sono_option){.key = key->name,
                         .offset = offsetof(adapter, theirs) + key->offset,
                         .type = kinds[key->type].type,
                         .required = key->required,
                         .live = key->live,
                         .def = key->initial,
                         .min = key->min,
                         .max = key->max,
                         .help = key->help ? key->help : ""};
    return SONO_OK;
}

sono_status sono_plugin_class_init(sono_plugin_class *out, const sono_plugin *plugin,
                                   sono_error *err)
{
    if (plugin->abi != SONO_PLUGIN_ABI)
        return sono_refuse(err, "abi",
                           "need %d, got %d; build it again with this sonopipe_plugin.h",
                           SONO_PLUGIN_ABI, plugin->abi);
    if (!plugin->name || !*plugin->name)
        return sono_refuse(err, "name", "missing");
    if (!plugin->process && !plugin->process_on_device)
        return sono_refuse(err, "process", "missing");
    *out = (sono_plugin_class){
        .plugin = plugin,
        .base = {.name = plugin->name,
                 .help = plugin->help ? plugin->help : "A plugin",
                 .state_bytes = sizeof(adapter) + plugin->state_bytes,
                 .options = out->options,
                 .placement = plugin->process_on_device ? SONO_ON_TARGET : SONO_ON_HOST,
                 .configure = configure,
                 .start = start,
                 .process = process,
                 .release = release}};
    for (size_t i = 0; plugin->keys && plugin->keys[i].name; i++) {
        if (i == SONO_MAX_PLUGIN_KEYS)
            return sono_refuse(err, "keys", "at most %d", SONO_MAX_PLUGIN_KEYS);
        SONO_TRY(read_key(&out->options[i], &plugin->keys[i], out, err));
    }
    return SONO_OK;
}
