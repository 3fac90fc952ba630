#include "model/format.h"

#include <stdio.h>
#include <string.h>

#include "model/keys.h"

const char *const sono_clock_names[] = {"arrival", "scanner", "frame_rate", NULL};
static const char *const quantity_names[] = {
    "signal",   "magnitude",     "decibels",         "power",
    "velocity", "power_overlay", "velocity_overlay", NULL};
static const char *const first_axes[] = {"transmit", "transmit", NULL, "ensemble", "plane"};

static bool is_overlay(sono_quantity q)
{
    return q == SONO_POWER_OVERLAY || q == SONO_VELOCITY_OVERLAY;
}

sono_status sono_format_nyquist(double *m_per_s, const sono_format *f, sono_error *err)
{
    const char *missing = !f->frame_rate_hz         ? "acquisition.frame_rate_hz"
                          : !f->center_frequency_hz ? "acquisition.center_frequency_hz"
                          : !f->sound_speed_m_per_s ? "acquisition.sound_speed_m_per_s"
                                                    : NULL;
    if (missing)
        return sono_refuse(err, missing, "a velocity needs it, and the source does not state it");
    double n_legs = f->one_way ? 1 : 2;
    *m_per_s = f->sound_speed_m_per_s * f->frame_rate_hz / (2 * n_legs * f->center_frequency_hz);
    return SONO_OK;
}

static void add_axis(sono_layout *layout, const char *name, size_t length)
{
    layout->axes[layout->rank] = name;
    layout->shape[layout->rank++] = length;
}

sono_layout sono_format_layout(const sono_format *f)
{
    sono_layout layout = {0};
    if (f->kind != SONO_IMAGE)
        add_axis(&layout, first_axes[f->kind], f->n_transmits);
    if (f->kind == SONO_CHANNELS) {
        add_axis(&layout, "channel", f->n_channels);
        add_axis(&layout, "sample", f->n_samples);
        if (sono_dtype_is_complex(f->dtype) && sono_dtype_is_integer(f->dtype))
            add_axis(&layout, "iq", 2);
        return layout;
    }
    const sono_grid *g = &f->grid;
    if (g->kind != SONO_GRID_POINTS)
        add_axis(&layout, g->kind == SONO_GRID_SECTOR ? "r" : "z", g->z.count);
    if (g->y.count > 1)
        add_axis(&layout, "y", g->y.count);
    static const char *const fastest[] = {"x", "angle", "point"};
    add_axis(&layout, fastest[g->kind], g->x.count);
    return layout;
}

sono_array sono_format_array(const sono_format *f)
{
    sono_layout layout = sono_format_layout(f);
    sono_array a = {.dtype = f->dtype, .rank = f->kind == SONO_CHANNELS ? 3 : layout.rank};
    memcpy(a.shape, layout.shape, a.rank * sizeof *a.shape);
    return a;
}

char *sono_format_text(char *text, size_t size, const sono_format *f)
{
    sono_layout layout = sono_format_layout(f);
    static const char *const words[] = {"",     "",           " dB",        " power",
                                        " m/s", " dB and dB", " dB and m/s"};
    size_t at =
        (size_t)snprintf(text, size, "%s%s [", sono_dtype_name(f->dtype), words[f->quantity]);
    for (size_t i = 0; i < layout.rank && at < size; i++)
        at += (size_t)snprintf(text + at, size - at, "%s %zu%s", layout.axes[i], layout.shape[i],
                               i + 1 < layout.rank ? ", " : "]");
    return text;
}

bool sono_format_is_like(char texts[2][SONO_FORMAT_TEXT], const sono_format *a,
                         const sono_format *b)
{
    return strcmp(sono_format_text(texts[0], SONO_FORMAT_TEXT, a),
                  sono_format_text(texts[1], SONO_FORMAT_TEXT, b)) == 0;
}

sono_status sono_format_of_channels(sono_format *out, sono_dtype dtype, size_t n_transmits,
                                    size_t n_channels, size_t n_samples, sono_error *err)
{
    if (!n_transmits || !n_channels || !n_samples || n_samples > SONO_MAX_SAMPLES ||
        n_channels > SONO_MAX_TRACES / n_transmits)
        return sono_refuse(err, "shape",
                           "need 1 to %d traces of 1 to %d samples, got %zu x %zu of %zu",
                           SONO_MAX_TRACES, SONO_MAX_SAMPLES, n_transmits, n_channels, n_samples);
    *out = (sono_format){.kind = SONO_CHANNELS,
                         .dtype = dtype,
                         .n_transmits = n_transmits,
                         .n_channels = n_channels,
                         .n_samples = n_samples};
    return SONO_OK;
}

static sono_status put_if(bool applies, cJSON *json, const char *key, double value, sono_error *err)
{
    return applies && value > 0 ? sono_json_put(json, key, cJSON_CreateNumber(value), err)
                                : SONO_OK;
}

