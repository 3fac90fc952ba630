#include "kernels/eikonal/map_legs.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/own_memory.h"
#include "kernels/eikonal/eikonal.h"
#include "kernels/eikonal/map_waves.h"
#include "model/refraction/wavelets.h"
#include "model/transmits/transmits.h"

/* What the last sweeps leave is then within about 1/100 period, even in a noisy CT. */
static const double tolerance_periods = 1.0 / 400;

struct sono_map_legs {
    const sono_speed_map *map;
    sono_legs legs;
    size_t n_transmits;
    sono_map_cells cells;
    sono_eikonal_problem problem; /* without its slowness */
    sono_lattice kept;
    sono_refraction waves;
    void *host_tables, *device_tables;
    const sono_map_legs *same; /* another whose elements' tables are these, or NULL */
    atomic_bool is_solved[2];  /* on the host, and on a GPU */
};

/* The waves' medium is one layer of which no part is known to be uniform, so each wave is made of
 * its wavelets everywhere. */
static sono_status add_waves(sono_map_legs *m, const sono_acquisition *a, sono_error *err)
{
    sono_refraction *r = &m->waves;
    r->medium.layers = (sono_layers){.count = 1, .n_level = -1};
    for (size_t t = 0; t < a->n_transmits; t++) {
        sono_leg *leg = &m->legs.transmit[t];
        const sono_transmit *transmit = &a->transmits[t];
        leg->row = transmit->element;
        if (leg->kind == SONO_LEG_ELEMENT || leg->kind == SONO_LEG_FLASH)
            continue;
        leg->row = r->n_elements + r->n_wavefronts;
        const double speed_m_per_s =
            sono_speed_map_at(m->map, sono_transmit_sender(transmit, &a->probe).centre_m);
        r->medium.layers.slowness_s_per_m[0] = 1 / speed_m_per_s;
        const sono_leg own = sono_wavefront_leg(leg, &m->legs, transmit, a, speed_m_per_s);
        SONO_TRY(sono_wavefront_add(r, &own, transmit, a, err));
        r->wavefronts[r->n_wavefronts - 1].n_layers_entered = 1;
        leg->is_shaded = leg->edge_m > 0;
    }
    return SONO_OK;
}

static void map_leg(sono_leg *leg, const sono_map_legs *m, sono_point from_m, sono_point middle_m)
{
    if (leg->kind == SONO_LEG_FLASH)
        return;
    const double slowness_s_per_m =
        (leg->is_round_trip ? 2 : 1) * sono_speed_map_slowness(m->map, from_m, middle_m);
    leg->timing = SONO_TIMING_MAPPED;
    leg->lattice = m->kept;
    leg->guessed_delay_s =
        (slowness_s_per_m - leg->slowness_s_per_m) * sono_distance(from_m, middle_m);
}

static size_t count_waves(const sono_acquisition *a)
{
    size_t n = 0;
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++)
        n += t->front != SONO_LEG_ELEMENT && t->front != SONO_LEG_FLASH;
    return n;
}

static void pose_problem(sono_map_legs *m, sono_eikonal_source *sources, const sono_probe *probe)
{
    for (size_t e = 0; e < probe->n_elements; e++)
        sources[e] = (sono_eikonal_source){probe->positions_m[e], probe->strips[e]};
    sono_eikonal_problem *p = &m->problem;
    p->nodes = m->cells.nodes;
    p->n_sources = probe->n_elements;
    p->kept_stride = m->cells.kept_stride;
    memcpy(p->kept_first, m->cells.kept_first, sizeof p->kept_first);
    memcpy(p->kept_count, m->cells.kept_count, sizeof p->kept_count);
    m->kept = sono_eikonal_kept_nodes(p);
}

