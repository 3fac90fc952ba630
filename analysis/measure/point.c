/* A peak's place between pixels, and its widths at half its height.
 *
 * The width of a Gaussian or a sinc is within 3% at 3 pixels, and a Gaussian's within 0.2% at 6. */

#include "analysis/measure/figures.h"
#include "base/json_build.h"

/* With fewer pixels across it, a width would depend on where the pixels happen to lie. */
static const double least_width_pixels = 3;

enum { X, Y, Z, N_AXES };

typedef struct {
    const envelope_image *image;
    const sono_axis *axes[N_AXES];
    ptrdiff_t at[N_AXES];  /* the brightest pixel */
    double offset[N_AXES]; /* from it to the peak, in pixels */
    double value;          /* there */
    bool is_negative;      /* Then it is a trough of a signed image, which is turned over. */
} peak;

/* The value some pixels from the brightest; NAN off the grid. */
static double value_at(const peak *p, const ptrdiff_t steps[N_AXES])
{
    ptrdiff_t index = 0;
    for (size_t a = N_AXES; a-- > 0;) {
        ptrdiff_t i = p->at[a] + steps[a], count = (ptrdiff_t)p->axes[a]->count;
        if (i < 0 || i >= count)
            return NAN;
        index = index * count + i;
    }
    const bool is_opposite =
        p->image->is_negative && p->image->is_negative[index] != p->is_negative;
    return is_opposite ? -p->image->values[index] : p->image->values[index];
}

static double along(const peak *p, size_t axis, ptrdiff_t n_steps)
{
    ptrdiff_t steps[N_AXES] = {0};
    steps[axis] = n_steps;
    return value_at(p, steps);
}

/* To a pixel that no neighbour is brighter than. */
static void climb(peak *p)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (ptrdiff_t k = 0; k < 27; k++) {
            const ptrdiff_t steps[N_AXES] = {k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1};
            if (!(value_at(p, steps) > along(p, X, 0)))
                continue;
            for (size_t a = 0; a < N_AXES; a++)
                p->at[a] += steps[a];
            has_moved = true;
        }
    }
}

/* Of the logarithm, at the brightest pixel. Both are 0 where the neighbours give no parabola. */
typedef struct {
    double slope, bend;
} parabola;

static parabola fit_parabola(const peak *p, size_t axis)
{
    double before = log(along(p, axis, -1)), after = log(along(p, axis, 1));
    parabola fit = {(after - before) / 2, before + after - 2 * log(along(p, axis, 0))};
    return isfinite(fit.bend) && fit.bend < 0 ? fit : (parabola){0, 0};
}

static double cross_bend(const peak *p, size_t a, size_t b)
{
    double sum = 0;
    for (ptrdiff_t k = 0; k < 4; k++) {
        ptrdiff_t steps[N_AXES] = {0};
        steps[a] = k % 2 * 2 - 1;
        steps[b] = k / 2 * 2 - 1;
        sum += (double)(steps[a] * steps[b]) * log(value_at(p, steps));
    }
    return isfinite(sum) ? sum / 4 : 0;
}

/* The top of the Gaussian through the neighbours, by Gauss-Seidel; false if it is not among them.
 */
static bool fit_gaussian(peak *p, bool may_tilt)
{
    enum { N_SWEEPS = 100 };
    parabola fits[N_AXES];
    double cross[N_AXES][N_AXES], rise = 0;
    for (size_t a = 0; a < N_AXES; a++) {
        fits[a] = fit_parabola(p, a);
        p->offset[a] = 0;
        for (size_t b = 0; b < N_AXES; b++)
            cross[a][b] = may_tilt && a != b ? cross_bend(p, a, b) : 0;
    }
    for (size_t i = 0; i < (size_t)N_SWEEPS * N_AXES; i++) {
        size_t a = i % N_AXES;
        double slope = fits[a].slope;
        for (size_t b = 0; b < N_AXES; b++)
            slope += cross[a][b] * p->offset[b];
        p->offset[a] = fits[a].bend < 0 ? -slope / fits[a].bend : 0;
    }
    bool is_near = true;
    for (size_t a = 0; a < N_AXES; a++) {
        rise += fits[a].slope * p->offset[a] / 2;
        is_near &= fabs(p->offset[a]) < 2;
    }
    p->value = along(p, X, 0) * exp(rise);
    return is_near;
}

/* Pixels from the brightest to where the line first falls to `level`, on the cubic through the four
 * pixels about that place; NAN if the grid ends first. */
static double find_crossing(const peak *p, size_t axis, ptrdiff_t way, double level)
{
    ptrdiff_t n = 0;
    while (along(p, axis, way * (n + 1)) >= level)
        n++;
    double v[4], inside = 0, outside = 1;
    for (ptrdiff_t k = 0; k < 4; k++)
        v[k] = along(p, axis, way * (n + k - 1));
    if (isnan(v[2]))
        return NAN;
    if (isnan(v[3]))
        v[3] = v[0] - 3 * v[1] + 3 * v[2];
    while (outside - inside > 1e-9) {
        double u = (inside + outside) / 2;
        double value = u * (u - 1) * ((u + 1) * v[3] - (u - 2) * v[0]) / 6 +
                       (u + 1) * (u - 2) * ((u - 1) * v[1] - u * v[2]) / 2;
        *(value >= level ? &inside : &outside) = u;
    }
    return (double)n + inside;
}

/* Two pixels may tie for the frame's maximum; three at 0 dB were cut off there. */
static bool is_saturated(const peak *p, size_t axis)
{
    size_t n = 0;
    for (ptrdiff_t k = -2; k <= 2; k++)
        n += along(p, axis, k) >= p->image->ceiling;
    return n > 2;
}

