#include "model/refraction/medium.h"

#include <stdlib.h>

#include "base/free_bytes.h"
#include "base/os/aligned.h"
#include "model/keys.h"

/* For each layer that is faster than all above it: drifts, at even steps of the angle in it. */
enum { DRIFTS_A_LAYER = 24 };

/* A front is the smoother the further it has come. Under an interface that is not level it has
 * kinks, on the scale of the layer that it has just crossed. */
static double cell_length_m(const sono_layers *layers, int k, const sono_box *probe, double x)
{
    const double far_m = 0.1, least_m = fmax(1e-6, (probe->high_m.x - probe->low_m.x) / 2048);
    double z = sono_interface_z(layers, k, x);
    double dx = SONO_MAX(0, SONO_MAX(probe->low_m.x - x, x - probe->high_m.x));
    double dz = SONO_MAX(0, SONO_MAX(probe->low_m.z - z, z - probe->high_m.z));
    double away_m = sqrt(dx * dx + dz * dz);
    double length_m = away_m / 32;
    if (k > layers->n_level)
        length_m =
            fmin(away_m / 64, fmax(away_m / 256, (z - sono_interface_z(layers, k - 1, x)) / 16));
    return fmax(least_m, fmin(length_m * (1 + away_m / far_m), away_m / 2));
}

static sono_status add_node(sono_medium *m, int k, sono_vertex node, sono_error *err)
{
    enum { GROWTH = 4096 };
    int *n = &m->first_node[k + 1];
    if (*n - m->first_node[k] >= 1 << (SONO_CONTOUR_LEVELS - 1))
        return sono_refuse(err, "layers",
                           "an interface is too long beside the probe; check its unit");
    if (*n % GROWTH == 0) {
        sono_vertex *nodes = realloc(m->nodes, ((size_t)*n + GROWTH) * sizeof *nodes);
        if (!nodes)
            return sono_fail_memory(err);
        m->nodes = nodes;
    }
    m->nodes[(*n)++] = node;
    return SONO_OK;
}

/* Every vertex is a node, and the level ends reach past any pixel. */
static sono_status cut_interface(sono_medium *m, int k, const sono_box *probe, sono_error *err)
{
    const sono_layers *layers = &m->layers;
    const sono_vertex *v = layers->vertices + layers->bottoms[k].first;
    const int n = layers->bottoms[k].count;
    sono_vertex at = {-2 * SONO_MAX_DISTANCE_M, v[0].z};
    m->first_node[k + 1] = m->first_node[k];
    SONO_TRY(add_node(m, k, at, err));
    for (int i = 0; i <= n;) {
        sono_vertex to = i < n ? v[i] : (sono_vertex){2 * SONO_MAX_DISTANCE_M, v[n - 1].z};
        double n_left = ceil(sono_vertex_distance(at, to) / cell_length_m(layers, k, probe, at.x));
        at = n_left > 1
                 ? (sono_vertex){at.x + (to.x - at.x) / n_left, at.z + (to.z - at.z) / n_left}
                 : to;
        i += n_left <= 1;
        SONO_TRY(add_node(m, k, at, err));
    }
    return SONO_OK;
}

static void list_drifts(sono_medium *m)
{
    double *drifts = m->drifts_s_per_m, below = 0;
    for (int k = m->layers.count - 1; k > m->layers.n_level; k--) {
        double least = sono_least_slowness(&m->layers, k);
        for (int i = 1; i < DRIFTS_A_LAYER && least > below; i++) {
            double drift = least * sin(0.5 * SONO_PI * i / DRIFTS_A_LAYER);
            if (drift > 1.001 * below)
                drifts[m->n_drifts++] = drift;
        }
        below = least;
    }
}

typedef struct {
    sono_vertex at;
    size_t element;
} sorted_element;

static int by_position(const void *a, const void *b)
{
    sono_vertex p = ((const sorted_element *)a)->at, q = ((const sorted_element *)b)->at;
    return p.x != q.x ? (p.x > q.x) - (p.x < q.x) : (p.z > q.z) - (p.z < q.z);
}

static sono_status list_sources(sono_medium *m, int *source_of, const sono_probe *probe,
                                sono_error *err)
{
    sorted_element *sorted = calloc(probe->n_elements, sizeof *sorted);
    if (!sorted)
        return sono_fail_memory(err);
    for (size_t e = 0; e < probe->n_elements; e++)
        sorted[e] = (sorted_element){{probe->positions_m[e].x, probe->positions_m[e].z}, e};
    qsort(sorted, probe->n_elements, sizeof *sorted, by_position);
    for (size_t i = 0; i < probe->n_elements; i++) {
        if (i == 0 || by_position(&sorted[i - 1], &sorted[i]))
            m->sources[m->n_sources++] = sorted[i].at;
        source_of[sorted[i].element] = m->n_sources - 1;
    }
    free(sorted);
    return SONO_OK;
}

