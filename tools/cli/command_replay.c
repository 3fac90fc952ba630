/* sonopipe replay: the default graph for a file. */
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/path.h"
#include "formats/pattern.h"
#include "model/detectors.h"
#include "render/movie.h"
#include "stages/default_graph.h"
#include "tools/cli/commands.h"
#include "tools/cli/jobs/job.h"
#include "tools/cli/presets.h"
#include "tools/cli/set_advice.h"
#include "tools/cli/setup_progress.h"

/* A printed config may be saved anywhere, so its paths are absolute. */
static void add_path(cJSON *stage, const char *path, const arguments *args)
{
    char here[PATH_MAX], whole[2 * PATH_MAX + 2];
    bool is_rooted = args->print_config && strncmp(path, "~/", 2) != 0 &&
                     !sono_path_is_absolute(path) && sono_path_canonical(here, ".") == 0;
    snprintf(whole, sizeof whole, "%s%s%s", is_rooted ? here : "", is_rooted ? "/" : "", path);
    sono_json_add_text(stage, "path", whole);
}

/* Applies each --set that starts with `prefix`, a stage's name and a dot. */
static sono_status set_stage_keys(cJSON *json, const char *prefix, const arguments *args,
                                  sono_error *err)
{
    SONO_TRY(sono_json_check_built(json, err));
    for (size_t i = 0; i < args->n_sets; i++)
        if (strncmp(args->sets[i], prefix, strlen(prefix)) == 0) {
            SONO_TRY(sono_config_set(json, args->sets[i], err));
            SONO_TRY(set_advice_check(json, args->sets[i], err));
        }
    return SONO_OK;
}

/* Plans the stages so far, to learn the formats of their frames. The caller destroys *graph. */
static sono_status look_at_stages(sono_graph **graph, const config *c, const arguments *args,
                                  sono_error *err)
{
    config source = {.json = cJSON_Duplicate(c->json, true)};
    sono_graph_options options = session_options(c, args);
    options.device = "cpu";
    options.n_threads = 1;
    options.warn = NULL;
    sono_status status = sono_json_check_built(source.json, err);
    for (const cJSON *stage = status == SONO_OK ? sono_json_get(c->json, "stages")->child : NULL;
         stage && status == SONO_OK; stage = stage->next) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "%s.", sono_config_stage_name(stage));
        status = set_stage_keys(source.json, prefix, args, err);
    }
    if (status == SONO_OK)
        status = session_plan(graph, &source, &options, err);
    cJSON_Delete(source.json);
    return status;
}

/* Names the picture after the input file. A series gets a picture for each frame. */
static void name_picture(char out[PATH_MAX], const char *input)
{
    char base[PATH_MAX - sizeof ".png"];
    snprintf(base, sizeof base, "%s", sono_path_name(input));
    char *dot = strrchr(base, '.');
    if (dot && dot > base)
        *dot = '\0';
    const char *star = sono_is_pattern(input) ? strrchr(base, '*') : NULL;
    if (star)
        snprintf(out, PATH_MAX, "%.*s" SONO_SEQUENCE_MARK "%s.png", (int)strcspn(base, "*"), base,
                 star + 1);
    else
        snprintf(out, PATH_MAX, "%s.png", base);
}

/* The user's keys for beamform can decide which stages come before it. */
static sono_status add_imaging(cJSON *stages, const sono_format *source, const arguments *args,
                               sono_error *err)
{
    cJSON *scratch = cJSON_CreateObject(),
          *keys = sono_config_add_stage(scratch, "das", "beamform");
    sono_status status = set_stage_keys(scratch, "das.", args, err);
    if (status == SONO_OK)
        status = sono_add_imaging_stages(stages, source, keys, err);
    else
        sono_error_prefix(err, "--set");
    cJSON_Delete(scratch);
    return status;
}

/* Adds the sink that the path's extension asks for. A picture or a movie shows the graph's last
 * stage, and any other file gets the values of the stage named `saved`. */
