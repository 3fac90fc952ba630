/* From a user's graph to one frame of IQ, and from that to an image for each value of a key. */
#include <stdlib.h>
#include <string.h>

#include "analysis/focus/focus.h"
#include "base/json_build.h"
#include "model/detectors.h"
#include "stages/beamform/photoacoustic.h"
#include "stages/list.h"
#include "tools/cli/commands.h"

/* What follows "NAME." in a key of this stage; NULL if it is another's. */
static const char *key_within(const cJSON *stage, const char *key)
{
    const char *name = sono_config_stage_name(stage);
    size_t length = strlen(name);
    return strncmp(key, name, length) == 0 && key[length] == '.' ? key + length + 1 : NULL;
}

/* The number that a key names, through objects and lists; NULL if there is none. */
static cJSON *find_number(const cJSON *json, const char *key)
{
    cJSON *at = sono_json_get(json, "stages")->child;
    while (at && !key_within(at, key))
        at = at->next;
    for (const char *path = at ? key_within(at, key) : ""; at && *path; path += *path == '.') {
        char word[64], *end;
        snprintf(word, sizeof word, "%.*s", (int)strcspn(path, "."), path);
        path += strcspn(path, ".");
        long index = strtol(word, &end, 10);
        bool is_index = cJSON_IsArray(at) && end > word && !*end && index >= 0 && index < INT_MAX;
        at = is_index ? cJSON_GetArrayItem(at, (int)index) : sono_json_get(at, word);
    }
    return cJSON_IsNumber(at) ? at : NULL;
}

/* The one that the key names, or else the first. */
static cJSON *find_beamform(const cJSON *stages, const char *key)
{
    cJSON *found = NULL;
    for (cJSON *stage = stages->child; stage; stage = stage->next)
        if (config_stage_type(stage) == &sono_stage_beamform &&
            (!found || (key && key_within(stage, key))))
            found = stage;
    return found;
}

static cJSON *input_of(const cJSON *stages, const cJSON *stage)
{
    const cJSON *input = sono_json_get(stage, "input");
    const char *name = cJSON_GetStringValue(cJSON_IsArray(input) ? input->child : input);
    cJSON *found = name ? stages->child : stage->prev;
    while (name && strcmp(sono_config_stage_name(found), name) != 0)
        found = found->next;
    return found;
}

