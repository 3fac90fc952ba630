/* The wave that a transmit makes: given, or fitted to its firing delays. */
#include "model/transmits/transmits.h"

sono_point sono_transmit_direction(const sono_transmit *t)
{
    return (sono_point){sin(t->steer_rad) * cos(t->elevation_rad), sin(t->elevation_rad),
                        cos(t->steer_rad) * cos(t->elevation_rad)};
}

static void aim(sono_transmit *t, sono_point direction)
{
    t->steer_rad = atan2(direction.x, direction.z);
    t->elevation_rad = asin(direction.y);
}

sono_sender sono_transmit_sender(const sono_transmit *t, const sono_probe *probe)
{
    sono_sender s = {.box = sono_box_empty()};
    for (size_t e = 0; e < probe->n_elements; e++) {
        if (!sono_transmit_uses(t, e))
            continue;
        s.centre_m = sono_step(s.centre_m, 1 / (double)++s.n_elements,
                               sono_step(probe->positions_m[e], -1, s.centre_m));
        s.normal = sono_step(s.normal, 1, probe->normals[e]);
        sono_box_add(&s.box, probe->positions_m[e]);
    }
    s.normal = sono_unit_vector(s.normal);
    return s;
}

/* To p from a point source, or from the nearest point of a line source. */
static sono_point from_source(const sono_transmit *t, sono_point p)
{
    return sono_across_strip(&t->strip, sono_step(p, -1, t->source_m));
}

double sono_front_travel_m(const sono_transmit *t, sono_point element_m)
{
    if (t->front == SONO_LEG_PLANE)
        return sono_dot(sono_transmit_direction(t), element_m);
    return (t->front == SONO_LEG_FOCUSED ? -1 : 1) * sono_length(from_source(t, element_m));
}

sono_point sono_front_ray(const sono_transmit *t, sono_point element_m)
{
    if (t->front == SONO_LEG_PLANE)
        return sono_transmit_direction(t);
    const double sign = t->front == SONO_LEG_FOCUSED ? -1 : 1;
    return sono_unit_vector(sono_step((sono_point){0, 0, 0}, sign, from_source(t, element_m)));
}

/* The longest of the strips that send, if they are parallel; otherwise all zero. */
static sono_segment find_common_strip(const sono_transmit *t, const sono_probe *probe)
{
    sono_segment common = {0};
    for (size_t e = 0; e < probe->n_elements && probe->has_strips; e++) {
        const sono_segment *strip = &probe->strips[e];
        if (!sono_transmit_uses(t, e))
            continue;
        if (common.half_length_m > 0 && !sono_strips_are_parallel(&common, strip))
            return (sono_segment){0};
        common = strip->half_length_m > common.half_length_m ? *strip : common;
    }
    return common;
}

/* Moves a line source along itself, until its middle is level with that of its strips. */
static void centre_line(sono_transmit *t, const sono_sender *sender)
{
    double off_m = sono_dot(sono_step(sender->centre_m, -1, t->source_m), t->strip.along);
    t->source_m = sono_step(t->source_m, off_m, t->strip.along);
}

static double depth_m(const sono_sender *sender, sono_point p)
{
    return sono_dot(sono_step(p, -1, sender->centre_m), sender->normal);
}

/* A fit varies two or three parameters of a front. The last one is fixed if the elements lie in a
 * row, which tells nothing about elevation. Parallel strips count as a row, seen from their end. */
enum { MOST_UNKNOWNS = 3 };

typedef struct {
    const sono_acquisition *a;
    sono_sender sender;
    size_t n_unknowns;
    sono_point axes[3]; /* the directions in which a step moves a source */
} fitting;

/* Turns a plane wave, or moves a source, along one of the unknowns. */
static void move_front(sono_transmit *t, const fitting *f, size_t unknown, double by)
{
    if (t->front != SONO_LEG_PLANE)
        t->source_m = sono_step(t->source_m, by, f->axes[unknown]);
    else if (t->strip.half_length_m > 0)
        aim(t, sono_unit_vector(sono_step(sono_transmit_direction(t), by, f->axes[0])));
    else
        *(unknown ? &t->elevation_rad : &t->steer_rad) += by;
}

static double misfit_m(const fitting *f, const sono_transmit *t, size_t e)
{
    return (t->delays_s[e] - t->passage_s) * sono_transmit_speed(t, f->a) -
           sono_front_travel_m(t, f->a->probe.positions_m[e]);
}

/* Sets the passage_s that fits best, and returns the sum of the squared residuals. */
static double centre_and_score(const fitting *f, sono_transmit *t)
{
    double mean_m = 0, score = 0;
    for (size_t e = 0; e < f->a->probe.n_elements; e++)
        mean_m += sono_transmit_uses(t, e) ? misfit_m(f, t, e) / (double)f->sender.n_elements : 0;
    t->passage_s += mean_m / sono_transmit_speed(t, f->a);
    for (size_t e = 0; e < f->a->probe.n_elements; e++)
        score += sono_transmit_uses(t, e) ? pow(misfit_m(f, t, e), 2) : 0;
    return score;
}