static sono_status describe(cJSON *json, const sono_format *f, bool lists_points, sono_error *err)
{
    sono_layout layout = sono_format_layout(f);
    double shape[SONO_MAX_RANK];
    for (size_t i = 0; i < SONO_MAX_RANK; i++)
        shape[i] = (double)layout.shape[i];
    SONO_TRY(sono_json_put(json, "dtype", cJSON_CreateString(sono_dtype_name(f->dtype)), err));
    SONO_TRY(sono_json_put(json, "shape", cJSON_CreateDoubleArray(shape, (int)layout.rank), err));
    SONO_TRY(
        sono_json_put(json, "axes", cJSON_CreateStringArray(layout.axes, (int)layout.rank), err));
    SONO_TRY(sono_json_put(json, "quantity", cJSON_CreateString(quantity_names[f->quantity]), err));
    bool is_decibels = f->quantity == SONO_DECIBELS, is_complex = f->dtype == SONO_C64;
    SONO_TRY(put_if(is_decibels || is_overlay(f->quantity), json, "range_db", f->range_db, err));
    if (is_decibels && f->of_power)
        SONO_TRY(sono_json_put(json, "of_power", cJSON_CreateTrue(), err));
    SONO_TRY(
        put_if(f->quantity == SONO_POWER_OVERLAY, json, "flow_range_db", f->flow_range_db, err));
    SONO_TRY(put_if(sono_format_has_velocity(f), json, "nyquist_m_per_s", f->nyquist_m_per_s, err));
    SONO_TRY(put_if(f->n_wavelengths, json, "n_wavelengths", (double)f->n_wavelengths, err));
    if (f->kind == SONO_CHANNELS)
        return f->acquisition ? sono_json_put(json, "acquisition",
                                              cJSON_Duplicate(f->acquisition->json, true), err)
                              : SONO_OK;
    SONO_TRY(put_if(is_complex, json, "demodulation_frequency_hz", f->mixer_hz, err));
    SONO_TRY(put_if(is_complex, json, "sound_speed_m_per_s", f->sound_speed_m_per_s, err));
    SONO_TRY(put_if(is_complex && f->center != SONO_CENTER_REMOVED, json, "center_frequency_hz",
                    f->center_frequency_hz, err));
    SONO_TRY(put_if(is_complex, json, "frame_rate_hz", f->frame_rate_hz, err));
    if (f->quantity == SONO_SIGNAL && f->one_way)
        SONO_TRY(sono_json_put(json, "one_way", cJSON_CreateTrue(), err));
    if (f->grid.kind == SONO_GRID_POINTS && !lists_points)
        return sono_json_put(json, "n_points", cJSON_CreateNumber((double)f->grid.x.count), err);
    return sono_json_put(json, "grid", sono_grid_describe(&f->grid), err);
}

static cJSON *create_description(const sono_format *f, bool lists_points)
{
    sono_error err;
    cJSON *json = cJSON_CreateObject();
    if (json && describe(json, f, lists_points, &err) == SONO_OK)
        return json;
    cJSON_Delete(json);
    return NULL;
}

cJSON *sono_format_describe(const sono_format *f) { return create_description(f, true); }

cJSON *sono_format_describe_briefly(const sono_format *f) { return create_description(f, false); }

typedef struct {
    const char *dtype;
    int quantity;
    double range_db, demodulation_frequency_hz, sound_speed_m_per_s;
    double flow_range_db, nyquist_m_per_s, center_frequency_hz, frame_rate_hz;
    bool of_power, one_way;
    size_t n_points, n_wavelengths;
    const cJSON *shape, *axes, *grid, *acquisition;
} description_keys;

static const sono_option description_options[] = {
    {SONO_OPTION(description_keys, dtype), .required = true, .help = "NumPy's name"},
    {SONO_OPTION(description_keys, shape), .required = true, .json_types = "array",
     .help = "of a frame"},
    {SONO_OPTION(description_keys, axes), .required = true, .json_types = "array",
     .help = "their names"},
    {SONO_OPTION(description_keys, quantity), .choices = quantity_names},
    {SONO_OPTION(description_keys, range_db), .max = 1000},
    {SONO_OPTION(description_keys, of_power)},
    {SONO_OPTION(description_keys, one_way)},
    {SONO_OPTION(description_keys, flow_range_db), .max = 1000},
    {SONO_OPTION(description_keys, nyquist_m_per_s), .max = 1e15},
    {SONO_OPTION(description_keys, center_frequency_hz), .max = 1e11},
    {SONO_OPTION(description_keys, frame_rate_hz), .max = 1e9},
    {SONO_OPTION(description_keys, demodulation_frequency_hz), .max = 1e11},
    {SONO_OPTION(description_keys, sound_speed_m_per_s), .min = 50, .max = 25000},
    {SONO_OPTION(description_keys, n_points), .min = 1, .max = SONO_MAX_PIXELS},
    {SONO_OPTION(description_keys, n_wavelengths), .max = INT32_MAX},
    {SONO_OPTION(description_keys, grid), .json_types = "object"},
    {SONO_OPTION(description_keys, acquisition), .json_types = "object"},
    {0},
};

