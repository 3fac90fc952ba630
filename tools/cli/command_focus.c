/* sonopipe focus: the sound speed that gives the sharpest image. */
#include <string.h>

#include "analysis/focus/focus.h"
#include "base/json_build.h"
#include "base/os/file.h"
#include "tools/cli/commands.h"

static const double default_share = 0.1;
enum { DEFAULT_STEPS = 21, LEAST_STEPS = 5, MOST_STEPS = 1000 };

/* A config starts with a brace, which no data format does. Only a config comes through a pipe. */
static bool is_config(const char *path)
{
    sono_file_info entry;
    bool exists = sono_file_inspect_path(&entry, path) == 0;
    if (entry.type != SONO_FILE_REGULAR)
        return exists || strstr(path, ".json");
    char head[256] = {0};
    FILE *file = fopen(path, "rbe");
    bool has_brace = file && fread(head, 1, sizeof head - 1, file) &&
                     head[strspn(head, " \t\r\n\xef\xbb\xbf")] == '{';
    if (file)
        fclose(file);
    return has_brace;
}

static sono_status load_config(config *c, const arguments *args, sono_error *err)
{
    if (is_config(args->words[0]))
        return config_load(c, args->words[0], args, err);
    arguments as_printed = *args;
    as_printed.print_config = true;
    return replay_config(c, &as_printed, err);
}

/* Opposite detectors' images coincide only within about a wavelength, so each step moves them by a
 * quarter of one. */
static double count_steps(const focus_scene *scene, double low, double high)
{
    const double most_steps = 201;
    const sono_acquisition *a = scene->acquisition;
    if (!scene->is_enclosed || !strstr(scene->key, "sound_speed_m_per_s"))
        return DEFAULT_STEPS;
    sono_point size_m = sono_box_size(&a->probe.box);
    double shift_m = (high - low) / scene->stated * fmax(size_m.x, fmax(size_m.y, size_m.z)) / 2;
    return fmin(fmax(ceil(4 * shift_m / sono_acquisition_wavelength_m(a)), DEFAULT_STEPS),
                most_steps);
}

static sono_status read_range(sono_axis *out, const focus_scene *scene, sono_error *err)
{
    const char *text = scene->args->range;
    double v[3] = {scene->stated * (1 - default_share), scene->stated * (1 + default_share),
                   DEFAULT_STEPS};
    if (!text && !strstr(scene->key, "sound_speed_m_per_s"))
        return sono_refuse(err, "--range", "missing (only a sound speed has a default one)");
    if (text && (arguments_numbers(v, 3, text) < 2 || v[0] >= v[1] || v[2] != floor(v[2]) ||
                 v[2] < LEAST_STEPS || v[2] > MOST_STEPS))
        return sono_refuse(err, "--range",
                           "need LOW,HIGH, rising, and perhaps a COUNT of %d to %d; got \"%.200s\"",
                           LEAST_STEPS, MOST_STEPS, text);
    bool has_count = text && arguments_numbers(v, 3, text) == 3;
    *out = (sono_axis){v[0], v[1], (size_t)(has_count ? v[2] : count_steps(scene, v[0], v[1]))};
    return SONO_OK;
}

static void print_curve(const cJSON *result)
{
    enum { BAR = 40 };
    printf("%s, stated as %g\n%12s %10s\n", json_text(result, "key"), json_number(result, "stated"),
           "value", "sharpness");
    double span_db = fmax(json_number(result, "depth_db"), 3);
    for (const cJSON *row = sono_json_get(result, "curve")->child; row; row = row->next) {
        double level_db = json_number(row, "sharpness_db");
        printf("%12.5g %7.2f dB %*s\n", json_number(row, "value"), level_db,
               1 + (int)lround(BAR * (1 + level_db / span_db)), "*");
    }
    if (!cJSON_IsNumber(sono_json_get(result, "best")))
        return;
    printf("sharpest at %.5g\n", json_number(result, "best"));
    if (cJSON_IsTrue(sono_json_get(result, "holds_firings")))
        printf("The elements' firing times were held; --print-config gives the graph that has "
               "them.\n");
}

/* Says why there is no best value. */
static int explain(const cJSON *result)
{
    const char *verdict = json_text(result, "verdict");
    fflush(stdout);
    if (strcmp(verdict, "flat") == 0)
        print_message("", "no value is sharpest: the curve is flat. Widen --range, or put the grid "
                          "on small bright targets; speckle needs several transmits");
    else if (strcmp(verdict, "at_end") == 0)
        print_message("", "the sharpest image is at an end of the range; move --range that way");
    else
        print_message("",
                      "the curve has several peaks; put the grid on one target, or narrow --range");
    return EXIT_FAILED;
}

static sono_status sweep(cJSON *result, focus_scene *scene, const config *c, const arguments *args,
                         sono_error *err)
{
    sono_axis range;
    SONO_TRY(focus_scene_create(scene, c, args, err));
    SONO_TRY(read_range(&range, scene, err));
    sono_json_add_text(result, "key", scene->key);
    sono_json_add_number(result, "stated", scene->stated);
    sono_json_add_flag(result, "holds_firings", scene->holds_firings);
    SONO_TRY(focus_sweep(result, scene, range, err));
    return sono_json_check_built(result, err);
}

static int show(const cJSON *result, const focus_scene *scene, const config *c)
{
    sono_error err;
    double best = json_number(result, "best");
    bool failed = false;
    if (scene->args->print_config)
        failed = !isnan(best) && (focus_scene_apply(c->json, scene, best, &err) ||
                                  print_json(stdout, cJSON_Duplicate(c->json, true), &err));
    else if (scene->args->json)
        failed = print_json(stdout, cJSON_Duplicate(result, true), &err);
    else
        print_curve(result);
    if (failed)
        return complain(&err, EXIT_FAILED);
    return isnan(best) ? explain(result) : EXIT_DONE;
}

int command_focus(const arguments *args)
{
    config c = {0};
    focus_scene scene = {0};
    cJSON *result = cJSON_CreateObject();
    sono_error err;
    int status;
    if (load_config(&c, args, &err) != SONO_OK) {
        status = complain(&err, EXIT_BAD_INPUT);
    } else if (sweep(result, &scene, &c, args, &err) != SONO_OK) {
        sono_error_prefix(&err, "%s", args->words[0]);
        status = complain(&err, err.status == SONO_ERR_INPUT || err.status == SONO_ERR_IO
                                    ? EXIT_BAD_INPUT
                                    : EXIT_FAILED);
    } else {
        status = show(result, &scene, &c);
    }
    focus_scene_destroy(&scene);
    cJSON_Delete(result);
    cJSON_Delete(c.json);
    return status;
}