static sono_status check_probe(const sono_layers *layers, const sono_probe *probe, sono_error *err)
{
    for (size_t e = 0; e < probe->n_elements && layers->count > 1; e++) {
        sono_point p = probe->positions_m[e];
        double bottom_m = sono_interface_z(layers, 0, p.x);
        if (bottom_m - p.z <= SONO_ON_INTERFACE_M)
            return sono_refuse(err, "layers",
                               "the first interface crosses the probe: it is %.4g mm deep at "
                               "element %zu, which lies at %.4g mm and must be above it",
                               1e3 * bottom_m, e, 1e3 * p.z);
    }
    return SONO_OK;
}

sono_status sono_medium_create(sono_medium *out, int *source_of, const sono_layers *layers,
                               const sono_acquisition *a, bool is_volume, sono_error *err)
{
    double wavelength_m = sono_acquisition_wavelength_m(a);
    *out = (sono_medium){.layers = *layers,
                         .slack_m = 0.1 * (isnan(wavelength_m) ? a->probe.pitch_m : wavelength_m) +
                                    SONO_ON_INTERFACE_M};
    SONO_TRY(check_probe(layers, &a->probe, err));
    if (layers->n_level + 1 == layers->count)
        return SONO_OK;
    for (int k = 0; k + 1 < layers->count; k++)
        SONO_TRY(cut_interface(out, k, &a->probe.box, err));
    out->drifts_s_per_m = calloc((size_t)layers->count * DRIFTS_A_LAYER, sizeof(double));
    out->sources = calloc(a->probe.n_elements, sizeof(sono_vertex));
    if (!out->drifts_s_per_m || !out->sources)
        return sono_fail_memory(err);
    out->n_drifts = 1;
    if (is_volume)
        list_drifts(out);
    SONO_TRY(list_sources(out, source_of, &a->probe, err));
    SONO_TRY(sono_host_check_free_bytes(sono_medium_size(out),
                                        sizeof(sono_arrival) + sizeof(sono_fork), "layers",
                                        "rays from an element to an interface", err));
    out->arrivals = malloc(sono_medium_size(out) * sizeof(sono_arrival));
    out->forks =
        sono_aligned_allocate(_Alignof(sono_fork), sono_medium_size(out) * sizeof(sono_fork));
    return out->arrivals && out->forks ? SONO_OK : sono_fail_memory(err);
}

void sono_medium_destroy(sono_medium *medium)
{
    free(medium->nodes);
    free(medium->drifts_s_per_m);
    free(medium->sources);
    free(medium->arrivals);
    sono_aligned_free(medium->forks);
    *medium = (sono_medium){0};
}

/* Moves a point along `way` to where it first meets an interface, and gives the normal there. False
 * if it never does. */
static bool meet(sono_point *at, sono_point *normal, const sono_layers *layers, int k,
                 sono_point way)
{
    const sono_vertex *v = layers->vertices + layers->bottoms[k].first;
    const int n = layers->bottoms[k].count, step = way.x < 0 ? -1 : 1;
    for (int i = sono_vertices_before(layers, k, at->x); i >= 0 && i <= n; i += step) {
        sono_vertex a = v[i ? i - 1 : 0];
        double slope = i > 0 && i < n ? (v[i].z - a.z) / (v[i].x - a.x) : 0;
        double closing = way.z - slope * way.x;
        if (closing <= 0)
            continue;
        sono_point met = sono_step(*at, (a.z + slope * (at->x - a.x) - at->z) / closing, way);
        if ((i == 0 || met.x >= a.x - SONO_ON_INTERFACE_M) &&
            (i == n || met.x <= v[i].x + SONO_ON_INTERFACE_M)) {
            *at = met;
            *normal = sono_unit_vector((sono_point){-slope, 0, 1});
            return true;
        }
    }
    return false;
}

/* Snell's law: slowness along the surface is kept. False past the critical angle. */
static bool bend(sono_point *slowness, sono_point normal, double beyond_s_per_m)
{
    sono_point along = sono_step(*slowness, -sono_dot(*slowness, normal), normal);
    double squared = beyond_s_per_m * beyond_s_per_m - sono_dot(along, along);
    *slowness = sono_step(along, sqrt(fmax(squared, 0)), normal);
    return squared > 0;
}

int sono_layers_entered(const sono_layers *layers, sono_point from, sono_point normal,
                        sono_point slowness_s_per_m)
{
    int k = 0;
    while (bend(&slowness_s_per_m, normal, layers->slowness_s_per_m[k]))
        if (++k == layers->count || !meet(&from, &normal, layers, k - 1, slowness_s_per_m))
            break;
    return k;
}

sono_point sono_layers_follow(const sono_layers *layers, sono_point from, sono_point normal,
                              sono_point slowness_s_per_m, double time_s)
{
    for (int k = 0; bend(&slowness_s_per_m, normal, layers->slowness_s_per_m[k]); k++) {
        const double s = layers->slowness_s_per_m[k];
        sono_point met = from;
        if (k + 1 == layers->count || !meet(&met, &normal, layers, k, slowness_s_per_m) ||
            s * sono_distance(from, met) > time_s)
            return sono_step(from, time_s / (s * s), slowness_s_per_m);
        time_s -= s * sono_distance(from, met);
        from = met;
    }
    return from;
}
