/* A running graph's options by their dotted keys: reading them, and turning new values into a
 * revision. */
#include <string.h>

#include "base/json_build.h"
#include "pipeline/control/control.h"

enum { MAX_KEY = 200 };

/* These two belong to a run, not to a config. */
static const sono_option paused_option = {
    .key = "paused",
    .type = SONO_OPTION_FLAG,
    .live = true,
    .help = "hold the source at its last frame, which each change then images again"};
static const sono_option position_option = {
    .key = "position",
    .type = SONO_OPTION_COUNT,
    .live = true,
    .help = "the frame that was sent last, from 0; setting it sends that one next"};

typedef struct {
    sono_node *stage;
    const char *path; /* what follows the stage's name */
    const sono_option *option;
} setting;

static size_t list_playback(const sono_option *out[2], const sono_node *s)
{
    out[0] = &paused_option;
    out[1] = &position_option;
    return s->plan.traits.takes_turns + (s->plan.traits.n_positions > 0);
}

static sono_status refuse_key(const char *key, const char *part, const sono_option *table,
                              sono_error *err)
{
    const char *names[64] = {0};
    for (size_t n = 0; table && table[n].key && n + 1 < SONO_COUNT(names); n++)
        names[n] = table[n].key;
    if (!*names)
        return sono_refuse(err, key, "unknown key");
    sono_set_unknown_name(err, key, "unknown key", part, names);
    return SONO_ERR_INPUT;
}

static sono_status find_option(setting *out, const char *key, sono_error *err)
{
    const sono_node *s = out->stage;
    const sono_option *playback[2], *table = s->type->options;
    for (size_t i = 0, n = list_playback(playback, s); i < SONO_COUNT(playback); i++) {
        if (strcmp(out->path, playback[i]->key) != 0 || s->config.fed_by)
            continue;
        out->option = playback[i];
        return i < n ? SONO_OK
                     : sono_refuse(err, key, "%s cannot %s", s->type->name, i ? "seek" : "pause");
    }
    for (const char *part = out->path;; table = out->option->members) {
        size_t length = strcspn(part, ".");
        out->option = sono_option_find(table, part, length);
        if (!out->option && part == out->path)
            out->option = sono_option_find(sono_common_options(s->type), part, length);
        if (!out->option)
            return refuse_key(key, part, table, err);
        if (!part[length])
            return SONO_OK;
        part += length + 1;
    }
}

static sono_status find_setting(setting *out, const sono_graph *graph, const char *key,
                                sono_error *err)
{
    cJSON *json;
    if (strlen(key) > MAX_KEY)
        return sono_refuse(err, NULL, "a key is at most %d bytes", MAX_KEY);
    if (sono_config_find_stage(&json, graph->config, key, err) != SONO_OK) {
        sono_error_prefix(err, "%s", key);
        return SONO_ERR_INPUT;
    }
    size_t i = 0;
    while (graph->nodes[i]->config.json != json)
        i++;
    *out = (setting){graph->nodes[i], key + strlen(graph->nodes[i]->name) + 1, NULL};
    return find_option(out, key, err);
}

sono_status sono_instance_settings(cJSON **out, const sono_stage *s, sono_error *err)
{
    cJSON *json = *out = cJSON_Duplicate(s->json, true);
    if (!json)
        return sono_fail_memory(err);
    for (const sono_option *o = s->node->type->options; o && o->key; o++) {
        if (o->gives == SONO_GIVES_ACQUISITION && s->out.acquisition)
            SONO_TRY(
                sono_json_put(json, o->key, cJSON_Duplicate(s->out.acquisition->json, true), err));
        if (o->gives == SONO_GIVES_GRID && sono_format_has_grid(&s->out) &&
            sono_grid_is_partial(sono_json_get(json, o->key)))
            SONO_TRY(sono_json_put(json, o->key, sono_grid_describe(&s->out.grid), err));
    }
    return SONO_OK;
}

static sono_playback read_playback(bool *is_at_end, const sono_node *source)
{
    pthread_mutex_lock(&source->graph->lock);
    sono_playback playback = source->source_run.playback;
    *is_at_end = sono_playback_is_at_end(source);
    pthread_mutex_unlock(&source->graph->lock);
    return playback;
}

