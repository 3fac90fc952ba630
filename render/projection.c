#include "render/projection.h"

#include <stdlib.h>

struct sono_projection {
    const sono_grid *grid;
    sono_view view;
    float *pixels;
    float *gathered; /* Cartesian: the strongest along the view; a list: the strongest in a pixel */

    /* Cartesian */
    sono_footprint *columns, *rows;
    float *scaled; /* [point down][column] */
};

static const sono_axis *axis_of(const sono_grid *g, sono_direction direction)
{
    return direction == SONO_X ? &g->x : direction == SONO_Y ? &g->y : &g->z;
}

static double coordinate_m(sono_point p, sono_direction direction)
{
    return direction == SONO_X ? p.x : direction == SONO_Y ? p.y : p.z;
}

/* Each point stands for a cell one step wide. */
static sono_span cells_of(const sono_axis *a)
{
    double half_step = 0.5 * fabs(sono_axis_step(a));
    return (sono_span){fmin(a->first, a->last) - half_step, fmax(a->first, a->last) + half_step};
}

/* A sector reaches furthest at its corners, and where its arcs point along x or z. */
static sono_box sector_box(const sono_grid *g)
{
    enum { MOST_QUARTER_TURNS = 8 };
    sono_span angles = cells_of(&g->x), radii = cells_of(&g->z);
    sono_box box = sono_box_empty();
    for (int i = -MOST_QUARTER_TURNS; i <= MOST_QUARTER_TURNS; i++) {
        double angle_rad = fmin(fmax(0.5 * SONO_PI * i, angles.low_m), angles.high_m);
        sono_point outward = {sin(angle_rad), 0, cos(angle_rad)};
        sono_box_add(&box, sono_step(g->apex_m, fmax(radii.low_m, 0), outward));
        sono_box_add(&box, sono_step(g->apex_m, radii.high_m, outward));
    }
    return box;
}

void sono_projection_spans(sono_span spans[SONO_N_DIRECTIONS], const sono_grid *grid)
{
    /* A list of points gets a margin for its dots. Points within a nanometre count as
     * coincident. */
    const double margin_share = 0.025, least_m = 1e-9;
    bool is_list = grid->kind == SONO_GRID_POINTS;
    sono_box box = grid->kind == SONO_GRID_SECTOR ? sector_box(grid) : sono_box_empty();
    for (size_t i = 0; is_list && i < sono_grid_size(grid); i++)
        sono_box_add(&box, sono_grid_pixel(grid, i));
    sono_point size_m = sono_box_size(&box);
    double margin_m = is_list ? margin_share * fmax(size_m.x, fmax(size_m.y, size_m.z)) : 0;
    for (sono_direction d = 0; d < SONO_N_DIRECTIONS; d++) {
        double low_m = coordinate_m(box.low_m, d), high_m = coordinate_m(box.high_m, d);
        spans[d] = grid->kind == SONO_GRID_CARTESIAN ? cells_of(axis_of(grid, d))
                   : high_m - low_m < least_m        ? (sono_span){low_m, low_m}
                                              : (sono_span){low_m - margin_m, high_m + margin_m};
    }
}

static sono_status plan_cartesian(sono_projection *p, sono_error *err)
{
    const sono_axis *across = axis_of(p->grid, p->view.across.direction);
    const sono_axis *down = axis_of(p->grid, p->view.down.direction);
    size_t width = p->view.across.n_pixels, height = p->view.down.n_pixels;
    p->columns = calloc(width, sizeof *p->columns);
    p->rows = calloc(height, sizeof *p->rows);
    p->gathered = calloc(down->count * across->count, sizeof *p->gathered);
    p->scaled = calloc(down->count * width, sizeof *p->scaled);
    if (!p->columns || !p->rows || !p->gathered || !p->scaled)
        return sono_fail_memory(err);
    sono_resample_plan(p->columns, width, across->count, across->last < across->first);
    sono_resample_plan(p->rows, height, down->count, down->last < down->first);
    return SONO_OK;
}

sono_status sono_projection_create(sono_projection **out, const sono_grid *grid, sono_view view,
                                   sono_error *err)
{
    size_t n_pixels = view.across.n_pixels * view.down.n_pixels;
    sono_projection *p = *out = calloc(1, sizeof *p);
    if (!p || !(p->pixels = calloc(n_pixels, sizeof *p->pixels)))
        return sono_fail_memory(err);
    p->grid = grid;
    p->view = view;
    if (grid->kind == SONO_GRID_POINTS && !(p->gathered = calloc(n_pixels, sizeof *p->gathered)))
        return sono_fail_memory(err);
    return grid->kind == SONO_GRID_CARTESIAN ? plan_cartesian(p, err) : SONO_OK;
}

