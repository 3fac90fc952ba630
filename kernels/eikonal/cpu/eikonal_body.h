/* The sweeps for one instruction set. The including file names its unit as UNIT. The compiler turns
 * the loops over lanes into vectors. */
#include "kernels/eikonal/eikonal_job.h"

enum { LANES = SONO_EIKONAL_LANES, KEPT_RUN = 1024 };

static bool is_near_a_source(const sono_eikonal_job *j, const sono_eikonal_group *g,
                             const int first[3])
{
    float middle[3], way[3], squared_radius = 0;
    for (int i = 0; i < 3; i++) {
        const float half = 0.5F * (float)(j->tile_size[i] - 1) * j->step[i];
        middle[i] = (float)first[i] * j->step[i] + half;
        squared_radius += half * half;
    }
    const float reach = sqrtf(squared_radius) + 2 * SONO_EIKONAL_SEED_STEPS;
    for (int lane = 0; lane < LANES; lane++)
        if (sono_eikonal_way(way, g, lane, middle, 3) < reach * reach)
            return true;
    return false;
}

static void seed_tile(void *context, size_t item, size_t worker)
{
    const sono_eikonal_job *j = context;
    const sono_eikonal_group *g = &j->groups[item / j->tiles_per_group];
    float *means = j->means + item / j->tiles_per_group * j->n_nodes * LANES;
    int first[3], end[3], at[3];
    (void)worker;
    for (size_t i = 0, tile = item % j->tiles_per_group; i < 3; tile /= (size_t)j->n_tiles[i++]) {
        first[i] = (int)(tile % (size_t)j->n_tiles[i]) * j->tile_size[i];
        end[i] = SONO_MIN(first[i] + j->tile_size[i], j->count[i]);
    }
    const bool is_near = is_near_a_source(j, g, first);
    for (at[2] = first[2]; at[2] < end[2]; at[2]++)
        for (at[1] = first[1]; at[1] < end[1]; at[1]++)
            for (at[0] = first[0]; at[0] < end[0]; at[0]++) {
                float *node = means + sono_eikonal_node(j, at) * LANES;
                for (int lane = 0; lane < LANES; lane++)
                    node[lane] = SONO_EIKONAL_UNREACHED;
                for (int lane = 0; lane < LANES && is_near; lane++)
                    node[lane] = sono_eikonal_seed(j, g, lane, at);
            }
    j->changed[item] = is_near ? 1 : SONO_EIKONAL_NEVER;
}

static sono_status seed(const sono_eikonal_job *job, const sono_target *target, sono_error *err)
{
    (void)err;
    sono_threads_for(target->threads, job->n_groups * job->tiles_per_group, seed_tile, (void *)job);
    return SONO_OK;
}

/* Most visits change nothing, and finding that out takes no root. */
static inline __attribute__((always_inline)) bool
relax(float *restrict node, const float *restrict left, const float *restrict above,
      const float *restrict behind, const sono_eikonal_job *j, const sono_eikonal_group *g,
      const int at[3], float slowness, const int n_axes)
{
    const float point[3] = {(float)at[0] * j->step[0], (float)at[1] * j->step[1],
                            (float)at[2] * j->step[2]};
    int improves[LANES], any = 0, matters = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
        const float before[3] = {left[lane], above[lane], behind[lane]};
        const sono_eikonal_equation e =
            sono_eikonal_pose(j, g, lane, point, before, slowness, n_axes);
        improves[lane] = sono_eikonal_improves(&e, node[lane], n_axes);
        any |= improves[lane];
    }
    if (!any)
        return false;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
        const float before[3] = {left[lane], above[lane], behind[lane]};
        const sono_eikonal_equation e =
            sono_eikonal_pose(j, g, lane, point, before, slowness, n_axes);
        const float root = sono_eikonal_root(&e, n_axes), now = node[lane];
        const float lower = now * (1 - 2e-7F), least = SONO_MIN(root, lower);
        node[lane] = improves[lane] ? least : now;
        matters |= (int)sono_eikonal_matters(&e, now - node[lane], j);
    }
    return matters;
}

#define FOUR_UNREACHED                                                                             \
    SONO_EIKONAL_UNREACHED, SONO_EIKONAL_UNREACHED, SONO_EIKONAL_UNREACHED, SONO_EIKONAL_UNREACHED
static const float unreached[LANES] = {FOUR_UNREACHED, FOUR_UNREACHED, FOUR_UNREACHED,
                                       FOUR_UNREACHED};