static sono_status newest_settings(cJSON **out, const sono_node *s, sono_error *err)
{
    const sono_generation *generation = s->graph->generation;
    return sono_instance_settings(out, generation ? generation->instances[s->index] : &s->first,
                                  err);
}

/* NULL if memory ran out. */
static cJSON *value_in(const cJSON *settings, const setting *at)
{
    if (at->option == &paused_option || at->option == &position_option) {
        bool is_at_end;
        sono_playback p = read_playback(&is_at_end, at->stage);
        return at->option == &paused_option ? cJSON_CreateBool(p.paused)
                                            : cJSON_CreateNumber((double)p.shown);
    }
    const cJSON *value = sono_json_get_path(settings, at->path);
    return value ? cJSON_Duplicate(value, true) : sono_option_default(at->option);
}

static sono_status read_value(cJSON **out, const setting *at, sono_error *err)
{
    cJSON *settings;
    *out = newest_settings(&settings, at->stage, err) == SONO_OK ? value_in(settings, at) : NULL;
    cJSON_Delete(settings);
    return *out ? SONO_OK : sono_fail_memory(err);
}

static sono_status lock_if_running(sono_graph *graph, sono_error *err)
{
    if (!graph->takes_requests)
        return sono_refuse(err, NULL, "the graph is not running");
    pthread_mutex_lock(&graph->revision_lock);
    return SONO_OK;
}

sono_status sono_graph_get(cJSON **out, sono_graph *graph, const char *key, sono_error *err)
{
    setting at;
    *out = NULL;
    SONO_TRY(find_setting(&at, graph, key, err));
    pthread_mutex_lock(&graph->revision_lock);
    sono_status status = read_value(out, &at, err);
    pthread_mutex_unlock(&graph->revision_lock);
    return status;
}

sono_status sono_graph_describe(cJSON **out, sono_graph *graph, const char *stage_name,
                                sono_error *err)
{
    sono_node *s;
    SONO_TRY(sono_graph_find_output(&s, graph, stage_name ? stage_name : graph->options.output,
                                    NULL, err));
    pthread_mutex_lock(&graph->revision_lock);
    const sono_instance *newest =
        graph->generation ? graph->generation->instances[s->index] : &s->first;
    bool lacks_format = sono_node_lacks_format(s);
    *out = lacks_format ? NULL : sono_format_describe(&newest->out);
    pthread_mutex_unlock(&graph->revision_lock);
    if (lacks_format)
        return sono_refuse(err, NULL,
                           "the frames of \"%s\" are not known yet, since they follow from a "
                           "function's first result",
                           s->name);
    return *out ? SONO_OK : sono_fail_memory(err);
}

static sono_status add_cue(sono_cue *cue, const setting *at, const char *key, const cJSON *value,
                           sono_error *err)
{
    if (at->option == &position_option) {
        if (at->stage->config.next_output && at->stage->graph->pulled)
            return sono_refuse(err, key,
                               "cannot be set while a program pulls frames from a source with "
                               "several output ports");
        cue->seeks = true;
        return sono_json_count(&cue->position, value, 0,
                               (double)(at->stage->plan.traits.n_positions - 1), key, err);
    }
    cue->sets_paused = true;
    cue->paused = cJSON_IsTrue(value);
    return cJSON_IsBool(value) ? SONO_OK : sono_json_mismatch(err, key, "true or false", value);
}

static sono_status add_key(cJSON **keys, const setting *at, const cJSON *value, sono_error *err)
{
    if (!*keys && !(*keys = cJSON_CreateObject()))
        return sono_fail_memory(err);
    return sono_json_put_path(*keys, at->path, cJSON_Duplicate(value, true), err);
}

static sono_status add_change(sono_revision *r, const sono_graph *graph, const char *key,
                              const cJSON *value, bool even_if_same, sono_error *err);

/* An object that is live as a whole is replaced: the members that it lacks become null. It always
 * counts as a change, since a file that it names may have been written again. */
