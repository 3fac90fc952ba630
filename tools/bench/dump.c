#include "tools/bench/dump.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *folder, *name;
} destination;

static sono_status write_file(destination to, const char *suffix, const void *data, size_t bytes,
                              sono_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%s", to.folder, to.name, suffix);
    FILE *file = fopen(path, "wbx");
    bool written = file && fwrite(data, 1, bytes, file) == bytes;
    if (!file || fclose(file) != 0 || !written)
        return sono_fail_errno(err, errno, "--dump", path);
    return SONO_OK;
}

static sono_status write_description(destination to, size_t n_frames, const sono_format *input,
                                     const sono_format *image, sono_error *err)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "n_frames", n_frames);
    cJSON_AddItemToObject(json, "input", sono_format_describe(input));
    cJSON_AddItemToObject(json, "image", sono_format_describe(image));
    char *text = cJSON_Print(json);
    cJSON_Delete(json);
    sono_status status =
        text ? write_file(to, "json", text, strlen(text), err) : sono_fail_memory(err);
    cJSON_free(text);
    return status;
}

static sono_status write_geometry(destination to, const sono_das_problem *p, sono_error *err)
{
    size_t n_pixels = sono_grid_size(&p->grid), n_places = p->n_receivers + n_pixels;
    size_t bytes = n_places * sizeof(sono_point) + p->n_transmits * n_pixels * sizeof(double);
    sono_point *places = malloc(bytes);
    if (!places)
        return sono_fail_memory(err);
    sono_point *pixels = places + p->n_receivers;
    double *arrivals_s = (double *)(places + n_places);
    for (size_t r = 0; r < p->n_receivers; r++)
        places[r] = p->receive_legs[r].position_m;
    for (size_t i = 0; i < n_pixels; i++)
        pixels[i] = sono_grid_pixel(&p->grid, i);
    for (size_t t = 0; t < p->n_transmits; t++)
        for (size_t i = 0; i < n_pixels; i++)
            *arrivals_s++ = sono_straight_term(&p->transmit_legs[t], pixels[i]).time_s;
    sono_status status = write_file(to, "geometry", places, bytes, err);
    free(places);
    return status;
}

static sono_status write_demodulated(destination to, const spot_check *check, const void *rf,
                                     size_t n_frames, sono_threads *threads, sono_error *err)
{
    const sono_target host = {.unit = SONO_UNIT_PORTABLE, .threads = threads};
    size_t bytes = n_frames * sono_format_bytes(&check->iq);
    sono_demodulator *demodulator = NULL;
    float *iq = malloc(bytes);
    sono_status status =
        iq ? sono_demodulator_create(&demodulator, &check->demodulation, &host, err)
           : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_demodulator_run(demodulator, iq, rf, n_frames, 0,
                                      check->demodulation.n_traces, NULL, err);
    if (status == SONO_OK)
        status = write_file(to, "input", iq, bytes, err);
    sono_demodulator_destroy(&demodulator);
    free(iq);
    return status;
}

sono_status dump_workload(const char *folder, const workload *w, const spot_check *check,
                          const void *frames, const void *images, sono_threads *threads,
                          sono_error *err)
{
    const sono_das_problem *p = &check->setup.problem;
    const destination to = {folder, w->name};
    bool is_drawn = w->kind == WORKLOAD_DRAWN;
    size_t n_frames = is_drawn ? SONO_MIN(w->n_frames, 2) : w->n_frames;
    const sono_format *input = is_drawn ? &check->iq : &check->input;
    sono_format image = {.dtype = SONO_C64, .grid = p->grid};
    sono_format_stack(&image, w->per_transmit ? SONO_TRANSMIT : NULL, sono_das_count_images(p));
    SONO_TRY(write_description(to, w->n_frames, input, &image, err));
    if (is_drawn)
        SONO_TRY(write_geometry(to, p, err));
    SONO_TRY(w->decimation
                 ? write_demodulated(to, check, frames, n_frames, threads, err)
                 : write_file(to, "input", frames, n_frames * sono_format_bytes(input), err));
    return write_file(to, "images", images, n_frames * sono_format_bytes(&image), err);
}
