/* Every unit's eikonal solver against the float64 reference, on rough media of odd sizes. */
#include "kernels/eikonal/eikonal.h"
#include "tests/kernels/samples.h"

#include <stdlib.h>

enum { N_SOURCES = 19, N_CHECKED = 3 };

typedef struct {
    int count[3], stride;
    double strip_m;
    double *want[N_CHECKED]; /* the reference is slow, so the units share its results */
} scene;

/* Blocks of soft tissue and bone, with noise. */
static float *make_medium(const sono_lattice *l, uint64_t *seed)
{
    const size_t n = sono_eikonal_count_cells(l), width = (size_t)SONO_MAX(l->count[0] - 1, 1);
    float *slowness = test_array(n, sizeof *slowness);
    for (size_t i = 0; i < n; i++) {
        const bool is_bone = (i % width / 5 + i / width / 4) % 3 == 0;
        slowness[i] = (float)(1 / ((is_bone ? 2800 : 1500) + 50 * test_random(seed)));
    }
    return slowness;
}

static void place_sources(sono_eikonal_source *sources, const scene *s, const sono_lattice *l,
                          uint64_t *seed)
{
    for (size_t k = 0; k < N_SOURCES; k++) {
        double at_m[3];
        for (int i = 0; i < 3; i++)
            at_m[i] = l->first_m[i] + (k ? 0.5 + 0.5 * test_random(seed) : 0) * (l->count[i] - 1) /
                                          l->nodes_per_m[i];
        sources[k] = (sono_eikonal_source){{at_m[0], at_m[1], at_m[2]},
                                           {{s->strip_m > 0, 0, 0}, s->strip_m}};
    }
}

static void check(const sono_target *target, scene *s)
{
    uint64_t seed = 5;
    sono_eikonal_source sources[N_SOURCES];
    sono_eikonal_problem p = {.nodes = {{-0.003, 0.001, 0.002}, {5000, 4400, 6100}, {0, 0, 0}},
                              .sources = sources,
                              .n_sources = N_SOURCES,
                              .kept_stride = s->stride};
    for (int i = 0; i < 3; i++) {
        p.nodes.count[i] = s->count[i];
        p.kept_first[i] = s->count[i] > 2 && s->stride > 1;
        p.kept_count[i] = (s->count[i] - 1 - p.kept_first[i]) / s->stride + 1;
    }
    float *slowness = make_medium(&p.nodes, &seed);
    p.slowness_s_per_m = slowness;
    place_sources(sources, s, &p.nodes, &seed);
    const sono_lattice kept = sono_eikonal_kept_nodes(&p);
    const size_t n_kept = sono_lattice_size(&kept), bytes = N_SOURCES * n_kept * sizeof(float);
    float *got = test_array(bytes, 1), *tables = test_buffer_create(target, NULL, bytes);
    MUST(sono_eikonal_solve(tables, &p, target, &err));
    test_buffer_destroy(target, tables, got, bytes);
    for (size_t k = 0; k < N_CHECKED; k++) {
        const size_t source = k * (N_SOURCES - 1) / (N_CHECKED - 1);
        if (!s->want[k]) {
            s->want[k] = test_array(sono_lattice_size(&p.nodes), sizeof(double));
            sono_eikonal_ref(s->want[k], &p, source);
        }
        for (size_t i = 0; i < n_kept; i++) {
            const sono_point at_m = sono_lattice_point(&kept, i);
            const sono_lattice_cell cell = sono_lattice_find(&p.nodes, at_m);
            size_t node = cell.first;
            for (int axis = 0; axis < 3; axis++)
                node += cell.shares[axis] > 0.5 ? cell.steps[axis] : 0;
            const double want = s->want[k][node], mean = got[source * n_kept + i];
            if (!(fabs(mean - want) < 1e-4 * want))
                test_fail("%d x %d x %d, source %zu: node %zu has %.7g, not %.7g", s->count[0],
                          s->count[1], s->count[2], source, node, mean, want);
        }
    }
    free(got);
    free(slowness);
}

static scene scenes[] = {
    {.count = {2, 1, 2}, .stride = 1},  {.count = {31, 1, 33}, .stride = 1},
    {.count = {67, 9, 1}, .stride = 3}, {.count = {1, 5, 34}, .stride = 1},
    {.count = {16, 9, 5}, .stride = 1}, {.count = {19, 10, 5}, .stride = 2, .strip_m = 1e-3},
};

static void first_arrivals(void **state)
{
    for (size_t i = 0; i < SONO_COUNT(scenes); i++)
        check(test_unit_target(state), &scenes[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_ON_EVERY_UNIT(first_arrivals)};
    const int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; i < SONO_COUNT(scenes); i++)
        for (size_t k = 0; k < N_CHECKED; k++)
            free(scenes[i].want[k]);
    return n_failed;
}
