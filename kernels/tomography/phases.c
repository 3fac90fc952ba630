#include "kernels/tomography/phases.h"

#include <stdlib.h>
#include <string.h>

/* A patch has about this many independent samples. */
static const double n_samples = 12;

/* Neighbouring phases share their traces, so each tells less than its own variance says. */
static const double independence = 0.25;

/* No model is better than this, however clean the echoes. */
static const double least_error_rad = 0.04;

/* Of the squared correlation: noise alone gives about 0.1. */
static const double least_coherence = 0.35;

/* The geometric over the arithmetic mean of a patch's images' powers. Speckle scatters every way
 * and gives about 0.9. A wall, or the side lobe of something else, shows in a few directions only.
 */
static const double least_evenness = 0.35;

/* A patch that is this much weaker than another at about its depth, or than the strongest of all,
 * holds their side lobes. */
static const double least_power_nearby = 3e-3, least_power = 1e-7;
enum { NEARBY_ROWS = 3 };

typedef struct {
    int bundles[4];
    double slopes[4]; /* the phase's, by the length of each bundle, in radians per metre */
    double stretch;   /* the first image's cosine of its half angle over the mean of both, less 1 */
    double phase_rad, spot_rad, coherence;
} phase;

enum { MOST_PHASES = SONO_N_BINS * SONO_N_BINS };

/* What one patch adds, in terms of its bundles. */
typedef struct {
    double matrix[SONO_N_BUNDLES][SONO_N_BUNDLES], gradient[SONO_N_BUNDLES];
    double power, weight, misfit;
    size_t n_phases;
} patch_sums;

typedef struct {
    const sono_phase_problem *problem;
    patch_sums *patches;
    sono_normal_equations *out;
    double *rows; /* [worker][n] */
    size_t n_shares;
} job;

static const float *image_of(const float *images, int transmit, int receive)
{
    return images +
           2 * (size_t)((transmit * SONO_N_BINS + receive - SONO_N_BINS) * SONO_PATCH_PIXELS);
}

/* Returns the mean power. */
static double correlate(phase *p, const float *images, const sono_bundle *b)
{
    const float *one = image_of(images, p->bundles[0], p->bundles[1]);
    const float *other = image_of(images, p->bundles[2], p->bundles[3]);
    double re = 0, im = 0, power = 0, other_power = 0;
    for (size_t i = 0; i < 2 * (size_t)SONO_PATCH_PIXELS; i += 2) {
        const double a = one[i], ja = one[i + 1], c = other[i], jc = other[i + 1];
        re += c * a + jc * ja;
        im += jc * a - c * ja;
        power += a * a + ja * ja;
        other_power += c * c + jc * jc;
    }
    p->phase_rad = atan2(im, re);
    p->coherence = power * other_power > 0 ? (re * re + im * im) / (power * other_power) : 0;
    return power / pow(b[p->bundles[0]].weight * b[p->bundles[1]].weight, 2);
}

/* Only the pairs of legs that share a bisector correlate. Where the two bins' steps differ, the
 * narrower bin decides how far apart those pairs are. They also see the same speckle at frequencies
 * that differ as the cosines of their half angles do, which adds a term in the whole path. */
static void find_slopes(phase *p, const sono_bundle *b, double radians_per_m)
{
    const sono_bundle *sent[2] = {&b[p->bundles[0]], &b[p->bundles[2]]};
    const sono_bundle *heard[2] = {&b[p->bundles[1]], &b[p->bundles[3]]};
    const double sent_step = sent[1]->mean - sent[0]->mean,
                 heard_step = heard[0]->mean - heard[1]->mean;
    const double sent_spread = sent[0]->variance + sent[1]->variance + 1e-3;
    const double heard_spread = heard[0]->variance + heard[1]->variance + 1e-3;
    const double step =
        (sent_step * heard_spread + heard_step * sent_spread) / (sent_spread + heard_spread);
    const double half_rad =
        SONO_BIN_RAD / 4 * (sent[0]->mean + sent[1]->mean - heard[0]->mean - heard[1]->mean);
    p->stretch = tan(half_rad) * step * SONO_BIN_RAD / 2;
    const double scales[4] = {step / sent_step, step / heard_step, -step / sent_step,
                              -step / heard_step};
    for (int i = 0; i < 4; i++)
        p->slopes[i] = radians_per_m * (scales[i] - p->stretch);
}

