#include "kernels/das/cuda/gather/das_leg_order.cuh"

#include <stdlib.h>

namespace sono_das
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

static void sort_into_clusters(element *elements, size_t n, size_t n_together)
{
    if (n <= n_together)
        return;
    int axis = 0;
    longest_side(&axis, elements, n);
    for (size_t i = 0; i < n; i++)
        elements[i].key = elements[i].place_m[axis];
    qsort(elements, n, sizeof *elements, compare_keys);
    const size_t n_first = first_half(n, n_together);
    sort_into_clusters(elements, n_first, n_together);
    sort_into_clusters(elements + n_first, n - n_first, n_together);
}

/* Legs are close as numbered unless clusters are much smaller, as on a matrix probe or with angles
 * that alternate. A plane wave's place is its direction. */
sono_status order_legs(int **out, const sono_leg *legs, size_t n, size_t n_together,
                       leg_ordering ordering, sono_error *err)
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
    const bool are_clustered =
        ordering == IN_CLUSTERS || total_size(elements, n, n_together) < 0.8 * as_numbered;
    for (size_t i = 0; i < n_places; i++)
        (*out)[i] = i >= n ? -1 : are_clustered ? elements[i].leg : (int)i;
    free(elements);
    return SONO_OK;
}

} // namespace sono_das