/* Gauss-Jordan on n rows with their right-hand side in column n; the matrix is positive definite.
 */
static void solve(double m[MOST_UNKNOWNS][MOST_UNKNOWNS + 1], size_t n)
{
    for (size_t i = 0; i < n; i++)
        for (size_t row = 0; row < n; row++) {
            double factor = m[row][i] / m[i][i];
            for (size_t column = 0; row != i && column <= n; column++)
                m[row][column] -= factor * m[i][column];
        }
    for (size_t i = 0; i < n; i++)
        m[i][n] /= m[i][i];
}

/* One Levenberg-Marquardt step from t. */
static sono_transmit step_from(const fitting *f, const sono_transmit *t, double damping)
{
    const double nudge = 1e-7;
    size_t n = f->n_unknowns;
    sono_transmit nudged[MOST_UNKNOWNS], next = *t;
    for (size_t i = 0; i < n; i++) {
        nudged[i] = *t;
        move_front(&nudged[i], f, i, nudge);
        centre_and_score(f, &nudged[i]);
    }
    double normal[MOST_UNKNOWNS][MOST_UNKNOWNS + 1] = {0};
    for (size_t e = 0; e < f->a->probe.n_elements; e++) {
        if (!sono_transmit_uses(t, e))
            continue;
        double row[MOST_UNKNOWNS + 1];
        row[n] = misfit_m(f, t, e);
        for (size_t i = 0; i < n; i++)
            row[i] = (row[n] - misfit_m(f, &nudged[i], e)) / nudge;
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j <= n; j++)
                normal[i][j] += row[i] * row[j];
    }
    for (size_t i = 0; i < n; i++)
        normal[i][i] = normal[i][i] * (1 + damping) + 1e-30;
    solve(normal, n);
    for (size_t i = 0; i < n; i++)
        move_front(&next, f, i, normal[i][n]);
    return next;
}

/* Refines t, and gives its largest misfit. */
static double refine(const fitting *f, sono_transmit *t)
{
    enum { MOST_STEPS = 100 };
    double score = centre_and_score(f, t), damping = 1e-3, worst_m = 0;
    for (int i = 0; i < MOST_STEPS && damping < 1e6; i++) {
        sono_transmit next = step_from(f, t, damping);
        double next_score = centre_and_score(f, &next), gain = score - next_score;
        damping *= gain > 0 ? 0.1 : 30;
        if (!(gain > 0))
            continue;
        *t = next;
        score = next_score;
        if (gain < 1e-9 * score)
            break;
    }
    for (size_t e = 0; e < f->a->probe.n_elements; e++)
        worst_m = sono_transmit_uses(t, e) ? fmax(worst_m, fabs(misfit_m(f, t, e))) : worst_m;
    return worst_m;
}

/* Delays alone cannot tell a wave from its mirror image in the probe. */
static bool goes_forward(const fitting *f, const sono_transmit *t)
{
    if (t->front == SONO_LEG_PLANE)
        return fabs(t->steer_rad) < 1.57 && fabs(t->elevation_rad) < 1.57;
    double depth = depth_m(&f->sender, t->source_m);
    return t->front == SONO_LEG_FOCUSED ? depth > 0 : depth <= 0;
}

static bool try_front(const fitting *f, sono_transmit *t, sono_transmit guess)
{
    double worst_m = refine(f, &guess);
    if (!goes_forward(f, &guess) && guess.front != SONO_LEG_PLANE) {
        guess.source_m =
            sono_step(guess.source_m, -2 * depth_m(&f->sender, guess.source_m), f->sender.normal);
        worst_m = refine(f, &guess);
    }
    bool fits = worst_m <= sono_acquisition_wavelength_m(f->a) / 20 && goes_forward(f, &guess);
    if (fits)
        *t = guess;
    return fits;
}

static void fit_front(sono_transmit *t, const sono_acquisition *a)
{
    fitting f = {a, sono_transmit_sender(t, &a->probe), 0, {{1, 0, 0}, {0, 0, 1}, {0, 1, 0}}};
    sono_point size_m = sono_box_size(&f.sender.box);
    bool is_line = t->strip.half_length_m > 0;
    sono_transmit guess = *t;
    t->front = SONO_LEG_FIRST_ARRIVAL;
    /* Strips that cross make a wave each way. */
    if (f.sender.n_elements < 2 || (a->probe.has_strips && !is_line))
        return;

    if (is_line) {
        f.axes[1] = sono_unit_vector(sono_across_strip(&t->strip, f.sender.normal));
        f.axes[0] = sono_cross(t->strip.along, f.axes[1]);
        aim(&guess, f.axes[1]);
    }
    f.n_unknowns = 1 + (!is_line && sono_probe_spreads(&a->probe, size_m.y));
    guess.front = SONO_LEG_PLANE;
    if (try_front(&f, t, guess))
        return;
    /* In aperture widths: in front of the probe a focus, behind it a source. */
    static const double depths[] = {1, -1, 0.2, -0.2, 5, -5};
    f.n_unknowns++;
    for (size_t i = 0; i < SONO_COUNT(depths); i++) {
        guess.front = depths[i] > 0 ? SONO_LEG_FOCUSED : SONO_LEG_DIVERGING;
        guess.source_m =
            sono_step(f.sender.centre_m, depths[i] * sono_length(size_m), f.sender.normal);
        if (try_front(&f, t, guess))
            return;
    }
}

