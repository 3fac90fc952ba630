/* What the CPU and the GPU share. Both use fast sweeping: Gauss-Seidel passes in each diagonal
 * direction in turn. The order of the nodes does not depend on the source, so a group of sources is
 * swept together, one in each vector lane. Tiles that lie on one diagonal plane are independent,
 * and a tile is passed over if nothing that it reads has changed since the last sweep in the same
 * direction. A change within the tolerance does not count. */
#ifndef SONO_KERNELS_EIKONAL_EIKONAL_JOB_H
#define SONO_KERNELS_EIKONAL_EIKONAL_JOB_H

#include "kernels/eikonal/eikonal.h"

SONO_BEGIN_C

enum {
    SONO_EIKONAL_LANES = 16,
    SONO_EIKONAL_TILE_WIDTH = 15,
    SONO_EIKONAL_TILE_ROWS = 32,
    SONO_EIKONAL_VOLUME_ROWS = 8, /* in each plane of a volume's tile */
    SONO_EIKONAL_NEVER = -100,    /* in place of a sweep's number */
};

/* The mean slowness of a node that nothing has reached. It is above that of any medium. */
#define SONO_EIKONAL_UNREACHED 1.0F

/* [axis][lane], from the first node. Lengths are in units of the longest step. */
typedef struct {
    float at[3][SONO_EIKONAL_LANES], along[3][SONO_EIKONAL_LANES];
    float half_length[SONO_EIKONAL_LANES];
} sono_eikonal_group;

/* A flat lattice has its single node along the last axis here, whichever axis that is. Pointers are
 * to the target's space. */
typedef struct {
    int n_axes, count[3], tile_size[3], n_tiles[3];
    int kept_first[3], kept_count[3], kept_stride;
    float step[3], per_step[3];
    float tolerance; /* the problem's, over the unit of length */
    size_t n_nodes, n_kept, tiles_per_group;
    const float *slowness;

    /* The groups that are being solved. */
    const sono_eikonal_group *groups;
    size_t n_groups, n_sources;
    float *means;  /* [group][node][lane] */
    int *changed;  /* [group][tile]: the number of the last sweep that changed it */
    int *progress; /* that of the last sweep that changed anything */
    float *out;    /* [source][kept node] */

    /* The sweep at hand, and the plane of tiles in it. */
    int sweep, sign[3], plane;
} sono_eikonal_job;

typedef struct {
    int first[3], size[3]; /* the first node is the one that the sweep meets first */
    size_t index;          /* in `changed` */
} sono_eikonal_tile;

/* Finds a group's tile in the plane at hand, from its place along the last two axes. Returns
 * whether there is one that needs this sweep. Nodes that have no cell behind them are left out. */
SONO_INLINE bool sono_eikonal_find_tile(sono_eikonal_tile *tile, const sono_eikonal_job *j,
                                        size_t group, int place)
{
    const int order[3] = {j->plane - place % j->n_tiles[1] - place / j->n_tiles[1],
                          place % j->n_tiles[1], place / j->n_tiles[1]};
    if (order[0] < 0 || order[0] >= j->n_tiles[0])
        return false;
    const int strides[3] = {1, j->n_tiles[0], j->n_tiles[0] * j->n_tiles[1]};
    tile->index = group * j->tiles_per_group;
    for (int i = 0; i < 3; i++) {
        const bool rises = j->sign[i] > 0;
        const int at = rises ? order[i] : j->n_tiles[i] - 1 - order[i];
        const int low = at * j->tile_size[i], high = SONO_MIN(low + j->tile_size[i], j->count[i]);
        const int skipped = order[i] == 0 && i < j->n_axes;
        tile->first[i] = rises ? low + skipped : high - 1 - skipped;
        tile->size[i] = high - low - skipped;
        tile->index += (size_t)at * (size_t)strides[i];
    }
    const int *changed = j->changed + tile->index;
    int latest = *changed;
    for (int i = 0; i < 3; i++)
        if (order[i] > 0)
            latest = SONO_MAX(latest, changed[-(ptrdiff_t)j->sign[i] * strides[i]]);
    return latest > j->sweep - (1 << j->n_axes);
}

SONO_INLINE size_t sono_eikonal_node(const sono_eikonal_job *j, const int at[3])
{
    return ((size_t)at[2] * (size_t)j->count[1] + (size_t)at[1]) * (size_t)j->count[0] +
           (size_t)at[0];
}

SONO_INLINE float sono_eikonal_cell(const sono_eikonal_job *j, const int at[3])
{
    return j->slowness[((size_t)at[2] * (size_t)(j->count[1] - 1) + (size_t)at[1]) *
                           (size_t)(j->count[0] - 1) +
                       (size_t)at[0]];
}

/* The cells from which a sweep comes to a node. Side 0 lies behind it along every axis. Bit i of
 * another side says that it lies ahead along axis i, so it is crossed only along the edge or face
 * that it shares with side 0. */