static inline __attribute__((always_inline)) bool relax_node(float *means, const ptrdiff_t back[3],
                                                             const sono_eikonal_job *j,
                                                             const sono_eikonal_group *g,
                                                             const int at[3], const int n_axes)
{
    float *node = means + sono_eikonal_node(j, at) * LANES;
    const sono_eikonal_cells cells = sono_eikonal_find_cells(j, at, n_axes);
    bool changed = false;
    for (unsigned sides = sono_eikonal_choose_sides(&cells, n_axes); sides; sides &= sides - 1) {
        const int side = __builtin_ctz(sides);
        changed |=
            relax(node, side & 1 ? unreached : node + back[0],
                  side & 2 ? unreached : node + back[1], side & 4 ? unreached : node + back[2], j,
                  g, at, sono_eikonal_side(&cells, side), n_axes);
    }
    return changed;
}

/* Each node waits for the one before it, so several rows advance together, one node apart. */
static inline __attribute__((always_inline)) bool
relax_tile(const sono_eikonal_job *job, size_t group, const sono_eikonal_tile *t, const int n_axes)
{
    enum { ROWS_AT_ONCE = 4 };
    const sono_eikonal_job j = *job;
    const sono_eikonal_group g = j.groups[group];
    float *means = j.means + group * j.n_nodes * LANES;
    const ptrdiff_t row = (ptrdiff_t)j.count[0] * LANES;
    const ptrdiff_t back[3] = {-j.sign[0] * (ptrdiff_t)LANES, -j.sign[1] * row,
                               n_axes == 3 ? -j.sign[2] * row * j.count[1] : -j.sign[1] * row};
    bool changed = false;
    for (int z = 0; z < t->size[2]; z++)
        for (int first = 0; first < t->size[1]; first += ROWS_AT_ONCE) {
            const int n_rows = SONO_MIN(t->size[1] - first, (int)ROWS_AT_ONCE);
            for (int step = 0; step < t->size[0] + n_rows - 1; step++)
                for (int y = SONO_MAX(step + 1 - t->size[0], 0); y < n_rows && y <= step; y++) {
                    const int at[3] = {t->first[0] + j.sign[0] * (step - y),
                                       t->first[1] + j.sign[1] * (first + y),
                                       t->first[2] + j.sign[2] * z};
                    changed |= relax_node(means, back, &j, &g, at, n_axes);
                }
        }
    return changed;
}

static void sweep_tile(void *context, size_t item, size_t worker)
{
    const sono_eikonal_job *j = context;
    const size_t group = item % j->n_groups;
    sono_eikonal_tile tile;
    (void)worker;
    if (sono_eikonal_find_tile(&tile, j, group, (int)(item / j->n_groups)) &&
        (j->n_axes == 3 ? relax_tile(j, group, &tile, 3) : relax_tile(j, group, &tile, 2)))
        j->changed[tile.index] = j->sweep;
}

static sono_status sweep(const sono_eikonal_job *job, const sono_target *target, sono_error *err)
{
    (void)err;
    sono_threads_for(target->threads,
                     job->n_groups * (size_t)job->n_tiles[1] * (size_t)job->n_tiles[2], sweep_tile,
                     (void *)job);
    return SONO_OK;
}

static void keep_run(void *context, size_t item, size_t worker)
{
    const sono_eikonal_job *j = context;
    const size_t group = item % j->n_groups, first = item / j->n_groups * KEPT_RUN;
    const size_t n = SONO_MIN(j->n_kept - first, (size_t)KEPT_RUN);
    const float *nodes[KEPT_RUN];
    (void)worker;
    for (size_t i = 0; i < n; i++)
        nodes[i] = j->means + (group * j->n_nodes + sono_eikonal_kept_node(j, first + i)) * LANES;
    for (size_t lane = 0; lane < LANES && group * LANES + lane < j->n_sources; lane++) {
        float *out = j->out + (group * LANES + lane) * j->n_kept + first;
        for (size_t i = 0; i < n; i++)
            out[i] = nodes[i][lane];
    }
}

static sono_status keep(const sono_eikonal_job *job, const sono_target *target, sono_error *err)
{
    (void)err;
    sono_threads_for(target->threads, job->n_groups * sono_ceil_div(job->n_kept, KEPT_RUN),
                     keep_run, (void *)job);
    return SONO_OK;
}

static sono_status find_progress(int *progress, const sono_eikonal_job *job, sono_error *err)
{
    (void)err;
    for (size_t i = 0; i < job->n_groups * job->tiles_per_group; i++)
        *progress = SONO_MAX(*progress, job->changed[i]);
    return SONO_OK;
}

const sono_eikonal_unit UNIT = {seed, sweep, keep, find_progress};
