#include "pipeline/node/cadence.h"

#include <string.h>

#include "base/list.h"

static const double pause_spacings = 1.5;

/* A stated rate is often rounded. This much of an error in it is let through. */
static const double rate_tolerance = 0.02;

/* Fewer steps than this cannot tell a slower rate from a pause. */
enum { TELLING_STEPS = 3 };

static double find_spacing_s(const sono_cadence *c)
{
    if (c->settled_s > 0)
        return c->settled_s;
    bool is_disproved = c->contradicts && c->n_steps >= TELLING_STEPS;
    if (c->stated_s > 0 && !is_disproved)
        return c->stated_s;
    /* One or two steps may have been short by jitter. */
    return c->measured_s * (c->n_steps < TELLING_STEPS ? pause_spacings : 1);
}

static bool are_scanners(sono_stamp before, sono_stamp after)
{
    return before.clock == SONO_CLOCK_SCANNER && after.clock == SONO_CLOCK_SCANNER;
}

bool sono_cadence_has_pause(const sono_cadence *c, sono_stamp before, sono_stamp after)
{
    if (!are_scanners(before, after))
        return false;
    double spacing_s = find_spacing_s(c), gap_s = after.timestamp_s - before.timestamp_s;
    double n_lost = (double)(after.sequence - before.sequence - 1);
    /* The slack keeps a gap that is 1.5 spacings on paper from being more after rounding. */
    double most_s = spacing_s * (pause_spacings + 1e-6 + n_lost * (1 + rate_tolerance));
    return gap_s < 0 || (spacing_s > 0 && gap_s > most_s);
}

typedef struct {
    double n, mean_s, deviation_s;
} cluster;

/* The steps that differ from centre_s by less than half of it. */
static cluster find_cluster(const double *steps_s, size_t n, double centre_s)
{
    double count = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < n; i++) {
        double off_s = steps_s[i] - centre_s;
        if (fabs(off_s) <= (pause_spacings - 1) * centre_s) {
            count++;
            sum += off_s;
            squares += off_s * off_s;
        }
    }
    if (count == 0)
        return (cluster){0, centre_s, 0};
    double mean = sum / count;
    return (cluster){count, centre_s + mean, sqrt(fmax(squares / count - mean * mean, 0))};
}

static void measure(sono_cadence *c)
{
    size_t n = SONO_MIN(c->n_steps, (uint64_t)SONO_CADENCE_STEPS);
    double steps_s[SONO_CADENCE_STEPS];
    memcpy(steps_s, c->steps_s, n * sizeof *steps_s);
    sono_sort_doubles(steps_s, n);
    /* Every other step may be a pause, so the search starts well under the median. */
    c->measured_s = steps_s[n / 4];
    for (int i = 0; i < 3; i++)
        c->measured_s = find_cluster(steps_s, n, c->measured_s).mean_s;
    if (!(c->stated_s > 0))
        return;
    /* Jitter of a quarter of a spacing at each end of the steps, or three standard errors. */
    cluster near = find_cluster(steps_s, n, c->stated_s);
    c->contradicts = 3 * near.n < (double)n || fabs(near.mean_s - c->stated_s) >
                                                   c->stated_s * (rate_tolerance + 0.5 / near.n) +
                                                       3 * near.deviation_s / sqrt(near.n);
}

bool sono_cadence_follow(sono_cadence *c, sono_stamp stamp, bool follows)
{
    enum { STEPS_APART = 16 }; /* between measurements, once there are enough steps */
    sono_stamp before = c->last;
    c->last = stamp;
    if (!follows || !are_scanners(before, stamp))
        return false;
    bool is_pause = sono_cadence_has_pause(c, before, stamp);
    double step_s = stamp.timestamp_s - before.timestamp_s;
    if (stamp.sequence != before.sequence + 1 || !(step_s > 0 && isfinite(step_s)))
        return is_pause;
    /* With no spacing to go by, only the second step shows that the first was a pause. */
    is_pause |= c->n_steps == 1 && c->settled_s == 0 && c->stated_s == 0 &&
                c->steps_s[0] > 2 * pause_spacings * step_s;
    c->steps_s[c->n_steps++ % SONO_CADENCE_STEPS] = step_s;
    if (c->n_steps <= SONO_CADENCE_STEPS || c->n_steps % STEPS_APART == 0)
        measure(c);
    return is_pause;
}