static sono_status add_output(cJSON *json, const char *path, const char *saved,
                              const arguments *args, sono_error *err)
{
    bool is_uff = sono_path_has_extension(path, ".uff");
    if (sono_path_has_extension(path, ".png")) {
        add_path(sono_config_add_stage(json, "png", "image"), path, args);
    } else if (sono_export_format_takes(&sono_export_movie, path)) {
        add_path(sono_config_add_stage(json, "movie", "video"), path, args);
    } else if (is_uff || sono_path_has_extension(path, ".h5") ||
               sono_path_has_extension(path, ".hdf5") || sono_export_format_of(path)) {
        cJSON *file = sono_config_add_stage(json, "file", is_uff ? "record" : "save");
        sono_json_add_text(file, "input", saved);
        add_path(file, path, args);
    } else {
        return sono_refuse(err, "--output",
                           "\"%s\" must end in .png, .mp4, .gif, .h5, .uff, .nii, .nii.gz, .mat, "
                           ".npy or .csv",
                           path);
    }
    return SONO_OK;
}

/* Echoes and their power are shown in decibels. Tables, spectra and maps are shown as they are. */
static bool needs_decibels(const sono_format *source)
{
    return sono_format_is_channels(source) ||
           (sono_format_has_grid(source) &&
            (sono_format_holds(source, SONO_SIGNAL) || sono_format_holds(source, SONO_MAGNITUDE) ||
             sono_format_holds(source, SONO_POWER)));
}

/* Back-projection leaves streaks. They are weaker if the detectors surround their sources. */
static double choose_range_db(const sono_acquisition *a)
{
    if (!a || a->wave != SONO_WAVE_NONE)
        return 50;
    return a->probe.n_elements && sono_detectors_enclose(&a->probe) ? 30 : 20;
}

/* A movie of an ensemble plays its frames, and any other output gets its power. */
static void add_bmode(preset_graph *g, const sono_format *source, const arguments *args)
{
    cJSON *json = g->config;
    bool is_ensemble = sono_format_is_stack(source, SONO_ENSEMBLE);
    if (is_ensemble && args->output && sono_export_format_takes(&sono_export_movie, args->output))
        return;
    if (is_ensemble)
        sono_config_add_stage(json, g->values = "power", "power_doppler");
    if (needs_decibels(source))
        sono_json_add_number(sono_config_add_stage(json, "db", "log_compress"), "range_db",
                             choose_range_db(source->acquisition));
}

static sono_status add_flow(preset_graph *g, preset kind, const config *c, const arguments *args,
                            sono_error *err)
{
    sono_status status = look_at_stages(&g->graph, c, args, err);
    setup_progress_begin();
    if (status == SONO_OK)
        status = preset_add_flow(g, kind, err);
    setup_progress_end();
    sono_graph_destroy(&g->graph);
    return status;
}

/* If the file already holds images, the stages that would make them are left out. */
static sono_status add_processing(config *c, preset kind, const sono_format *source,
                                  const arguments *args, sono_error *err)
{
    cJSON *json = c->json, *stages = sono_json_get(json, "stages");
    SONO_TRY(add_imaging(stages, source, args, err));
    preset_graph g = {.config = json, .max_frames = args->frames};
    g.values = sono_config_stage_name(cJSON_GetArrayItem(stages, cJSON_GetArraySize(stages) - 1));
    if (kind == PRESET_BMODE)
        add_bmode(&g, source, args);
    else
        SONO_TRY(add_flow(&g, kind, c, args, err));
    const char *last =
        g.rows && args->output && sono_path_has_extension(args->output, ".csv") ? g.rows : g.values;

    char output[PATH_MAX];
    name_picture(output, args->words[0]);
    const char *path = args->output ? args->output : output;
    SONO_TRY(add_output(json, path, last, args, err));
    if (!args->output && !args->print_config && !args->view)
        fprintf(stderr, "the picture goes to %s\n", path);
    return SONO_OK;
}

/* A file that is only viewed plays at its recorded rate, up to a rate that the eye can follow if
 * each frame is a picture. */