/* Adds a copy that takes the stage above it, and waits for nothing. */
static sono_status append_stage(cJSON *json, const cJSON *stage, sono_error *err)
{
    static const char *const dropped[] = {"input", "queue", "rate_hz"};
    cJSON *copy = cJSON_Duplicate(stage, true), *stages = sono_json_get(json, "stages");
    for (size_t i = 0; i < SONO_COUNT(dropped); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(copy, dropped[i]);
    sono_json_add(stages ? stages : sono_json_add_list(json, "stages"), NULL, copy);
    return sono_json_check_built(json, err);
}

/* The stages from the source down to this one, less the sinks. */
static sono_status append_chain(cJSON *json, const cJSON *stages, const cJSON *stage,
                                sono_error *err)
{
    if (config_stage_type(stage) == &sono_stage_push)
        return sono_refuse(err, NULL, "its source is push, and nothing here gives it frames");
    if (config_stage_type(stage)->role != SONO_SOURCE)
        SONO_TRY(append_chain(json, stages, input_of(stages, stage), err));
    return config_stage_type(stage)->role == SONO_SINK ? SONO_OK : append_stage(json, stage, err);
}

/* Takes json. */
static sono_status open_pipeline(sono_pipeline **out, cJSON *json, const focus_scene *s,
                                 sono_error *err)
{
    sono_options options = {.device = s->args->device,
                            .folder = *s->folder ? s->folder : NULL,
                            .n_threads = s->args->threads,
                            .max_frames = s->args->frame + 1};
    char *text = cJSON_PrintUnformatted(json);
    sono_status status =
        text ? sono_pipeline_open(out, text, &options, err) : sono_fail_memory(err);
    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

static sono_status acquisition_of(cJSON **out, sono_pipeline *p, const char *stage, sono_error *err)
{
    const char *text;
    cJSON *description;
    SONO_TRY(sono_pipeline_describe(p, &text, stage, err));
    SONO_TRY(sono_json_parse(&description, text, strlen(text), err));
    *out = cJSON_DetachItemFromObjectCaseSensitive(description, "acquisition");
    cJSON_Delete(description);
    return SONO_OK;
}

static sono_status take_frame(focus_scene *s, sono_pipeline *p, sono_error *err)
{
    sono_frame frame;
    for (size_t i = 0; i <= s->args->frame; i++) {
        sono_status status = sono_pipeline_pull(p, &frame, INFINITY, err);
        if (status == SONO_END)
            return sono_refuse(err, "--frame",
                               "there is no frame %zu: they count from 0, and the source has %zu",
                               s->args->frame, i);
        SONO_TRY(status);
    }
    for (const char *warning; (warning = sono_pipeline_warning(p));)
        print_message("warning: ", warning);
    sono_array copy = frame.array;
    SONO_TRY(sono_array_allocate(&copy, err));
    s->frame = copy;
    SONO_TRY(sono_array_copy(&s->frame, &frame.array, err));
    cJSON *source = focus_source(s->config), *acquisition;
    SONO_TRY(acquisition_of(&s->source_acquisition, p, sono_config_stage_name(source), err));
    SONO_TRY(acquisition_of(&acquisition, p, NULL, err));
    return sono_json_put(source, "acquisition", acquisition, err);
}

/* Photoacoustic RF may have no centre frequency. It is then mixed at an eighth of its sample rate.
 */
static sono_status add_demodulate(cJSON *loader, const sono_graph_options *options, sono_error *err)
{
    const char *last = sono_config_stage_name(focus_source(loader)->prev);
    sono_graph *graph = NULL;
    bool failed = sono_graph_create(&graph, loader, options, err) || sono_graph_plan(graph, err);
    const sono_format *in = failed ? NULL : sono_graph_format(graph, last);
    cJSON *stage = config_add_stage(loader, "(iq)", "demodulate");
    if (in && sono_format_is_channels(in) && sono_is_photoacoustic_rf(in) &&
        isnan(in->acquisition->center_frequency_hz))
        sono_json_add_number(stage, "center_frequency_hz", in->acquisition->sample_rate_hz / 8);
    sono_graph_destroy(&graph);
    return failed ? err->status : SONO_OK;
}

/* The stages before the beamformer run once, so a gain that follows depth does not follow the
 * sweep. */
static sono_status load(focus_scene *s, const cJSON *stages, const cJSON *beamform,
                        const sono_graph_options *options, sono_error *err)
{
    cJSON *loader = cJSON_CreateObject();
    if (append_chain(loader, stages, input_of(stages, beamform), err) ||
        add_demodulate(loader, options, err)) {
        cJSON_Delete(loader);
        return err->status;
    }
    s->config = cJSON_CreateObject();
    config_add_stage(s->config, sono_config_stage_name(focus_source(loader)), "push");
    sono_pipeline *p = NULL;
    bool failed = open_pipeline(&p, loader, s, err) || sono_json_check_built(s->config, err) ||
                  take_frame(s, p, err);
    sono_pipeline_close(&p);
    if (failed)
        return err->status;
    SONO_TRY(append_stage(s->config, beamform, err));
    config_add_stage(s->config, "(sum)", "accumulate");
    return sono_json_check_built(s->config, err);
}

static sono_status plan(focus_scene *s, const sono_graph_options *options, sono_error *err)
{
    SONO_TRY(sono_graph_create(&s->planned, s->config, options, err));
    SONO_TRY(sono_graph_plan_for(s->planned, &s->frame, err));
    s->acquisition =
        sono_graph_format(s->planned, sono_config_stage_name(focus_source(s->config)))->acquisition;
    s->is_enclosed =
        s->acquisition->wave == SONO_WAVE_NONE && sono_detectors_enclose(&s->acquisition->probe);
    s->grid = &sono_graph_format(s->planned, NULL)->grid;
    if (s->grid->kind == SONO_GRID_POINTS)
        return sono_refuse(err, "grid",
                           "a list of points cannot follow the echoes as they move; give axes");
    return isnan(sono_acquisition_wavelength_m(s->acquisition))
               ? sono_acquisition_need_frequency(s->acquisition, err)
               : SONO_OK;
}

static sono_status choose_key(focus_scene *s, sono_error *err)
{
    static const char speed_key[] = "acquisition.sound_speed_m_per_s";
    const cJSON *source = focus_source(s->config), *beamform = focus_beamform(s->config);
    const char *source_name = sono_config_stage_name(source),
               *name = sono_config_stage_name(beamform);
    bool is_layered = sono_json_length(sono_json_get(beamform, "layers")) > 0;
    if (sono_json_length(sono_json_get(beamform, "tables")) > 0)
        return sono_refuse(err, "tables", "their times do not follow a sound speed");
    if (is_layered && !s->args->key)
        return sono_refuse(
            err, "--key",
            "missing (which layer's speed to sweep, as in %s.layers.0.sound_speed_m_per_s)", name);
    if ((s->args->key ? asprintf(&s->key, "%s", s->args->key)
                      : asprintf(&s->key, "%s.%s", source_name, speed_key)) < 0) {
        s->key = NULL;
        return sono_fail_memory(err);
    }
    const cJSON *number = find_number(s->config, s->key);
    if (!number)
        return sono_refuse(err, "--key",
                           "\"%.200s\" is not one number that %s.acquisition or %s gives", s->key,
                           source_name, name);
    s->stated = number->valuedouble;
    sono_wave wave = s->acquisition->wave;
    s->holds_firings = number == sono_json_get_path(source, speed_key) && !is_layered &&
                       !s->args->fixed_waves &&
                       (wave == SONO_WAVE_PLANE || wave == SONO_WAVE_POINT);
    return SONO_OK;
}

sono_status focus_scene_create(focus_scene *out, const config *user, const arguments *args,
                               sono_error *err)
{
    *out = (focus_scene){.args = args, .folder = user->folder};
    sono_graph_options options = session_options(user, args);
    options.warn = NULL;
    sono_graph *checked = NULL;
    SONO_TRY(sono_graph_create(&checked, user->json, &options, err));
    sono_graph_destroy(&checked);
    const cJSON *stages = sono_json_get(user->json, "stages"),
                *beamform = find_beamform(stages, args->key);
    if (!beamform)
        return sono_refuse(
            err, NULL,
            "nothing is beamformed, so no sound speed is used; focus needs channel data");
    SONO_TRY(load(out, stages, beamform, &options, err));
    SONO_TRY(plan(out, &options, err));
    return choose_key(out, err);
}

void focus_scene_destroy(focus_scene *scene)
{
    sono_graph_destroy(&scene->planned);
    cJSON_Delete(scene->config);
    cJSON_Delete(scene->source_acquisition);
    sono_array_free(&scene->frame);
    free(scene->key);
}

/* A weight that varies from pixel to pixel would reward a speed for moving a target to where it is
 * larger. Only beams keep theirs, since they light little else. */
static sono_status sum_plainly(cJSON *beamform, const sono_acquisition *a, sono_error *err)
{
    static const char *const dropped[] = {"window", "method"};
    for (size_t i = 0; i < SONO_COUNT(dropped); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(beamform, dropped[i]);
    SONO_TRY(sono_json_put(beamform, "f_number", cJSON_CreateNumber(0), err));
    for (size_t t = 0; t < a->n_transmits; t++)
        if (a->transmits[t].front == SONO_LEG_FOCUSED)
            return SONO_OK;
    return sono_json_put(beamform, "transmit_weights", cJSON_CreateString("none"), err);
}

static sono_status adjust(cJSON *trial, const focus_scene *s, double value, sono_error *err)
{
    if (!trial)
        return sono_fail_memory(err);
    cJSON *acquisition = sono_json_get(focus_source(trial), "acquisition");
    cJSON_SetNumberHelper(find_number(trial, s->key), value);
    if (s->holds_firings)
        SONO_TRY(focus_hold_firings(acquisition, s->acquisition, err));
    SONO_TRY(sum_plainly(focus_beamform(trial), s->acquisition, err));
    return focus_follow_echoes(focus_beamform(trial), acquisition, s, err);
}

static focus_levels find_levels(const sono_array *image)
{
    const float *iq = image->data;
    double sum = 0, sum_of_squares = 0, real = 0, imaginary = 0;
    size_t n = 1;
    for (size_t axis = 0; axis < image->rank; axis++)
        n *= image->shape[axis];
    for (size_t i = 0; i < n; i++) {
        double power = pow(iq[2 * i], 2) + pow(iq[2 * i + 1], 2);
        sum += power;
        real += pow(iq[2 * i], 2) - pow(iq[2 * i + 1], 2);
        imaginary += 2.0 * iq[2 * i] * iq[2 * i + 1];
        sum_of_squares += power * power;
    }
    return (focus_levels){sum / (double)n, sum_of_squares / sum, hypot(real, imaginary) / sum};
}

sono_status focus_scene_try(focus_levels *out, const focus_scene *scene, double value,
                            sono_error *err)
{
    cJSON *trial = cJSON_Duplicate(scene->config, true);
    if (adjust(trial, scene, value, err) != SONO_OK) {
        cJSON_Delete(trial);
        return err->status;
    }
    sono_pipeline *p = NULL;
    sono_array image = {0};
    bool failed = open_pipeline(&p, trial, scene, err) ||
                  sono_pipeline_prepare(p, &image, &scene->frame, err) ||
                  sono_array_allocate(&image, err) ||
                  sono_pipeline_process(p, &image, &scene->frame, err);
    if (!failed)
        *out = find_levels(&image);
    sono_array_free(&image);
    sono_pipeline_close(&p);
    if (failed)
        return err->status;
    return out->weighted_power > 0 ? SONO_OK
                                   : sono_refuse(err, NULL, "the image is blank, or not finite");
}

sono_status focus_scene_apply(cJSON *user, const focus_scene *scene, double value, sono_error *err)
{
    cJSON *number = find_number(user, scene->key), *source = focus_source(user);
    if (number) {
        cJSON_SetNumberHelper(number, value);
    } else {
        cJSON json = {.type = cJSON_Number};
        cJSON_SetNumberHelper(&json, value);
        SONO_TRY(sono_config_put(user, scene->key, &json, err));
    }
    if (!scene->holds_firings)
        return SONO_OK;
    while (strcmp(sono_config_stage_name(source),
                  sono_config_stage_name(focus_source(scene->config))) != 0)
        source = source->next;

    /* The source's own transmits, of which pulse_inversion leaves half. */
    const cJSON *stated = scene->source_acquisition;
    sono_acquisition *a;
    SONO_TRY(sono_acquisition_create(&a, stated, 0, 0,
                                     sono_json_get(stated, "demodulation_frequency_hz"), err));
    sono_status status = focus_hold_firings(sono_json_get(source, "acquisition"), a, err);
    sono_acquisition_destroy(&a);
    return status;
}
