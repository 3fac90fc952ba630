/* sonopipe measure: a saved image's point widths, contrasts and indications. */
#include <stdlib.h>
#include <string.h>

#include "analysis/measure/measure.h"
#include "tools/cli/commands.h"

/* "X,Z". Text that is not numbers gives none, which the measurement refuses. */
static void read_point(sono_measure_place *p, const char *text)
{
    snprintf(p->label, sizeof p->label, "--point \"%.200s\"", text);
    p->n_numbers = arguments_numbers(p->numbers, SONO_COUNT(p->numbers), text);
}

/* "NAME=SHAPE:NUMBERS" */
static void read_region(sono_measure_place *p, const char *text)
{
    snprintf(p->label, sizeof p->label, "--region \"%.200s\"", text);
    const char *equals = strchr(text, '='), *colon = equals ? strchr(equals, ':') : NULL;
    if (!colon)
        return;
    snprintf(p->name, sizeof p->name, "%.*s", (int)(equals - text), text);
    snprintf(p->shape, sizeof p->shape, "%.*s", (int)(colon - equals - 1), equals + 1);
    p->n_numbers = arguments_numbers(p->numbers, SONO_COUNT(p->numbers), colon + 1);
}

static sono_status measure(cJSON **out, const arguments *args, sono_error *err)
{
    size_t n_points = args->points.n, n_regions = args->regions.n;
    sono_measure_place *places = calloc(n_points + n_regions + 1, sizeof *places);
    if (!places)
        return sono_fail_memory(err);
    for (size_t i = 0; i < n_points; i++)
        read_point(&places[i], args->points.texts[i]);
    for (size_t i = 0; i < n_regions; i++)
        read_region(&places[n_points + i], args->regions.texts[i]);
    sono_measure_place *within = args->within ? &places[n_points + n_regions] : NULL;
    if (within) {
        snprintf(within->label, sizeof within->label, "--within \"%.200s\"", args->within);
        within->n_numbers =
            arguments_numbers(within->numbers, SONO_COUNT(within->numbers), args->within);
    }
    sono_measure_request request = {.frame = args->frame,
                                    .radius_m = args->radius_m,
                                    .points = places,
                                    .n_points = n_points,
                                    .regions = places + n_points,
                                    .n_regions = n_regions,
                                    .view = args->view_name,
                                    .indications = args->indications,
                                    .drop_db = args->drop_db,
                                    .threshold_db = args->threshold_db,
                                    .within = within,
                                    .names_flags = true};
    sono_status status = sono_measure_saved(out, args->words[0], &request, err);
    free(places);
    return status;
}

/* Names come from the file, so what a terminal would act on is left out. */
static void print_view(const cJSON *row)
{
    const char *name = cJSON_GetStringValue(sono_json_get(row, "view"));
    int n_printed = 0;
    for (const char *c = name; c && *c; c++)
        n_printed += printf("%c", *c >= ' ' && *c <= '~' ? *c : '?');
    if (name)
        printf("%*s", n_printed < 5 ? 7 - n_printed : 2, "");
}

static void print_indications(const cJSON *result)
{
    const cJSON *first = sono_json_get(result, "indications")->child;
    const bool is_volume = sono_json_get(first, "y_size_m");
    if (!first)
        return;
    printf("indications, in mm, sized at -%g dB:\n%s       x%s        z  level dB  SNR dB     size "
           "   along x%s  along z\n",
           json_number(first, "drop_db"), sono_json_get(first, "view") ? "view   " : "",
           is_volume ? "        y" : "", is_volume ? "  along y" : "");
    for (const cJSON *row = first; row; row = row->next) {
        print_view(row);
        printf("%8.2f ", 1e3 * json_number(row, "x_m"));
        if (is_volume)
            printf("%8.2f ", 1e3 * json_number(row, "y_m"));
        printf("%8.2f %9.1f ", 1e3 * json_number(row, "z_m"), json_number(row, "level_db"));
        if (cJSON_IsNumber(sono_json_get(row, "snr_db")))
            printf("%7.1f ", json_number(row, "snr_db"));
        else
            printf("%7s ", "-");
        printf("%8.2f %10.2f ", 1e3 * json_number(row, "size_m"),
               1e3 * json_number(row, "x_size_m"));
        if (is_volume)
            printf("%8.2f ", 1e3 * json_number(row, "y_size_m"));
        printf("%8.2f%s%s\n", 1e3 * json_number(row, "z_size_m"),
               cJSON_GetNumberValue(sono_json_get(row, "sign")) < 0 ? "  negative" : "",
               cJSON_IsTrue(sono_json_get(row, "is_cut")) ? "  or more: it is cut off" : "");
    }
    if (json_number(result, "n_unlisted") > 0)
        printf("and %.0f weaker ones; --threshold and --within narrow the search\n",
               json_number(result, "n_unlisted"));
}

static void print_point(const cJSON *row)
{
    print_view(row);
    printf("point at x %.3f, ", 1e3 * json_number(row, "x_m"));
    if (sono_json_get(row, "elevation_width_m"))
        printf("y %.3f, ", 1e3 * json_number(row, "y_m"));
    printf("z %.3f mm, envelope %.4g\n", 1e3 * json_number(row, "z_m"),
           json_number(row, "envelope"));
    for (const cJSON *item = row->child; item; item = item->next) {
        const char *end = strstr(item->string, "_width_m");
        if (!end)
            continue;
        printf("  %-9.*s ", (int)(end - item->string), item->string);
        if (cJSON_IsNumber(item))
            printf("%.4g mm at -6 dB\n", 1e3 * item->valuedouble);
        else
            printf("not measured: %s\n",
                   json_text(sono_json_get(row, "not_measured"), item->string));
    }
}

static void print_result(const cJSON *result)
{
    for (const cJSON *row = sono_json_get(result, "points")->child; row; row = row->next)
        print_point(row);
    for (const cJSON *row = sono_json_get(result, "regions")->child; row; row = row->next) {
        print_view(row);
        printf("region %s: %.0f pixels, mean %.4g, deviation %.4g\n", json_text(row, "name"),
               json_number(row, "n_pixels"), json_number(row, "mean"),
               json_number(row, "deviation"));
        if (json_number(row, "clipped_share") > 0.01)
            printf("  %.0f%% of them are clipped by log_compress, which biases every figure\n",
                   100 * json_number(row, "clipped_share"));
    }
    for (const cJSON *row = sono_json_get(result, "contrasts")->child; row; row = row->next) {
        print_view(row);
        printf("%s against %s: contrast %.2f dB, CNR %.3f, gCNR %.3f\n", json_text(row, "region"),
               json_text(row, "against"), json_number(row, "contrast_db"), json_number(row, "cnr"),
               json_number(row, "gcnr"));
    }
    print_indications(result);
}

int command_measure(const arguments *args)
{
    cJSON *result;
    sono_error err;
    if (measure(&result, args, &err) != SONO_OK)
        return complain(&err, EXIT_BAD_INPUT);
    if (args->json)
        return print_json(stdout, result, &err) ? complain(&err, EXIT_FAILED) : EXIT_DONE;
    print_result(result);
    if (args->indications && !sono_json_get(result, "indications")->child)
        printf("no indication stands out of the noise\n");
    cJSON_Delete(result);
    return EXIT_DONE;
}
