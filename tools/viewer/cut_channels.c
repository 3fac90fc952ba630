/* One transmit of channel data, one of its traces, and a point's delay curve over it. */
#include <stdlib.h>

#include "base/json_build.h"
#include "model/keys.h"
#include "tools/viewer/plane.h"

enum { MAX_TRACE_SAMPLES = 1 << 18 };

/* A list of pairs has no rows, so its traces are laid out by transmit and element. */
static bool has_pairs(const sono_format *f) { return f->acquisition && f->acquisition->has_pairs; }

static void find_traces(size_t *columns, size_t n_columns, const sono_format *f, size_t transmit)
{
    for (size_t c = 0; c < n_columns; c++)
        columns[c] = has_pairs(f) ? VIEW_NO_COLUMN : (transmit * n_columns + c) * f->n_samples;
    for (size_t i = 0; has_pairs(f) && i < f->acquisition->n_traces; i++)
        if (f->acquisition->traces[i].transmit == transmit)
            columns[f->acquisition->traces[i].element] = i * f->n_samples;
}

/* Complex samples stay pairs. */
static sono_status write_trace(view_reply *reply, const view_plane *plane, size_t column,
                               sono_error *err)
{
    sono_json_add_number(reply->header, "channel", (double)column);
    if (plane->columns[column] == VIEW_NO_COLUMN)
        return SONO_OK;
    sono_dtype dtype = plane->frame->format->format.dtype;
    size_t n_parts = sono_dtype_is_complex(dtype) ? 2 : 1;
    size_t n = n_parts * SONO_MIN(plane->n_rows, (size_t)MAX_TRACE_SAMPLES);
    float *to;
    SONO_TRY(view_reply_add_array(&to, reply, "trace", n, err));
    for (size_t i = 0; i < n; i++)
        to[i] =
            (float)sono_dtype_load(plane->frame->data, dtype, n_parts * plane->columns[column] + i);
    return SONO_OK;
}

/* For each column: the sample at which the point's echo peaks, and its weight in the aperture. */
static sono_status write_delays(view_reply *reply, const view_plane *plane, size_t transmit,
                                const view_choice *choice, sono_error *err)
{
    view_format *v = plane->frame->format;
    const sono_acquisition *a = v->acquisition;
    sono_pixel p = {0};
    SONO_TRY(sono_point_parse(&p.at_m, choice->point_m, SONO_MAX_DISTANCE_M, "point_m", err));
    sono_error why = v->no_legs;
    if (choice->has_tables)
        sono_error_set(&why, SONO_ERR_INPUT, NULL, "the image is timed by tables");
    if (why.status != SONO_OK ||
        view_refracted_delays_update(choice->refracted_delays, v, choice->layers, choice->f_number,
                                     p.at_m.y, &why) != SONO_OK)
        return sono_json_put(reply->header, "no_delays", cJSON_CreateString(why.message), err);
    const sono_legs *legs = &choice->refracted_delays->legs;
    float *to;
    SONO_TRY(view_reply_add_array(&to, reply, "delays", 2 * plane->n_columns, err));
    double out_s = sono_leg_term(&legs->transmit[transmit], p).time_s;
    for (size_t c = 0; c < plane->n_columns; c++) {
        size_t element = a->has_pairs ? c : a->traces[transmit * plane->n_columns + c].element;
        sono_term back = {NAN, 0};
        if (element != SONO_NO_ELEMENT)
            back = sono_leg_term(&legs->receive[element], p);
        *to++ = (float)((out_s + back.time_s) * a->sample_rate_hz);
        *to++ = (float)fabs(back.weight);
    }
    return SONO_OK;
}

/* What nobody stated is null. */
static void describe_timing(cJSON *header, const sono_acquisition *a, size_t transmit)
{
    sono_json_add_number(header, "sample_rate_hz", a->sample_rate_hz);
    sono_json_add_number(header, "center_frequency_hz", a->center_frequency_hz);
    sono_json_add_number(header, "demodulation_frequency_hz", a->demodulation_frequency_hz);
    sono_json_add_number(header, "t0_s", a->transmits[transmit].t0_s);
    sono_json_add_flag(header, "has_pairs", a->has_pairs);
}

static sono_status write_all(view_reply *reply, const view_plane *plane, size_t transmit,
                             const view_choice *choice, sono_error *err)
{
    SONO_TRY(view_plane_write(reply, plane, err));
    SONO_TRY(write_trace(reply, plane, SONO_MIN(choice->channel, plane->n_columns - 1), err));
    return choice->point_m ? write_delays(reply, plane, transmit, choice, err) : SONO_OK;
}

sono_status view_cut_channels(view_reply *reply, const view_frame *frame, const view_choice *choice,
                              sono_error *err)
{
    const sono_format *f = &frame->format->format;
    size_t n_transmits = has_pairs(f) ? f->acquisition->n_transmits : f->n_transmits;
    size_t n_columns = has_pairs(f) ? f->acquisition->probe.n_elements : f->n_channels;
    size_t transmit = SONO_MIN(choice->transmit, n_transmits - 1);
    sono_json_add_number(reply->header, "transmit", (double)transmit);
    sono_json_add_number(reply->header, "n_transmits", (double)n_transmits);
    sono_json_add_number(reply->header, "n_channels", (double)n_columns);
    if (f->acquisition)
        describe_timing(reply->header, f->acquisition, transmit);
    size_t *columns = calloc(n_columns, sizeof *columns);
    if (!columns)
        return sono_fail_memory(err);
    find_traces(columns, n_columns, f, transmit);
    view_plane plane = {frame, columns, n_columns, f->n_samples, .row_stride = 1};
    sono_status status = write_all(reply, &plane, transmit, choice, err);
    free(columns);
    return status;
}