/* A narrow bin makes a wide spot, and most of its scatterers lie to either side of the pixel, where
 * a curved front comes later. That adds a phase even at the true speed. */
static double spot_phase_rad(const phase *p, const sono_bundle *b, double radians_per_m)
{
    /* The variance of a bin that elements fill. Fewer of them do not widen the spot as much. */
    const double full = 1.0 / 6;
    const sono_bundle *sent[2] = {&b[p->bundles[0]], &b[p->bundles[2]]};
    const double spread =
        full + (sent[0]->has_elements ? full : (sent[0]->variance + sent[1]->variance) / 2);
    double sum = 0;
    for (int i = 0; i < 4; i++)
        sum +=
            p->slopes[i] * b[p->bundles[i]].curvature_per_m * (1 + (i < 2 ? 2 : -2) * p->stretch);
    return sum / (4 * spread * pow(radians_per_m * SONO_BIN_RAD, 2));
}

/* Each transmit bin is paired with the next that holds other waves, and the receive bin moves as
 * far the other way. */
static size_t list_phases(phase *phases, const sono_bundle *b)
{
    const double least_step = 0.4, most_step = 3.5, least_weight = 0.3;
    size_t n = 0;
    for (int k = 0, next = 1; next < SONO_N_BINS; next++) {
        const double step = b[next].mean - b[k].mean;
        if (b[next].weight < least_weight || (b[k].weight >= least_weight && step < least_step))
            continue;
        const int shift = (int)fmax(rint(step), 1);
        for (int l = SONO_N_BINS + shift;
             l < SONO_N_BUNDLES && b[k].weight >= least_weight && step < most_step; l++)
            if (b[l].weight >= least_weight && b[l - shift].weight >= least_weight &&
                fabs(b[l].mean - b[l - shift].mean - step) < 0.6 &&
                b[l].mean - b[l - shift].mean > least_step)
                phases[n++] = (phase){.bundles = {k, l, next, l - shift}};
        k = next;
    }
    return n;
}

static void add_phase(patch_sums *sums, const phase *p, const sono_bundle *b, double doubt)
{
    double uniform_rad = 0; /* by a share of the slowness, everywhere */
    for (int i = 0; i < 4; i++)
        uniform_rad += p->slopes[i] * b[p->bundles[i]].length_m;
    const double doubt_rad = doubt * uniform_rad, most_doubt_rad = 1.5;
    if (fabs(doubt_rad) > most_doubt_rad || p->coherence < least_coherence)
        return;
    const double variance =
        (1 - p->coherence) / (2 * n_samples * p->coherence) + least_error_rad * least_error_rad;
    /* Cauchy's weight, at 2.4 standard deviations. */
    const double squared = p->phase_rad * p->phase_rad;
    const double outlier =
        squared / (5.7 * (variance + doubt_rad * doubt_rad + 100 * doubt * doubt));
    /* The spot's phase is known only roughly, and its error does not average out. It is large near
     * the probe. */
    const double most_spot_share = 0.005;
    const double spot = p->spot_rad / (most_spot_share * fabs(uniform_rad) + 1e-4);
    const double weight = independence / (variance * (1 + outlier) * (1 + spot * spot));
    for (int i = 0; i < 4; i++) {
        sums->gradient[p->bundles[i]] += weight * p->slopes[i] * p->phase_rad;
        for (int k = 0; k < 4; k++)
            sums->matrix[p->bundles[i]][p->bundles[k]] += weight * p->slopes[i] * p->slopes[k];
    }
    sums->weight += weight;
    sums->misfit += weight * squared;
    sums->n_phases++;
}

static void measure_patch(void *context, size_t patch, size_t worker)
{
    const job *j = context;
    const sono_bundle *bundles = j->problem->paths->bundles[patch];
    patch_sums *sums = &j->patches[patch];
    phase phases[MOST_PHASES];
    const size_t n = list_phases(phases, bundles);
    double coherence = 0, power = 0, log_power = 0, n_heard = 0;
    (void)worker;
    for (phase *p = phases; p < phases + n; p++) {
        const double its_power =
            correlate(p, j->problem->images + patch * SONO_PATCH_FLOATS, bundles);
        find_slopes(p, bundles, j->problem->radians_per_m);
        p->spot_rad = spot_phase_rad(p, bundles, j->problem->radians_per_m);
        p->phase_rad -= p->spot_rad;
        /* A pair and its own reverse hold the same traces, so even noise is coherent in them. */
        if (p->coherence == 0 ||
            fabs(bundles[p->bundles[0]].mean - bundles[p->bundles[3]].mean) < 0.25)
            continue;
        coherence += p->coherence;
        power += its_power;
        log_power += log(its_power);
        n_heard++;
    }
    if (n_heard == 0)
        return;
    sums->power = power / n_heard;
    if (coherence < least_coherence * n_heard ||
        exp(log_power / n_heard) < least_evenness * sums->power)
        return;
    for (phase *p = phases; p < phases + n; p++)
        add_phase(sums, p, bundles, j->problem->doubt);
}