static void pace(cJSON *source, preset kind, const sono_format *format)
{
    double own_hz = format->acquisition ? format->acquisition->frame_rate_hz : NAN;
    if (kind != PRESET_BMODE && sono_format_is_image(format) && format->frame_rate_hz)
        own_hz = format->frame_rate_hz;
    const bool is_gathered = kind != PRESET_BMODE && (format->acquisition || !isnan(own_hz));
    const double most_hz = !is_gathered ? 30 : isnan(own_hz) ? 1000 : own_hz;
    sono_json_add_number(source, "rate_hz", fmin(own_hz, most_hz));
}

/* The stages that measure velocity are added only once the others have been planned. If those lack
 * a key, this plans them again with one such stage and a beamformer, so that the message has the
 * frame rate too. */
static void look_for_frame_rate(config *c, const arguments *args, sono_error *err)
{
    sono_graph *graph = NULL;
    sono_error fuller;
    sono_config_add_stage(c->json, "images", "beamform");
    sono_config_add_stage(c->json, "velocity", "color_doppler");
    if (strstr(err->message, ": missing") &&
        look_at_stages(&graph, c, args, &fuller) == SONO_ERR_INPUT &&
        strstr(fuller.message, ": missing"))
        *err = fuller;
    sono_graph_destroy(&graph);
}

sono_status replay_config(config *c, const arguments *args, sono_error *err)
{
    if (sono_path_has_extension(args->words[0], ".json"))
        return sono_refuse(err, args->words[0], "is a config, which `sonopipe run` runs");
    preset kind;
    SONO_TRY(preset_parse(&kind, args->preset, err));
    c->json = cJSON_CreateObject();
    cJSON *source = sono_config_add_stage(c->json, "rf", "replay");
    add_path(source, args->words[0], args);
    if (args->variable)
        sono_json_add_text(source, "variable", args->variable);
    sono_graph *graph = NULL;
    sono_status status = look_at_stages(&graph, c, args, err);
    if (status == SONO_OK)
        status = add_processing(c, kind, sono_graph_format(graph, "rf"), args, err);
    if (status == SONO_OK)
        status = config_apply_sets(c->json, args, err);
    const bool only_shows = args->view && !args->output;
    if (status == SONO_OK && only_shows)
        status = config_set_sinks_aside(c, err);
    if (status == SONO_OK && only_shows && !sono_json_get(source, "rate_hz"))
        pace(source, kind, sono_graph_format(graph, "rf"));
    sono_graph_destroy(&graph);
    if (status == SONO_ERR_INPUT && (kind == PRESET_COLOR || kind == PRESET_ULM))
        look_for_frame_rate(c, args, err);
    SONO_TRY(status);
    return sono_json_check_built(c->json, err);
}

sono_status config_of_either(config *c, const arguments *args, sono_error *err)
{
    if (config_is_at(args->words[0]))
        return config_load(c, args->words[0], args, err);
    arguments as_printed = *args;
    as_printed.print_config = true;
    SONO_TRY(replay_config(c, &as_printed, err));
    cJSON *stages = sono_json_get(c->json, "stages");
    cJSON_DeleteItemFromArray(stages, cJSON_GetArraySize(stages) - 1);
    return SONO_OK;
}

int command_replay(const arguments *args)
{
    if (job_is_wanted(args) && !args->print_config)
        return job_run(replay_config, args);
    config c = {0};
    sono_error err;
    int status = EXIT_DONE;
    sono_graph_options options = session_options(&c, args);
    if (replay_config(&c, args, &err) != SONO_OK)
        status = complain(&err, EXIT_BAD_INPUT);
    else if (!args->print_config)
        status = session_run(&c, &options, args);
    else if (print_json(stdout, cJSON_Duplicate(c.json, true), &err) != SONO_OK)
        status = complain(&err, EXIT_FAILED);
    cJSON_Delete(c.with_sinks);
    cJSON_Delete(c.json);
    return status;
}
