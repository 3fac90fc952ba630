#include "model/map/cells.h"

/* A lattice is made finer than its map only up to the first two limits, and is made coarser than
 * the accuracy asks only beyond the third. */
static const double most_refined_nodes = 3e6, most_refined_work = 6e8, most_nodes = 2e7;
static const double most_table_bytes = 2.2e9;

/* Rays may bend out of the box around the probe and the pixels, by this share of its diagonal. */
static const double margin_share = 0.15;

typedef struct {
    double low_m[3], high_m[3];
    int flat_axis; /* -1 if the rays fill a volume */
} region;

static bool keeps_to_plane(const sono_probe *probe, int axis)
{
    for (size_t e = 0; e < probe->n_elements; e++) {
        const double along = fabs(sono_coordinate(probe->strips[e].along, axis));
        if (along > 1e-6 && along < 1 - 1e-6)
            return false;
    }
    return true;
}

static region find_region(const sono_speed_map *map, const sono_probe *probe,
                          const sono_box *pixels)
{
    const double in_plane_m = 1e-7;
    sono_box centres = *pixels;
    sono_box_add(&centres, probe->box.low_m);
    sono_box_add(&centres, probe->box.high_m);
    sono_box box = centres;
    for (size_t e = 0; e < probe->n_elements; e++)
        for (int side = -1; side <= 1; side += 2)
            sono_box_add(&box, sono_element_end(probe, e, side));
    const sono_box mapped = sono_speed_map_box(map);
    const double margin_m = margin_share * sono_length(sono_box_size(&box));
    region r = {.flat_axis = -1};
    for (int k = 0; k < 3; k++) {
        const int i = (k + 1) % 3; /* y comes first */
        const bool is_uniform = map->axes[i].count == 1;
        const bool is_flat = r.flat_axis < 0 && is_uniform && keeps_to_plane(probe, i) &&
                             sono_coordinate(sono_box_size(&centres), i) < in_plane_m;
        r.flat_axis = is_flat ? i : r.flat_axis;
        r.low_m[i] = sono_coordinate(is_flat ? centres.low_m : box.low_m, i);
        r.high_m[i] = sono_coordinate(is_flat ? centres.low_m : box.high_m, i);
        if (is_uniform)
            continue;
        r.low_m[i] =
            fmin(r.low_m[i], fmax(r.low_m[i] - margin_m, sono_coordinate(mapped.low_m, i)));
        r.high_m[i] =
            fmax(r.high_m[i], fmin(r.high_m[i] + margin_m, sono_coordinate(mapped.high_m, i)));
    }
    return r;
}

static size_t nearest_voxel(const sono_axis *a, double at_m)
{
    const double at = a->count > 1 ? (at_m - a->first) / sono_axis_step(a) + 0.5 : 0;
    return (size_t)fmax(fmin(at, (double)a->count - 1), 0);
}

static void find_speeds(sono_map_cells *c, const sono_speed_map *map, const region *r)
{
    size_t first[3], last[3];
    for (int i = 0; i < 3; i++) {
        first[i] = nearest_voxel(&map->axes[i], r->low_m[i]);
        last[i] = nearest_voxel(&map->axes[i], r->high_m[i]);
    }
    float least = INFINITY, most = 0;
    for (size_t z = first[2]; z <= last[2]; z++)
        for (size_t y = first[1]; y <= last[1]; y++) {
            const float *row =
                map->speeds_m_per_s + (z * map->axes[1].count + y) * map->axes[0].count;
            for (size_t x = first[0]; x <= last[0]; x++) {
                least = SONO_MIN(least, row[x]);
                most = SONO_MAX(most, row[x]);
            }
        }
    c->least_speed_m_per_s = least;
    c->most_speed_m_per_s = most;
}

/* Lays out cells of about step_m, and joins voxels as long as they stay within joined_m. Returns
 * the number of nodes, which is not set if it is absurd. */
