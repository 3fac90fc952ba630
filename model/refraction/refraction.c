/* Rays are solved in float64. A path that would leave its layer by over a tenth of a wavelength,
 * as behind a groove, has weight 0. A focused wave needs elements in rows or columns, and beside
 * its beam it takes the time from the aperture's nearer edge. */
#include "model/refraction/refraction.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "model/refraction/medium.h"
#include "model/refraction/wavelets.h"
#include "model/transmits/transmits.h"

/* A source's contours are filled by the first thread that needs them. */
typedef struct {
    pthread_mutex_t lock;
    atomic_bool is_filled;
} gate;

typedef struct {
    sono_refraction plain;
    gate *gates;     /* [source] */
    uint64_t number; /* that no other has had */
} on_host;

static void fill_contours(const sono_refraction *r, size_t element)
{
    const sono_medium *m = &r->medium;
    gate *g = m->n_sources ? &((const on_host *)r)->gates[r->source_of[element]] : NULL;
    if (!g || g->is_filled)
        return;
    pthread_mutex_lock(&g->lock);
    for (int drift = 0; drift < m->n_drifts && !g->is_filled; drift++)
        sono_medium_spread(m, r->source_of[element], drift, 0, 1);
    g->is_filled = true;
    pthread_mutex_unlock(&g->lock);
}

/* The reference asks for the same ray once for each transmit, so a thread remembers its last ones.
 */
sono_term sono_refraction_solve(const sono_refraction *r, size_t element, sono_point p)
{
    static _Thread_local struct memory {
        uint64_t number;
        size_t element;
        sono_point p;
        sono_term term;
    } recent[256];
    struct memory *m = &recent[element % SONO_COUNT(recent)];
    const uint64_t number = ((const on_host *)r)->number;
    if (m->number != number || m->element != element || m->p.x != p.x || m->p.y != p.y ||
        m->p.z != p.z) {
        fill_contours(r, element);
        *m = (struct memory){number, element, p, sono_element_term(r, element, p, true)};
    }
    return m->term;
}

sono_term sono_refracted_term(const sono_leg *leg, sono_pixel p)
{
    const sono_refraction *r = leg->refraction;
    sono_term term = leg->row < r->n_elements
                         ? sono_refraction_solve(r, leg->row, p.at_m)
                         : sono_wavefront_term(r, &r->wavefronts[leg->row - r->n_elements], p);
    return (sono_term){term.time_s + leg->offset_s, term.weight * leg->gain};
}

/* As if the interfaces were level and the rays steep. */
sono_term sono_refracted_guess(const sono_leg *leg, sono_point p)
{
    const sono_layers *layers = &leg->refraction->medium.layers;
    const bool is_element = leg->kind == SONO_LEG_ELEMENT;
    double z = is_element ? leg->position_m.z : 0, down_s = 0, spread_m2_per_s = 1e-30;
    for (int k = 0; k < layers->count && (k == 0 || z < p.z); k++) {
        double end = p.z;
        if (k + 1 < layers->count)
            end = SONO_MIN(end, 0.5 * (layers->bottoms[k].least_z_m + layers->bottoms[k].most_z_m));
        down_s += fabs(end - z) * layers->slowness_s_per_m[k] + 1e-30 * (k == 0);
        spread_m2_per_s += fabs(end - z) / layers->slowness_s_per_m[k];
        z = end;
    }
    sono_term term = sono_straight_term(leg, p);
    sono_point way = sono_way_from_strip(leg->position_m, &leg->strip, p);
    double dx = way.x, dy = way.y;
    double squared =
        SONO_MIN(down_s / spread_m2_per_s, leg->slowness_s_per_m * leg->slowness_s_per_m);
    term.time_s = is_element
                      ? leg->offset_s + (leg->is_round_trip ? 2 : 1) *
                                            sqrt(down_s * down_s + (dx * dx + dy * dy) * squared)
                      : term.time_s + down_s - fabs(p.z) * leg->slowness_s_per_m;
    return term;
}

/* A single element that sends with the weights that it hears with has no row of its own. */
static bool needs_wavefront(const sono_leg *leg, const sono_legs *legs, const sono_transmit *t)
{
    return leg->kind == SONO_LEG_ELEMENT ? leg->f_number != legs->receive[t->element].f_number
                                         : leg->kind != SONO_LEG_FLASH;
}

