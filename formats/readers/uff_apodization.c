#include "formats/readers/uff_apodization.h"

/* USTB gives its Tukey window of 80% and its choice of one element, `sta`, the same number. */
enum { NONE, BOXCAR, HANN, HAMMING, TUKEY_25, TUKEY_50, TUKEY_75, TUKEY_80_OR_STA, SCANLINE };

/* Each pair is along x and along y. */
typedef struct {
    int shape;
    double f_number[2], tilt_rad[2], least_m[2], most_m[2];
    sono_point focus_m, centre_m;
    bool has_centre; /* otherwise the aperture lies straight over the focus */
} window;

/* `at` runs from 0 in the middle to 1 at the edge. */
static double weigh(int shape, double at)
{
    static const double tapered[] = {[HANN] = 1,
                                     [TUKEY_25] = 0.25,
                                     [TUKEY_50] = 0.5,
                                     [TUKEY_75] = 0.75,
                                     [TUKEY_80_OR_STA] = 0.8};
    if (!(at <= 1))
        return 0;
    if (shape == HAMMING)
        return 0.53836 + 0.46164 * cos(SONO_PI * at);
    double flat = 1 - tapered[shape];
    return at <= flat ? 1 : sono_window_at(SONO_WINDOW_HANN, (at - flat) / tapered[shape]);
}

/* One number stands for both, except that a tilt's second is then 0. */
static sono_status read_pair(double out[2], sono_field field, double absent, sono_error *err)
{
    sono_numbers numbers;
    SONO_TRY(sono_field_numbers(&numbers, field, err));
    out[0] = numbers.count ? numbers.values[0] : absent;
    out[1] = numbers.count > 1 ? numbers.values[1] : absent == 0 ? 0 : out[0];
    return numbers.count <= 2 && isfinite(out[0]) && isfinite(out[1])
               ? SONO_OK
               : sono_refuse(err, field.name, "need one or two finite numbers");
}

/* Gives NAN for a member that is absent or is a list. Older files have other names for the object.
 */
static sono_status read_triple(double out[3], sono_field parent, const char *const *objects,
                               const char *const members[3], sono_error *err)
{
    while (objects[1] && !sono_field_exists(sono_field_in(parent, *objects)))
        objects++;
    for (size_t k = 0; k < 3; k++) {
        sono_numbers numbers;
        SONO_TRY(sono_field_numbers(
            &numbers, sono_field_in(sono_field_in(parent, *objects), members[k]), err));
        out[k] = numbers.count == 1 ? numbers.values[0] : NAN;
    }
    return SONO_OK;
}

static sono_status read_window(window *w, sono_field field, sono_error *err)
{
    double xyz[3], polar[3];
    SONO_TRY(read_pair(w->f_number, sono_field_in(field, "f_number"), 1, err));
    SONO_TRY(read_pair(w->tilt_rad, sono_field_in(field, "tilt"), 0, err));
    SONO_TRY(read_pair(w->least_m, sono_field_in(field, "minimum_aperture"), 1e-3, err));
    SONO_TRY(read_pair(w->most_m, sono_field_in(field, "maximum_aperture"), 10, err));
    SONO_TRY(read_triple(xyz, field, (const char *[]){"focus", "scan", NULL},
                         (const char *[]){"x", "y", "z"}, err));
    SONO_TRY(read_triple(polar, field, (const char *[]){"origin", "origo", "apex", NULL},
                         (const char *[]){"distance", "azimuth", "elevation"}, err));
    w->focus_m = (sono_point){xyz[0], isnan(xyz[1]) ? 0 : xyz[1], xyz[2]};
    if (isfinite(polar[0] + polar[1] + polar[2])) {
        sono_transmit way = {.steer_rad = polar[1], .elevation_rad = polar[2]};
        w->centre_m = sono_step(w->centre_m, polar[0], sono_transmit_direction(&way));
        w->has_centre = true;
    }
    w->has_centre |=
        sono_field_is_labelled(sono_field_in(field, "focus"), "class", "uff.sector_scan");
    return SONO_OK;
}

/* How far an element is from the middle of the aperture along x and y, and as z the depth that the
 * f-number divides. On a curved probe USTB measures along the arc, and takes the focus's distance
 * from the centre of curvature plus the radius for that depth. */
