/* From a user's graph to one frame of IQ, and from that to an image for each value of a key. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/focus/scene.h"
#include "base/array.h"
#include "base/json_build.h"
#include "model/detectors.h"
#include "model/pose_field.h"
#include "stages/beamform/photoacoustic.h"
#include "stages/list.h"
#include "stages/map_keys.h"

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

/* Of a stage in a config that has been checked. */
static const sono_stage_class *type_of(const focus_scene *s, const cJSON *stage)
{
    sono_error unknown;
    return sono_catalog_find(s->options.catalog, cJSON_GetStringValue(sono_json_get(stage, "type")),
                             NULL, &unknown);
}

/* The one that the key names, or else the first. */
static cJSON *find_beamform(const focus_scene *s, const cJSON *stages)
{
    const char *key = s->request->key;
    cJSON *found = NULL;
    for (cJSON *stage = stages->child; stage; stage = stage->next)
        if (type_of(s, stage) == &sono_stage_beamform &&
            (!found || (key && key_within(stage, key))))
            found = stage;
    return found;
}

static cJSON *find_stage(const cJSON *stages, const char *name, size_t length)
{
    cJSON *found = stages->child;
    while (found && (strlen(sono_config_stage_name(found)) != length ||
                     strncmp(sono_config_stage_name(found), name, length) != 0))
        found = found->next;
    return found;
}