typedef struct {
    const float *behind;
    int ahead[3];
} sono_eikonal_cells;

SONO_INLINE sono_eikonal_cells sono_eikonal_find_cells(const sono_eikonal_job *j, const int at[3],
                                                       int n_axes)
{
    sono_eikonal_cells cells = {j->slowness, {0, 0, 0}};
    for (int i = 0, stride = 1; i < n_axes; stride *= j->count[i++] - 1) {
        cells.behind += (ptrdiff_t)(at[i] - (j->sign[i] > 0)) * stride;
        cells.ahead[i] = at[i] > 0 && at[i] < j->count[i] - 1 ? j->sign[i] * stride : 0;
    }
    return cells;
}

SONO_INLINE float sono_eikonal_side(const sono_eikonal_cells *c, int side)
{
    return c->behind[(side & 1 ? c->ahead[0] : 0) + (side & 2 ? c->ahead[1] : 0) +
                     (side & 4 ? c->ahead[2] : 0)];
}

/* A bit for side 0, and for each other that is faster than those between. Other sweeps try them
 * all, but a wave that runs along a staircase would then gain only one stair in each round. */
SONO_INLINE unsigned sono_eikonal_choose_sides(const sono_eikonal_cells *c, int n_axes)
{
    const float margin = 0.999F, behind = c->behind[0];
    const float x = c->behind[c->ahead[0]], y = c->behind[c->ahead[1]];
    unsigned sides =
        1 | (unsigned)(x < margin * behind) << 1 | (unsigned)(y < margin * behind) << 2;
    if (n_axes == 2)
        return sides;
    const float z = c->behind[c->ahead[2]];
    const float least_x = SONO_MIN(behind, x), least_y = SONO_MIN(behind, y);
    return sides | (unsigned)(sono_eikonal_side(c, 3) < margin * SONO_MIN(least_x, y)) << 3 |
           (unsigned)(z < margin * behind) << 4 |
           (unsigned)(sono_eikonal_side(c, 5) < margin * SONO_MIN(least_x, z)) << 5 |
           (unsigned)(sono_eikonal_side(c, 6) < margin * SONO_MIN(least_y, z)) << 6;
}

/* The vector to a point from the nearest point of a lane's source. Returns its squared length. */
SONO_INLINE float sono_eikonal_way(float way[3], const sono_eikonal_group *g, int lane,
                                   const float point[3], int n_axes)
{
    float along = 0, squared = 0;
    for (int i = 0; i < n_axes; i++) {
        way[i] = point[i] - g->at[i][lane];
        along += way[i] * g->along[i][lane];
    }
    const float half = g->half_length[lane];
    along = SONO_MIN(along, half);
    along = SONO_MAX(along, -half);
    for (int i = 0; i < n_axes; i++) {
        way[i] -= along * g->along[i][lane];
        squared += way[i] * way[i];
    }
    return squared;
}

/* A node's value before the first sweep. */
SONO_INLINE float sono_eikonal_seed(const sono_eikonal_job *j, const sono_eikonal_group *g,
                                    int lane, const int at[3])
{
    const float point[3] = {(float)at[0] * j->step[0], (float)at[1] * j->step[1],
                            (float)at[2] * j->step[2]};
    float way[3] = {0, 0, 0}, sum = 0;
    if (sono_eikonal_way(way, g, lane, point, 3) >
        SONO_EIKONAL_SEED_STEPS * SONO_EIKONAL_SEED_STEPS)
        return SONO_EIKONAL_UNREACHED;
    for (int k = 0; k < SONO_EIKONAL_SEED_SAMPLES; k++) {
        const float back = ((float)k + 0.5F) / (float)SONO_EIKONAL_SEED_SAMPLES;
        int cell[3] = {0, 0, 0};
        for (int i = 0; i < j->n_axes; i++) {
            const int found = (int)((float)at[i] - back * way[i] * j->per_step[i]);
            cell[i] = SONO_MAX(SONO_MIN(found, j->count[i] - 2), 0);
        }
        sum += sono_eikonal_cell(j, cell);
    }
    return sum / (float)SONO_EIKONAL_SEED_SAMPLES;
}

/* A GPU's exact division and root are long chains of instructions. Here they give small
 * corrections, so an error of two last bits does not matter. */
SONO_INLINE float sono_eikonal_divide(float a, float b)
{
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
    return a * b;
#else
    return a / b;
#endif
}

SONO_INLINE float sono_eikonal_sqrt(float a)
{
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(a));
    return a;
#else
    return sqrtf(a);
#endif
}

/* The equation of eikonal.h for one node, cell and source, in terms of x = m - base. Small numbers
 * then stay small, and a uniform medium gives its own slowness back to the last bit. */
typedef struct {
    float slope[3], start[3], floor[3]; /* d = slope x + start, and f */
    float base, total;                  /* the sum must be `total` */
    float squared;                      /* the distance from the source */
    bool is_open;                       /* it is no seed, and a neighbour has been reached */
} sono_eikonal_equation;

