#include "kernels/tomography/paths.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "model/transmits/transmits.h"

/* Nearer than this a patch is in the elements' near field, and in the ringing of the transmit. */
static const double least_wavelengths = 8;

/* Of the widest angle from an element's normal that is used. Beyond a sine of half a wavelength
 * over the pitch, a grating lobe is stronger than the main one, and brings the phases of another
 * place. */
static double least_cosine(const sono_acquisition *a)
{
    const double sine =
        fmin(fmax(0.43 * sono_acquisition_wavelength_m(a) / a->probe.pitch_m, 0.3), 0.71);
    return sqrt(1 - sine * sine);
}

typedef struct {
    sono_paths *paths;
    const sono_das_problem *problem;
    const sono_acquisition *acquisition;
    const sono_speed_map *map;
    float *scratch; /* [worker][bundle][node] */
    atomic_bool lacks_memory;
} job;

/* The element from which a wave's ray comes to a point, and the ray's direction. Returns false if
 * the point is beside the wave, or so near its edge that the edge's own wave disturbs it. */
static bool trace_wave(sono_point *from_m, const sono_transmit *t, const sono_acquisition *a,
                       sono_point at_m, double margin_m)
{
    const sono_point way = sono_front_ray(t, at_m), across = {way.z, 0, -way.x};
    double least_m = INFINITY, most_m = -INFINITY, nearest_m = INFINITY;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        if (!sono_transmit_uses(t, e))
            continue;
        const sono_point offset = sono_step(at_m, -1, a->probe.positions_m[e]);
        const double beside_m = sono_dot(offset, across);
        least_m = fmin(least_m, beside_m);
        most_m = fmax(most_m, beside_m);
        if (fabs(beside_m) < nearest_m) {
            nearest_m = fabs(beside_m);
            *from_m = sono_step(at_m, -sono_dot(offset, way), way);
        }
    }
    const double fresnel_m =
        0.5 * sqrt(sono_acquisition_wavelength_m(a) * sono_distance(at_m, *from_m));
    const bool is_point = t->front == SONO_LEG_DIVERGING &&
                          sono_distance(t->source_m, *from_m) < 2 * a->probe.pitch_m;
    return is_point || fmin(-least_m, most_m) > margin_m + fresnel_m;
}

static const sono_leg *leg_of(const sono_das_problem *p, size_t index)
{
    return index < p->n_transmits ? &p->transmit_legs[index]
                                  : &p->receive_legs[index - p->n_transmits];
}

static bool is_recorded(const sono_das_problem *p, size_t leg)
{
    const bool sends = leg < p->n_transmits;
    const int32_t *traces = p->trace_of + (sends ? leg * p->n_receivers : leg - p->n_transmits);
    for (size_t i = 0; i < (sends ? p->n_receivers : p->n_transmits); i++)
        if (traces[sends ? i : i * p->n_receivers] >= 0)
            return true;
    return false;
}

static float find_angle(sono_point *from_m, const job *j, size_t index, sono_point at_m)
{
    const sono_das_problem *p = j->problem;
    const sono_acquisition *a = j->acquisition;
    const sono_leg *leg = leg_of(p, index);
    const double half_width_m = 0.5 * SONO_PATCH_WIDTH * sono_axis_step(&p->grid.x);
    *from_m = leg->position_m;
    const bool reaches = leg->kind == SONO_LEG_ELEMENT
                             ? sono_dot(sono_unit_vector(sono_step(at_m, -1, *from_m)),
                                        leg->direction) > least_cosine(a)
                             : trace_wave(from_m, &a->transmits[index], a, at_m, half_width_m);
    const sono_point way = sono_step(at_m, -1, *from_m);
    const double angle = atan2(way.x, way.z) / SONO_BIN_RAD + 0.5 * (SONO_N_BINS - 1);
    return reaches && leg->gain != 0 && angle >= 0 && angle <= SONO_N_BINS - 1 &&
                   is_recorded(p, index)
               ? (float)angle
               : SONO_NO_ANGLE;
}

/* The slowness is bilinear between the nodes. */
static void add_path(float *lengths_m, const sono_speed_map *map, sono_point from_m,
                     sono_point to_m, double weight)
{
    const sono_axis *x = &map->axes[0], *z = &map->axes[2];
    const sono_lattice nodes = {{x->first, 0, z->first},
                                {1 / sono_axis_step(x), 1, 1 / sono_axis_step(z)},
                                {(int)x->count, 1, (int)z->count}};
    const sono_point way = sono_step(to_m, -1, from_m);
    const int n_steps =
        2 + (int)(2 * fmax(fabs(way.x) * nodes.nodes_per_m[0], fabs(way.z) * nodes.nodes_per_m[2]));
    const float step_m = (float)(weight * sono_length(way) / n_steps);
    for (int i = 0; i < n_steps; i++) {
        const sono_lattice_cell cell =
            sono_lattice_find(&nodes, sono_step(from_m, (i + 0.5) / n_steps, way));
        const float right = cell.shares[0], below = cell.shares[2];
        float *at = lengths_m + cell.first;
        at[0] += step_m * (1 - right) * (1 - below);
        at[1] += step_m * right * (1 - below);
        at[x->count] += step_m * (1 - right) * below;
        at[x->count + 1] += step_m * right * below;
    }
}