void sono_projection_destroy(sono_projection **projection)
{
    sono_projection *p = *projection;
    if (!p)
        return;
    free(p->pixels);
    free(p->gathered);
    free(p->columns);
    free(p->rows);
    free(p->scaled);
    free(p);
    *projection = NULL;
}

static void fill(float *to, size_t n, float value)
{
    for (size_t i = 0; i < n; i++)
        to[i] = value;
}

static void draw_cartesian(sono_projection *p, const float *values, sono_sampling s)
{
    const sono_grid *g = p->grid;
    size_t n_across = axis_of(g, p->view.across.direction)->count, width = p->view.across.n_pixels;
    size_t n_down = axis_of(g, p->view.down.direction)->count, strides[SONO_N_DIRECTIONS] = {0};
    strides[p->view.across.direction] = 1;
    strides[p->view.down.direction] = n_across;
    fill(p->gathered, n_down * n_across, NAN);
    for (size_t line = 0; line < g->z.count * g->y.count; line++) {
        float *to =
            p->gathered + line / g->y.count * strides[SONO_Z] + line % g->y.count * strides[SONO_Y];
        for (size_t x = 0; x < g->x.count; x++, to += strides[SONO_X])
            *to = sono_stronger(*to, *values++ - s.nothing);
    }
    for (size_t row = 0; row < n_down; row++)
        for (size_t i = 0; i < width; i++)
            sono_resample(&p->scaled[row * width + i], p->gathered + row * n_across, 1,
                          p->columns[i], s.jump);
    for (size_t row = 0; row < p->view.down.n_pixels; row++)
        sono_resample(p->pixels + row * width, p->scaled, width, p->rows[row], s.jump);
}

/* Finds the points of an axis that a pixel shows, if it covers at - reach to at + reach. Returns
 * false if there are none. */
static bool find_footprint(sono_footprint *out, const sono_axis *a, double at, double reach)
{
    sono_span cells = cells_of(a);
    if (at + reach < cells.low_m || at - reach > cells.high_m)
        return false;
    double per_unit = a->count > 1 ? 1 / sono_axis_step(a) : 0, last = (double)a->count - 1;
    double index = (at - a->first) * per_unit;
    double low = fmin(fmax(ceil(index - reach * fabs(per_unit)), 0), last);
    double high = fmin(fmax(floor(index + reach * fabs(per_unit)), 0), last);
    *out = low <= high ? (sono_footprint){(size_t)low, (size_t)(high - low) + 1, 0}
                       : (sono_footprint){(size_t)high, 0, (float)(index - high)};
    return true;
}

/* Along one line of a sector. */
static float sample_line(const float *line, size_t stride, sono_footprint f, sono_sampling s)
{
    line += f.first * stride;
    if (!f.n_points)
        return sono_blend(line[0], line[stride], f.next_share, s.jump) - s.nothing;
    float value = NAN;
    for (size_t i = 0; i < f.n_points; i++)
        value = sono_stronger(value, line[i * stride] - s.nothing);
    return value;
}

static float sample_lines(const float *values, size_t n_lines, sono_footprint lines,
                          sono_footprint along, sono_sampling s)
{
    values += lines.first;
    float value = sample_line(values, n_lines, along, s);
    if (!lines.n_points)
        return sono_blend(value, sample_line(values + 1, n_lines, along, s), lines.next_share,
                          s.jump);
    for (size_t i = 1; i < lines.n_points; i++)
        value = sono_stronger(value, sample_line(values + i, n_lines, along, s));
    return value;
}

