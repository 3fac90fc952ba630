/* Lays a problem out, and sweeps its groups of sources until nothing changes. */
#include "kernels/eikonal/eikonal_job.h"

#include <stdlib.h>

#include "base/own_memory.h"

/* Sources are solved in batches whose values take no more than this, unless one group's do. */
static const size_t batch_bytes = (size_t)1 << 30;

/* Each round of sweeps follows a ray through at least one more turn. */
enum { MOST_ROUNDS = 1000 };

sono_lattice sono_eikonal_kept_nodes(const sono_eikonal_problem *p)
{
    sono_lattice kept = p->nodes;
    for (int i = 0; i < 3; i++) {
        kept.first_m[i] += p->kept_first[i] / kept.nodes_per_m[i];
        kept.nodes_per_m[i] /= p->kept_stride;
        kept.count[i] = p->kept_count[i];
    }
    return kept;
}

typedef struct {
    int axes[3]; /* the problem's, in the job's order */
    double unit_m;
} layout;

static layout describe(sono_eikonal_job *j, const sono_eikonal_problem *p)
{
    const sono_lattice *l = &p->nodes;
    layout order = {{0, 1, 2}, 0};
    *j = (sono_eikonal_job){.kept_stride = p->kept_stride, .n_kept = 1, .tiles_per_group = 1};
    for (int i = 0; i < 3; i++) {
        order.axes[l->count[i] > 1 ? j->n_axes++ : 2] = i;
        order.unit_m = fmax(order.unit_m, l->count[i] > 1 ? 1 / l->nodes_per_m[i] : 0);
    }
    const int n_rows = j->n_axes == 3 ? SONO_EIKONAL_VOLUME_ROWS : SONO_EIKONAL_TILE_ROWS;
    const int tile_size[3] = {SONO_EIKONAL_TILE_WIDTH, n_rows, SONO_EIKONAL_TILE_ROWS / n_rows};
    for (int i = 0; i < 3; i++) {
        const int axis = order.axes[i];
        j->count[i] = l->count[axis];
        j->tile_size[i] = tile_size[i];
        j->n_tiles[i] = (j->count[i] + j->tile_size[i] - 1) / j->tile_size[i];
        j->kept_first[i] = p->kept_first[axis];
        j->kept_count[i] = p->kept_count[axis];
        j->per_step[i] = (float)(l->nodes_per_m[axis] * order.unit_m);
        j->step[i] = 1 / j->per_step[i];
        j->n_kept *= (size_t)j->kept_count[i];
        j->tiles_per_group *= (size_t)j->n_tiles[i];
    }
    j->tolerance = (float)(p->tolerance_s / order.unit_m);
    j->n_nodes = sono_lattice_size(l);
    const size_t fitting = batch_bytes / (j->n_nodes * SONO_EIKONAL_LANES * sizeof(float));
    j->n_groups = SONO_MIN(SONO_MAX(fitting, 1), sono_ceil_div(p->n_sources, SONO_EIKONAL_LANES));
    return order;
}

/* The last group is filled up with copies of the last source. */
static void list_groups(sono_eikonal_group *groups, const sono_eikonal_problem *p, layout order,
                        int n_axes)
{
    for (size_t k = 0; k < sono_round_up(p->n_sources, SONO_EIKONAL_LANES); k++) {
        const sono_eikonal_source *s = &p->sources[SONO_MIN(k, p->n_sources - 1)];
        const double at_m[] = {s->position_m.x, s->position_m.y, s->position_m.z};
        const double along[] = {s->strip.along.x, s->strip.along.y, s->strip.along.z};
        sono_eikonal_group *g = &groups[k / SONO_EIKONAL_LANES];
        const size_t lane = k % SONO_EIKONAL_LANES;
        for (int i = 0; i < n_axes; i++) {
            const int axis = order.axes[i];
            g->at[i][lane] = (float)((at_m[axis] - p->nodes.first_m[axis]) / order.unit_m);
            g->along[i][lane] = (float)along[axis];
        }
        g->half_length[lane] = (float)(s->strip.half_length_m / order.unit_m);
    }
}

static size_t means_bytes(const sono_eikonal_job *j)
{
    return j->n_groups * j->n_nodes * SONO_EIKONAL_LANES * sizeof(float);
}

static size_t flags_bytes(const sono_eikonal_job *j)
{
    return (j->n_groups * j->tiles_per_group + 1) * sizeof(int);
}

static size_t groups_bytes(const sono_eikonal_problem *p)
{
    return sono_ceil_div(p->n_sources, SONO_EIKONAL_LANES) * sizeof(sono_eikonal_group);
}