static bool finish_bundle(sono_bundle *b, const float *lengths_m, size_t n_nodes)
{
    if (b->weight == 0)
        return true;
    b->mean /= b->weight;
    b->curvature_per_m /= b->weight;
    b->variance = fmax(b->variance / b->weight - b->mean * b->mean, 0);
    size_t n = 0;
    for (size_t i = 0; i < n_nodes; i++)
        n += lengths_m[i] > 0;
    b->nodes = calloc(n + 1, sizeof *b->nodes);
    b->lengths_m = calloc(n + 1, sizeof *b->lengths_m);
    for (size_t i = 0; i < n_nodes && b->nodes && b->lengths_m; i++)
        if (lengths_m[i] > 0) {
            b->nodes[b->n_nodes] = (uint16_t)i;
            b->length_m += b->lengths_m[b->n_nodes++] = (float)(lengths_m[i] / b->weight);
        }
    return b->nodes && b->lengths_m;
}

static bool is_near_probe(const sono_acquisition *a, sono_point at_m)
{
    for (size_t e = 0; e < a->probe.n_elements; e++)
        if (sono_distance(at_m, a->probe.positions_m[e]) <
            least_wavelengths * sono_acquisition_wavelength_m(a))
            return true;
    return false;
}

static void survey_patch(void *context, size_t patch, size_t worker)
{
    job *j = context;
    const sono_das_problem *p = j->problem;
    const size_t n_legs = p->n_transmits + p->n_receivers, n_nodes = sono_speed_map_size(j->map);
    const size_t n_floats = SONO_N_BUNDLES * n_nodes;
    float *lengths_m = memset(j->scratch + worker * n_floats, 0, n_floats * sizeof(float));
    sono_bundle *bundles = j->paths->bundles[patch];
    const sono_point corner_m = sono_patch_pixel(&p->grid, patch, 0).at_m;
    const sono_point middle_m = sono_step(
        corner_m, 0.5,
        sono_step(sono_patch_pixel(&p->grid, patch, SONO_PATCH_PIXELS - 1).at_m, -1, corner_m));
    const bool is_near = is_near_probe(j->acquisition, middle_m);
    for (size_t leg = 0; leg < n_legs; leg++) {
        const sono_leg *source = leg_of(p, leg);
        sono_point from_m = middle_m;
        const float angle = is_near ? SONO_NO_ANGLE : find_angle(&from_m, j, leg, middle_m);
        j->paths->angles[patch * n_legs + leg] = angle;
        for (int bin = (int)angle; bin >= 0 && bin < SONO_MIN((int)angle + 2, SONO_N_BINS); bin++) {
            const size_t index = (size_t)bin + (leg < p->n_transmits ? 0 : SONO_N_BINS);
            const double share = sono_bin_share(angle, bin);
            bundles[index].weight += share;
            bundles[index].has_elements |= source->kind == SONO_LEG_ELEMENT;
            bundles[index].curvature_per_m +=
                source->kind == SONO_LEG_PLANE
                    ? 0
                    : share / sono_distance(source->position_m, middle_m);
            bundles[index].mean += share * angle;
            bundles[index].variance += share * angle * angle;
            add_path(lengths_m + index * n_nodes, j->map, from_m, middle_m, share);
        }
    }
    for (size_t i = 0; i < SONO_N_BUNDLES; i++)
        if (!finish_bundle(&bundles[i], lengths_m + i * n_nodes, n_nodes))
            j->lacks_memory = true;
}

sono_status sono_paths_create(sono_paths *out, const sono_das_problem *p, const sono_acquisition *a,
                              const sono_speed_map *map, sono_threads *threads, sono_error *err)
{
    const size_t n_patches = sono_count_patches(&p->grid);
    *out = (sono_paths){n_patches,
                        calloc(n_patches * (p->n_transmits + p->n_receivers), sizeof(float)),
                        calloc(n_patches, sizeof *out->bundles)};
    job j = {.paths = out, .problem = p, .acquisition = a, .map = map};
    j.scratch = calloc(sono_threads_count(threads) * SONO_N_BUNDLES * sono_speed_map_size(map),
                       sizeof(float));
    j.lacks_memory = !out->angles || !out->bundles || !j.scratch;
    if (!j.lacks_memory)
        sono_threads_for(threads, n_patches, survey_patch, &j);
    free(j.scratch);
    return j.lacks_memory ? sono_fail_memory(err) : SONO_OK;
}

void sono_paths_destroy(sono_paths *paths)
{
    for (size_t patch = 0; paths->bundles && patch < paths->n_patches; patch++)
        for (size_t i = 0; i < SONO_N_BUNDLES; i++) {
            free(paths->bundles[patch][i].nodes);
            free(paths->bundles[patch][i].lengths_m);
        }
    free(paths->bundles);
    free(paths->angles);
    *paths = (sono_paths){0};
}