static sono_status add_members(sono_revision *r, const sono_graph *graph, const char *key,
                               const cJSON *object, const sono_option *option, sono_error *err)
{
    char inner[MAX_KEY + 2];
    for (const cJSON *member = object->child; member; member = member->next) {
        snprintf(inner, sizeof inner, "%s.%s", key, member->string);
        SONO_TRY(add_change(r, graph, inner, member, option->live, err));
    }
    for (const sono_option *o = option->members; o->key && option->live; o++) {
        snprintf(inner, sizeof inner, "%s.%s", key, o->key);
        if (o->live && !sono_json_get(object, o->key))
            SONO_TRY(add_change(r, graph, inner, &(cJSON){.type = cJSON_NULL}, false, err));
    }
    return SONO_OK;
}

static sono_status add_change(sono_revision *r, const sono_graph *graph, const char *key,
                              const cJSON *value, bool even_if_same, sono_error *err)
{
    setting at;
    SONO_TRY(find_setting(&at, graph, key, err));
    if (at.option->members && cJSON_IsObject(value))
        return add_members(r, graph, key, value, at.option, err);
    if (!at.option->live)
        return sono_refuse(err, key, "cannot change during a run");
    if (!at.stage->config.fed_by && strchr(at.path, '.') && !at.stage->first.out.acquisition)
        return sono_refuse(err, key, "the stage gives images, not channel data");
    for (const sono_logged_change *c = r->changes; c; c = c->next)
        if (strcmp(c->change.key, key) == 0)
            return sono_refuse(err, key, "given twice");
    cJSON *old;
    SONO_TRY(read_value(&old, &at, err));
    bool is_same = !cJSON_IsNull(old) && sono_json_equal(old, value);
    cJSON_Delete(old);
    if (is_same && !even_if_same && at.option != &position_option)
        return SONO_OK;
    if (at.option == &paused_option || at.option == &position_option)
        SONO_TRY(add_cue(&r->cues[at.stage->index], &at, key, value, err));
    else
        SONO_TRY(add_key(&r->keys[at.stage->index], &at, value, err));
    return sono_changes_add(&r->changes, at.stage, key, value, err);
}

/* A file that is told to play on from its end starts again. */
static sono_status add_rewind(sono_revision *r, const sono_node *s, sono_error *err)
{
    const sono_cue *cue = &r->cues[s->index];
    bool is_at_end = false;
    if (cue->sets_paused && !cue->paused && !cue->seeks && s->plan.traits.n_positions)
        read_playback(&is_at_end, s);
    if (!is_at_end || !s->graph->options.holds)
        return SONO_OK;
    char key[sizeof s->name + 16];
    snprintf(key, sizeof key, "%s.%s", s->name, position_option.key);
    return add_change(r, s->graph, key, &(cJSON){.type = cJSON_Number}, false, err);
}

/* A file's ports pause with it, and seek to the same moment. A port with more frames goes to the
 * last of them if it is paused, so that the window which ends there can be shown. */
static void cue_port(sono_revision *r, const sono_node *port)
{
    const sono_node *owner = port->config.output_of;
    sono_cue *cue = &r->cues[port->index];
    *cue = r->cues[owner->index];
    if (!cue->seeks)
        return;
    bool is_at_end,
        is_paused = cue->sets_paused ? cue->paused : read_playback(&is_at_end, owner).paused;
    size_t n_own = port->plan.traits.n_positions, n_owners = owner->plan.traits.n_positions;
    size_t first = cue->position * n_own / n_owners, end = (cue->position + 1) * n_own / n_owners;
    cue->position = is_paused && end > first ? end - 1 : first;
}

static sono_status revise(sono_revision *r, sono_graph *graph, const cJSON *changes,
                          sono_error *err)
{
    for (const cJSON *value = changes->child; value; value = value->next)
        SONO_TRY(add_change(r, graph, value->string, value, false, err));
    for (size_t i = 0; i < graph->n_configured; i++)
        SONO_TRY(add_rewind(r, graph->nodes[i], err));
    SONO_EACH_NODE (s, graph)
        if (s->config.output_of)
            cue_port(r, s);
    return r->changes ? sono_graph_revise(graph, r, err) : SONO_OK;
}

