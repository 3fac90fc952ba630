/* sonopipe focus: the sound speed that gives the sharpest image, or a map of it. */
#include <string.h>

#include "analysis/focus/focus.h"
#include "analysis/focus/map_writer.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

static sono_status load_config(config *c, const arguments *args, sono_error *err)
{
    if (config_is_at(args->words[0]))
        return config_load(c, args->words[0], args, err);
    arguments as_printed = *args;
    as_printed.print_config = true;
    return replay_config(c, &as_printed, err);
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

static sono_status sweep(cJSON **result, const config *c, const arguments *args, sono_error *err)
{
    sono_graph_options options = session_options(c, args);
    sono_focus_request request = {.frame = args->frame,
                                  .key = args->key,
                                  .range_text = args->range,
                                  .finds_map = args->map,
                                  .map_path = args->map,
                                  .fixed_waves = args->fixed_waves,
                                  .gives_config = args->print_config,
                                  .names_flags = true};
    if (args->range)
        request.n_range = arguments_numbers(request.range, SONO_COUNT(request.range), args->range);
    if (args->map && sono_map_writer_check(args->map, args->overwrite, err) != SONO_OK) {
        sono_error_prefix(err, "--map");
        return err->status;
    }
    return sono_graph_focus(result, c->json, &options, &request, err);
}

/* Every other row of the map, with a dot where the speed is not determined. */
static void print_map(const cJSON *result, const char *path)
{
    const cJSON *map = sono_json_get(result, "sound_speed_map"),
                *z_m = sono_json_get(map, "z_m")->child;
    const cJSON *x_m = sono_json_get(map, "x_m")->child,
                *flags = sono_json_get(result, "determined")->child;
    const sono_axis z = {z_m->valuedouble, z_m->next->valuedouble,
                         (size_t)z_m->next->next->valuedouble};
    printf(
        "sound speed in m/s, from x %.3g to %.3g mm; a dot where the echoes do not determine it\n",
        1e3 * x_m->valuedouble, 1e3 * x_m->next->valuedouble);
    size_t i = 0;
    for (const cJSON *row = sono_json_get(map, "values")->child; row;
         row = row->next, flags = flags->next, i++) {
        if (i % 2)
            continue;
        printf("z %6.1f mm", 1e3 * sono_axis_at(&z, i));
        for (const cJSON *speed = row->child, *flag = flags->child; speed;
             speed = speed->next, flag = flag->next)
            if (cJSON_IsTrue(flag))
                printf(" %5.0f", speed->valuedouble);
            else
                printf(" %5s", ".");
        printf("\n");
    }
    printf("%.0f%% of the map is determined, and %.2g rad of phase is left unexplained\nwrote %s\n",
           100 * json_number(result, "determined_share"), json_number(result, "phase_error_rad"),
           path);
}

static int give_map(const cJSON *result, const arguments *args)
{
    sono_error err;
    const bool is_found = json_number(result, "determined_share") > 0;
    if (is_found && sono_map_writer_write(args->map, args->overwrite, result, &err) != SONO_OK)
        return complain(&err, EXIT_FAILED);
    if (args->json && print_json(stdout, cJSON_Duplicate(result, true), &err))
        return complain(&err, EXIT_FAILED);
    if (is_found && !args->json)
        print_map(result, args->map);
    if (is_found)
        return EXIT_DONE;
    fflush(stdout);
    print_message(
        "",
        "the echoes determine the speed nowhere, so no map is written. It needs speckle that is "
        "seen over a range of angles; check t0_s, and that the stated speed is within about 10%");
    return EXIT_FAILED;
}

static int show(const cJSON *result, const arguments *args)
{
    sono_error err;
    double best = json_number(result, "best");
    bool failed = false;
    if (args->print_config)
        failed = !isnan(best) &&
                 print_json(stdout, cJSON_Duplicate(sono_json_get(result, "config"), true), &err);
    else if (args->json)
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
    cJSON *result = NULL;
    sono_error err;
    int status;
    if (load_config(&c, args, &err) != SONO_OK) {
        status = complain(&err, EXIT_BAD_INPUT);
    } else if (sweep(&result, &c, args, &err) != SONO_OK) {
        sono_error_prefix(&err, "%s", args->words[0]);
        status = complain(&err, err.status == SONO_ERR_INPUT || err.status == SONO_ERR_IO
                                    ? EXIT_BAD_INPUT
                                    : EXIT_FAILED);
    } else {
        status = args->map ? give_map(result, args) : show(result, args);
    }
    cJSON_Delete(result);
    cJSON_Delete(c.json);
    return status;
}