/* In one medium, whether any transmit needs that. A wave with a speed of its own has no rays. */
static bool has_focal_laws(const sono_acquisition *a)
{
    bool any = false;
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++) {
        if (sono_transmit_speed(t, a) != a->sound_speed_m_per_s)
            return false;
        any = any || sono_delays_convergence(t, a, a->sound_speed_m_per_s) > 0;
    }
    return any;
}

static sono_status add_wavefronts(sono_refraction *r, sono_legs *legs, const sono_acquisition *a,
                                  sono_error *err)
{
    for (size_t t = 0; t < a->n_transmits; t++) {
        sono_leg *leg = &legs->transmit[t];
        leg->row = a->transmits[t].element;
        if (!needs_wavefront(leg, legs, &a->transmits[t]))
            continue;
        leg->row = r->n_elements + r->n_wavefronts;
        sono_leg own = sono_wavefront_leg(leg, legs, &a->transmits[t], a,
                                          1 / r->medium.layers.slowness_s_per_m[0]);
        SONO_TRY(sono_wavefront_add(r, &own, &a->transmits[t], a, err));
    }
    return SONO_OK;
}

static void bend(sono_leg *leg, sono_refraction *r)
{
    const sono_layers *layers = &r->medium.layers;
    if (leg->kind == SONO_LEG_FLASH)
        return;
    leg->timing = SONO_TIMING_REFRACTED;
    leg->refraction = r;
    leg->is_shaded = leg->f_number > 0 || leg->edge_m > 0 || layers->n_level + 1 < layers->count ||
                     layers->reflects ||
                     (leg->row >= r->n_elements &&
                      r->wavefronts[leg->row - r->n_elements].n_layers_entered < layers->count);
    r->is_shaded |= leg->is_shaded;
}

/* The ray from a strip leaves its nearest point only if the layers are the same all along it. */
static sono_status check_strips(const sono_layers *layers, const sono_probe *probe, sono_error *err)
{
    const double slack_rad = 1e-3;
    bool is_level = layers->n_level + 1 == layers->count;
    for (size_t e = 0; e < probe->n_elements && layers->count > 1; e++) {
        sono_point along = probe->strips[e].along;
        if (fabs(along.z) > slack_rad || (!is_level && fabs(along.x) > slack_rad))
            return sono_refuse(err, "layers",
                               "strip %zu is not parallel to every interface, so its rays cannot "
                               "be solved; beamform.tables takes any flight times",
                               e);
    }
    return SONO_OK;
}

