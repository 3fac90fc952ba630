#include "formats/readers/stated_wedge.h"

#include "formats/geometry.h"

static const double rounding = 1e-6;

static const cJSON *find_given(const sono_input *s)
{
    return sono_json_get(s->request->acquisition, "wedge");
}

sono_status sono_standoff_read(sono_stated_wedge *out, bool *has_wedge, sono_field standoff,
                               sono_field angle, sono_point first_element_m, sono_error *err)
{
    const double water_m_per_s = 1480, furthest_m = 2;
    sono_input *s = standoff.input;
    double standoff_m, degrees;
    SONO_TRY(sono_field_number(&standoff_m, standoff, err));
    SONO_TRY(sono_field_number(&degrees, angle, err));
    *has_wedge = fabs(standoff_m) > 0 || fabs(degrees) > 0;
    if (!*has_wedge)
        return SONO_OK;
    double angle_rad = isnan(degrees) ? 0 : degrees * SONO_PI / 180;
    out->field = fabs(standoff_m) > 0 ? standoff : angle;
    out->normal = (sono_point){-sin(angle_rad), 0, cos(angle_rad)};
    out->point_m = sono_step(first_element_m, standoff_m, out->normal);
    out->no_surface = isnan(standoff_m)               ? "the file lacks the standoff"
                      : fabs(standoff_m) > furthest_m ? "the standoff is not in metres"
                                                      : NULL;
    if (out->sound_speed_m_per_s > 0)
        return SONO_OK;
    out->sound_speed_m_per_s = water_m_per_s;
    sono_input_mark_derived(s, "wedge.sound_speed_m_per_s");
    if (!sono_json_get(find_given(s), "sound_speed_m_per_s") && !cJSON_IsNull(find_given(s)))
        sono_input_warn(s,
                        "%s is taken to be through water at %g m/s, as in BRAIN; "
                        "acquisition.wedge.sound_speed_m_per_s gives another speed",
                        out->field.name, water_m_per_s);
    return SONO_OK;
}

/* Sets *is_contact, or gives the reason why layers cannot describe the surface, or NULL. */
static const char *examine_surface(bool *is_contact, const sono_stated_wedge *w,
                                   const sono_probe *probe)
{
    const double least_cosine = 0.05;
    sono_point normal = sono_unit_vector(w->normal);
    normal = sono_step((sono_point){0, 0, 0}, normal.z < 0 ? -1 : 1, normal);
    double least_m = INFINITY, most_m = -INFINITY;
    for (size_t e = 0; e < probe->n_elements; e++) {
        double height_m = sono_dot(sono_step(w->point_m, -1, probe->positions_m[e]), normal);
        least_m = fmin(least_m, height_m);
        most_m = fmax(most_m, height_m);
    }
    if (!(sono_length(normal) > 0.5 && most_m <= 2))
        return "its surface is not a plane near the probe, in metres";
    *is_contact = least_m >= -rounding && most_m <= rounding;
    if (fabs(normal.y) > 100 * rounding)
        return "its surface slopes along y, which only beamform's tables can describe";
    return normal.z < least_cosine || least_m <= rounding
               ? "its surface does not lie at a greater z than every element"
               : NULL;
}

/* A tilted surface is two points, well beyond any pixel to either side of the probe. */
static sono_status put_surface(sono_input *s, const sono_stated_wedge *w, const sono_box *probe,
                               sono_error *err)
{
    double slope = -w->normal.x / w->normal.z, middle_m = (probe->low_m.x + probe->high_m.x) / 2;
    double depth_m = w->point_m.z + slope * (middle_m - w->point_m.x);
    if (fabs(slope) < rounding)
        return sono_input_put_number(s, "wedge.bottom_m", depth_m, err);
    double reach_m = sono_box_size(probe).x / 2 + 1 / hypot(1, slope);
    const double ends_m[] = {middle_m - reach_m, depth_m - slope * reach_m, middle_m + reach_m,
                             depth_m + slope * reach_m};
    return sono_put_table(s, "wedge.bottom_m", ends_m, 2, 2, err);
}

static sono_status put_parts(const sono_stated_wedge *w, const sono_probe *probe, sono_error *err)
{
    sono_input *s = w->field.input;
    bool is_contact = false;
    const char *why = w->no_surface ? w->no_surface : examine_surface(&is_contact, w, probe);
    if (is_contact)
        return SONO_OK;
    bool has_speed = w->sound_speed_m_per_s >= 50 && w->sound_speed_m_per_s <= 25000;
    SONO_TRY(sono_input_put(s, "wedge", cJSON_CreateObject(), err));
    if (has_speed)
        SONO_TRY(
            sono_input_put_number(s, "wedge.sound_speed_m_per_s", w->sound_speed_m_per_s, err));
    if (!why)
        SONO_TRY(put_surface(s, w, &probe->box, err));
    if ((has_speed && !why) || find_given(s) || s->request->allow_wedge)
        return SONO_OK;
    return sono_input_lack(s, err, "acquisition.wedge",
                           "%s: tells of a wedge or a water path, but %s%s%s. Give "
                           "acquisition.wedge its %s%s%s; or give beamform layers or tables, and "
                           "replay \"allow_wedge\": true",
                           w->field.name, why ? why : "", why && !has_speed ? ", and " : "",
                           has_speed ? "" : "the file lacks its speed in m/s",
                           why ? "bottom_m" : "", why && !has_speed ? " and " : "",
                           has_speed ? "" : "sound_speed_m_per_s");
}

sono_status sono_put_wedge(const sono_stated_wedge *wedge, sono_error *err)
{
    const cJSON *json = sono_json_get(wedge->field.input->contents.acquisition, "probe");
    sono_stated_wedge w = *wedge;
    sono_probe probe = {0};
    if (!json)
        w.no_surface = "the file lacks the elements' positions";
    sono_status status = json ? sono_probe_parse(&probe, json, err) : SONO_OK;
    if (status == SONO_OK)
        status = put_parts(&w, &probe, err);
    sono_probe_destroy(&probe);
    return status;
}
