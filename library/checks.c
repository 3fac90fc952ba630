/* The public calls that run a pipeline's config on the side: verify and focus. */
#include <string.h>

#include "analysis/focus/focus.h"
#include "analysis/verify/verify.h"
#include "base/options.h"
#include "library/map.h"
#include "library/pipeline.h"

sono_status sono_pipeline_verify(sono_pipeline *p, const char **json, const sono_array *frame,
                                 sono_error *err)
{
    SONO_TRY(sono_pipeline_need_graph(p, err));
    cJSON *config = sono_graph_config_in_force(p->graph), *result = NULL;
    if (!config)
        return sono_fail_memory(err);
    sono_status status = sono_pipeline_blame_file(
        p, sono_graph_verify(&result, config, &p->options, frame, err), err);
    cJSON_Delete(config);
    return status == SONO_OK ? sono_pipeline_give_text(p, json, result, err) : status;
}

typedef struct {
    size_t frame;
    const char *key;
    const char *map_path;
    const cJSON *range;
    bool fixed_waves, print_config, map, overwrite;
} focus_keys;

static const sono_option focus_options[] = {
    {SONO_OPTION(focus_keys, frame), .max = 1e15},
    {SONO_OPTION(focus_keys, key)},
    {SONO_OPTION(focus_keys, range), .json_types = "array"},
    {SONO_OPTION(focus_keys, fixed_waves)},
    {SONO_OPTION(focus_keys, print_config)},
    {SONO_OPTION(focus_keys, map)},
    {SONO_OPTION(focus_keys, map_path)},
    {SONO_OPTION(focus_keys, overwrite)},
    {0},
};

static sono_status focus(cJSON **result, sono_pipeline *p, const sono_array *frames,
                         const cJSON *options, sono_error *err)
{
    focus_keys k;
    SONO_TRY(sono_options_parse(&k, focus_options, NULL, options, "", err));
    sono_focus_request r = {.frames = frames,
                            .frame = k.frame,
                            .key = k.key,
                            .finds_map = k.map || k.map_path,
                            .map_path = k.map_path,
                            .fixed_waves = k.fixed_waves,
                            .gives_config = k.print_config};
    char text[80];
    if (k.range) {
        r.n_range = sono_json_length(k.range) > 2 ? 3 : 2;
        SONO_TRY(sono_json_numbers(r.range, r.n_range, k.range, 1e30, "range", err));
        snprintf(text, sizeof text, r.n_range == 3 ? "%g,%g,%g" : "%g,%g", r.range[0], r.range[1],
                 r.range[2]);
        r.range_text = text;
    }
    SONO_TRY(sono_pipeline_need_graph(p, err));
    const bool overwrite = k.overwrite || p->options.overwrite;
    if (r.map_path)
        SONO_TRY(sono_builtin_write_map(r.map_path, overwrite, NULL, err));
    cJSON *config = sono_graph_config_in_force(p->graph);
    sono_status status =
        config ? sono_graph_focus(result, config, &p->options, &r, err) : sono_fail_memory(err);
    cJSON_Delete(config);
    SONO_TRY(sono_pipeline_blame_file(p, status, err));
    if (r.map_path && sono_json_get(*result, "determined_share")->valuedouble > 0)
        status = sono_builtin_write_map(r.map_path, overwrite, *result, err);
    if (status != SONO_OK)
        cJSON_Delete(*result);
    return status;
}

sono_status sono_pipeline_focus(sono_pipeline *p, const char **json, const sono_array *frames,
                                const char *options_json, sono_error *err)
{
    cJSON *options = NULL, *result = NULL;
    if (options_json)
        SONO_TRY(sono_json_parse(&options, options_json, strlen(options_json), err));
    sono_status status = focus(&result, p, frames, options, err);
    cJSON_Delete(options);
    return status == SONO_OK ? sono_pipeline_give_text(p, json, result, err) : status;
}