static sono_status make_gates(on_host *h, sono_error *err)
{
    static atomic_uint_fast64_t n_made;
    h->number = ++n_made;
    h->gates = calloc((size_t)h->plain.medium.n_sources + 1, sizeof *h->gates);
    for (int i = 0; h->gates && i < h->plain.medium.n_sources; i++)
        pthread_mutex_init(&h->gates[i].lock, NULL);
    return h->gates ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_refraction_create(sono_refraction **out, sono_legs *legs,
                                   const sono_layers *layers, const sono_acquisition *a,
                                   double least_y_m, double most_y_m, sono_error *err)
{
    const size_t n = a->probe.n_elements;
    for (size_t t = 0; t < a->n_transmits && layers->has_lens && !isnan(a->lens_delay_s); t++)
        legs->transmit[t].offset_s -= a->lens_delay_s;
    const sono_layers uniform = {.count = 1, .slowness_s_per_m = {1 / a->sound_speed_m_per_s}};
    if (!layers->count)
        layers = &uniform;
    if (layers->count == 1 && layers->slowness_s_per_m[0] == uniform.slowness_s_per_m[0] &&
        !has_focal_laws(a))
        return SONO_OK;
    SONO_TRY(check_strips(layers, &a->probe, err));
    on_host *h = calloc(1, sizeof *h);
    sono_refraction *r = *out = (sono_refraction *)h;
    if (!h)
        return sono_fail_memory(err);
    *r = (sono_refraction){.elements = calloc(n, sizeof(sono_leg)),
                           .source_of = calloc(n, sizeof(int)),
                           .wavefronts = calloc(a->n_transmits + 1, sizeof(sono_wavefront)),
                           .n_elements = n};
    if (!r->elements || !r->source_of || !r->wavefronts)
        return sono_fail_memory(err);
    memcpy(r->elements, legs->receive, n * sizeof(sono_leg));
    bool is_volume =
        fmax(most_y_m - a->probe.box.low_m.y, a->probe.box.high_m.y - least_y_m) > SONO_IN_PLANE_M;
    SONO_TRY(sono_medium_create(&r->medium, r->source_of, layers, a, is_volume, err));
    SONO_TRY(make_gates(h, err));
    SONO_TRY(add_wavefronts(r, legs, a, err));
    for (size_t e = 0; e < n; e++) {
        legs->receive[e].row = e;
        bend(&legs->receive[e], r);
    }
    for (size_t t = 0; t < a->n_transmits; t++)
        bend(&legs->transmit[t], r);
    return SONO_OK;
}

void sono_refraction_destroy(sono_refraction **refraction)
{
    on_host *h = (on_host *)*refraction;
    if (!h)
        return;
    for (int i = 0; h->gates && i < h->plain.medium.n_sources; i++)
        pthread_mutex_destroy(&h->gates[i].lock);
    sono_medium_destroy(&h->plain.medium);
    free(h->plain.elements);
    free(h->plain.source_of);
    free(h->plain.wavefronts);
    free(h->plain.wavelets);
    free(h->gates);
    free(h);
    *refraction = NULL;
}

size_t sono_refraction_table_bytes(const sono_refraction *r, size_t n_pixels)
{
    return (r->n_elements + r->n_wavefronts) * n_pixels *
           (sizeof(double) + (r->is_shaded ? sizeof(float) : 0));
}

size_t sono_refraction_contour_bytes(const sono_refraction *r)
{
    return sono_medium_size(&r->medium) * (sizeof(sono_arrival) + sizeof(sono_fork));
}

void sono_refraction_use_tables(sono_refraction *r, void *memory, size_t n_pixels)
{
    r->n_pixels = n_pixels;
    r->times_s = memory;
    r->weights =
        r->is_shaded ? (float *)(r->times_s + (r->n_elements + r->n_wavefronts) * n_pixels) : NULL;
}

enum { RUN_PIXELS = 256 };

typedef struct {
    const sono_refraction *r;
    const sono_grid *grid;
    size_t n_runs;
} tabulation;

static void fill_element(void *context, size_t element, size_t worker)
{
    (void)worker;
    fill_contours(((const tabulation *)context)->r, element);
}

static void solve_run(void *context, size_t item, size_t worker)
{
    const tabulation *job = context;
    const size_t element = item / job->n_runs, first = item % job->n_runs * RUN_PIXELS;
    (void)worker;
    for (size_t i = first; i < SONO_MIN(first + RUN_PIXELS, job->r->n_pixels); i++)
        sono_refraction_store(
            job->r, element, i,
            sono_element_term(job->r, element, sono_grid_pixel(job->grid, i), true));
}

/* Every wavefront of a pixel reads the same times, so they are taken together. */
static void gather_run(void *context, size_t run, size_t worker)
{
    const tabulation *job = context;
    const sono_refraction *r = job->r;
    (void)worker;
    for (size_t i = run * RUN_PIXELS; i < SONO_MIN((run + 1) * RUN_PIXELS, r->n_pixels); i++)
        for (size_t v = 0; v < r->n_wavefronts; v++)
            sono_refraction_store(
                r, r->n_elements + v, i,
                sono_wavefront_term(r, &r->wavefronts[v], sono_pixel_of(job->grid, i)));
}

void sono_refraction_tabulate(const sono_refraction *r, const sono_grid *grid,
                              sono_threads *threads)
{
    tabulation job = {r, grid, sono_ceil_div(r->n_pixels, RUN_PIXELS)};
    if (r->medium.layers.has_auto)
        return;
    sono_threads_for(threads, r->n_elements, fill_element, &job);
    sono_threads_for(threads, r->n_elements * job.n_runs, solve_run, &job);
    sono_refraction_gather(r, grid, threads);
}

void sono_refraction_gather(const sono_refraction *r, const sono_grid *grid, sono_threads *threads)
{
    tabulation job = {r, grid, sono_ceil_div(r->n_pixels, RUN_PIXELS)};
    sono_threads_for(threads, r->n_wavefronts ? job.n_runs : 0, gather_run, &job);
}

void sono_refraction_lend(const sono_refraction *tables, bool on_device, sono_leg *legs,
                          size_t n_legs)
{
    for (sono_leg *leg = legs; leg < legs + n_legs; leg++) {
        if (leg->timing != SONO_TIMING_REFRACTED)
            continue;
        const size_t first = leg->row * tables->n_pixels;
        *(on_device ? &leg->times_s.device : &leg->times_s.host) = tables->times_s + first;
        if (leg->is_shaded)
            *(on_device ? &leg->weights.device : &leg->weights.host) = tables->weights + first;
    }
}