static double lay_out(sono_map_cells *c, const sono_speed_map *map, const region *r, double step_m,
                      double joined_m)
{
    const double slack = 1e-3, most_index = 1e8;
    double n_nodes = 1;
    for (int i = 0; i < 3; i++) {
        const sono_axis *a = &map->axes[i];
        const double voxel_m = a->count > 1 ? sono_axis_step(a) : step_m;
        const double edge_m = a->count > 1 ? a->first - voxel_m / 2 : r->low_m[i];
        const double n_parts = ceil(voxel_m / step_m - slack);
        const double n_joined = fmin(floor(joined_m / voxel_m + slack), (double)a->count);
        c->n_parts[i] = (int)fmin(fmax(n_parts, 1), most_index);
        c->n_joined[i] = (int)fmax(n_joined, 1);
        const double cell_m = voxel_m * c->n_joined[i] / c->n_parts[i];
        const double first = floor((r->low_m[i] - edge_m) / cell_m + slack);
        const double last = fmax(ceil((r->high_m[i] - edge_m) / cell_m - slack), first + 1);
        if (fmax(-first, last) * c->n_joined[i] > most_index)
            return INFINITY;
        c->first_cell[i] = (int)first;
        c->nodes.first_m[i] = edge_m + first * cell_m;
        c->nodes.nodes_per_m[i] = 1 / cell_m;
        c->nodes.count[i] = i == r->flat_axis ? 1 : (int)(last - first) + 1;
        n_nodes *= c->nodes.count[i];
    }
    return n_nodes;
}

/* The lattice grows at its far end, if the last kept node needs that. */
static double keep_nodes(sono_map_cells *c, const sono_box *pixels, int stride)
{
    double n_kept = 1;
    c->kept_stride = stride;
    for (int i = 0; i < 3; i++) {
        const sono_lattice *l = &c->nodes;
        const double low = (sono_coordinate(pixels->low_m, i) - l->first_m[i]) * l->nodes_per_m[i];
        const double high =
            (sono_coordinate(pixels->high_m, i) - l->first_m[i]) * l->nodes_per_m[i];
        c->kept_first[i] = l->count[i] > 1 ? (int)fmax(low, 0) : 0;
        c->kept_count[i] =
            l->count[i] > 1 ? 1 + (int)fmax(ceil((high - c->kept_first[i]) / stride - 1e-3), 0) : 1;
        n_kept *= c->kept_count[i];
    }
    return n_kept;
}

static bool is_refined(const sono_map_cells *c, const sono_speed_map *map)
{
    for (int i = 0; i < 3; i++)
        if (c->n_parts[i] > 1 || (map->axes[i].count == 1 && c->nodes.count[i] > 1 &&
                                  1 / c->nodes.nodes_per_m[i] < 0.99 * sono_map_cells_step_m(c)))
            return true;
    return false;
}

sono_status sono_map_cells_choose(sono_map_cells *c, const sono_speed_map *map,
                                  const sono_probe *probe, const sono_box *pixels,
                                  double frequency_hz, size_t n_tables, sono_error *err)
{
    const region r = find_region(map, probe, pixels);
    *c = (sono_map_cells){0};
    find_speeds(c, map, &r);
    /* The solver's error is in proportion to the step, and to how much the medium bends rays. */
    const double wavelength_m = c->least_speed_m_per_s / frequency_hz;
    const double contrast = 1 - c->least_speed_m_per_s / c->most_speed_m_per_s;
    c->wanted_step_m = wavelength_m / fmin(1.25 + 5 * contrast, 4.25);
    double step_m = c->wanted_step_m, joined_m = fmin(step_m, wavelength_m / 4) / 2;
    const double most_refined =
        fmin(most_refined_nodes, most_refined_work / (double)probe->n_elements);
    for (int attempt = 0;; attempt++) {
        const double n_nodes = lay_out(c, map, &r, step_m, joined_m);
        if (n_nodes <= most_refined || (n_nodes <= most_nodes && !is_refined(c, map)))
            break;
        if (attempt == 300)
            return sono_refuse(err, NULL,
                               "is tiny beside the distance from the probe to the grid; check that "
                               "its axes are in metres");
        joined_m *= isinf(n_nodes) || !is_refined(c, map) ? 1.1 : 1;
        step_m = fmax(1.1 * step_m, joined_m);
    }
    int stride = 1;
    while (keep_nodes(c, pixels, stride) * (double)n_tables * sizeof(float) > most_table_bytes)
        stride++;
    for (int i = 0; i < 3; i++)
        c->nodes.count[i] =
            SONO_MAX(c->nodes.count[i], c->kept_first[i] + (c->kept_count[i] - 1) * stride + 1);
    return SONO_OK;
}

