#include "render/resample.h"

/* How many points have their centres before the left edge of a pixel. */
static size_t count_before(size_t pixel, size_t n_pixels, size_t n_points)
{
    return (2 * pixel * n_points + n_pixels - 1) / (2 * n_pixels);
}

void sono_resample_plan(sono_footprint *footprints, size_t n_pixels, size_t n_points, bool reversed)
{
    for (size_t i = 0; i < n_pixels; i++) {
        size_t first = count_before(i, n_pixels, n_points);
        sono_footprint f = {first, count_before(i + 1, n_pixels, n_points) - first, 0};
        if (!f.n_points && (first == 0 || first == n_points)) {
            f = (sono_footprint){first ? first - 1 : 0, 1, 0};
        } else if (!f.n_points) {
            double at = ((double)i + 0.5) * (double)n_points / (double)n_pixels - 0.5;
            f = (sono_footprint){first - 1, 0, (float)(at - (double)(first - 1))};
        }
        footprints[reversed ? n_pixels - 1 - i : i] = f;
    }
}
