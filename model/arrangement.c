#include "model/arrangement.h"

#include <stdlib.h>

#include "model/format.h"

typedef struct {
    sono_point at_m;
    double key;
    size_t index; /* in the list */
} entry;

static int by_key(const void *a, const void *b)
{
    const entry *p = a, *q = b;
    return p->key != q->key ? (p->key > q->key) - (p->key < q->key)
                            : (p->index > q->index) - (p->index < q->index);
}

/* Sorts the points along the longest side of their box. A slight tilt keeps a regular grid's rows
 * in order. */
static void sort_lengthwise(entry *entries, size_t n)
{
    const double tilt = 1e-6;
    sono_box box = sono_box_empty();
    for (size_t i = 0; i < n; i++)
        sono_box_add(&box, entries[i].at_m);
    sono_point size = sono_box_size(&box);
    double longest = fmax(size.x, fmax(size.y, size.z));
    sono_point way = size.z == longest   ? (sono_point){tilt, tilt * tilt, 1}
                     : size.x == longest ? (sono_point){1, tilt * tilt, tilt}
                                         : (sono_point){tilt * tilt, 1, tilt};
    for (size_t i = 0; i < n; i++)
        entries[i].key = sono_dot(entries[i].at_m, way);
    qsort(entries, n, sizeof *entries, by_key);
}

/* Splits the rectangle and the list of points together, at powers of two, which is where the
 * kernels' tiles end. */
static void arrange(sono_arrangement *out, entry *entries, size_t corner, size_t width,
                    size_t height)
{
    if (width * height == 1) {
        ((sono_point *)out->grid.points_m.host)[corner] = entries->at_m;
        out->places[entries->index] = (uint32_t)corner;
        out->points[corner] = (uint32_t)entries->index;
        return;
    }
    sort_lengthwise(entries, width * height);
    size_t cut = 1;
    while (2 * cut < SONO_MAX(width, height))
        cut *= 2;
    if (width >= height) {
        arrange(out, entries, corner, cut, height);
        arrange(out, entries + cut * height, corner + cut, width - cut, height);
    } else {
        arrange(out, entries, corner, width, cut);
        arrange(out, entries + width * cut, corner + cut * out->grid.x.count, width, height - cut);
    }
}

sono_status sono_arrangement_create(sono_arrangement *out, const sono_grid *list, sono_error *err)
{
    size_t n = sono_grid_size(list), width = 1;
    while (width * width < n)
        width *= 2;
    size_t height = sono_ceil_div(n, width);
    *out = (sono_arrangement){
        .grid = {.kind = SONO_GRID_POINTS, .x.count = width, .y.count = 1, .z.count = height},
        .places = calloc(n, sizeof *out->places),
        .points = calloc(width * height, sizeof *out->points)};
    out->grid.points_m.host = calloc(width * height, sizeof(sono_point));
    entry *entries = calloc(width * height, sizeof *entries);
    bool allocated = entries && out->places && out->points && out->grid.points_m.host;
    for (size_t i = 0; allocated && i < width * height; i++)
        entries[i] = (entry){sono_grid_pixel(list, i % n), 0, i % n};
    if (allocated)
        arrange(out, entries, 0, width, height);
    free(entries);
    return allocated ? SONO_OK : sono_fail_memory(err);
}

void sono_arrangement_destroy(sono_arrangement *arrangement)
{
    sono_grid_destroy(&arrangement->grid);
    free(arrangement->places);
    free(arrangement->points);
    arrangement->places = arrangement->points = NULL;
}