double sono_map_cells_step_m(const sono_map_cells *c)
{
    double step_m = 0;
    for (int i = 0; i < 3; i++)
        step_m = fmax(step_m, c->nodes.count[i] > 1 ? 1 / c->nodes.nodes_per_m[i] : 0);
    return step_m;
}

/* The voxels of a cell along one axis, and how far its middle lies from a single one's. */
typedef struct {
    int first, last;
    float offset;
} voxels;

static voxels find_voxels(const sono_map_cells *c, const sono_speed_map *map, int axis, int cell)
{
    const int n_parts = c->n_parts[axis], last = (int)map->axes[axis].count - 1;
    const int index = c->first_cell[axis] + cell, part = (index % n_parts + n_parts) % n_parts;
    const int first = (index - part) / n_parts * c->n_joined[axis];
    const int end = SONO_MIN(first + c->n_joined[axis] - 1, last);
    const bool has_neighbours = first > 0 && first < last;
    return (voxels){SONO_MAX(SONO_MIN(first, last), 0), SONO_MAX(end, 0),
                    has_neighbours ? ((float)part + 0.5F) / (float)n_parts - 0.5F : 0};
}

static float slowness_within(const float *speed, const voxels v[3], const ptrdiff_t strides[3])
{
    const float here = 1 / *speed;
    float slowness = here;
    for (int i = 0; i < 3; i++) {
        if (v[i].offset == 0)
            continue;
        const float before = here - 1 / speed[-strides[i]], after = 1 / speed[strides[i]] - here;
        const float slope = fabsf(before) < fabsf(after) ? before : after;
        /* Three slopes together must not reach zero. */
        const float limited = SONO_MAX(SONO_MIN(slope, 0.5F * here), -0.5F * here);
        slowness += before * after > 0 ? limited * v[i].offset : 0;
    }
    return slowness;
}

typedef struct {
    float *slowness;
    const sono_map_cells *cells;
    const sono_speed_map *map;
    int count[3];
} filling;

static void fill_row(void *context, size_t row, size_t worker)
{
    const filling *f = context;
    const sono_axis *a = f->map->axes;
    const ptrdiff_t strides[3] = {1, (ptrdiff_t)a[0].count, (ptrdiff_t)(a[0].count * a[1].count)};
    voxels v[3] = {{0, 0, 0},
                   find_voxels(f->cells, f->map, 1, (int)(row % (size_t)f->count[1])),
                   find_voxels(f->cells, f->map, 2, (int)(row / (size_t)f->count[1]))};
    (void)worker;
    for (int cell = 0; cell < f->count[0]; cell++) {
        v[0] = find_voxels(f->cells, f->map, 0, cell);
        double sum = 0, n = 0;
        for (int z = v[2].first; z <= v[2].last; z++)
            for (int y = v[1].first; y <= v[1].last; y++)
                for (int x = v[0].first; x <= v[0].last; x++, n++)
                    sum += slowness_within(
                        f->map->speeds_m_per_s + z * strides[2] + y * strides[1] + x, v, strides);
        f->slowness[row * (size_t)f->count[0] + (size_t)cell] = (float)(sum / n);
    }
}

void sono_map_cells_fill(float *slowness_s_per_m, const sono_map_cells *cells,
                         const sono_speed_map *map, sono_threads *threads)
{
    filling f = {.cells = cells, .map = map};
    f.slowness = slowness_s_per_m;
    for (int i = 0; i < 3; i++)
        f.count[i] = SONO_MAX(cells->nodes.count[i] - 1, 1);
    sono_threads_for(threads, (size_t)f.count[1] * (size_t)f.count[2], fill_row, &f);
}