/* Fills a row with an element's x and y in the aperture, the square of its distance from the
 * centre, and how far its wavelet lags an unsteered plane wave. */
static void describe_firing(double row[MOST_UNKNOWNS + 1], const sono_transmit *t,
                            const sono_probe *probe, size_t e, const sono_sender *sender,
                            double speed_m_per_s)
{
    double ahead_m = depth_m(sender, probe->positions_m[e]);
    sono_point p =
        sono_step(sono_step(probe->positions_m[e], -1, sender->centre_m), -ahead_m, sender->normal);
    row[0] = p.x;
    row[1] = p.y;
    row[2] = sono_dot(p, p);
    row[3] = (t->delays_s[e] + probe->delay_s[e]) * speed_m_per_s - ahead_m;
}

/* A plane and a paraboloid are fitted to the delays by least squares. They converge if the
 * paraboloid is concave, and explains most of what the plane leaves. */
double sono_delays_convergence(const sono_transmit *t, const sono_acquisition *a,
                               double speed_m_per_s)
{
    enum { N = MOST_UNKNOWNS, LEAST_ELEMENTS = 8 };
    const double least_share = 0.75, least_sag_periods = 0.25, widest_sine = 0.9;
    if (t->front != SONO_LEG_FIRST_ARRIVAL || (a->probe.has_strips && t->strip.half_length_m == 0))
        return 0;
    const sono_sender sender = sono_transmit_sender(t, &a->probe);
    if (sender.n_elements < LEAST_ELEMENTS)
        return 0;
    double row[N + 1], mean[N + 1] = {0}, products[N + 1][N + 1] = {0}, widest_m2 = 0;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        if (!sono_transmit_uses(t, e))
            continue;
        describe_firing(row, t, &a->probe, e, &sender, speed_m_per_s);
        widest_m2 = fmax(widest_m2, row[2]);
        for (int i = 0; i <= N; i++) {
            mean[i] += row[i] / (double)sender.n_elements;
            for (int j = 0; j <= N; j++)
                products[i][j] += row[i] * row[j] / (double)sender.n_elements;
        }
    }
    for (int i = 0; i <= N; i++)
        for (int j = 0; j <= N; j++)
            products[i][j] -= mean[i] * mean[j];
    /* This takes out of the last two rows what x and y explain. A row of elements has no y. */
    for (int k = 0; k < 2; k++)
        for (int i = k + 1; i <= N && products[k][k] > 1e-9 * widest_m2; i++)
            for (int j = k + 1; j <= N; j++)
                products[i][j] -= products[i][k] * products[k][j] / products[k][k];
    double bend_per_m = -products[2][3] / products[2][2];
    double period_m = speed_m_per_s / a->sound_speed_m_per_s * sono_acquisition_wavelength_m(a);
    bool converges = bend_per_m * widest_m2 > least_sag_periods * period_m &&
                     -bend_per_m * products[2][3] > least_share * products[3][3];
    return converges ? fmin(2 * bend_per_m * sqrt(widest_m2), widest_sine) : 0;
}

static double first_firing_s(const sono_transmit *t, const sono_acquisition *a)
{
    double first_s = INFINITY;
    for (size_t e = 0; e < a->probe.n_elements; e++)
        if (sono_transmit_uses(t, e))
            first_s =
                fmin(first_s, a->wave == SONO_WAVE_DELAYS
                                  ? t->delays_s[e]
                                  : t->passage_s + sono_front_travel_m(t, a->probe.positions_m[e]) /
                                                       sono_transmit_speed(t, a));
    return first_s;
}

void sono_front_settle(sono_transmit *t, const sono_acquisition *a, bool from_first_firing)
{
    /* In pulse-echo, an element's own leg is the whole flight. */
    if (a->wave == SONO_WAVE_NONE || a->wave == SONO_WAVE_PULSE_ECHO) {
        t->front = SONO_LEG_FLASH;
        return;
    }
    if (a->wave == SONO_WAVE_SINGLE_ELEMENT) {
        t->front = SONO_LEG_ELEMENT;
        t->source_m = a->probe.positions_m[t->element];
        return;
    }
    t->strip = find_common_strip(t, &a->probe);
    if (a->wave == SONO_WAVE_PLANE)
        t->front = SONO_LEG_PLANE;
    if (a->wave == SONO_WAVE_DELAYS)
        fit_front(t, a);
    if (a->wave == SONO_WAVE_POINT) {
        sono_sender sender = sono_transmit_sender(t, &a->probe);
        bool focused = depth_m(&sender, t->source_m) > 1e-9;
        t->front = focused ? SONO_LEG_FOCUSED : SONO_LEG_DIVERGING;
        centre_line(t, &sender);
        t->passage_s = -sono_front_travel_m(t, (sono_point){0, 0, 0}) / sono_transmit_speed(t, a);
    }
    if (from_first_firing)
        t->passage_s -= first_firing_s(t, a);
}
