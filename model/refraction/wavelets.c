#include "model/refraction/wavelets.h"

#include <stdlib.h>

#include "base/free_bytes.h"
#include "model/refraction/medium.h"
#include "model/transmits/transmits.h"

static bool sends(const sono_transmit *t, size_t element)
{
    return t->front == SONO_LEG_ELEMENT ? element == t->element : sono_transmit_uses(t, element);
}

/* Before the leg's offset, which has the rest. */
static double firing_s(const sono_transmit *t, const sono_acquisition *a, size_t e)
{
    if (t->front == SONO_LEG_ELEMENT)
        return 0;
    return t->front == SONO_LEG_FIRST_ARRIVAL
               ? t->delays_s[e] + a->probe.delay_s[e]
               : sono_front_travel_m(t, a->probe.positions_m[e]) / sono_transmit_speed(t, a);
}

typedef struct {
    double line, along_m;
    int wavelet;
} sorted_element;

static int by_position(const void *a, const void *b)
{
    const sorted_element *p = a, *q = b;
    return p->line != q->line ? (p->line > q->line) - (p->line < q->line)
                              : (p->along_m > q->along_m) - (p->along_m < q->along_m);
}

/* Joins neighbours in the probe's rows and columns. Beside a source that lies on its face the
 * delays have a corner, which no parabola fits. */
static sono_status link_neighbours(sono_wavelet *w, int n, const sono_transmit *t,
                                   const sono_probe *probe, sono_error *err)
{
    const double tolerance_m = 0.01 * probe->pitch_m;
    sorted_element *sorted = calloc((size_t)n + 1, sizeof *sorted);
    if (!sorted)
        return sono_fail_memory(err);
    for (int axis = 0; axis < 2 && tolerance_m > 0; axis++) {
        size_t n_sorted = 0;
        for (int i = 0; i < n; i++) {
            sono_point p = probe->positions_m[w[i].element];
            if (t->front != SONO_LEG_DIVERGING ||
                sono_distance(p, t->source_m) > 2 * probe->pitch_m)
                sorted[n_sorted++] =
                    (sorted_element){rint((axis ? p.x : p.y) / tolerance_m), axis ? p.y : p.x, i};
        }
        qsort(sorted, n_sorted, sizeof *sorted, by_position);
        for (const sorted_element *s = sorted; s + 1 < sorted + n_sorted; s++)
            if (s[0].line == s[1].line && s[1].along_m - s[0].along_m > tolerance_m) {
                w[s[0].wavelet].beside[axis][1] = s[1].wavelet;
                w[s[1].wavelet].beside[axis][0] = s[0].wavelet;
            }
    }
    free(sorted);
    return SONO_OK;
}

/* Without neighbours there is no telling on which side of the focus a pixel lies. */
static sono_status check_linked(const sono_wavelet *w, int n, sono_error *err)
{
    int n_alone = 0;
    for (int i = 0; i < n; i++)
        n_alone += SONO_MAX(w[i].beside[0][0], w[i].beside[0][1]) < 0 &&
                   SONO_MAX(w[i].beside[1][0], w[i].beside[1][1]) < 0;
    if (n > 2 && 2 * n_alone > n)
        return sono_refuse(
            err, "layers",
            "a focused wave is followed through layers, or from delays that fit no "
            "point, only if its elements lie in rows or columns; beamform.tables takes any wave");
    return SONO_OK;
}

static int count_entered(const sono_layers *layers, const sono_leg *leg, const sono_transmit *t,
                         const sono_probe *probe)
{
    const sono_point slowness =
        sono_step((sono_point){0, 0, 0}, leg->slowness_s_per_m, leg->direction);
    int most = leg->kind == SONO_LEG_PLANE && !layers->has_auto ? 0 : layers->count;
    for (size_t e = 0; e < probe->n_elements && most < layers->count; e++) {
        int n = sends(t, e) ? sono_layers_entered(layers, probe->positions_m[e], probe->normals[e],
                                                  slowness)
                            : 0;
        most = SONO_MAX(most, n);
    }
    return most;
}

sono_leg sono_wavefront_leg(sono_leg *leg, const sono_legs *legs, const sono_transmit *t,
                            const sono_acquisition *a, double speed_m_per_s)
{
    double sine = sono_delays_convergence(t, a, speed_m_per_s);
    if (sine == 0)
        return *leg;
    leg->edge_m = legs->edge_m;
    sono_sender sender = sono_transmit_sender(t, &a->probe);
    sono_leg beam = *leg;
    beam.kind = SONO_LEG_FOCUSED;
    beam.slowness_s_per_m = 1 / speed_m_per_s;
    beam.cos_half_angle = sqrt(1 - sine * sine);
    beam.waist_m = sono_beam_waist_m(a, &sender.box, sine);
    return beam;
}

sono_status sono_wavefront_add(sono_refraction *r, const sono_leg *leg, const sono_transmit *t,
                               const sono_acquisition *a, sono_error *err)
{
    const sono_layers *layers = &r->medium.layers;
    const sono_probe *probe = &a->probe;
    sono_wavefront *v = &r->wavefronts[r->n_wavefronts++];
    *v = (sono_wavefront){.leg = *leg,
                          .first_wavelet = r->n_wavelets,
                          .n_layers_entered = count_entered(layers, leg, t, probe),
                          .is_level_plane = leg->kind == SONO_LEG_PLANE && !layers->has_auto &&
                                            sono_box_size(&probe->box).z <= SONO_ON_INTERFACE_M,
                          .probe_z_m = probe->box.low_m.z,
                          .reach_m = fmax(leg->edge_m, 4 * probe->pitch_m)};
    if (v->is_level_plane && layers->n_level + 1 == layers->count)
        return SONO_OK;
    SONO_TRY(sono_host_check_free_bytes(r->n_wavelets + probe->n_elements, sizeof(sono_wavelet),
                                        "layers", "firings", err));
    sono_wavelet *w = realloc(r->wavelets, (r->n_wavelets + probe->n_elements) * sizeof *w);
    if (!w)
        return sono_fail_memory(err);
    r->wavelets = w;
    w += r->n_wavelets;
    for (size_t e = 0; e < probe->n_elements; e++)
        if (sends(t, e))
            w[v->n_wavelets++] = (sono_wavelet){
                .element = (int)e, .beside = {{-1, -1}, {-1, -1}}, .delay_s = firing_s(t, a, e)};
    r->n_wavelets += (size_t)v->n_wavelets;
    if (leg->kind != SONO_LEG_ELEMENT && leg->kind != SONO_LEG_FIRST_ARRIVAL)
        SONO_TRY(link_neighbours(w, v->n_wavelets, t, probe, err));
    return leg->kind == SONO_LEG_FOCUSED ? check_linked(w, v->n_wavelets, err) : SONO_OK;
}