static sono_kind kind_of_images(const description_keys *k)
{
    const char *axis = cJSON_GetStringValue(k->axes->child);
    if (is_overlay((sono_quantity)k->quantity))
        return SONO_OVERLAY;
    return axis && strcmp(axis, first_axes[SONO_ENSEMBLE]) == 0 ? SONO_ENSEMBLE
                                                                : SONO_TRANSMIT_IMAGES;
}

static sono_status check_quantity(const sono_format *f, sono_error *err)
{
    const char *name = quantity_names[f->quantity];
    if (f->quantity != SONO_SIGNAL && f->dtype != SONO_F32)
        return sono_refuse(err, "quantity", "%s are float32", name);
    if (f->kind == SONO_ENSEMBLE && f->dtype != SONO_C64)
        return sono_refuse(err, "dtype", "an ensemble is complex64");
    if (is_overlay(f->quantity) && (f->kind != SONO_OVERLAY || f->n_transmits != 2))
        return sono_refuse(err, "shape", "an overlay is two planes of an image");
    if ((f->quantity == SONO_POWER || f->quantity == SONO_VELOCITY) && f->kind != SONO_IMAGE)
        return sono_refuse(err, "shape", "a %s is one image", name);
    if (sono_format_has_velocity(f) && !f->nyquist_m_per_s)
        return sono_refuse(err, "nyquist_m_per_s", "a velocity needs it");
    if (is_overlay(f->quantity) && !f->range_db)
        return sono_refuse(err, "range_db", "an overlay needs it");
    if (f->quantity == SONO_POWER_OVERLAY && !f->flow_range_db)
        return sono_refuse(err, "flow_range_db", "an overlay of power needs it");
    return SONO_OK;
}

sono_status sono_format_parse(sono_format *out, const cJSON *description, sono_error *err)
{
    description_keys k;
    *out = (sono_format){.kind = SONO_IMAGE, .n_transmits = 1};
    SONO_TRY(sono_options_parse(&k, description_options, NULL, description, "", err));
    if (!sono_dtype_from_name(&out->dtype, k.dtype))
        return sono_refuse(err, "dtype", "\"%s\" is unknown", k.dtype);
    size_t shape[SONO_MAX_RANK] = {0}, rank = sono_json_length(k.shape);
    for (size_t i = 0; i < SONO_MIN(rank, (size_t)SONO_MAX_RANK); i++)
        SONO_TRY(sono_json_count(&shape[i], cJSON_GetArrayItem(k.shape, (int)i), 1, SONO_MAX_PIXELS,
                                 "shape", err));
    if (k.grid || k.n_points) {
        out->grid = (sono_grid){
            .kind = SONO_GRID_POINTS, .x.count = k.n_points, .y.count = 1, .z.count = 1};
        if (k.grid)
            SONO_TRY(sono_grid_parse(&out->grid, k.grid, err));
        out->mixer_hz = k.sound_speed_m_per_s > 0 ? k.demodulation_frequency_hz : 0;
        out->sound_speed_m_per_s = k.sound_speed_m_per_s;
        out->center_frequency_hz = k.center_frequency_hz;
        out->frame_rate_hz = k.frame_rate_hz;
        out->one_way = k.one_way;
        bool per_transmit = rank > sono_format_layout(out).rank;
        out->kind = per_transmit ? kind_of_images(&k) : SONO_IMAGE;
        out->n_transmits = per_transmit ? shape[0] : 1;
        if (out->dtype != SONO_F32 && out->dtype != SONO_C64)
            return sono_refuse(err, "dtype", "an image is float32 or complex64, not %s", k.dtype);
    } else {
        sono_dtype dtype = rank == 4 ? sono_dtype_complex(out->dtype) : out->dtype;
        SONO_TRY(sono_format_of_channels(out, dtype, shape[0], shape[1], shape[2], err));
    }
    out->quantity = (sono_quantity)k.quantity;
    out->n_wavelengths = k.n_wavelengths;
    out->range_db = k.range_db;
    out->of_power = k.of_power;
    out->flow_range_db = k.flow_range_db;
    out->nyquist_m_per_s = k.nyquist_m_per_s;
    SONO_TRY(check_quantity(out, err));
    sono_layout layout = sono_format_layout(out);
    if (rank != layout.rank || memcmp(shape, layout.shape, sizeof shape) != 0)
        return sono_refuse(err, "shape", "does not agree with the dtype and the grid");
    return SONO_OK;
}

sono_status sono_format_attach(sono_acquisition **out, sono_format *format, const cJSON *json,
                               sono_error *err)
{
    /* An envelope of channel data keeps the acquisition of the IQ that it came from. */
    bool from_iq = sono_dtype_is_complex(format->dtype) || format->quantity != SONO_SIGNAL;
    SONO_TRY(
        sono_acquisition_create(out, json, format->n_transmits, format->n_channels, from_iq, err));
    format->acquisition = *out;
    return SONO_OK;
}