/* The pixel at (x_m, z_m) from the apex, which covers a disc of radius reach_m. */
static float sample_sector(const sono_grid *g, const float *values, sono_sampling s, double x_m,
                           double z_m, double reach_m)
{
    sono_footprint lines, along;
    double r_m = sqrt(x_m * x_m + z_m * z_m), middle_rad = 0.5 * (g->x.first + g->x.last);
    float value = NAN;
    if (!find_footprint(&along, &g->z, r_m, reach_m))
        return value;
    double off_rad = remainder(atan2(x_m, z_m) - middle_rad, 2 * SONO_PI);
    double reach_rad = r_m > reach_m ? asin(reach_m / r_m) : SONO_PI;
    /* The two ends of a full turn meet, so a pixel may lie on both. */
    const double offsets_rad[] = {off_rad, off_rad - copysign(2 * SONO_PI, off_rad)};
    for (size_t i = 0; i < SONO_COUNT(offsets_rad); i++)
        if (find_footprint(&lines, &g->x, middle_rad + offsets_rad[i], reach_rad))
            value = sono_stronger(value, sample_lines(values, g->x.count, lines, along, s));
    return value;
}

static double pixel_size_m(const sono_view_side *side)
{
    return sono_span_length_m(side->span) / (double)side->n_pixels;
}

static double pixel_centre_m(const sono_view_side *side, size_t pixel)
{
    return side->span.low_m + ((double)pixel + 0.5) * pixel_size_m(side);
}

static void draw_sector(sono_projection *p, const float *values, sono_sampling s)
{
    const sono_view_side *across = &p->view.across, *down = &p->view.down;
    const sono_point apex_m = p->grid->apex_m;
    double reach_m = 0.5 * hypot(pixel_size_m(across), pixel_size_m(down)) + 1e-9;
    float *to = p->pixels;
    for (size_t row = 0; row < down->n_pixels; row++)
        for (size_t i = 0; i < across->n_pixels; i++)
            *to++ = sample_sector(p->grid, values, s, pixel_centre_m(across, i) - apex_m.x,
                                  pixel_centre_m(down, row) - apex_m.z, reach_m);
}

static size_t pixel_of(const sono_view_side *side, sono_point p)
{
    double from_low_m = coordinate_m(p, side->direction) - side->span.low_m;
    return pixel_size_m(side) > 0 ? (size_t)(from_low_m / pixel_size_m(side)) : side->n_pixels / 2;
}

static void draw_dot(sono_projection *p, size_t pixel, double radius)
{
    long width = (long)p->view.across.n_pixels, height = (long)p->view.down.n_pixels;
    long x0 = (long)pixel % width, y0 = (long)pixel / width, n = (long)radius;
    for (long y = SONO_MAX(y0 - n, 0); y <= SONO_MIN(y0 + n, height - 1); y++)
        for (long x = SONO_MAX(x0 - n, 0); x <= SONO_MIN(x0 + n, width - 1); x++)
            if ((double)((x - x0) * (x - x0) + (y - y0) * (y - y0)) <= radius * radius)
                p->pixels[y * width + x] =
                    sono_stronger(p->pixels[y * width + x], p->gathered[pixel]);
}

/* Dots are as large as it takes to close the gaps between points that are spread evenly. */
static void draw_list(sono_projection *p, const float *values, sono_sampling s)
{
    const double radius_per_gap = 0.8, largest_radius = 12;
    size_t width = p->view.across.n_pixels, n_pixels = width * p->view.down.n_pixels, n_hit = 0;
    fill(p->gathered, n_pixels, NAN);
    fill(p->pixels, n_pixels, 0); /* 1 where there is a point, whatever its value */
    for (size_t i = 0; i < sono_grid_size(p->grid); i++) {
        sono_point point = sono_grid_pixel(p->grid, i);
        size_t at = pixel_of(&p->view.down, point) * width + pixel_of(&p->view.across, point);
        n_hit += p->pixels[at] == 0;
        p->pixels[at] = 1;
        p->gathered[at] = sono_stronger(p->gathered[at], values[i] - s.nothing);
    }
    fill(p->pixels, n_pixels, NAN);
    double radius = radius_per_gap * sqrt((double)n_pixels / (double)n_hit) + 0.5;
    for (size_t i = 0; i < n_pixels; i++)
        if (!isnan(p->gathered[i]))
            draw_dot(p, i, fmin(radius, largest_radius));
}

const float *sono_projection_draw(sono_projection *projection, const float *values,
                                  sono_sampling sampling)
{
    switch (projection->grid->kind) {
    case SONO_GRID_CARTESIAN: draw_cartesian(projection, values, sampling); break;
    case SONO_GRID_SECTOR: draw_sector(projection, values, sampling); break;
    case SONO_GRID_POINTS: draw_list(projection, values, sampling); break;
    }
    return projection->pixels;
}