sono_status sono_map_legs_create(sono_map_legs **out, sono_legs *legs, const sono_speed_map *map,
                                 const sono_acquisition *a, const sono_box *pixels, sono_error *err)
{
    const size_t n_elements = a->probe.n_elements;
    sono_map_legs *m = *out = calloc(1, sizeof *m);
    if (!m)
        return sono_fail_memory(err);
    sono_eikonal_source *sources = calloc(n_elements, sizeof *sources);
    *m = (sono_map_legs){
        .map = map,
        .legs = *legs,
        .n_transmits = a->n_transmits,
        .problem.sources = sources,
        .waves = {.elements = legs->receive,
                  .n_elements = n_elements,
                  .wavefronts = calloc(count_waves(a) + 1, sizeof(sono_wavefront))}};
    if (!sources || !m->waves.wavefronts)
        return sono_fail_memory(err);
    /* Photoacoustic data may have no carrier; its power lies well below half the sample rate. */
    const double frequency_hz =
        a->center_frequency_hz > 0 ? a->center_frequency_hz : a->sample_rate_hz / 8;
    SONO_TRY(sono_map_cells_choose(&m->cells, map, &a->probe, pixels, frequency_hz,
                                   n_elements + 2 * count_waves(a), err));
    pose_problem(m, sources, &a->probe);
    m->problem.tolerance_s = tolerance_periods / frequency_hz;
    SONO_TRY(add_waves(m, a, err));
    const sono_point middle_m = sono_step(pixels->low_m, 0.5, sono_box_size(pixels));
    for (size_t e = 0; e < n_elements; e++) {
        legs->receive[e].row = e;
        map_leg(&legs->receive[e], m, legs->receive[e].position_m, middle_m);
    }
    for (size_t t = 0; t < a->n_transmits; t++) {
        sono_leg *leg = &legs->transmit[t];
        map_leg(leg, m,
                leg->kind == SONO_LEG_ELEMENT
                    ? leg->position_m
                    : sono_transmit_sender(&a->transmits[t], &a->probe).centre_m,
                middle_m);
    }
    return SONO_OK;
}

void sono_map_legs_destroy(sono_map_legs **legs)
{
    sono_map_legs *m = *legs;
    if (!m)
        return;
    free((void *)m->problem.sources);
    free(m->waves.wavefronts);
    free(m->waves.wavelets);
    sono_memory_destroy(m->host_tables, SONO_HOST);
    sono_memory_destroy(m->device_tables, SONO_DEVICE);
    free(m);
    *legs = NULL;
}

const sono_map_cells *sono_map_legs_cells(const sono_map_legs *m) { return &m->cells; }

size_t sono_map_legs_table_bytes(const sono_map_legs *m)
{
    return (m->waves.n_elements + 2 * m->waves.n_wavefronts) * sono_lattice_size(&m->kept) *
           sizeof(float);
}

size_t sono_map_legs_scratch_bytes(const sono_map_legs *m)
{
    const size_t n = m->waves.n_elements;
    const size_t run =
        m->waves.n_wavefronts ? sono_map_waves_run(n, sono_lattice_size(&m->kept)) : 0;
    return SONO_MAX(sono_eikonal_bytes(&m->problem), n * run * sizeof(double));
}

enum { RUN_NODES = 256 };

/* A node's times lie together in the cache while every wave reads them. */
static void gather_run(void *context, size_t run, size_t worker)
{
    sono_map_waves w = *(const sono_map_waves *)context;
    w.waves.times_s += worker * w.waves.n_elements;
    const size_t end = SONO_MIN((run + 1) * RUN_NODES, sono_lattice_size(&w.nodes));
    for (w.first_node = run * RUN_NODES; w.first_node < end; w.first_node++) {
        const sono_point at_m = sono_lattice_point(&w.nodes, w.first_node);
        for (size_t e = 0; e < w.waves.n_elements; e++)
            sono_map_waves_time_element(&w, e, 0, at_m);
        for (size_t wave = 0; wave < w.waves.n_wavefronts; wave++)
            sono_map_waves_store(&w, wave, 0, at_m);
    }
}

static sono_status gather_waves(float *tables, const sono_map_legs *m, const sono_target *target,
                                sono_error *err)
{
    sono_map_waves w = {.waves = m->waves, .nodes = m->kept};
    w.tables = tables;
    if (!w.waves.n_wavefronts)
        return SONO_OK;
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_map_waves_cuda(&w, err);
#endif
    w.waves.n_pixels = 1;
    w.waves.times_s =
        calloc(sono_threads_count(target->threads) * w.waves.n_elements, sizeof(double));
    if (!w.waves.times_s)
        return sono_fail_memory(err);
    sono_threads_for(target->threads, sono_ceil_div(sono_lattice_size(&w.nodes), RUN_NODES),
                     gather_run, &w);
    free(w.waves.times_s);
    return SONO_OK;
}