static sono_point find_offset(const window *w, sono_point element_m, double radius_m)
{
    if (radius_m > 0) {
        sono_point focus = {w->focus_m.x, 0, w->focus_m.z + radius_m};
        double turn_rad = atan2(element_m.x, element_m.z + radius_m) - atan2(focus.x, focus.z);
        return (sono_point){radius_m * turn_rad, -element_m.y, sono_length(focus) + radius_m};
    }
    if (w->has_centre)
        return (sono_point){element_m.x - w->centre_m.x, element_m.y - w->centre_m.y,
                            sono_distance(w->focus_m, w->centre_m)};
    return sono_step(w->focus_m, -1, element_m);
}

static double find_amplitude(const window *w, sono_point offset_m)
{
    double across_m[] = {offset_m.x, offset_m.y}, depth_m = offset_m.z, amplitude = 1;
    for (size_t k = 0; k < 2; k++) {
        double before_m = across_m[k], cosine = cos(w->tilt_rad[k]), sine = sin(w->tilt_rad[k]);
        across_m[k] = before_m * cosine - depth_m * sine;
        depth_m = before_m * sine + depth_m * cosine;
    }
    for (size_t k = 0; k < 2; k++) {
        double width_m = fmin(fmax(fabs(depth_m / w->f_number[k]), w->least_m[k]), w->most_m[k]);
        amplitude *= weigh(w->shape, fabs(2 * across_m[k] / width_m));
    }
    return amplitude;
}

static bool is_on_the_probe(const sono_uff_sender *sender)
{
    for (size_t e = 0; sender->source_m && e < sender->probe->n_elements; e++)
        if (sono_distance(sender->probe->positions_m[e], *sender->source_m) <=
            sender->probe->pitch_m / 2)
            return true;
    return false;
}

/* A window is laid about a focus. If it states none, a focused wave's own is meant, and for other
 * waves it says nothing. A source on the probe is one element, whatever its window. */
static sono_status apply_window(double *amplitudes, sono_field field, const sono_uff_sender *sender,
                                sono_error *err)
{
    sono_field shape = sono_field_in(field, "window");
    window w = {0};
    double number;
    SONO_TRY(
        sono_field_scalar(&number, shape, SCANLINE, "one of USTB's windows", SONO_OPTIONAL, err));
    w.shape = (int)number;
    if (w.shape <= NONE || w.shape == SCANLINE || is_on_the_probe(sender))
        return SONO_OK;
    SONO_TRY(read_window(&w, field, err));
    if (!isfinite(sono_length(w.focus_m)) || sono_length(w.focus_m) == 0) {
        if (!sender->source_m || sender->source_m->z <= 0)
            return SONO_OK;
        w.focus_m = *sender->source_m;
    }
    for (size_t e = 0; e < sender->probe->n_elements; e++)
        amplitudes[e] =
            find_amplitude(&w, find_offset(&w, sender->probe->positions_m[e], sender->radius_m));
    return SONO_OK;
}

sono_status sono_uff_read_apodization(double *amplitudes, bool *is_stated, sono_field apodization,
                                      const sono_uff_sender *sender, sono_error *err)
{
    sono_field vector = sono_field_in(apodization, "apodization_vector");
    size_t n = sender->probe->n_elements;
    sono_numbers given;
    SONO_TRY(sono_field_numbers(&given, vector, err));
    bool has_vector = given.count > 1 || given.count == n;
    if (has_vector && given.count != n)
        return sono_refuse(err, vector.name, "has %zu values, but the probe has %zu elements",
                           given.count, n);
    for (size_t e = 0; e < n; e++)
        amplitudes[e] = has_vector ? given.values[e] : 0;
    if (!has_vector)
        SONO_TRY(apply_window(amplitudes, apodization, sender, err));
    *is_stated = false;
    for (size_t e = 0; e < n; e++)
        *is_stated |= amplitudes[e] != 0;
    if (has_vector && !*is_stated)
        return sono_refuse(err, vector.name, "every element is silent");
    for (size_t e = 0; !*is_stated && e < n; e++)
        amplitudes[e] = 1;
    return SONO_OK;
}
