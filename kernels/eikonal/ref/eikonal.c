/* The equation of eikonal.h in float64, solved by bisection at each node until nothing changes. */
#include "kernels/eikonal/eikonal.h"

typedef struct {
    const sono_eikonal_problem *problem;
    int at[3];
    double way_m[3], distance_m;
} node;

static node find_node(const sono_eikonal_problem *p, size_t source, size_t index)
{
    const sono_eikonal_source *s = &p->sources[source];
    const sono_point way =
        sono_way_from_strip(s->position_m, &s->strip, sono_lattice_point(&p->nodes, index));
    node n = {p, {0, 0, 0}, {way.x, way.y, way.z}, sono_length(way)};
    for (int i = 0; i < 3; index /= (size_t)p->nodes.count[i++])
        n.at[i] = (int)(index % (size_t)p->nodes.count[i]);
    return n;
}

/* Of the cell that holds the point at an offset from a node. */
static double slowness_at(const node *n, const double offset_m[3])
{
    const sono_lattice *l = &n->problem->nodes;
    size_t index = 0;
    for (int i = 2; i >= 0; i--) {
        const int n_cells = SONO_MAX(l->count[i] - 1, 1);
        const double at = floor(n->at[i] + offset_m[i] * l->nodes_per_m[i]);
        index = index * (size_t)n_cells + (size_t)fmax(fmin(at, n_cells - 1), 0);
    }
    return n->problem->slowness_s_per_m[index];
}

static double straight_mean(const node *n)
{
    double sum = 0;
    for (int k = 0; k < SONO_EIKONAL_SEED_SAMPLES; k++) {
        const double back = -(k + 0.5) / SONO_EIKONAL_SEED_SAMPLES;
        sum +=
            slowness_at(n, (double[]){back * n->way_m[0], back * n->way_m[1], back * n->way_m[2]});
    }
    return sum / SONO_EIKONAL_SEED_SAMPLES;
}

/* Bit i of `corner` is set if the cell lies after the node along axis i. */
static double solve_cell(const node *n, const double *mean, int corner)
{
    const sono_lattice *l = &n->problem->nodes;
    double before[3], ahead_m[3], to_centre_m[3];
    ptrdiff_t stride = 1;
    for (int i = 0; i < 3; stride *= l->count[i++]) {
        const int side = corner >> i & 1 ? 1 : -1, neighbour = n->at[i] + side;
        const bool exists = neighbour >= 0 && neighbour < l->count[i];
        if (!exists && l->count[i] > 1)
            return INFINITY;
        before[i] = exists ? mean[side * stride] : INFINITY;
        ahead_m[i] = -side * n->way_m[i];
        to_centre_m[i] = 0.5 * side / l->nodes_per_m[i];
    }
    const double s = slowness_at(n, to_centre_m), r = n->distance_m;
    const double excess = fmax(fmin(before[0], fmin(before[1], before[2])) - s, 0);
    if (isinf(excess))
        return INFINITY;
    double low = 0, high = fmin(*mean, 1);
    for (int halving = 0; halving < 48; halving++) {
        const double m = halving ? (low + high) / 2 : high * (1 - 1e-9);
        double sum = 0;
        for (int i = 0; i < 3; i++) {
            const double w = ahead_m[i], h = 1 / l->nodes_per_m[i];
            const double d =
                w * m + (r * r / h - w) * (m - before[i]) - h / 4 * (1 - w * w / (r * r)) * excess;
            const double f = fabs(w) <= 0.501 * h ? w * s : 0;
            sum += pow(fmax(d, fabs(f)), 2);
        }
        if (!halving && sum <= s * s * r * r)
            return INFINITY;
        *(sum > s * s * r * r ? &high : &low) = m;
    }
    return high;
}

void sono_eikonal_ref(double *out, const sono_eikonal_problem *p, size_t source)
{
    const size_t n_nodes = sono_lattice_size(&p->nodes);
    double seed_m = 0;
    for (int i = 0; i < 3; i++)
        if (p->nodes.count[i] > 1)
            seed_m = fmax(seed_m, SONO_EIKONAL_SEED_STEPS / p->nodes.nodes_per_m[i]);
    for (size_t i = 0; i < n_nodes; i++) {
        const node n = find_node(p, source, i);
        out[i] = n.distance_m <= seed_m ? straight_mean(&n) : INFINITY;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t k = 0; k < 2 * n_nodes; k++) {
            const size_t i = k < n_nodes ? k : 2 * n_nodes - 1 - k;
            const node n = find_node(p, source, i);
            for (int corner = 0; corner < 8 && n.distance_m > seed_m; corner++) {
                const double mean = solve_cell(&n, out + i, corner);
                changed |= mean < out[i];
                out[i] = fmin(out[i], mean);
            }
        }
    }
}
