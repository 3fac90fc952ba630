#include "formats/uff_layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/parts.h"

enum { WAVEFRONT_PLANE, WAVEFRONT_SPHERICAL };

typedef struct {
    char text[96];
} path;

static const path channel_data = {"channel_data"};

static path child(path parent, const char *name)
{
    size_t at = strlen(parent.text);
    snprintf(parent.text + at, sizeof parent.text - at, "/%s", name);
    return parent;
}

static void build_flag(sono_builder *b, path p, const char *name, double value)
{
    sono_build_attribute(b, p.text, name, (sono_value_layout){H5T_NATIVE_DOUBLE, 1, {1}}, &value);
}

static void build_label(sono_builder *b, path p, const char *class, const char *name)
{
    sono_build_text(b, p.text, "class", class);
    sono_build_text(b, p.text, "name", name);
}

/* An object, or a list of n. */
static void label_object(sono_builder *b, path p, const char *class, const char *name, size_t n)
{
    build_label(b, p, class, name);
    build_flag(b, p, "array", n > 1);
    sono_build_attribute(b, p.text, "size", (sono_value_layout){H5T_NATIVE_DOUBLE, 1, {2}},
                         (double[]){1, (double)n});
}

static path build_object(sono_builder *b, path parent, const char *name, const char *class)
{
    path p = child(parent, name);
    sono_build_group(b, p.text);
    label_object(b, p, class, name, 1);
    return p;
}

static void label_numbers(sono_builder *b, path p, const char *class, const char *name,
                          bool is_complex, bool is_imaginary)
{
    build_label(b, p, class, name);
    build_flag(b, p, "complex", is_complex);
    build_flag(b, p, "imaginary", is_imaginary);
}

static void build_matrix(sono_builder *b, path parent, const char *name, const double *values,
                         size_t n_rows, size_t n_columns)
{
    path p = child(parent, name);
    sono_build_dataset(b, p.text, (sono_value_layout){H5T_NATIVE_DOUBLE, 2, {n_rows, n_columns}},
                       values);
    label_numbers(b, p, "double", name, false, false);
}

static void build_number(sono_builder *b, path parent, const char *name, double value)
{
    build_matrix(b, parent, name, &value, 1, 1);
}

typedef struct {
    double distance_m, azimuth_rad, elevation_rad;
} polar;

static polar to_polar(sono_point p)
{
    double across_m = hypot(p.x, p.z);
    return (polar){hypot(across_m, p.y), atan2(p.x, p.z), atan2(p.y, across_m)};
}

static void build_point(sono_builder *b, path parent, const char *name, polar point)
{
    path p = build_object(b, parent, name, "uff.point");
    build_number(b, p, "distance", point.distance_m);
    build_number(b, p, "azimuth", point.azimuth_rad);
    build_number(b, p, "elevation", point.elevation_rad);
}

static void build_probe(sono_builder *b, const sono_probe *probe)
{
    enum { X, Y, Z, AZIMUTH, ELEVATION, WIDTH, HEIGHT, N_ROWS };
    size_t n = probe->n_elements;
    double *geometry = calloc(N_ROWS * n, sizeof *geometry);
    if (!geometry) {
        b->status = sono_fail_memory(b->err);
        return;
    }
    for (size_t e = 0; e < n; e++) {
        geometry[X * n + e] = probe->positions_m[e].x;
        geometry[Y * n + e] = probe->positions_m[e].y;
        geometry[Z * n + e] = probe->positions_m[e].z;
        geometry[AZIMUTH * n + e] = to_polar(probe->normals[e]).azimuth_rad;
        geometry[ELEVATION * n + e] = to_polar(probe->normals[e]).elevation_rad;
        geometry[WIDTH * n + e] = isnan(probe->width_m) ? 0 : probe->width_m;
    }
    path p = build_object(b, channel_data, "probe", "uff.probe");
    build_matrix(b, p, "geometry", geometry, N_ROWS, n);
    build_point(b, p, "origin", (polar){0});
    free(geometry);
}

/* UFF's samples lie at initial_time + n / fs on a clock that also gives IQ its phase, so that is
 * where our mixer's clock stands at the first sample. */
static double find_initial_time_s(const sono_format *f)
{
    const sono_acquisition *a = f->acquisition;
    bool has_mixer = sono_dtype_is_complex(f->dtype) && a->demodulation_frequency_hz != 0;
    return has_mixer && !a->phase_from_flight_time ? 0 : a->transmits[0].t0_s;
}

/* UFF counts every flight from when its wave crosses the origin, even a single element's, which it
 * takes for a focus, or for a virtual source if it lies behind z = 0. */
static double find_lead_s(const sono_acquisition *a, size_t t, polar source)
{
    if (a->wave == SONO_WAVE_PLANE)
        return -a->transmits[t].passage_s;
    bool is_behind = cos(source.azimuth_rad) < 0;
    return (is_behind ? -source.distance_m : source.distance_m) / a->sound_speed_m_per_s;
}

