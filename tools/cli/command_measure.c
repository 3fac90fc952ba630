/* sonopipe measure: a saved image's point widths and contrasts. */
#include <stdlib.h>
#include <string.h>

#include "analysis/measure/measure.h"
#include "base/json_build.h"
#include "formats/reader.h"
#include "tools/cli/commands.h"

static const double default_radius_m = 1e-3;

static sono_status check_format(const sono_format *f, sono_error *err)
{
    if (sono_format_is_channels(f))
        return sono_refuse(
            err, NULL, "it holds channel data; `sonopipe replay FILE -o OUT.h5` makes an image");
    if (sono_format_is_stack(f, SONO_TRANSMIT) && f->n_transmits > 1)
        return sono_refuse(err, NULL, "it holds an image for each transmit; save after accumulate");
    if (f->n_transmits > 1 || sono_format_holds(f, SONO_VELOCITY))
        return sono_refuse(err, NULL, "it holds %s, and not one envelope or power",
                           sono_format_is_stack(f, SONO_ENSEMBLE) ? "ensembles"
                           : sono_format_is_overlay(f)            ? "overlays"
                                                                  : "velocities");
    if (sono_format_holds(f, SONO_SIGNAL) && !sono_dtype_is_complex(f->dtype) &&
        !sono_format_is_pressure(f))
        return sono_refuse(err, NULL,
                           "an image of real RF has no envelope; add demodulate after the source");
    return SONO_OK;
}

static float from_decibels(double db, const sono_format *f, double level)
{
    return (float)((f->of_power ? sqrt(level) : level) * pow(10, db / 20));
}

/* In place, from the frame as it was saved. */
static sono_status take_envelope(envelope_image *image, const sono_format *f, double level,
                                 sono_error *err)
{
    float *v = image->values;
    bool is_db = sono_format_holds(f, SONO_DECIBELS);
    image->grid = f->grid;
    image->floor = is_db ? from_decibels(-(float)f->range_db, f, level) : -1;
    image->ceiling = is_db ? from_decibels(0, f, level) : INFINITY;
    for (size_t i = 0; i < sono_format_size(f); i++) {
        v[i] = is_db                              ? from_decibels(v[i], f, level)
               : f->dtype == SONO_C64             ? hypotf(v[2 * i], v[2 * i + 1])
               : sono_format_holds(f, SONO_POWER) ? sqrtf(v[i])
                                                  : fabsf(v[i]);
        if (!isfinite(v[i]))
            return sono_refuse(err, NULL, "pixel %zu is not finite", i);
    }
    return SONO_OK;
}

/* The image's grid lasts as long as the reader. */
static sono_status read_image(envelope_image *image, sono_reader *reader, size_t frame,
                              sono_error *err)
{
    const sono_contents *contents = sono_reader_contents(reader);
    SONO_TRY(check_format(&contents->format, err));
    if (frame >= contents->n_frames)
        return sono_refuse(err, "--frame",
                           "there is no frame %zu: they count from 0, and it has %zu", frame,
                           contents->n_frames);
    sono_format format;
    sono_stamp stamp;
    cJSON *no_acquisition;
    size_t n_alike;
    float level = 1;
    SONO_TRY(sono_reader_span_format(&format, &no_acquisition, reader,
                                     sono_reader_span(reader, frame, &n_alike), err));
    if (!(image->values = malloc(sono_format_bytes(&format))))
        return sono_fail_memory(err);
    SONO_TRY(sono_reader_read(reader, image->values, &stamp, &level, frame, 1, NULL, err));
    return take_envelope(image, &format, level, err);
}

static sono_status add_point(cJSON *list, const envelope_image *image, const char *text,
                             const arguments *args, sono_error *err)
{
    cJSON *row = sono_json_add_object(list, NULL);
    sono_point near_m;
    if (!text)
        return measure_point(row, image, NULL, 0, err);
    if (!measure_parse_point(&near_m, text, &image->grid, err) &&
        !measure_point(row, image, &near_m, args->radius_m ? args->radius_m : default_radius_m,
                       err))
        return SONO_OK;
    sono_error_prefix(err, "--point \"%.200s\"", text);
    return err->status;
}

static sono_status measure(cJSON *result, const envelope_image *image, const arguments *args,
                           sono_error *err)
{
    sono_json_add_number(result, "frame", (double)args->frame);
    cJSON *points = sono_json_add_list(result, "points");
    if (!args->points.n && !args->regions.n)
        SONO_TRY(add_point(points, image, NULL, args, err));
    for (size_t i = 0; i < args->points.n; i++)
        SONO_TRY(add_point(points, image, args->points.texts[i], args, err));
    SONO_TRY(measure_regions(result, image, args->regions.texts, args->regions.n, err));
    return sono_json_check_built(result, err);
}

static void print_point(const cJSON *row)
{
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
        printf("region %s: %.0f pixels, mean %.4g, deviation %.4g\n", json_text(row, "name"),
               json_number(row, "n_pixels"), json_number(row, "mean"),
               json_number(row, "deviation"));
        if (json_number(row, "clipped_share") > 0.01)
            printf("  %.0f%% of them are clipped by log_compress, which biases every figure\n",
                   100 * json_number(row, "clipped_share"));
    }
    for (const cJSON *row = sono_json_get(result, "contrasts")->child; row; row = row->next)
        printf("%s against %s: contrast %.2f dB, CNR %.3f, gCNR %.3f\n", json_text(row, "region"),
               json_text(row, "against"), json_number(row, "contrast_db"), json_number(row, "cnr"),
               json_number(row, "gcnr"));
}

int command_measure(const arguments *args)
{
    sono_read_request request = {.path = args->words[0]};
    sono_reader *reader = NULL;
    sono_error err;
    if (sono_reader_create(&reader, &request, &err) != SONO_OK)
        return complain(&err, EXIT_BAD_INPUT);
    envelope_image image = {0};
    cJSON *result = cJSON_CreateObject();
    int status = EXIT_DONE;
    if (read_image(&image, reader, args->frame, &err) || measure(result, &image, args, &err)) {
        sono_error_prefix(&err, "%s", request.path);
        status = complain(&err, EXIT_BAD_INPUT);
    } else if (!args->json) {
        print_result(result);
    } else if (print_json(stdout, cJSON_Duplicate(result, true), &err) != SONO_OK) {
        status = complain(&err, EXIT_FAILED);
    }
    cJSON_Delete(result);
    free(image.values);
    sono_reader_destroy(&reader);
    return status;
}
