/* Which receivers and transmits ensemble_gather takes together, and the rows that they make. */
#include <stdlib.h>

#include "kernels/das/cuda/das_gather.cuh"

namespace das_gather
{

struct element {
    double key, place_m[3];
    int leg;
};

/* The longest side of the box about some elements, and the axis that it lies along. */
static double longest_side(int *axis, const element *elements, size_t n)
{
    double longest = -1;
    for (int a = 0; a < 3; a++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t i = 0; i < n; i++) {
            low = fmin(low, elements[i].place_m[a]);
            high = fmax(high, elements[i].place_m[a]);
        }
        if (high - low > longest) {
            longest = high - low;
            *axis = a;
        }
    }
    return longest;
}

static double total_size(const element *elements, size_t n, size_t n_together)
{
    double total = 0;
    int ignored;
    for (size_t i = 0; i < n; i += n_together)
        total += longest_side(&ignored, elements + i, SONO_MIN(n - i, n_together));
    return total;
}

static int compare_keys(const void *first, const void *second)
{
    const element *a = (const element *)first, *b = (const element *)second;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->leg - b->leg;
}

/* Halves the elements across their longest side, again and again, in whole groups or sets. */
static void sort_into_clusters(element *elements, size_t n, size_t n_together)
{
    if (n <= n_together)
        return;
    int axis = 0;
    longest_side(&axis, elements, n);
    for (size_t i = 0; i < n; i++)
        elements[i].key = elements[i].place_m[axis];
    qsort(elements, n, sizeof *elements, compare_keys);
    const size_t n_first = sono_ceil_div(n, n_together) / 2 * n_together;
    sort_into_clusters(elements, n_first, n_together);
    sort_into_clusters(elements + n_first, n - n_first, n_together);
}

/* Legs that share a window should be close. Their own order is kept unless clusters are much
 * smaller, as on a matrix probe or with angles that alternate. A plane wave's place is its
 * direction. */
static sono_status order_legs(int **out, const sono_leg *legs, size_t n, size_t n_together,
                              sono_error *err)
{
    const size_t n_places = sono_round_up(n, n_together);
    element *elements = (element *)calloc(n, sizeof *elements);
    if (!elements || !(*out = (int *)calloc(n_places, sizeof **out))) {
        free(elements);
        return sono_fail_memory(err);
    }
    for (size_t i = 0; i < n; i++) {
        const sono_point at =
            legs[i].kind == SONO_LEG_PLANE ? legs[i].direction : legs[i].position_m;
        elements[i] = {0, {at.x, at.y, at.z}, (int)i};
    }
    const double as_numbered = total_size(elements, n, n_together);
    sort_into_clusters(elements, n, n_together);
    const bool are_clustered = total_size(elements, n, n_together) < 0.8 * as_numbered;
    for (size_t i = 0; i < n_places; i++)
        (*out)[i] = i >= n ? -1 : are_clustered ? elements[i].leg : (int)i;
    free(elements);
    return SONO_OK;
}

/* Folded, a pair belongs to the transmit that comes later in the order of the receivers, which
 * leaves half of the rows empty. Returns whether the row has a trace. */
static bool list_sources(trace_source *out, const row_list &rows, row_legs legs,
                         const sono_das_problem *p, const int *rank)
{
    bool has_trace = false;
    for (unsigned i = 0; i < GROUP_RECEIVERS * rows.set_transmits; i++) {
        const int r = rows.receivers[legs.group * GROUP_RECEIVERS + i / rows.set_transmits];
        const int t = rows.transmits[legs.set * rows.set_transmits + i % rows.set_transmits];
        out[i] = r < 0 || t < 0 ? trace_source{-1, -1}
                                : source_of(p, t, r, p->reciprocal && rank[r] > rank[t]);
        has_trace |= out[i].trace >= 0;
    }
    return has_trace;
}

sono_status row_list_create(row_list *out, const sono_das_problem *p, unsigned set_transmits,
                            sono_error *err)
{
    out->set_transmits = set_transmits;
    out->n_groups = sono_ceil_div(p->n_receivers, GROUP_RECEIVERS);
    out->n_sets = sono_ceil_div(p->n_transmits, set_transmits);
    SONO_TRY(order_legs(&out->receivers, p->receive_legs, p->n_receivers, GROUP_RECEIVERS, err));
    SONO_TRY(order_legs(&out->transmits, p->transmit_legs, p->n_transmits,
                        p->reciprocal ? GROUP_RECEIVERS : set_transmits, err));
    const size_t most_rows = count_most_rows(p, set_transmits),
                 row_sources = GROUP_RECEIVERS * set_transmits;
    out->legs = (row_legs *)calloc(most_rows, sizeof *out->legs);
    out->sources = (trace_source *)calloc(most_rows * row_sources, sizeof *out->sources);
    int *rank = (int *)calloc(p->n_receivers, sizeof *rank);
    if (!out->legs || !out->sources || !rank) {
        free(rank);
        return sono_fail_memory(err);
    }
    for (size_t i = 0; i < p->n_receivers; i++)
        rank[out->receivers[i]] = (int)i;
    for (size_t i = 0; i < most_rows; i++) {
        const row_legs legs =
            out->legs[out->count] = {uint16_t(i / out->n_sets), uint16_t(i % out->n_sets)};
        out->count += list_sources(out->sources + out->count * row_sources, *out, legs, p, rank);
    }
    out->count = SONO_MAX(out->count, 1);
    free(rank);
    return SONO_OK;
}

void row_list_destroy(row_list *rows)
{
    free(rows->receivers);
    free(rows->transmits);
    free(rows->legs);
    free(rows->sources);
}

} // namespace das_gather