static void drop_side_lobes(patch_sums *patches, size_t n_patches, size_t n_across)
{
    for (size_t patch = 0; patch < n_patches; patch++)
        for (size_t other = 0; other < n_patches && patches[patch].n_phases; other++) {
            const bool is_nearby =
                labs((long)(other / n_across) - (long)(patch / n_across)) <= NEARBY_ROWS;
            if (patches[patch].power <
                patches[other].power * (is_nearby ? least_power_nearby : least_power))
                patches[patch].n_phases = 0;
        }
}

/* A share is every n_shares-th row of the matrix, so no two threads write the same value. */
static void spread_share(void *context, size_t share, size_t worker)
{
    const job *j = context;
    const size_t n = j->out->n;
    double *row = j->rows + worker * n;
    for (size_t patch = 0; patch < j->problem->paths->n_patches; patch++) {
        const sono_bundle *bundles = j->problem->paths->bundles[patch];
        const patch_sums *sums = &j->patches[patch];
        for (size_t a = 0; a < SONO_N_BUNDLES && sums->n_phases; a++) {
            if (sums->matrix[a][a] == 0)
                continue;
            memset(row, 0, n * sizeof *row);
            for (size_t b = 0; b < SONO_N_BUNDLES; b++)
                for (size_t i = 0; sums->matrix[a][b] != 0 && i < bundles[b].n_nodes; i++)
                    row[bundles[b].nodes[i]] += sums->matrix[a][b] * bundles[b].lengths_m[i];
            for (size_t i = 0; i < bundles[a].n_nodes; i++) {
                const size_t node = bundles[a].nodes[i];
                const double length_m = bundles[a].lengths_m[i];
                if (node % j->n_shares != share)
                    continue;
                j->out->gradient[node] += length_m * sums->gradient[a];
                double *to = j->out->matrix + node * n;
                for (size_t k = 0; k <= node; k++)
                    to[k] += length_m * row[k];
            }
        }
    }
}

void sono_normal_equations_clear(sono_normal_equations *e)
{
    *e = (sono_normal_equations){.n = e->n, .matrix = e->matrix, .gradient = e->gradient};
    memset(e->matrix, 0, e->n * e->n * sizeof *e->matrix);
    memset(e->gradient, 0, e->n * sizeof *e->gradient);
}

static void gather(job *j, sono_threads *threads)
{
    sono_normal_equations *e = j->out;
    const size_t n_patches = j->problem->paths->n_patches;
    sono_threads_for(threads, n_patches, measure_patch, j);
    drop_side_lobes(j->patches, n_patches, j->problem->n_across);
    sono_normal_equations_clear(e);
    sono_threads_for(threads, j->n_shares, spread_share, j);
    for (size_t i = 0; i < e->n; i++)
        for (size_t k = 0; k < i; k++)
            e->matrix[k * e->n + i] = e->matrix[i * e->n + k];
    for (const patch_sums *sums = j->patches; sums < j->patches + n_patches; sums++) {
        e->n_phases += sums->n_phases;
        e->n_patches += sums->n_phases > 0;
        e->weight += sums->n_phases ? sums->weight : 0;
        e->misfit += sums->n_phases ? sums->misfit : 0;
    }
}

sono_status sono_phases_gather(sono_normal_equations *out, const sono_phase_problem *problem,
                               sono_threads *threads, sono_error *err)
{
    const size_t n_threads = sono_threads_count(threads);
    job j = {problem, calloc(problem->paths->n_patches, sizeof(patch_sums)), out,
             calloc(n_threads * out->n, sizeof(double)), SONO_MIN(n_threads, 8)};
    const bool has_memory = j.patches && j.rows;
    if (has_memory)
        gather(&j, threads);
    free(j.patches);
    free(j.rows);
    return has_memory ? SONO_OK : sono_fail_memory(err);
}
