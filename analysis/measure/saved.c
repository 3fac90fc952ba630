/* Measuring an image in a file. */
#include <stdlib.h>

#include "analysis/measure/figures.h"
#include "formats/reader.h"

static sono_status check_format(const sono_format *f, sono_error *err)
{
    if (sono_format_is_channels(f))
        return sono_refuse(
            err, NULL, "it holds channel data; `sonopipe replay FILE -o OUT.h5` makes an image");
    if (sono_format_is_stack(f, SONO_TRANSMIT) && f->n_transmits > 1)
        return sono_refuse(err, NULL, "it holds an image for each transmit; save after accumulate");
    if (!sono_format_has_grid(f))
        return sono_refuse(err, NULL, "it holds %s, and not an image",
                           sono_format_is_table(f) ? "tables" : "arrays with no grid");
    bool is_amplitude = sono_format_holds(f, SONO_SIGNAL) || sono_format_holds(f, SONO_MAGNITUDE) ||
                        sono_format_holds(f, SONO_POWER) || sono_format_holds(f, SONO_DECIBELS);
    if ((f->n_transmits > 1 && !sono_format_is_stack(f, SONO_VIEW)) || !is_amplitude)
        return sono_refuse(err, NULL, "it holds %s, and not one envelope or power",
                           sono_format_is_stack(f, SONO_ENSEMBLE) ? "ensembles"
                           : sono_format_is_overlay(f)            ? "overlays"
                           : sono_format_has_velocity(f)          ? "velocities"
                           : is_amplitude                         ? "several images in a frame"
                                                                  : sono_format_quantity(f));
    return SONO_OK;
}

static sono_status measure_frame(cJSON **out, sono_reader *reader,
                                 const sono_measure_request *request, sono_error *err)
{
    const sono_contents *contents = sono_reader_contents(reader);
    size_t frame = request->frame;
    SONO_TRY(check_format(&contents->format, err));
    SONO_TRY(sono_measure_check_frame(request, contents->n_frames, err));
    sono_format format;
    sono_stamp stamp;
    cJSON *no_acquisition;
    size_t n_alike;
    float level = 1;
    SONO_TRY(sono_reader_span_format(&format, &no_acquisition, reader,
                                     sono_reader_span(reader, frame, &n_alike), err));
    void *pixels = malloc(sono_format_bytes(&format));
    if (!pixels)
        return sono_fail_memory(err);
    sono_status status = sono_reader_read(reader, pixels, &stamp, &level, frame, 1, NULL, err);
    const bool is_signed = sono_format_holds(&format, SONO_SIGNAL) && format.dtype == SONO_F32;
    const bool has_views = sono_format_is_stack(&format, SONO_VIEW);
    sono_measure_scale scale = {.grid = &format.grid,
                                .is_decibels = sono_format_holds(&format, SONO_DECIBELS),
                                .is_power = sono_format_is_power(&format),
                                .is_signed = is_signed,
                                .may_be_rf = is_signed && !format.one_way,
                                .has_frequency = format.center_frequency_hz > 0,
                                .n_views = has_views ? format.n_transmits : 0,
                                .view_names = has_views ? format.axes[0].values : NULL,
                                .range_db = format.range_db,
                                .level = level};
    if (status == SONO_OK)
        status = sono_measure_pixels(out, pixels, format.dtype, &scale, request, err);
    free(pixels);
    return status;
}

sono_status sono_measure_saved(cJSON **out, const char *path, const sono_measure_request *request,
                               sono_error *err)
{
    sono_reader *reader = NULL;
    SONO_TRY(sono_reader_create(&reader, &(sono_read_request){.path = path}, err));
    sono_status status = measure_frame(out, reader, request, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", path);
    sono_reader_destroy(&reader);
    return status;
}