SONO_INLINE sono_eikonal_equation sono_eikonal_pose(const sono_eikonal_job *j,
                                                    const sono_eikonal_group *g, int lane,
                                                    const float point[3], const float before[3],
                                                    float slowness, int n_axes)
{
    sono_eikonal_equation e = {{0, 0, 0}, {0, 0, 0}, {0, 0, 0}, before[0], 0, 0, false};
    float way[3] = {0, 0, 0};
    const float squared = sono_eikonal_way(way, g, lane, point, n_axes);
    for (int i = 1; i < n_axes; i++)
        e.base = SONO_MIN(e.base, before[i]);
    const float spread = 0.25F * (e.base - SONO_MIN(slowness, e.base)),
                inverse = sono_eikonal_divide(1, squared);
    for (int i = 0; i < n_axes; i++) {
        const float ahead = (float)j->sign[i] * way[i];
        e.slope[i] = squared * j->per_step[i];
        e.start[i] = ahead * e.base + (e.slope[i] - ahead) * (e.base - before[i]) -
                     spread * j->step[i] * (1 - ahead * ahead * inverse);
        e.floor[i] = (fabsf(ahead) <= 0.501F * j->step[i] ? ahead : 0) * slowness;
        e.floor[i] = fabsf(e.floor[i]);
    }
    e.squared = squared;
    e.total = slowness * slowness * squared;
    e.is_open = ((int)(squared > SONO_EIKONAL_SEED_STEPS * SONO_EIKONAL_SEED_STEPS) &
                 (int)(e.base < SONO_EIKONAL_UNREACHED)) != 0;
    return e;
}

SONO_INLINE float sono_eikonal_sum(const sono_eikonal_equation *e, float x, int n_axes)
{
    float sum = 0;
    for (int i = 0; i < n_axes; i++) {
        const float d = e->slope[i] * x + e->start[i], larger = SONO_MAX(d, e->floor[i]);
        sum += larger * larger;
    }
    return sum;
}

/* Whether the solution lies below the node's value by more than rounding. What is let pass changes
 * the slowness of the node's cell by 2e-5 of itself at most, and so any time by no more. */
SONO_INLINE bool sono_eikonal_improves(const sono_eikonal_equation *e, float now, int n_axes)
{
    const float sum = sono_eikonal_sum(e, now * (1 - 3e-7F) - e->base, n_axes);
    return ((int)e->is_open & (int)(sum > e->total * (1 + 4e-5F))) != 0;
}

/* Whether a fall of the node's mean slowness is worth further sweeps. */
SONO_INLINE bool sono_eikonal_matters(const sono_eikonal_equation *e, float fall,
                                      const sono_eikonal_job *j)
{
    return fall * fall * e->squared > j->tolerance * j->tolerance;
}

/* The sum rises with x. An axis takes part if the sum is still too small where its d overtakes its
 * f, and the equation is then quadratic. */
SONO_INLINE float sono_eikonal_root(const sono_eikonal_equation *e, int n_axes)
{
    float a = 0, b = 0, c = e->total;
    for (int i = 0; i < n_axes; i++) {
        const float threshold = sono_eikonal_divide(e->floor[i] - e->start[i], e->slope[i]);
        const bool takes_part = sono_eikonal_sum(e, threshold, n_axes) < e->total;
        const float slope = takes_part ? e->slope[i] : 0;
        const float start = takes_part ? e->start[i] : e->floor[i];
        a += slope * slope;
        b += slope * start;
        c -= start * start;
    }
    return e->base + sono_eikonal_divide(sono_eikonal_sqrt(fabsf(b * b + a * c)) - b, a);
}

/* Where a kept node lies among all of them. */
SONO_INLINE size_t sono_eikonal_kept_node(const sono_eikonal_job *j, size_t kept)
{
    int at[3];
    for (int i = 0; i < 3; kept /= (size_t)j->kept_count[i++])
        at[i] = j->kept_first[i] + j->kept_stride * (int)(kept % (size_t)j->kept_count[i]);
    return sono_eikonal_node(j, at);
}

/* One unit's three steps: seeding every node, sweeping a plane of tiles, and writing `out`. */
typedef struct {
    sono_status (*seed)(const sono_eikonal_job *job, const sono_target *target, sono_error *err);
    sono_status (*sweep)(const sono_eikonal_job *job, const sono_target *target, sono_error *err);
    sono_status (*keep)(const sono_eikonal_job *job, const sono_target *target, sono_error *err);

    /* Waits for the work so far, and reads job->progress. */
    sono_status (*wait)(int *progress, const sono_eikonal_job *job, sono_error *err);
} sono_eikonal_unit;

extern const sono_eikonal_unit sono_eikonal_portable, sono_eikonal_avx2, sono_eikonal_avx512,
    sono_eikonal_cuda;

SONO_END_C

#endif