static void build_wave(sono_builder *b, path parent, const char *name, size_t t)
{
    const sono_acquisition *a = b->request->format->acquisition;
    const sono_transmit *transmit = &a->transmits[t];
    bool is_plane = a->wave == SONO_WAVE_PLANE;
    polar source = is_plane ? (polar){INFINITY, transmit->steer_rad, transmit->elevation_rad}
                            : to_polar(a->probe.positions_m[transmit->element]);
    path p = build_object(b, parent, name, "uff.wave"), probe = child(channel_data, "probe");
    int32_t wavefront = is_plane ? WAVEFRONT_PLANE : WAVEFRONT_SPHERICAL;
    sono_build_dataset(b, child(p, "wavefront").text,
                       (sono_value_layout){H5T_NATIVE_INT32, 2, {1, 1}}, &wavefront);
    build_label(b, child(p, "wavefront"), "uff.wavefront", "wavefront");
    build_point(b, p, "source", source);
    build_number(b, p, "delay",
                 transmit->t0_s + find_lead_s(a, t, source) -
                     find_initial_time_s(b->request->format));
    sono_build_link(b, child(p, "sound_speed").text, child(channel_data, "sound_speed").text);
    sono_build_link(b, child(p, "probe").text, probe.text);
    sono_build_link(b, child(p, "origin").text, child(probe, "origin").text);
}

static void build_sequence(sono_builder *b, size_t n_waves)
{
    if (n_waves == 1) {
        build_wave(b, channel_data, "sequence", 0);
        return;
    }
    path p = child(channel_data, "sequence");
    sono_build_group(b, p.text);
    label_object(b, p, "uff.wave", "sequence", n_waves);
    for (size_t t = 0; t < n_waves; t++) {
        char name[32];
        snprintf(name, sizeof name, "sequence_%04zu", t + 1);
        build_wave(b, p, name, t);
    }
}

static void build_data(sono_builder *b)
{
    const sono_format *f = b->request->format;
    const sono_acquisition *a = f->acquisition;
    const char *class = sono_dtype_real(f->dtype) == SONO_F64 ? "double" : "single";
    sono_value_layout row = {
        sono_build_real_type(f->dtype), 3, {a->n_transmits, a->probe.n_elements, f->n_samples}};
    path p = {SONO_NAME_UFF_DATA};
    if (!sono_dtype_is_complex(f->dtype)) {
        sono_build_column(b, SONO_COLUMN_DATA, p.text, row);
        label_numbers(b, p, class, "data", false, false);
        return;
    }
    sono_build_column_group(b, p.text);
    label_numbers(b, p, class, "data", true, false);
    sono_build_column(b, SONO_COLUMN_DATA, child(p, "real").text, row);
    label_numbers(b, child(p, "real"), class, "data", false, false);
    sono_build_column(b, SONO_COLUMN_IMAGINARY, child(p, "imag").text, row);
    label_numbers(b, child(p, "imag"), class, "data", false, true);
}

void sono_uff_build_layout(sono_builder *b)
{
    const sono_format *f = b->request->format;
    const sono_acquisition *a = f->acquisition;
    sono_build_text(b, "/", "version", "v1.2.0");
    sono_build_column_group(b, channel_data.text);
    label_object(b, channel_data, "uff.channel_data", channel_data.text, 1);
    build_number(b, channel_data, "sampling_frequency", a->sample_rate_hz);
    build_number(b, channel_data, "initial_time", find_initial_time_s(f));
    build_number(b, channel_data, "sound_speed", a->sound_speed_m_per_s);
    build_number(b, channel_data, "modulation_frequency",
                 sono_dtype_is_complex(f->dtype) ? a->demodulation_frequency_hz : 0);
    /* With several waves in a frame, the frame rate does not tell how fast they follow each other.
     */
    if (!isnan(a->frame_rate_hz) && a->n_transmits == 1)
        build_number(b, channel_data, "PRF", a->frame_rate_hz);
    if (!isnan(a->center_frequency_hz))
        build_number(b, build_object(b, channel_data, "pulse", "uff.pulse"), "center_frequency",
                     a->center_frequency_hz);
    build_probe(b, &a->probe);
    build_sequence(b, a->n_transmits);
    build_data(b);
}

sono_status sono_uff_check(const sono_format *format, sono_error *err)
{
    const sono_acquisition *a = format->acquisition;
    if (format->kind != SONO_CHANNELS || !a)
        return sono_refuse(err, "input", "a UFF recording holds channel data; use save for images");
    SONO_TRY(sono_acquisition_need_geometry(a, err));
    if (!sono_dtype_is_complex(format->dtype) || a->demodulation_frequency_hz == 0 ||
        !a->phase_from_flight_time)
        return SONO_OK;
    for (size_t t = 1; t < a->n_transmits; t++)
        if (a->transmits[t].t0_s != a->transmits[0].t0_s)
            return sono_refuse(err, "acquisition.t0_s",
                               "UFF cannot describe IQ whose phase counts from the flight time "
                               "when t0_s differs between transmits; record the RF, or use save");
    return SONO_OK;
}