static size_t cells_bytes(const sono_eikonal_problem *p)
{
    return sono_eikonal_count_cells(&p->nodes) * sizeof(float);
}

size_t sono_eikonal_bytes(const sono_eikonal_problem *p)
{
    sono_eikonal_job j;
    describe(&j, p);
    return means_bytes(&j) + flags_bytes(&j) + groups_bytes(p) + cells_bytes(p);
}

static const sono_eikonal_unit *unit_of(const sono_target *target)
{
    static const sono_eikonal_unit *const units[SONO_UNIT_CUDA + 1] = {
        [SONO_UNIT_PORTABLE] = &sono_eikonal_portable,
#if SONO_X86
        [SONO_UNIT_AVX2] = &sono_eikonal_avx2,
        [SONO_UNIT_AVX512] = &sono_eikonal_avx512,
#endif
#if SONO_HAVE_CUDA
        [SONO_UNIT_CUDA] = &sono_eikonal_cuda,
#endif
    };
    return units[target->unit];
}

/* Seeds count as changed by sweep 1. Directions follow a Gray code, with those that go down first.
 */
static sono_status solve_batch(sono_eikonal_job *j, const sono_target *target, sono_error *err)
{
    const sono_eikonal_unit *unit = unit_of(target);
    const int n_directions = 1 << j->n_axes;
    const int n_planes = j->n_tiles[0] + j->n_tiles[1] + j->n_tiles[2] - 2;
    SONO_TRY(unit->seed(j, target, err));
    int progress = 1;
    for (j->sweep = 1; j->sweep < progress + n_directions; j->sweep++) {
        if (j->sweep > MOST_ROUNDS * n_directions)
            return sono_refuse(err, "sound_speed_map", "its rays turn more than %d times",
                               MOST_ROUNDS);
        const int turn = (j->sweep - 1) % n_directions, code = turn ^ turn >> 1;
        for (int i = 0; i < 3; i++)
            j->sign[i] = code >> i & 1 ? -1 : 1;
        for (j->plane = 0; j->plane < n_planes; j->plane++)
            SONO_TRY(unit->sweep(j, target, err));
        if (j->sweep + 1 == progress + n_directions)
            SONO_TRY(unit->wait(&progress, j, err));
    }
    SONO_TRY(unit->keep(j, target, err));
    return unit->wait(&progress, j, err);
}

static sono_status solve_batches(float *out, sono_eikonal_job j, size_t n_sources,
                                 const sono_target *target, sono_error *err)
{
    const size_t batch_sources = j.n_groups * SONO_EIKONAL_LANES;
    j.progress = j.changed + j.n_groups * j.tiles_per_group;
    for (size_t first = 0; first < n_sources; first += batch_sources, j.groups += j.n_groups) {
        j.n_sources = SONO_MIN(n_sources - first, batch_sources);
        j.n_groups = sono_ceil_div(j.n_sources, SONO_EIKONAL_LANES);
        j.out = out + first * j.n_kept;
        SONO_TRY(solve_batch(&j, target, err));
    }
    return SONO_OK;
}

sono_status sono_eikonal_solve(float *out, const sono_eikonal_problem *p, const sono_target *target,
                               sono_error *err)
{
    sono_eikonal_job j;
    const layout order = describe(&j, p);
    const sono_space space = sono_target_space(target);
    sono_eikonal_group *groups = calloc(1, groups_bytes(p));
    if (!groups)
        return sono_fail_memory(err);
    list_groups(groups, p, order, j.n_axes);
    void *means = NULL, *flags = NULL, *device_groups = NULL, *device_cells = NULL;
    bool failed = sono_own_memory_create(&means, space, means_bytes(&j), err) ||
                  sono_own_memory_create(&flags, space, flags_bytes(&j), err);
    if (!failed && space == SONO_DEVICE)
        failed = sono_gpu_duplicate(&device_groups, groups, groups_bytes(p), err) ||
                 sono_gpu_duplicate(&device_cells, p->slowness_s_per_m, cells_bytes(p), err);
    j.means = means;
    j.changed = flags;
    j.groups = device_groups ? device_groups : groups;
    j.slowness = device_cells ? device_cells : p->slowness_s_per_m;
    failed = failed || solve_batches(out, j, p->n_sources, target, err);
    sono_memory_destroy(means, space);
    sono_memory_destroy(flags, space);
    sono_memory_destroy(device_groups, SONO_DEVICE);
    sono_memory_destroy(device_cells, SONO_DEVICE);
    free(groups);
    return failed ? err->status : SONO_OK;
}