/* In a config that has been checked. *port is what follows the colon if it names one, or NULL. */
static cJSON *input_of(const char **port, const cJSON *stages, const cJSON *stage)
{
    const cJSON *input = sono_json_get(stage, "input");
    const char *name = cJSON_GetStringValue(input && input->child ? input->child : input);
    cJSON *found = name ? find_stage(stages, name, strlen(name)) : stage->prev;
    *port = found || !name ? NULL : strrchr(name, ':') + 1;
    return *port ? find_stage(stages, name, (size_t)(*port - name) - 1) : found;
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

/* The stages from the source down to the input of this one, less the sinks. */
static sono_status append_chain(cJSON *json, const focus_scene *s, const cJSON *stages,
                                const cJSON *below, sono_error *err)
{
    const char *port;
    const cJSON *stage = input_of(&port, stages, below);
    const sono_stage_class *type = type_of(s, stage);
    if (type == &sono_stage_push && !s->request->frames)
        return sono_refuse(err, NULL, "its source is push, and nothing here gives it frames");
    if (port && !type->port_key && strcmp(port, "0") != 0)
        return sono_refuse(err, "input", "focus follows only port 0 of \"%s\"",
                           sono_config_stage_name(stage));
    if (type->role != SONO_SOURCE)
        SONO_TRY(append_chain(json, s, stages, stage, err));
    if (type->role != SONO_SINK)
        SONO_TRY(append_stage(json, stage, err));
    return port && type->port_key ? sono_json_put(focus_source(json), type->port_key,
                                                  cJSON_CreateNumber(strtod(port, NULL)), err)
                                  : SONO_OK;
}

/* `frames` is NULL unless the source is push. The caller destroys *out, after a failure too. */
static sono_status plan_graph(sono_graph **out, const cJSON *json,
                              const sono_graph_options *options, const sono_array *frames,
                              sono_error *err)
{
    SONO_TRY(sono_graph_create(out, json, options, err));
    if (frames && !sono_graph_describe_ends(*out).is_pushed)
        return sono_refuse(err, NULL, "its source is not push, so it takes no frames");
    return frames ? sono_graph_plan_for(*out, frames, err) : sono_graph_plan(*out, err);
}

static sono_status refuse_frame(const focus_scene *s, size_t n_frames, sono_error *err)
{
    return sono_refuse(err, focus_option(s, "--frame"),
                       "there is no frame %zu: they count from 0, and the source has %zu",
                       s->request->frame, n_frames);
}

/* Starts a planned graph, and gives the output for one of the frames. The graph holds it. */
static sono_status push_one(sono_frames *out, sono_graph *graph, const focus_scene *s,
                            const sono_array *frames, size_t frame, sono_error *err)
{
    sono_array all;
    bool has_frame_axis;
    size_t n_sent;
    SONO_TRY(sono_graph_split(&all, &has_frame_axis, graph, frames, err));
    if (frame >= sono_array_count_frames(&all))
        return refuse_frame(s, sono_array_count_frames(&all), err);
    sono_array one = sono_array_frames(&all, frame, 1);
    SONO_TRY(sono_graph_start(graph, err));
    SONO_TRY(sono_graph_push(graph, &n_sent, &one, NULL, err));
    sono_status status = sono_graph_pull(graph, out, 1, INFINITY, err);
    return status == SONO_END
               ? sono_refuse(err, NULL,
                             "the stages before the beamformer make nothing of one frame")
               : status;
}

/* The same for a source that has frames of its own. */
static sono_status pull_one(sono_frames *out, sono_graph *graph, const focus_scene *s,
                            sono_error *err)
{
    SONO_TRY(sono_graph_start(graph, err));
    for (size_t i = 0; i <= s->request->frame; i++) {
        sono_status status = sono_graph_pull(graph, out, 1, INFINITY, err);
        SONO_TRY(status == SONO_END ? refuse_frame(s, i, err) : status);
    }
    return SONO_OK;
}

static sono_status acquisition_of(cJSON **out, sono_graph *graph, const char *stage,
                                  sono_error *err)
{
    cJSON *description;
    SONO_TRY(sono_graph_describe(&description, graph, stage, err));
    *out = cJSON_DetachItemFromObjectCaseSensitive(description, "acquisition");
    cJSON_Delete(description);
    return SONO_OK;
}

/* Whether the stage's keys say nothing that this pose would move. */
static bool is_unmoved(const cJSON *beamform, const sono_pose *pose)
{
    const cJSON *grid = sono_json_get(beamform, "grid"),
                *layers = sono_json_get(beamform, "layers");
    const char *coordinates = cJSON_GetStringValue(sono_json_get(beamform, "coordinates"));
    const sono_pose identity = sono_pose_identity();
    if ((coordinates && strcasecmp(coordinates, "probe") == 0) ||
        sono_pose_is_same(pose, &identity))
        return true;
    bool stays_level = pose->m[2][2] == 1 && pose->m[2][3] == 0;
    for (const cJSON *layer = layers ? layers->child : NULL; layer; layer = layer->next)
        stays_level &= !cJSON_IsArray(sono_json_get(layer, "bottom_m"));
    return sono_grid_is_partial(grid) && !sono_json_get(grid, "x_m") &&
           !sono_json_get(grid, "y_m") &&
           (stays_level || !(sono_json_get(grid, "z_m") || sono_json_length(layers)));
}

static sono_status take_frame(focus_scene *s, sono_graph *graph, const cJSON *beamform,
                              sono_error *err)
{
    const sono_focus_request *r = s->request;
    sono_frames frames;
    SONO_TRY(r->frames ? push_one(&frames, graph, s, r->frames, r->frame, err)
                       : pull_one(&frames, graph, s, err));
    const sono_pose pose = sono_format_field(frames.format, sono_field_pose.name)
                               ? sono_frames_pose(&frames, 0)
                               : sono_pose_identity();
    if (!r->frames && !is_unmoved(beamform, &pose))
        return sono_refuse(
            err, "coordinates",
            "focus works in the probe's coordinates, and this frame has a pose; give "
            "the grid and any layers in those, and set coordinates to \"probe\"");
    sono_array from = sono_format_array(frames.format);
    from.data = frames.data;
    from.on_device = sono_graph_output_space(graph) == SONO_DEVICE;
    from.card = sono_graph_target(graph)->gpu.index;
    s->frame = sono_array_packed(&from, malloc(sono_array_bytes(&from)));
    if (!s->frame.data)
        return sono_fail_memory(err);
    SONO_TRY(sono_array_transfer(&s->frame, &from, NULL, err));
    cJSON *source = focus_source(s->config), *acquisition;
    SONO_TRY(acquisition_of(&s->source_acquisition, graph, sono_config_stage_name(source), err));
    SONO_TRY(acquisition_of(&acquisition, graph, NULL, err));
    return sono_json_put(source, "acquisition", acquisition, err);
}

/* Photoacoustic RF may have no centre frequency. It is then mixed at an eighth of its sample rate.
 */
static sono_status add_demodulate(cJSON *loader, const focus_scene *s, sono_error *err)
{
    const char *last = sono_config_stage_name(focus_source(loader)->prev);
    sono_graph *graph = NULL;
    bool failed = plan_graph(&graph, loader, &s->options, s->request->frames, err) != SONO_OK;
    const sono_format *in = failed ? NULL : sono_graph_format(graph, last);
    cJSON *stage = sono_config_add_stage(loader, "(iq)", "demodulate");
    if (in && sono_format_is_channels(in) && sono_is_photoacoustic_rf(in) &&
        isnan(in->acquisition->center_frequency_hz))
        sono_json_add_number(stage, "center_frequency_hz", in->acquisition->sample_rate_hz / 8);
    sono_graph_destroy(&graph);
    return failed ? err->status : SONO_OK;
}

/* The stages before the beamformer run once, so a gain that follows depth does not follow the
 * sweep. */
static sono_status load(focus_scene *s, const cJSON *stages, const cJSON *beamform,
                        const sono_graph_options *given, sono_error *err)
{
    cJSON *loader = cJSON_CreateObject();
    if (append_chain(loader, s, stages, beamform, err) || add_demodulate(loader, s, err)) {
        cJSON_Delete(loader);
        return err->status;
    }
    s->config = cJSON_CreateObject();
    sono_config_add_stage(s->config, sono_config_stage_name(focus_source(loader)), "push");
    sono_graph_options options = s->options;
    options.config_path = given->config_path;
    options.warn = given->warn;
    options.context = given->context;
    options.max_frames = s->request->frames ? 0 : s->request->frame + 1;
    sono_graph *graph = NULL;
    bool failed =
        sono_json_check_built(s->config, err) ||
        plan_graph(&graph, loader, &options, s->request->frames, err) ||
        (s->request->map_path && sono_graph_check_output(graph, s->request->map_path, err)) ||
        take_frame(s, graph, beamform, err);
    sono_graph_destroy(&graph);
    cJSON_Delete(loader);
    if (failed)
        return err->status;
    SONO_TRY(append_stage(s->config, beamform, err));
    /* The map may be the one that is yet to be estimated. */
    if (s->request->finds_map)
        cJSON_DeleteItemFromObjectCaseSensitive(focus_beamform(s->config), "sound_speed_map");
    sono_config_add_stage(s->config, "(sum)", "accumulate");
    return sono_json_check_built(s->config, err);
}

static sono_status plan(focus_scene *s, sono_error *err)
{
    SONO_TRY(plan_graph(&s->planned, s->config, &s->options, &s->frame, err));
    s->acquisition =
        sono_graph_format(s->planned, sono_config_stage_name(focus_source(s->config)))->acquisition;
    s->is_enclosed =
        s->acquisition->wave == SONO_WAVE_NONE && sono_detectors_enclose(&s->acquisition->probe);
    s->grid = &sono_graph_format(s->planned, NULL)->grid;
    if (s->grid->kind == SONO_GRID_POINTS && !s->request->finds_map)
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
    if (sono_speed_map_is_given(sono_json_get(beamform, "sound_speed_map")))
        return sono_refuse(err, "sound_speed_map",
                           "its times do not follow one sound speed; leave it out, or give %s",
                           focus_option(s, "--map"));
    if (is_layered && !s->request->key)
        return sono_refuse(
            err, focus_option(s, "--key"),
            "missing (which layer's speed to sweep, as in %s.layers.0.sound_speed_m_per_s)", name);
    if ((s->request->key ? asprintf(&s->key, "%s", s->request->key)
                         : asprintf(&s->key, "%s.%s", source_name, speed_key)) < 0) {
        s->key = NULL;
        return sono_fail_memory(err);
    }
    const cJSON *number = find_number(s->config, s->key);
    if (!number)
        return sono_refuse(err, focus_option(s, "--key"),
                           "\"%.200s\" is not one number that %s.acquisition or %s gives", s->key,
                           source_name, name);
    s->stated = number->valuedouble;
    sono_wave wave = s->acquisition->wave;
    s->sweeps_medium = number == sono_json_get_path(source, speed_key) && !is_layered;
    s->holds_firings = s->sweeps_medium && !s->request->fixed_waves &&
                       (wave == SONO_WAVE_PLANE || wave == SONO_WAVE_POINT);
    return SONO_OK;
}

sono_status sono_focus_scene_create(focus_scene *out, const cJSON *user,
                                    const sono_graph_options *options,
                                    const sono_focus_request *request, sono_error *err)
{
    *out = (focus_scene){.request = request,
                         .options = {.catalog = options->catalog,
                                     .folder = options->folder,
                                     .device = options->device,
                                     .n_threads = options->n_threads,
                                     .pulls = true}};
    sono_graph_options unpulled = out->options;
    unpulled.pulls = false;
    sono_graph *checked = NULL;
    SONO_TRY(sono_graph_create(&checked, user, &unpulled, err));
    sono_graph_destroy(&checked);
    const cJSON *stages = sono_json_get(user, "stages"), *beamform = find_beamform(out, stages);
    if (!beamform)
        return sono_refuse(
            err, NULL,
            "nothing is beamformed, so no sound speed is used; focus needs channel data");
    SONO_TRY(load(out, stages, beamform, options, err));
    SONO_TRY(plan(out, err));
    return request->finds_map ? SONO_OK : choose_key(out, err);
}

void sono_focus_scene_destroy(focus_scene *scene)
{
    sono_graph_destroy(&scene->planned);
    cJSON_Delete(scene->config);
    cJSON_Delete(scene->source_acquisition);
    free(scene->frame.data);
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
        SONO_TRY(sono_focus_hold_firings(acquisition, s->acquisition, err));
    SONO_TRY(sum_plainly(focus_beamform(trial), s->acquisition, err));
    return sono_focus_follow_echoes(focus_beamform(trial), acquisition, s, err);
}

static focus_levels find_levels(const sono_frames *image)
{
    const float *iq = image->data;
    double sum = 0, sum_of_logs = 0, sum_of_squares = 0, real = 0, imaginary = 0;
    size_t n = sono_format_size(image->format), n_lit = 0;
    for (size_t i = 0; i < n; i++) {
        double power = pow(iq[2 * i], 2) + pow(iq[2 * i + 1], 2);
        sum += power;
        sum_of_logs += power > 0 ? log(power) : 0;
        n_lit += power > 0;
        real += pow(iq[2 * i], 2) - pow(iq[2 * i + 1], 2);
        imaginary += 2.0 * iq[2 * i] * iq[2 * i + 1];
        sum_of_squares += power * power;
    }
    return (focus_levels){sum / (double)n, exp(sum_of_logs / (double)n_lit), sum_of_squares / sum,
                          hypot(real, imaginary) / sum};
}

sono_status sono_focus_scene_try(focus_levels *out, const focus_scene *scene, double value,
                                 sono_error *err)
{
    cJSON *trial = cJSON_Duplicate(scene->config, true);
    sono_graph *graph = NULL;
    sono_frames image;
    bool failed = adjust(trial, scene, value, err) ||
                  plan_graph(&graph, trial, &scene->options, &scene->frame, err) ||
                  push_one(&image, graph, scene, &scene->frame, 0, err);
    if (!failed)
        *out = find_levels(&image);
    sono_graph_destroy(&graph);
    cJSON_Delete(trial);
    if (failed)
        return err->status;
    return out->weighted_power > 0 ? SONO_OK
                                   : sono_refuse(err, NULL, "the image is blank, or not finite");
}

sono_status sono_focus_scene_apply(cJSON *user, const focus_scene *scene, double value,
                                   sono_error *err)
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
    sono_status status = sono_focus_hold_firings(sono_json_get(source, "acquisition"), a, err);
    sono_acquisition_destroy(&a);
    return status;
}
