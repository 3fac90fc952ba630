/* The wave that a transmit makes: given, or fitted to its firing delays. */
#include "model/transmits.h"

sono_point sono_transmit_direction(const sono_transmit *t)
{
    return (sono_point){sin(t->steer_rad) * cos(t->elevation_rad), sin(t->elevation_rad),
                        cos(t->steer_rad) * cos(t->elevation_rad)};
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

double sono_front_travel_m(const sono_transmit *t, sono_point element_m)
{
    if (t->front == SONO_LEG_PLANE)
        return sono_dot(sono_transmit_direction(t), element_m);
    return (t->front == SONO_LEG_FOCUSED ? -1 : 1) * sono_distance(element_m, t->source_m);
}

static double depth_m(const sono_sender *sender, sono_point p)
{
    return sono_dot(sono_step(p, -1, sender->centre_m), sender->normal);
}

/* A fit varies two or three numbers of a front. The last is held where the elements lie in a row,
 * which says nothing of elevation. */
enum { MOST_UNKNOWNS = 3 };

typedef struct {
    const sono_acquisition *a;
    sono_sender sender;
    size_t n_unknowns;
} fitting;

static double *unknown(sono_transmit *t, size_t i)
{
    double *of_plane[] = {&t->steer_rad, &t->elevation_rad, NULL};
    double *of_point[] = {&t->source_m.x, &t->source_m.z, &t->source_m.y};
    return t->front == SONO_LEG_PLANE ? of_plane[i] : of_point[i];
}

static double misfit_m(const fitting *f, const sono_transmit *t, size_t e)
{
    return (t->delays_s[e] - t->passage_s) * sono_transmit_speed(t, f->a) -
           sono_front_travel_m(t, f->a->probe.positions_m[e]);
}

/* Sets the passage that fits best, and gives the sum of the squared misfits that are left. */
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
        *unknown(&nudged[i], i) += nudge;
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
        *unknown(&next, i) += normal[i][n];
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
    fitting f = {a, sono_transmit_sender(t, &a->probe), 0};
    sono_point size_m = sono_box_size(&f.sender.box);
    bool has_elevation = sono_probe_spreads(&a->probe, size_m.y);
    sono_transmit guess = *t;
    t->front = SONO_LEG_FIRST_ARRIVAL;
    if (f.sender.n_elements < 2)
        return;

    f.n_unknowns = 1 + has_elevation;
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
    if (a->wave == SONO_WAVE_NONE) {
        t->front = SONO_LEG_FLASH;
        return;
    }
    if (a->wave == SONO_WAVE_SINGLE_ELEMENT) {
        t->front = SONO_LEG_ELEMENT;
        t->source_m = a->probe.positions_m[t->element];
        return;
    }
    if (a->wave == SONO_WAVE_PLANE)
        t->front = SONO_LEG_PLANE;
    if (a->wave == SONO_WAVE_DELAYS)
        fit_front(t, a);
    if (a->wave == SONO_WAVE_POINT) {
        sono_sender sender = sono_transmit_sender(t, &a->probe);
        bool focused = depth_m(&sender, t->source_m) > 1e-9;
        t->front = focused ? SONO_LEG_FOCUSED : SONO_LEG_DIVERGING;
        t->passage_s = (focused ? 1 : -1) * sono_length(t->source_m) / sono_transmit_speed(t, a);
    }
    if (from_first_firing)
        t->passage_s -= first_firing_s(t, a);
}
