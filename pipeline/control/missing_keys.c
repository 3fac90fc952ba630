#include "pipeline/control/missing_keys.h"

#include <string.h>

#include "base/json_build.h"
#include "base/text/append.h"
#include "pipeline/config/config.h"

static const sono_stage_class *find_type(const cJSON *stage, const sono_graph_options *options)
{
    sono_error unknown;
    const char *name = cJSON_GetStringValue(sono_json_get(stage, "type"));
    return name && sono_config_stage_name(stage)
               ? sono_catalog_find(options->catalog, name, NULL, &unknown)
               : NULL;
}

/* The next required option that the stage lacks, from `o` on, or NULL. */
static const sono_option *find_missing(const sono_option *o, const cJSON *stage)
{
    for (; o && o->key; o++)
        if (o->required && !sono_json_get(stage, o->key))
            return o;
    return NULL;
}

/* A placeholder is the start of the option's help. */
static void append_member(sono_error *text, const sono_option *o)
{
    enum { LONGEST = 100 };
    const char *quote = o->type == SONO_OPTION_TEXT || o->type == SONO_OPTION_CHOICE ? "\"" : "";
    const char *help = o->help ? o->help : "value", *stop = strstr(help, ". ");
    const size_t length = SONO_MIN(strcspn(help, ";\n"), stop ? (size_t)(stop - help) : LONGEST);
    SONO_APPEND(text->message, "\"%s\": %s<%.*s>%s", o->key, quote, (int)length, help, quote);
}

static void append_stage(sono_error *text, const cJSON *stage, const sono_option *first)
{
    SONO_APPEND(text->message, "%sstage \"%.*s\": %s: missing", *text->message ? ". And " : "",
                SONO_MAX_NAME, sono_config_stage_name(stage), first->key);
    for (const sono_option *o = first; (o = find_missing(o + 1, stage));)
        SONO_APPEND(text->message, ", as is %s", o->key);
    for (const sono_option *o = first; o; o = find_missing(o + 1, stage)) {
        SONO_APPEND(text->message, o == first ? "; add {" : ", ");
        append_member(text, o);
    }
    SONO_APPEND(text->message, "}");
}

/* Some keys are known to be missing only once a source has opened its file. */
static void append_planned(sono_error *text, const cJSON *config, const sono_graph_options *options)
{
    const sono_graph_options trial = {.catalog = options->catalog,
                                      .folder = options->folder,
                                      .device = "cpu",
                                      .n_threads = 1,
                                      .overwrite = true};
    sono_graph *graph = NULL;
    sono_error found;
    if (sono_graph_create(&graph, config, &trial, &found) == SONO_OK && !graph->pushed &&
        sono_graph_plan(graph, &found) == SONO_ERR_INPUT && strstr(found.message, ": missing"))
        SONO_APPEND(text->message, ". And %s", found.message);
    sono_graph_destroy(&graph);
}

void sono_config_list_missing(sono_error *err, const cJSON *config,
                              const sono_graph_options *options)
{
    const cJSON *stages = sono_json_get(config, "stages");
    if (err->status != SONO_ERR_INPUT || !cJSON_IsArray(stages) ||
        sono_json_length(stages) > SONO_MAX_STAGES)
        return;
    sono_error text = {.status = SONO_ERR_INPUT};
    cJSON *complete = cJSON_CreateObject(), *kept = sono_json_add_list(complete, "stages");
    bool is_cut = false;
    for (const cJSON *stage = stages->child; stage; stage = stage->next) {
        const sono_stage_class *type = find_type(stage, options);
        const sono_option *first = type ? find_missing(type->options, stage) : NULL;
        is_cut |= !type || (first && type->role != SONO_SINK);
        if (first)
            append_stage(&text, stage, first);
        else if (!is_cut)
            sono_json_add(kept, NULL, cJSON_Duplicate(stage, true));
    }
    /* A key that is only spelt wrongly has been refused as unknown, and that message stays. */
    const char *cause = strstr(text.message, ": missing");
    if (cause && strncmp(text.message, err->message,
                         (size_t)(cause - text.message) + strlen(": missing")) == 0) {
        if ((complete = sono_json_if_built(complete)))
            append_planned(&text, complete, options);
        *err = text;
    }
    cJSON_Delete(complete);
}
