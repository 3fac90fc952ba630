#include "render/colour_scale.h"

#include <stdio.h>
#include <string.h>

#include "render/ruler.h"

static bool is_speed(const sono_format *f)
{
    return sono_format_is_vector(f) || sono_format_holds(f, "speed");
}

static sono_palette_id choose_palette(const sono_format *f, const sono_style *style, size_t plane)
{
    if (sono_format_is_overlay(f) && plane == 0)
        return SONO_PALETTE_GRAY;
    if (style->colormap != SONO_PALETTE_AUTO)
        return (sono_palette_id)style->colormap;
    if (sono_format_holds(f, SONO_POWER_OVERLAY))
        return SONO_PALETTE_HOT_OVER_GRAY;
    if (sono_format_has_velocity(f) || sono_format_holds(f, "displacement"))
        return SONO_PALETTE_DOPPLER;
    if (is_speed(f) || sono_format_holds(f, "depth"))
        return SONO_PALETTE_RAINBOW;
    return sono_format_is_power(f) || sono_format_holds(f, "count") ? SONO_PALETTE_HOT
                                                                    : SONO_PALETTE_GRAY;
}

bool sono_colour_scale_has_colour(const sono_format *format, const sono_style *style)
{
    return sono_format_is_vector(format) ||
           choose_palette(format, style, 1) > SONO_PALETTE_GRAY_REVERSED;
}

/* Small lengths and speeds are shown in mm or micrometres. */
static void name_bar(sono_colour_scale *s, const char *quantity, const char *unit)
{
    double largest = fmax(fabs((double)s->low), fabs((double)s->high));
    bool is_length = strcmp(unit, "m") == 0;
    bool is_small =
        (is_length && largest < 1) || (strcmp(unit, "m/s") == 0 && largest < (double)0.1f);
    bool is_tiny = is_length && largest < 1e-3;
    s->bar_per_unit = is_tiny ? 1e6 : is_small ? 1e3 : 1;
    s->has_long_numbers &= !is_small;
    snprintf(s->title, sizeof s->title, *unit ? "%s (%s%s)" : "%s", quantity,
             is_tiny    ? "\xc2\xb5"
             : is_small ? "m"
                        : "",
             unit);
}

static void name_decibels(sono_colour_scale *s, const char *name, double level)
{
    snprintf(s->title, sizeof s->title, isnan(level) ? "%s (dB)" : "%s (dB), 0 dB = %.4g", name,
             level);
}

/* The value that this share of those above 0 do not pass, to within 3%. It sorts them into bins by
 * their leading bits. */
static float find_quantile(sono_scaled scaled, double share)
{
    enum { SHIFT = 18, N_BINS = 1 << (31 - SHIFT) };
    uint32_t counts[N_BINS] = {0}, bits, bin = 0;
    size_t n = 0;
    for (const float *v = scaled.values; v < scaled.values + scaled.n_values; v++) {
        if (!(*v > 0))
            continue;
        memcpy(&bits, v, sizeof bits);
        counts[bits >> SHIFT]++;
        n++;
    }
    for (size_t n_below = 0; (double)n_below < share * (double)n;)
        n_below += counts[bin++];
    float edge;
    bits = bin << SHIFT;
    memcpy(&edge, &bits, sizeof edge);
    return edge;
}

/* A few pixels of a localisation map, or of vector flow, lie far above the rest. */
static void choose_linear(sono_colour_scale *s, const sono_format *f, sono_scaled scaled,
                          float peak, bool has_negative)
{
    s->is_root = sono_format_holds(f, "count");
    if (s->is_root || is_speed(f))
        peak = fminf(peak, find_quantile(scaled, s->is_root ? 0.995 : 0.99));
    peak = fmaxf(peak, scaled.least_high);
    s->high = peak > 0 ? peak : 1;
    bool is_signed = sono_format_holds(f, SONO_SIGNAL) || sono_format_holds(f, "displacement");
    s->low = is_signed || has_negative ? -s->high : 0;
    s->has_long_numbers = !s->is_root && !is_speed(f);
}

/* Depths differ little beside their size, and the step at the edge of a flaw is not blended. */
static void choose_depth(sono_colour_scale *s, sono_scaled scaled)
{
    const float least_range_m = 1e-4f;
    s->low = s->high = NAN;
    for (size_t i = 0; i < scaled.n_values; i++) {
        s->low = fminf(s->low, scaled.values[i]);
        s->high = fmaxf(s->high, scaled.values[i]);
    }
    s->low = isnan(s->low) ? 0 : s->low;
    s->high = fmaxf(s->high, s->low + fmaxf(least_range_m, 1e-3f * fabsf(s->low)));
    s->sampling.jump = 0;
}