/* Gives the width in pixels, or else why there is none. */
static const char *find_width(double *n_pixels, const peak *p, size_t axis)
{
    parabola fit = fit_parabola(p, axis);
    double half =
        along(p, axis, 0) / 2 * (fit.bend < 0 ? exp(-fit.slope * fit.slope / (2 * fit.bend)) : 1);
    if (is_saturated(p, X) || is_saturated(p, Y) || is_saturated(p, Z))
        return "clipped at 0 dB";
    if (half <= p->image->floor)
        return "within 6 dB of the image's floor";
    *n_pixels = find_crossing(p, axis, -1, half) + find_crossing(p, axis, 1, half);
    if (isnan(*n_pixels))
        return "runs off the grid";
    return *n_pixels < least_width_pixels ? "under-sampled: fewer than 3 pixels wide" : NULL;
}

static double coordinate(const peak *p, size_t axis)
{
    return p->axes[axis]->first +
           ((double)p->at[axis] + p->offset[axis]) * sono_axis_step(p->axes[axis]);
}

static peak peak_at(const envelope_image *image, size_t pixel)
{
    const sono_grid *g = &image->grid;
    const size_t line = pixel / g->x.count;
    return (peak){.image = image,
                  .axes = {&g->x, &g->y, &g->z},
                  .at = {(ptrdiff_t)(pixel % g->x.count), (ptrdiff_t)(line % g->y.count),
                         (ptrdiff_t)(line / g->y.count)},
                  .is_negative = image->is_negative && image->is_negative[pixel]};
}

/* Returns a grid whose first pixel is the top. Beside a sharp edge, or on a flank, no Gaussian
 * fits, and the pixel itself is taken. */
static sono_grid fit_top(peak *p)
{
    const double most_rise = 4;
    if ((!fit_gaussian(p, true) && !fit_gaussian(p, false)) ||
        p->value > most_rise * along(p, X, 0)) {
        p->offset[X] = p->offset[Y] = p->offset[Z] = 0;
        p->value = along(p, X, 0);
    }
    sono_grid one = p->image->grid;
    one.x.first = coordinate(p, X);
    one.y.first = coordinate(p, Y);
    one.z.first = coordinate(p, Z);
    return one;
}

double sono_measure_summit(sono_point *place_m, const envelope_image *image, size_t pixel)
{
    peak p = peak_at(image, pixel);
    const sono_grid one = fit_top(&p);
    *place_m = sono_grid_pixel(&one, 0);
    return p.value;
}

void sono_measure_point(cJSON *out, const envelope_image *image, size_t pixel)
{
    peak found = peak_at(image, pixel), *p = &found;
    const sono_grid one = fit_top(p);
    sono_point place_m = sono_grid_pixel(&one, 0);
    sono_json_add_number(out, "x_m", place_m.x);
    sono_json_add_number(out, "y_m", place_m.y);
    sono_json_add_number(out, "z_m", place_m.z);
    sono_json_add_number(out, "envelope", p->value);

    static const char *const keys[] = {"lateral_width_m", "elevation_width_m", "axial_width_m"};
    cJSON *reasons = cJSON_CreateObject();
    for (size_t a = 0; a < N_AXES; a++) {
        if (a == Y && p->axes[Y]->count == 1)
            continue;
        double n_pixels = NAN, step_m = fabs(sono_axis_step(p->axes[a]));
        if (a == X && one.kind == SONO_GRID_SECTOR)
            step_m *= fabs(one.z.first);
        const char *reason = find_width(&n_pixels, p, a);
        sono_json_add(out, keys[a],
                      reason ? cJSON_CreateNull() : cJSON_CreateNumber(n_pixels * step_m));
        if (reason)
            sono_json_add_text(reasons, keys[a], reason);
    }
    sono_json_add(out, "not_measured", reasons);
}

sono_status sono_measure_need_rows(const envelope_image *image, sono_error *err)
{
    return image->grid.kind != SONO_GRID_POINTS
               ? SONO_OK
               : sono_refuse(err, NULL,
                             "the grid is a list of points, which has no rows to take a width "
                             "along; %sregion works on it",
                             image->dashes);
}

sono_status sono_measure_find_peak(size_t *pixel, const envelope_image *image,
                                   const sono_point *near_m, bool may_be_blank, sono_error *err)
{
    const sono_grid *g = &image->grid;
    SONO_TRY(sono_measure_need_rows(image, err));
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < sono_grid_size(g); i++)
        if ((best == SIZE_MAX || image->values[i] > image->values[best]) &&
            (near_m ? sono_distance(sono_grid_pixel(g, i), *near_m) <= image->radius_m
                    : !image->zone || sono_measure_box_holds(image->zone, sono_grid_pixel(g, i))))
            best = i;
    if (best == SIZE_MAX)
        return sono_measure_refuse_place(g,
                                         *image->dashes ? "no pixel is within --radius of it"
                                                        : "no pixel is within radius of it",
                                         err);
    *pixel = SIZE_MAX;
    if (image->values[best] <= fmax(image->floor, 0))
        return may_be_blank
                   ? SONO_OK
                   : sono_refuse(err, NULL, "the image is blank%s", near_m ? " there" : "");
    peak p = peak_at(image, best);
    climb(&p);
    *pixel = ((size_t)p.at[Z] * g->y.count + (size_t)p.at[Y]) * g->x.count + (size_t)p.at[X];
    return SONO_OK;
}
