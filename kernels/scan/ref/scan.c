/* The gate and the stitch as their definitions read, in float64. */
#include "kernels/scan/scan.h"

#include "kernels/pixels/pixels.h"

static void load(double value[2], const void *in, sono_dtype dtype, size_t i)
{
    sono_to_complex_ref(value, (const char *)in + i * sono_dtype_bytes(dtype), dtype, 1);
}

static double level_at(const sono_gate_problem *p, const void *in, sono_dtype dtype, size_t index,
                       size_t row)
{
    double value[2];
    load(value, in, dtype,
         (index / p->n_columns * p->n_rows + row) * p->n_columns + index % p->n_columns);
    return p->is_signed ? value[0] : hypot(value[0], value[1]);
}

double sono_gate_ref(const sono_gate_problem *p, const void *in, sono_dtype dtype, size_t index)
{
    const size_t last = p->first_row + p->n_gated - 1;
    double peak = NAN;
    for (size_t row = p->first_row; row <= last; row++)
        peak = fmax(peak, level_at(p, in, dtype, index, row));
    if (!p->gives_depth)
        return peak;
    if (!(peak > p->threshold))
        return NAN;
    size_t row = p->first_row;
    while (level_at(p, in, dtype, index, row) != peak)
        row++;
    double vertex = 0;
    if (row > p->first_row && row < last) {
        const double before = level_at(p, in, dtype, index, row - 1);
        const double after = level_at(p, in, dtype, index, row + 1);
        const double curvature = before - 2 * peak + after;
        vertex = curvature < 0 ? (before - after) / (2 * curvature) : 0;
    }
    return p->first_depth_m + ((double)row + vertex) * p->step_m;
}

/* A coordinate in pixels, or NAN if it is off the axis. */
static double place_on(const sono_axis *axis, double at, double half_thickness_m)
{
    if (axis->count == 1)
        return fabs(at - axis->first) <= half_thickness_m ? 0 : NAN;
    const double place = (at - axis->first) / sono_axis_step(axis);
    const double settled = fabs(place - round(place)) < SONO_STITCH_SLACK ? round(place) : place;
    return settled >= 0 && settled <= (double)(axis->count - 1) ? fabs(settled) : NAN;
}

bool sono_stitch_ref(double out[2], const sono_stitch_problem *p, const sono_pose *pose,
                     const void *in, sono_dtype dtype, size_t index)
{
    const sono_grid *g = &p->from;
    const size_t n = sono_grid_size(&p->to);
    const sono_pose back = sono_pose_inverse(pose);
    sono_point at = sono_pose_apply(&back, sono_grid_pixel(&p->to, index % n));
    const sono_point way = sono_step(at, -1, g->apex_m);
    if (g->kind == SONO_GRID_SECTOR)
        at = (sono_point){atan2(way.x, way.z), way.y + g->y.first, hypot(way.x, way.z)};
    const double x = place_on(&g->x, at.x, p->half_thickness_m),
                 y = place_on(&g->y, at.y, p->half_thickness_m),
                 z = place_on(&g->z, at.z, p->half_thickness_m);
    out[0] = out[1] = 0;
    if (isnan(x + y + z))
        return false;
    for (size_t iz = (size_t)z; iz <= (size_t)ceil(z); iz++)
        for (size_t iy = (size_t)y; iy <= (size_t)ceil(y); iy++)
            for (size_t ix = (size_t)x; ix <= (size_t)ceil(x); ix++) {
                const double weight = (1 - fabs(x - (double)ix)) * (1 - fabs(y - (double)iy)) *
                                      (1 - fabs(z - (double)iz));
                double value[2];
                load(value, in, dtype,
                     index / n * sono_grid_size(g) + sono_pixel_at(g, ix, iy, iz).index);
                const bool takes_magnitude = sono_dtype_is_complex(dtype) && !p->is_coherent;
                out[0] += weight * (takes_magnitude ? hypot(value[0], value[1]) : value[0]);
                out[1] += p->is_coherent ? weight * value[1] : 0;
            }
    return isfinite(out[0] + out[1]) && !(p->zero_is_unseen && out[0] == 0 && out[1] == 0);
}