static void lend(const sono_map_legs *m, bool on_device)
{
    const float *tables = on_device ? m->device_tables : m->host_tables;
    const size_t n_nodes = sono_lattice_size(&m->kept);
    for (size_t i = 0; i < m->n_transmits + m->waves.n_elements; i++) {
        sono_leg *leg =
            i < m->n_transmits ? &m->legs.transmit[i] : &m->legs.receive[i - m->n_transmits];
        if (leg->timing != SONO_TIMING_MAPPED)
            continue;
        *(on_device ? &leg->times_s.device : &leg->times_s.host) = tables + leg->row * n_nodes;
        if (leg->is_shaded)
            *(on_device ? &leg->weights.device : &leg->weights.host) =
                tables + (leg->row + m->waves.n_wavefronts) * n_nodes;
    }
}

static bool has_same_nodes(const sono_eikonal_problem *p, const sono_eikonal_problem *q)
{
    bool is_same = p->kept_stride == q->kept_stride && p->tolerance_s == q->tolerance_s;
    for (int i = 0; i < 3; i++)
        is_same = is_same && p->nodes.first_m[i] == q->nodes.first_m[i] &&
                  p->nodes.nodes_per_m[i] == q->nodes.nodes_per_m[i] &&
                  p->nodes.count[i] == q->nodes.count[i] && p->kept_first[i] == q->kept_first[i] &&
                  p->kept_count[i] == q->kept_count[i];
    return is_same;
}

void sono_map_legs_follow(sono_map_legs *m, const sono_map_legs *other)
{
    const sono_eikonal_problem *p = &m->problem, *q = &other->problem;
    bool is_same = p->n_sources == q->n_sources && has_same_nodes(p, q) &&
                   sono_speed_map_is_same(m->map, other->map);
    for (size_t e = 0; is_same && e < p->n_sources; e++) {
        const sono_eikonal_source *a = &p->sources[e], *b = &q->sources[e];
        is_same = sono_distance(a->position_m, b->position_m) == 0 &&
                  a->strip.half_length_m == b->strip.half_length_m &&
                  sono_distance(a->strip.along, b->strip.along) == 0;
    }
    m->same = is_same ? other : NULL;
}

static sono_status copy_elements(float *tables, const sono_map_legs *from,
                                 const sono_target *target, sono_error *err)
{
    const size_t bytes = from->waves.n_elements * sono_lattice_size(&from->kept) * sizeof(float);
    if (sono_target_is_gpu(target))
        return sono_gpu_copy_now(tables, from->device_tables, bytes, err);
    sono_threads_copy(target->threads, tables, from->host_tables, bytes);
    return SONO_OK;
}

static sono_status solve_elements(float *tables, const sono_map_legs *m, const sono_target *target,
                                  sono_error *err)
{
    float *slowness = calloc(sono_eikonal_count_cells(&m->cells.nodes), sizeof *slowness);
    if (!slowness)
        return sono_fail_memory(err);
    sono_map_cells_fill(slowness, &m->cells, m->map, target->threads);
    sono_eikonal_problem problem = m->problem;
    problem.slowness_s_per_m = slowness;
    const sono_status status = sono_eikonal_solve(tables, &problem, target, err);
    free(slowness);
    return status;
}

sono_status sono_map_legs_solve(sono_map_legs *m, const sono_target *target, sono_error *err)
{
    const bool is_gpu = sono_target_is_gpu(target);
    void **tables = is_gpu ? &m->device_tables : &m->host_tables;
    if (!*tables)
        SONO_TRY(sono_own_memory_create(tables, sono_target_space(target),
                                        sono_map_legs_table_bytes(m), err));
    if (m->same && m->same->is_solved[is_gpu])
        SONO_TRY(copy_elements(*tables, m->same, target, err));
    else
        SONO_TRY(solve_elements(*tables, m, target, err));
    SONO_TRY(gather_waves(*tables, m, target, err));
    lend(m, is_gpu);
    m->is_solved[is_gpu] = true;
    return SONO_OK;
}

sono_status sono_map_legs_need_host(sono_map_legs *m, sono_threads *threads, sono_error *err)
{
    if (m->legs.receive->times_s.host)
        return SONO_OK;
    if (!m->legs.receive->times_s.device)
        return sono_map_legs_solve(m, &(sono_target){.unit = sono_cpu_unit(), .threads = threads},
                                   err);
    const size_t bytes = sono_map_legs_table_bytes(m);
    if (!m->host_tables)
        SONO_TRY(sono_memory_create(&m->host_tables, SONO_HOST, bytes, err));
    SONO_TRY(sono_gpu_copy_now(m->host_tables, m->device_tables, bytes, err));
    lend(m, false);
    return SONO_OK;
}