sono_status sono_graph_set(sono_graph *graph, const cJSON *changes, sono_error *err)
{
    if (!cJSON_IsObject(changes))
        return sono_json_mismatch(err, "set", "an object, as in {\"das.f_number\": 1.5}", changes);
    if (!graph->options.controlled)
        return sono_refuse(err, NULL, "the graph was not opened for live changes");
    if (graph->stopping)
        return sono_refuse(err, NULL, "the run is ending");
    SONO_TRY(lock_if_running(graph, err));
    sono_revision r = {0};
    sono_status status = revise(&r, graph, changes, err);
    pthread_mutex_unlock(&graph->revision_lock);
    for (size_t i = 0; i < graph->n_configured; i++)
        cJSON_Delete(r.keys[i]);
    if (status != SONO_OK)
        sono_changes_destroy(r.changes);
    return status;
}

static sono_status list_control(cJSON *list, const cJSON *settings, const setting *at,
                                const char *key, sono_error *err)
{
    const sono_option *o = at->option;
    cJSON *value = value_in(settings, at);
    if (!value)
        return sono_fail_memory(err);
    if (cJSON_IsNull(value)) {
        cJSON_Delete(value);
        return SONO_OK;
    }
    cJSON *row = sono_json_add_object(list, NULL);
    sono_json_add_text(row, "key", key);
    SONO_TRY(sono_json_put(row, "value", value, err));
    sono_json_add_text(row, "help", o->help);
    if (o->type == SONO_OPTION_NUMBER || o->type == SONO_OPTION_COUNT) {
        sono_json_add_number(row, "min", o->min);
        sono_json_add_number(
            row, "max",
            o == &position_option ? (double)(at->stage->plan.traits.n_positions - 1) : o->max);
    }
    if (o->has_auto)
        sono_json_add_flag(row, "has_auto", true);
    cJSON *choices = o->choices ? sono_json_add_list(row, "choices") : NULL;
    for (size_t i = 0; choices && o->choices[i]; i++)
        sono_json_add(choices, NULL, cJSON_CreateString(o->choices[i]));
    return SONO_OK;
}

static sono_status list_option(cJSON *list, const cJSON *settings, sono_node *s, const char *prefix,
                               const sono_option *o, sono_error *err)
{
    char key[2 * MAX_KEY];
    snprintf(key, sizeof key, "%.*s.%s", MAX_KEY, prefix, o->key);
    const cJSON *needed = o->needs ? sono_json_get(settings, o->needs) : NULL;
    if (o->needs && !(needed && needed->child))
        return SONO_OK;
    if (o->live)
        return list_control(list, settings, &(setting){s, key + strlen(s->name) + 1, o}, key, err);
    for (const sono_option *member = o->members; member && member->key; member++)
        SONO_TRY(list_option(list, settings, s, key, member, err));
    return SONO_OK;
}

static sono_status list_stage(cJSON *list, const cJSON *settings, sono_node *s, sono_error *err)
{
    const sono_option *playback[2];
    for (size_t i = 0, n = list_playback(playback, s); i < n; i++)
        SONO_TRY(list_option(list, settings, s, s->name, playback[i], err));
    for (const sono_option *o = s->type->options; o && o->key; o++)
        SONO_TRY(list_option(list, settings, s, s->name, o, err));
    return SONO_OK;
}

sono_status sono_graph_list_controls(cJSON **out, sono_graph *graph, sono_error *err)
{
    *out = NULL;
    SONO_TRY(lock_if_running(graph, err));
    *out = cJSON_CreateArray();
    sono_status status = *out ? SONO_OK : sono_fail_memory(err);
    for (size_t i = 0; i < graph->n_configured && status == SONO_OK; i++) {
        if (graph->nodes[i]->config.output_of)
            continue;
        cJSON *settings;
        status = newest_settings(&settings, graph->nodes[i], err);
        if (status == SONO_OK)
            status = list_stage(*out, settings, graph->nodes[i], err);
        cJSON_Delete(settings);
    }
    pthread_mutex_unlock(&graph->revision_lock);
    SONO_TRY(status);
    return sono_json_check_built(*out, err);
}
