#include "stages/coverage.h"

#include "model/keys.h"

double sono_wavelength_m(const sono_acquisition *a)
{
    double frequency_hz = a->center_frequency_hz;
    if (isnan(frequency_hz) && a->demodulation_frequency_hz > 0)
        frequency_hz = a->demodulation_frequency_hz;
    return a->sound_speed_m_per_s / frequency_hz;
}

bool sono_is_phased_array(const sono_acquisition *a)
{
    return sono_probe_extent(&a->probe).pitch_m <= 0.65 * sono_wavelength_m(a);
}

/* The depths straight below the probe whose echoes the record holds. */
static void find_depths(double *first_m, double *last_m, const sono_format *channels)
{
    const sono_acquisition *a = channels->acquisition;
    double first_s = INFINITY, last_s = -INFINITY;
    for (size_t t = 0; t < a->n_transmits; t++) {
        double t0_s = a->transmits[t].t0_s - sono_acquisition_time_shift_s(a, t);
        first_s = fmin(first_s, t0_s);
        last_s = fmax(last_s, t0_s + (double)(channels->n_samples - 1) / a->sample_rate_hz);
    }
    *first_m = 0.5 * a->sound_speed_m_per_s * first_s;
    *last_m = 0.5 * a->sound_speed_m_per_s * last_s;
}

/* An odd count, so that the middle is a pixel. */
static sono_axis spanning(double first_m, double last_m, double step_m)
{
    double n_steps = fmin(2 * ceil(0.5 * (last_m - first_m) / step_m), SONO_MAX_AXIS);
    return (sono_axis){first_m, last_m, 1 + (size_t)n_steps};
}

static sono_axis across(double low_m, double high_m, double reach_m, double step_m)
{
    double middle_m = 0.5 * (low_m + high_m), half_m = fmax(0.5 * (high_m - low_m), reach_m);
    return spanning(middle_m - half_m, middle_m + half_m, step_m);
}

sono_status sono_default_grid(sono_grid *out, const sono_format *channels, sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    double wavelength_m = sono_wavelength_m(a), first_m, last_m;
    if (isnan(wavelength_m))
        return sono_refuse(
            err, "grid", "missing, and none can be chosen without acquisition.center_frequency_hz");
    find_depths(&first_m, &last_m, channels);
    first_m = fmax(first_m, 0);
    if (last_m <= first_m)
        return sono_refuse(err, "grid",
                           "missing, and the record spans no depth below the probe; check t0_s");

    sono_extent box = sono_probe_extent(&a->probe);
    bool is_volume = box.high_m.y - box.low_m.y > 0.5 * box.pitch_m;
    double reach_m = sono_is_phased_array(a) ? last_m * sin(SONO_PI / 4) : wavelength_m;
    /* A small field gets finer pixels, so that its picture is smooth. */
    const double pleasant_pixels = 600;
    double longest_m = fmax(last_m - first_m, fmax(box.high_m.x - box.low_m.x, 2 * reach_m));
    double step_m =
        is_volume ? wavelength_m / 2
                  : fmin(fmax(longest_m / pleasant_pixels, wavelength_m / 8), wavelength_m / 2);
    double y_m = 0.5 * (box.low_m.y + box.high_m.y);
    *out = (sono_grid){across(box.low_m.x, box.high_m.x, reach_m, step_m),
                       is_volume ? across(box.low_m.y, box.high_m.y, reach_m, step_m)
                                 : (sono_axis){y_m, y_m, 1},
                       spanning(box.high_m.z + first_m, box.high_m.z + last_m, step_m)};
    if (SONO_MAX(out->x.count, out->z.count) > SONO_MAX_AXIS ||
        sono_grid_size(out) > SONO_MAX_PIXELS)
        return sono_refuse(err, "grid",
                           "missing, and one over the whole record would have too many pixels");
    return SONO_OK;
}

typedef struct {
    double first, last; /* in samples; first > last if no leg has any weight */
} delays;

static delays span_of(const sono_leg *legs, size_t n, sono_point p, double sample_rate_hz)
{
    delays d = {INFINITY, -INFINITY};
    for (size_t i = 0; i < n; i++) {
        sono_term term = sono_leg_term(&legs[i], p);
        if (term.weight > 0)
            d = (delays){fmin(d.first, term.time_s * sample_rate_hz),
                         fmax(d.last, term.time_s * sample_rate_hz)};
    }
    return d;
}

sono_status sono_check_coverage(const sono_das_problem *p, const sono_format *channels,
                                sono_error *err)
{
    /* A stride that is prime and above any pixel count visits every pixel, well scattered. The
     * first one that is reached ends the search, so only a grid that is refused takes long. */
    const size_t stride = 2654435761u, most_legs = (size_t)1 << 25;
    size_t n_pixels = sono_grid_size(&p->grid);
    size_t n_tried = SONO_MIN(n_pixels, most_legs / (p->n_transmits + p->n_receivers));
    bool weighed = false;
    for (size_t i = 0; i < n_tried; i++) {
        sono_point at = sono_grid_pixel(&p->grid, i * stride % n_pixels);
        delays there = span_of(p->transmit_legs, p->n_transmits, at, p->sample_rate_hz);
        delays back = span_of(p->receive_legs, p->n_receivers, at, p->sample_rate_hz);
        if (there.first > there.last || back.first > back.last)
            continue;
        if (there.first + back.first < (double)p->n_samples && there.last + back.last > -1)
            return SONO_OK;
        weighed = true;
    }
    const sono_grid *g = &p->grid;
    double first_m, last_m;
    find_depths(&first_m, &last_m, channels);
    return sono_refuse(
        err, "grid",
        "no echo reaches it: it spans x %g to %g mm and z %g to %g mm, and the record "
        "holds depths of %.4g to %.4g mm; %s",
        1e3 * g->x.first_m, 1e3 * g->x.last_m, 1e3 * g->z.first_m, 1e3 * g->z.last_m, 1e3 * first_m,
        1e3 * last_m,
        weighed ? "check its units (metres), t0_s and the sample rate"
                : "every pixel lies outside the transmitted waves or the f_number's cones");
}
