#include "model/json/image_axes.h"

#include "base/json_build.h"
#include "model/keys.h"

static const char *const trace_names[] = {"transmit", "channel", "sample"};

static size_t find_axis(const sono_layout *layout, const char *name)
{
    size_t i = 0;
    while (i < layout->rank && strcmp(layout->axes[i], name) != 0)
        i++;
    return i;
}

/* These mean for images what they do for channel data. */
static bool is_shared_name(const char *name)
{
    return strcmp(name, "frame") == 0 || strcmp(name, "repeat") == 0 || strcmp(name, "iq") == 0 ||
           strcmp(name, "wavelength") == 0;
}

/* Any name that is neither the grid's nor a shared one is an axis in front. Its length comes later.
 */
static sono_status add_own_axes(sono_format *f, const cJSON *axes, sono_error *err)
{
    const sono_layout of_grid = sono_format_layout(f);
    bool is_named[SONO_MAX_RANK + 1] = {0};
    for (const cJSON *item = axes->child; item; item = item->next) {
        sono_frame_axis axis = {.length = 1};
        SONO_TRY(sono_name_copy(axis.name, cJSON_GetStringValue(item), "axes", err));
        size_t i = find_axis(&of_grid, axis.name);
        if (i < of_grid.rank && is_named[i])
            return sono_refuse(err, "axes", "\"%s\" is named twice", axis.name);
        is_named[i] = true;
        if (i == of_grid.rank && !is_shared_name(axis.name))
            SONO_TRY(sono_format_add_axis(f, &axis, err));
    }
    for (size_t i = 0; i < of_grid.rank; i++)
        if (!is_named[i])
            return sono_refuse(err, "axes", "none is named \"%s\", which the grid has",
                               of_grid.axes[i]);
    return SONO_OK;
}

sono_status sono_image_axes_parse(sono_image_axes *out, const cJSON *grid, const cJSON *axes,
                                  sono_error *err)
{
    *out = (sono_image_axes){.format = {.dtype = SONO_F32, .n_transmits = 1}};
    SONO_TRY(sono_grid_parse(&out->format.grid, grid, err));
    if (axes)
        SONO_TRY(add_own_axes(&out->format, axes, err));
    const sono_layout layout = sono_format_layout(&out->format);
    if (layout.rank > SONO_COUNT(trace_names))
        return sono_refuse(err, "axes",
                           "an array of images has at most three, beside those that count frames");
    const char *const *names = trace_names + SONO_COUNT(trace_names) - layout.rank;
    out->trace_axes = axes ? cJSON_CreateArray() : cJSON_CreateStringArray(names, (int)layout.rank);
    for (const cJSON *item = axes ? axes->child : NULL; item; item = item->next) {
        size_t i = find_axis(&layout, item->valuestring);
        sono_json_add_text(out->trace_axes, NULL, i < layout.rank ? names[i] : item->valuestring);
    }
    return sono_json_check_built(out->trace_axes, err);
}

void sono_image_axes_free(sono_image_axes *images)
{
    sono_format_free(&images->format);
    cJSON_Delete(images->trace_axes);
    images->trace_axes = NULL;
}

static sono_status take_lengths(sono_format *f, const sono_format *traces, sono_error *err)
{
    const size_t lengths[] = {traces->n_transmits, traces->n_channels, traces->n_samples};
    const sono_layout layout = sono_format_layout(f);
    size_t n_unused = SONO_COUNT(lengths) - layout.rank;
    for (size_t i = 0; i < SONO_COUNT(lengths); i++) {
        size_t axis = i - n_unused;
        if (i < n_unused && lengths[i] != 1)
            return sono_refuse(err, "axes", "the array has one of length %zu that they do not name",
                               lengths[i]);
        if (i >= n_unused && axis < f->n_axes)
            f->n_transmits *= f->axes[axis].length = lengths[i];
        else if (i >= n_unused && lengths[i] != layout.shape[axis])
            return sono_refuse(err, "grid", "has %zu pixels along %s, but the array has %zu",
                               layout.shape[axis], layout.axes[axis], lengths[i]);
    }
    return SONO_OK;
}

static sono_status take_quantity(sono_format *f, const char *quantity, sono_error *err)
{
    char name[SONO_NAME_BYTES];
    const char *usual = f->dtype == SONO_C64 ? SONO_SIGNAL : SONO_MAGNITUDE;
    SONO_TRY(sono_name_copy(name, quantity ? quantity : usual, "quantity", err));
    sono_format_set_quantity(f, name);
    if (sono_format_holds(f, SONO_DECIBELS) || sono_format_has_velocity(f) ||
        sono_format_is_overlay(f))
        return sono_refuse(err, "quantity",
                           "%s comes with a scale, which a plain array lacks; give it another name",
                           name);
    return sono_format_check_quantity(f, err);
}

static sono_status take_rates(sono_format *f, const cJSON *acquisition, sono_error *err)
{
    const struct {
        const char *key;
        double *value, least, most;
    } rates[] = {
        {"acquisition.frame_rate_hz", &f->frame_rate_hz, 1e-6, 1e9},
        {"acquisition.center_frequency_hz", &f->center_frequency_hz, 1, 1e11},
        {"acquisition.sound_speed_m_per_s", &f->sound_speed_m_per_s, 50, 25000},
    };
    for (size_t i = 0; i < SONO_COUNT(rates); i++) {
        const cJSON *given = sono_json_get(acquisition, strchr(rates[i].key, '.') + 1);
        if (given)
            SONO_TRY(sono_json_number(rates[i].value, given, rates[i].least, rates[i].most,
                                      rates[i].key, err));
    }
    return SONO_OK;
}

sono_status sono_image_axes_settle(sono_image_axes *images, const sono_format *traces,
                                   const char *quantity, const cJSON *acquisition, sono_error *err)
{
    sono_format *f = &images->format;
    f->dtype = sono_dtype_is_complex(traces->dtype) ? SONO_C64 : SONO_F32;
    f->n_wavelengths = traces->n_wavelengths;
    SONO_TRY(take_lengths(f, traces, err));
    SONO_TRY(take_quantity(f, quantity, err));
    return take_rates(f, acquisition, err);
}

void sono_image_convert(void *to, const sono_format *format, const void *from, sono_dtype dtype,
                        size_t n_frames)
{
    size_t n = n_frames * sono_format_bytes(format) / sizeof(float);
    for (size_t i = 0; i < n; i++)
        ((float *)to)[i] = (float)sono_dtype_load(from, dtype, i);
}