static void name_scale(sono_colour_scale *s, const sono_format *f, sono_scaled scaled)
{
    if (sono_format_is_overlay(f) && scaled.plane == 0)
        name_decibels(s, "echo", NAN);
    else if (sono_format_holds(f, SONO_POWER_OVERLAY))
        name_decibels(s, "power Doppler", NAN);
    else if (sono_format_has_velocity(f) || is_speed(f))
        name_bar(s, is_speed(f) ? "speed" : "velocity", *f->unit ? f->unit : "m/s");
    else if (sono_format_holds(f, SONO_DECIBELS))
        name_decibels(s, f->of_power ? "power" : "level", scaled.level);
    else if (sono_format_holds(f, SONO_POWER))
        name_bar(s, "power", *f->unit ? f->unit : "input units squared");
    else if (sono_format_holds(f, SONO_SIGNAL) || sono_format_holds(f, SONO_MAGNITUDE))
        name_bar(s, "amplitude", *f->unit ? f->unit : "input units");
    else
        name_bar(s, f->quantity, f->unit);
}

bool sono_colour_scale_choose(sono_colour_scale *out, const sono_format *format,
                              const sono_style *style, sono_scaled scaled)
{
    bool may_have_gaps = scaled.plane == 1 || sono_format_holds(format, SONO_VELOCITY) ||
                         !sono_format_must_be_finite(format);
    bool is_echo = sono_format_is_overlay(format) && scaled.plane == 0;
    bool is_sound = true, has_negative = false;
    float peak = 0;
    for (size_t i = 0; i < scaled.n_values; i++) {
        float value = scaled.values[i];
        is_sound &= isfinite(value) || (may_have_gaps && isnan(value));
        peak = fabsf(value) > peak ? fabsf(value) : peak;
        has_negative |= value < 0;
    }
    *out =
        (sono_colour_scale){.sampling.jump = INFINITY, .bar_per_unit = 1, .has_values = peak > 0};
    if (is_echo || sono_format_holds(format, SONO_DECIBELS)) {
        out->low = out->sampling.nothing = (float)-format->range_db;
    } else if (sono_format_holds(format, SONO_POWER_OVERLAY)) {
        out->low = out->sampling.nothing = (float)-format->flow_range_db;
    } else if (sono_format_has_velocity(format)) {
        out->is_velocity = true;
        /* Blending across the point where a velocity aliases would show blood at rest. */
        out->high = out->sampling.jump = (float)format->nyquist_m_per_s;
        out->low = -out->high;
    } else if (is_sound && sono_format_holds(format, "depth")) {
        choose_depth(out, scaled);
    } else if (is_sound) {
        choose_linear(out, format, scaled, peak, has_negative);
    }
    if (style->low < style->high && !is_echo) {
        out->low = (float)style->low;
        out->high = (float)style->high;
    }
    name_scale(out, format, scaled);
    sono_palette_fill(out->colours, choose_palette(format, style, scaled.plane));
    return is_sound;
}

static void put(uint8_t *pixel, const uint8_t colour[3], bool in_colour)
{
    if (in_colour)
        memcpy(pixel, colour, 3);
    else
        *pixel = colour[0];
}

void sono_colour_scale_paint(const sono_colour_scale *scale, sono_canvas *canvas,
                             sono_rectangle box, const float *projected)
{
    const double last = SONO_N_SHADES - 1, per_unit = last / ((double)scale->high - scale->low);
    double offset = (double)scale->sampling.nothing - scale->low;
    int n_parts = sono_canvas_n_parts(canvas);
    for (int y = 0; y < box.height; y++) {
        uint8_t *pixel = sono_canvas_pixel(canvas, box.x, box.y + y);
        for (int x = 0; x < box.width; x++, pixel += n_parts) {
            double shade = (*projected++ + offset) * per_unit;
            shade = (scale->is_root && shade > 0 ? sqrt(shade * last) : shade) + 0.5;
            if (!isnan(shade))
                put(pixel, scale->colours[shade > 0 ? (int)SONO_MIN(shade, last) : 0], n_parts > 1);
        }
    }
}

void sono_colour_scale_draw_bar(const sono_colour_scale *scale, sono_canvas *canvas,
                                sono_rectangle box)
{
    enum { LAST = SONO_N_SHADES - 1, CAPTION_GAP = 18 };
    sono_canvas_frame(canvas, box);
    for (int y = 0; y < box.height; y++) {
        int shade = LAST - LAST * y / (box.height - 1);
        shade = scale->is_root ? (int)sqrt(LAST * LAST * (1 - y / (box.height - 1.0))) : shade;
        for (int x = 0; x < box.width; x++)
            put(sono_canvas_pixel(canvas, box.x + x, box.y + y), scale->colours[shade],
                sono_canvas_n_parts(canvas) > 1);
    }
    sono_ruler_draw(canvas, box, SONO_SIDE_RIGHT, scale->high * scale->bar_per_unit,
                    scale->low * scale->bar_per_unit);
    int title_x = scale->has_long_numbers ? 108 : scale->sampling.nothing < 0 ? 76 : 88;
    sono_canvas_text_upwards(canvas, box.x + title_x, box.y + box.height / 2, scale->title,
                             SONO_INK_LABEL);
    if (!scale->is_velocity)
        return;
    sono_canvas_text(canvas, box.x, box.y - CAPTION_GAP, SONO_ALIGN_LEFT, "towards probe",
                     SONO_INK_LABEL);
    sono_canvas_text(canvas, box.x, box.y + box.height + CAPTION_GAP, SONO_ALIGN_LEFT, "away",
                     SONO_INK_LABEL);
}
