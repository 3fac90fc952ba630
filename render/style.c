#include "render/style.h"

#include "render/colour_scale.h"

const char *const sono_background_names[] = {"dark", "light", NULL};

sono_status sono_style_settle(sono_style *style, const sono_format *format, const char *input_name,
                              sono_error *err)
{
    double limits[2] = {0};
    double fastest = style->max_velocity_m_per_s;
    if (fastest > 0 && !sono_format_has_velocity(format) && !sono_format_is_vector(format))
        return sono_refuse(err, "max_velocity_m_per_s", "\"%s\" gives no velocity", input_name);
    if (fastest > 0 && style->limits)
        return sono_refuse(err, "limits", "give it or max_velocity_m_per_s, not both");
    if (style->limits) {
        SONO_TRY(sono_json_numbers(limits, 2, style->limits, 1e37, "limits", err));
        if (!((float)limits[0] < (float)limits[1]))
            return sono_json_mismatch(err, "limits", "[low, high] with low below high",
                                      style->limits);
    }
    style->low = fastest > 0 && !sono_format_is_vector(format) ? -fastest : limits[0];
    style->high = fastest > 0 ? fastest : limits[1];
    return SONO_OK;
}
