#include "formats/recorder/uff_layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "formats/recorder/parts.h"
#include "model/refraction/wedge.h"
#include "model/transmits/transmits.h"

enum { WAVEFRONT_PLANE, WAVEFRONT_SPHERICAL, WAVEFRONT_PHOTOACOUSTIC };

typedef struct {
    char text[96];
} path;

static const path channel_data = {SONO_NAME_UFF_CHANNELS}, beamformed_data = {SONO_NAME_UFF_IMAGES};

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

/* Text of a fixed length, as USTB writes it. MATLAB reads a scalar (rank 0) as a char and a list
 * (rank 1) as a cell, and USTB needs the one for labels and the other for the version. */
static void build_fixed_text(sono_builder *b, const char *at, const char *name, const char *text,
                             int rank)
{
    hid_t type = sono_builder_check(b, H5Tcopy(H5T_C_S1));
    sono_builder_check(b, H5Tset_size(type, strlen(text)));
    sono_builder_check(b, H5Tset_strpad(type, H5T_STR_NULLPAD));
    sono_build_attribute(b, at, name, (sono_value_layout){type, rank, {1}}, text);
    H5Tclose(type);
}

static void build_label(sono_builder *b, path p, const char *class, const char *name)
{
    build_fixed_text(b, p.text, "class", class, 0);
    build_fixed_text(b, p.text, "name", name, 0);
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

/* NULL, with the builder failed, if memory ran out. */
static double *allocate_numbers(sono_builder *b, size_t n)
{
    double *numbers = calloc(n, sizeof *numbers);
    if (!numbers)
        b->status = sono_fail_memory(b->err);
    return numbers;
}

/* The file is built in memory, and then copied. */
static bool has_room(sono_builder *b, size_t n, size_t bytes_each, const char *things)
{
    if (b->status == SONO_OK)
        b->status = sono_host_check_free_bytes(n, 2 * bytes_each, NULL, things, b->err);
    return b->status == SONO_OK;
}

static void build_probe(sono_builder *b, const sono_probe *probe)
{
    enum { X, Y, Z, AZIMUTH, ELEVATION, WIDTH, HEIGHT, N_ROWS };
    size_t n = probe->n_elements;
    double *geometry = allocate_numbers(b, N_ROWS * n);
    if (!geometry)
        return;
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

/* The same wave, where delays with one element that fires are a sphere about it. */
static sono_transmit simplify(const sono_acquisition *a, size_t t)
{
    sono_transmit wave = a->transmits[t];
    sono_sender sender = sono_transmit_sender(&wave, &a->probe);
    if (wave.front != SONO_LEG_FIRST_ARRIVAL || sender.n_elements > 1)
        return wave;
    wave.element = 0;
    while (!sono_transmit_uses(&wave, wave.element))
        wave.element++;
    wave.front = SONO_LEG_ELEMENT;
    wave.source_m = sender.centre_m;
    wave.passage_s += wave.delays_s[wave.element];
    return wave;
}

static bool is_spherical(const sono_transmit *t)
{
    return t->front != SONO_LEG_PLANE && t->front != SONO_LEG_FLASH;
}

/* Moves a source that is behind z = 0 by no more than rounding onto it, so that every reader takes
 * it for the same side. */
static sono_point settle_side(sono_point source_m)
{
    if (source_m.z <= 0 && source_m.z >= -2 * SONO_UFF_ROUNDING_RAD * sono_length(source_m))
        source_m.z = 0;
    return source_m;
}

/* When UFF has a wave at its source. It counts every flight from when the wave crosses the origin,
 * even a single element's, which it takes for a focus, or for a virtual source if it is at z < 0.
 */
static double find_passage_s(const sono_acquisition *a, const sono_transmit *t)
{
    if (!is_spherical(t))
        return 0;
    return (sono_uff_is_behind(t->source_m) ? -1 : 1) * sono_length(t->source_m) /
           sono_transmit_speed(t, a);
}

static bool needs_apodization(const sono_acquisition *a, size_t t)
{
    if (a->wave == SONO_WAVE_SINGLE_ELEMENT)
        return sono_acquisition_amplitude(a, t, a->transmits[t].element) != 1;
    for (size_t e = 0; e < a->probe.n_elements; e++)
        if (sono_acquisition_amplitude(a, t, e) != 1)
            return true;
    return false;
}

static void build_apodization(sono_builder *b, path wave, const sono_acquisition *a, size_t t)
{
    size_t n = a->probe.n_elements;
    double *amplitudes = allocate_numbers(b, n);
    if (!amplitudes)
        return;
    for (size_t e = 0; e < n; e++)
        amplitudes[e] = sono_acquisition_amplitude(a, t, e);
    build_matrix(b, build_object(b, wave, "apodization", "uff.apodization"), "apodization_vector",
                 amplitudes, 1, n);
    free(amplitudes);
}

static void build_wave(sono_builder *b, path parent, const char *name, size_t t)
{
    const sono_acquisition *a = b->request->format->acquisition;
    sono_transmit wave = simplify(a, t);
    wave.source_m = settle_side(wave.source_m);
    bool is_plane = wave.front == SONO_LEG_PLANE;
    polar source =
        is_plane ? (polar){INFINITY, wave.steer_rad, wave.elevation_rad} : to_polar(wave.source_m);
    path p = build_object(b, parent, name, "uff.wave"), probe = child(channel_data, "probe");
    int32_t wavefront = is_plane              ? WAVEFRONT_PLANE
                        : is_spherical(&wave) ? WAVEFRONT_SPHERICAL
                                              : WAVEFRONT_PHOTOACOUSTIC;
    sono_build_dataset(b, child(p, "wavefront").text,
                       (sono_value_layout){H5T_NATIVE_INT32, 2, {1, 1}}, &wavefront);
    build_label(b, child(p, "wavefront"), "uff.wavefront", "wavefront");
    build_point(b, p, "source", source);
    build_number(b, p, "delay",
                 wave.t0_s + find_passage_s(a, &wave) - wave.passage_s -
                     find_initial_time_s(b->request->format) -
                     (wave.front == SONO_LEG_FLASH ? 1 : 2) * a->probe.delay_s[0]);
    if (needs_apodization(a, t))
        build_apodization(b, p, a, t);
    if (wave.sound_speed_m_per_s > 0)
        build_number(b, p, "sound_speed", wave.sound_speed_m_per_s);
    else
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

static void build_data(sono_builder *b, path parent)
{
    const sono_format *f = b->request->format;
    const size_t *shape = b->uff->shape;
    const char *class = sono_dtype_real(f->dtype) == SONO_F64 ? "double" : "single";
    sono_value_layout row = {sono_build_real_type(f->dtype), 3, {shape[0], shape[1], shape[2]}};
    path p = child(parent, "data");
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

static void build_spares(sono_builder *b)
{
    const sono_format *f = b->request->format;
    sono_value_layout row = {sono_build_real_type(f->dtype),
                             sono_dtype_is_complex(f->dtype) ? 3 : 2,
                             {b->uff->n_spares, f->n_samples, 2}};
    if (b->uff->n_spares)
        sono_build_column(b, SONO_COLUMN_SPARES, SONO_NAME_SPARES, row);
}

static void build_channel_data(sono_builder *b)
{
    enum { WAVE_BYTES = 6000 }; /* about, with its groups and labels */
    const sono_format *f = b->request->format;
    const sono_acquisition *a = f->acquisition;
    sono_build_column_group(b, channel_data.text);
    label_object(b, channel_data, "uff.channel_data", channel_data.text, 1);
    build_fixed_text(b, channel_data.text, SONO_UFF_RULE_NAME, SONO_UFF_RULE, 0);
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
    size_t weights_bytes = a->transmits[0].delays_s || a->transmits[0].apodization
                               ? a->probe.n_elements * sizeof(double)
                               : 0;
    if (has_room(b, a->n_transmits, WAVE_BYTES + weights_bytes, "waves"))
        build_sequence(b, a->n_transmits);
    build_data(b, channel_data);
    build_spares(b);
}

static void build_scan_axis(sono_builder *b, path scan, const char *name, const sono_axis *axis)
{
    sono_build_axis(b, child(scan, name).text, axis);
    label_numbers(b, child(scan, name), "double", name, false, false);
}

/* Every scan has these, so no reader need work out in which order its pixels come. */
static void build_pixels(sono_builder *b, path scan, const sono_grid *g)
{
    static const char *const names[] = {"x", "y", "z"};
    size_t n = sono_grid_size(g);
    double *places_m =
        has_room(b, n, sizeof(sono_point), "pixels' places") ? allocate_numbers(b, 3 * n) : NULL;
    if (!places_m)
        return;
    for (size_t pixel = 0; pixel < n; pixel++) {
        sono_point p = sono_grid_pixel(g, pixel);
        double *to = places_m + sono_uff_pixel_index(g, pixel);
        to[0] = p.x;
        to[n] = p.y;
        to[2 * n] = p.z;
    }
    for (size_t i = 0; i < SONO_COUNT(names); i++) {
        path p = child(scan, names[i]);
        sono_build_dataset(b, p.text, (sono_value_layout){H5T_NATIVE_DOUBLE, 1, {n}},
                           places_m + i * n);
        label_numbers(b, p, "double", names[i], false, false);
    }
    free(places_m);
}

static void build_scan(sono_builder *b, const sono_grid *g)
{
    bool is_sector = g->kind == SONO_GRID_SECTOR;
    bool is_linear = g->kind == SONO_GRID_CARTESIAN && g->y.count == 1 && g->y.first == 0;
    path scan = build_object(b, beamformed_data, "scan",
                             is_sector   ? "uff.sector_scan"
                             : is_linear ? "uff.linear_scan"
                                         : "uff.scan");
    if (is_sector)
        build_point(b, scan, "origin", to_polar(g->apex_m));
    if (is_sector || is_linear) {
        build_scan_axis(b, scan, is_sector ? "azimuth_axis" : "x_axis", &g->x);
        build_scan_axis(b, scan, is_sector ? "depth_axis" : "z_axis", &g->z);
    }
    build_pixels(b, scan, g);
}

static void build_beamformed_data(sono_builder *b)
{
    const sono_format *f = b->request->format;
    sono_build_column_group(b, beamformed_data.text);
    label_object(b, beamformed_data, "uff.beamformed_data", beamformed_data.text, 1);
    build_number(b, beamformed_data, "modulation_frequency", b->uff->turns ? f->mixer_hz : 0);
    build_scan(b, &f->grid);
    build_data(b, beamformed_data);
}

void sono_uff_build_layout(sono_builder *b)
{
    build_fixed_text(b, "/", "version", "v1.2.0", 1);
    if (sono_format_is_channels(b->request->format))
        build_channel_data(b);
    else
        build_beamformed_data(b);
}

/* With no normals stated, a probe deeper than a half circle is taken to enclose its image. */
static bool faces_down(const sono_probe *probe, size_t element)
{
    sono_point size_m = sono_box_size(&probe->box);
    return probe->has_normals ? probe->normals[element].z > 0
                              : size_m.z <= 0.5 * fmax(size_m.x, size_m.y);
}

/* UFF tells the two sides of a source apart by z alone: a wave spreads from one at z < 0, and
 * otherwise closes in on it from lesser z and spreads towards greater. */
static const char *find_obstacle(const sono_transmit *t, const sono_probe *probe)
{
    const double slack_m = 1e-9;
    if (t->front == SONO_LEG_FIRST_ARRIVAL)
        return "its delays fit neither a plane nor a point";
    if (!is_spherical(t))
        return NULL;
    sono_sender sender = sono_transmit_sender(t, probe);
    if (t->front == SONO_LEG_FOCUSED)
        return t->source_m.z >= fmax(sender.box.high_m.z, 0)
                   ? NULL
                   : "its focus lies at z < 0, or at a lesser z than an element that sends";
    bool goes_down = t->front == SONO_LEG_ELEMENT ? faces_down(probe, t->element)
                                                  : sender.box.low_m.z + slack_m >= t->source_m.z;
    return t->source_m.z < 0 || goes_down ? NULL
                                          : "it spreads towards lesser z from a source at z >= 0";
}

/* UFF's readers would image these wrongly, having no way to know of them. */
static sono_status check_unstated(const sono_acquisition *a, sono_error *err)
{
    const sono_probe *probe = &a->probe;
    double least_late_s =
        isnan(a->center_frequency_hz) ? 0.2 / a->sample_rate_hz : 0.05 / a->center_frequency_hz;
    if (sono_acquisition_wedge(a))
        return sono_refuse(err, "acquisition.wedge",
                           "UFF cannot describe a wedge or a water path; use save");
    for (size_t e = 0; e < probe->n_elements; e++) {
        if (probe->is_dead[e])
            continue;
        if (fabs(probe->delay_s[e] - probe->delay_s[0]) > least_late_s)
            return sono_refuse(
                err, "acquisition.probe.delay_s",
                "UFF cannot describe elements that are late by different times; use save");
        if (probe->gain[e] < 0)
            return sono_refuse(
                err, "acquisition.probe.gain",
                "UFF cannot describe an element that is wired the wrong way round; use save");
    }
    return SONO_OK;
}

sono_status sono_uff_check(const sono_format *format, sono_error *err)
{
    const sono_acquisition *a = format->acquisition;
    if (!sono_format_is_channels(format))
        return sono_uff_check_frame(format, err);
    if (!a)
        return sono_refuse(err, "acquisition", "missing (UFF channel data needs one)");
    SONO_TRY(sono_acquisition_need_geometry(a, err));
    SONO_TRY(check_unstated(a, err));
    if (a->wave == SONO_WAVE_PULSE_ECHO)
        return sono_refuse(err, "acquisition.transmits",
                           "UFF has a whole probe hear each wave, so it cannot describe "
                           "pulse_echo; use save");
    if (a->probe.has_strips)
        return sono_refuse(err, "acquisition.probe.length_m",
                           "UFF's readers take every element for a point; use save");
    for (size_t t = 0; t < a->n_transmits; t++) {
        sono_transmit wave = simplify(a, t);
        const char *obstacle = find_obstacle(&wave, &a->probe);
        if (obstacle)
            return sono_refuse(err, "acquisition.transmits",
                               "UFF cannot describe transmit %zu: %s; use save", t, obstacle);
    }
    if (!sono_dtype_is_complex(format->dtype) || a->demodulation_frequency_hz == 0 ||
        !a->phase_from_flight_time)
        return SONO_OK;
    if (sono_acquisition_t0_varies(a))
        return sono_refuse(err, "acquisition.t0_s",
                           "UFF cannot describe IQ whose phase counts from the flight time "
                           "when t0_s differs between transmits; record the RF, or use save");
    return SONO_OK;
}
