#include <stdlib.h>
#include <string.h>

#include "analysis/operator/moved_legs.h"
#include "base/array.h"
#include "base/caller_stream.h"

struct sono_geometry {
    sono_leg_model model;
    const sono_target *target;
    size_t n_values, sums_bytes;

    /* The calling thread's: what it last set. Values that lay on the GPU are NaN. */
    double *asked;
    bool has_legs, has_moved, asked_times;

    /* The stream's, in one block that is page-locked for a GPU. Each parameter has its own place
     * in the first three, whatever its dtype. */
    double *values, *exchanged, *gradient;
    sono_moved_legs legs;
    sono_leg_sum *sums; /* and then those of the firings */
    bool has_times;

    void *device_firings, *device_sums;
};

/* What a queued function needs of the call that queued it. The function frees it. */
typedef struct {
    sono_geometry *geometry;
    bool has_times;
    size_t counts[SONO_N_GEOMETRIC]; /* of the values that pass through `exchanged` */
    sono_dtype dtypes[SONO_N_GEOMETRIC];
    double values[];
} errand;

static sono_space host_space(const sono_geometry *g)
{
    return sono_target_is_gpu(g->target) ? SONO_PINNED : SONO_HOST;
}

sono_status sono_geometry_create(sono_geometry **out, const sono_linear_beamformer *das,
                                 bool phase_follows_t0, const sono_target *target, sono_error *err)
{
    sono_geometry *g = *out = calloc(1, sizeof *g);
    if (!g)
        return sono_fail_memory(err);
    g->target = target;
    const sono_leg_model *m = &g->model;
    SONO_TRY(sono_leg_model_create(&g->model, das, phase_follows_t0, err));
    const size_t n = g->n_values = m->starts[SONO_N_GEOMETRIC];
    const size_t firings_bytes = m->n_firings * sizeof(sono_firing);
    g->sums_bytes = m->n_legs * sizeof(sono_leg_sum) + m->n_firings * sizeof(sono_firing_sum);
    void *block = NULL;
    SONO_TRY(sono_memory_create(&block, host_space(g),
                                (3 * n + m->n_legs) * sizeof(double) +
                                    m->n_legs * sizeof(sono_leg) + firings_bytes + g->sums_bytes,
                                err));
    g->values = memcpy(block, m->stated, n * sizeof(double));
    g->exchanged = g->values + n;
    g->gradient = g->exchanged + n;
    g->legs.phase_rad = g->gradient + n;
    g->legs.legs = (sono_leg *)(g->legs.phase_rad + m->n_legs);
    g->legs.firings = (sono_firing *)(g->legs.legs + m->n_legs);
    g->sums = (sono_leg_sum *)(g->legs.firings + m->n_firings);
    if (!(g->asked = malloc(n * sizeof *g->asked)))
        return sono_fail_memory(err);
    memcpy(g->asked, m->stated, n * sizeof *g->asked);
    if (!sono_target_is_gpu(target))
        return SONO_OK;
    SONO_TRY(sono_gpu_create_pooled(&g->device_firings, firings_bytes, err));
    return sono_gpu_create_pooled(&g->device_sums, g->sums_bytes, err);
}

void sono_geometry_destroy(sono_geometry **geometry)
{
    sono_geometry *g = *geometry;
    if (!g)
        return;
    sono_memory_destroy(g->values, host_space(g));
    sono_memory_destroy(g->device_firings, SONO_DEVICE);
    sono_memory_destroy(g->device_sums, SONO_DEVICE);
    sono_leg_model_destroy(&g->model);
    free(g->asked);
    free(g);
    *geometry = NULL;
}

bool sono_geometry_has_moved(const sono_geometry *g) { return g->has_moved; }

static size_t count_values(const sono_array *a)
{
    return sono_array_bytes(a) / sono_dtype_bytes(a->dtype);
}

static bool is_on_target_gpu(const sono_geometry *g, const sono_array *a)
{
    return a->on_device && sono_target_is_gpu(g->target) && a->card == g->target->gpu.index;
}

/* A single value stands for all of its parameter's. */
static void widen(double *values, const sono_leg_model *m, size_t which, const void *from,
                  sono_dtype dtype, size_t n)
{
    for (size_t i = 0; i < m->starts[which + 1] - m->starts[which]; i++)
        values[m->starts[which] + i] = sono_dtype_load(from, dtype, n == 1 ? 0 : i);
}

/* Nobody can be told of a failure here, so it makes the phases, and so every result, NaN. */
static void move_legs(void *context)
{
    errand *e = context;
    sono_geometry *g = e->geometry;
    const sono_leg_model *m = &g->model;
    const sono_das_problem *p = &m->das->setup->problem;
    sono_error err;
    memcpy(g->values, e->values, g->n_values * sizeof *g->values);
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++)
        if (e->counts[which])
            widen(g->values, m, which, g->exchanged + m->starts[which], e->dtypes[which],
                  e->counts[which]);
    g->has_times = e->has_times;
    free(e);
    if (sono_leg_model_check(m, g->values, &err) != SONO_OK ||
        sono_leg_model_move(&g->legs, m, g->values, g->has_times, &err) != SONO_OK) {
        memcpy(g->values, m->stated, g->n_values * sizeof *g->values);
        memcpy(g->legs.legs, p->transmit_legs, p->n_transmits * sizeof(sono_leg));
        memcpy(g->legs.legs + p->n_transmits, p->receive_legs, p->n_receivers * sizeof(sono_leg));
        for (size_t t = 0; t < p->n_transmits; t++)
            g->legs.phase_rad[t] = NAN;
        return;
    }
    for (size_t t = 0; t < p->n_transmits && g->device_firings && m->n_firings; t++)
        if (g->legs.legs[t].timing == SONO_TIMING_STRAIGHT)
            g->legs.legs[t].firings.device = (sono_firing *)g->device_firings + t * p->n_receivers;
}

static sono_status queue(void (*function)(void *), errand *e, sono_status status,
                         sono_stream stream, sono_error *err)
{
    if (status == SONO_OK)
        status = sono_queue_on_host(function, e, e->geometry->target, stream, err);
    if (status != SONO_OK)
        free(e);
    return status;
}

/* Values that are not on the GPU are read and checked at once. The errand has room for that. */
static sono_status take_values(errand *e, const sono_array *values, sono_stream stream,
                               sono_error *err)
{
    const sono_geometry *g = e->geometry;
    const sono_leg_model *m = &g->model;
    memcpy(e->values, m->stated, g->n_values * sizeof *e->values);
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++) {
        const sono_array *a = &values[which];
        if (a->data && is_on_target_gpu(g, a)) {
            e->counts[which] = count_values(a);
            e->dtypes[which] = a->dtype;
            SONO_TRY(sono_gpu_copy(g->exchanged + m->starts[which], a->data, sono_array_bytes(a),
                                   stream, err));
        } else if (a->data) {
            const sono_array packed = sono_array_packed(a, e->values + g->n_values);
            SONO_TRY(sono_array_transfer(&packed, a, NULL, err));
            widen(e->values, m, which, packed.data, a->dtype, count_values(a));
        }
    }
    return sono_leg_model_check(m, e->values, err);
}

sono_status sono_geometry_set(bool *has_changed, sono_geometry *g, const sono_array *values,
                              bool has_times, sono_stream stream, sono_error *err)
{
    errand *e = calloc(1, sizeof *e + 2 * g->n_values * sizeof(double));
    if (!e)
        return sono_fail_memory(err);
    e->geometry = g;
    e->has_times = has_times;
    const sono_status status = take_values(e, values, stream, err);
    bool has_any = has_times, is_unseen = false;
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++) {
        has_any |= values[which].data != NULL;
        is_unseen |= e->counts[which] > 0;
    }
    *has_changed = is_unseen || has_times != g->asked_times || has_any != g->has_moved;
    for (size_t i = 0; i < g->n_values; i++)
        *has_changed |= e->values[i] != g->asked[i];
    if (status != SONO_OK || !*has_changed) {
        free(e);
        return status;
    }
    memcpy(g->asked, e->values, g->n_values * sizeof *g->asked);
    const double speed = g->asked[0];
    g->asked[0] = NAN;
    SONO_TRY(queue(move_legs, e, status, stream, err));
    g->asked[0] = is_unseen ? NAN : speed;
    g->asked_times = has_times;
    g->has_moved = has_any;
    g->has_legs = true;
    return SONO_OK;
}

sono_status sono_geometry_apply(const sono_geometry *g, sono_adjoint *plan, sono_stream stream,
                                sono_error *err)
{
    if (!g->has_legs)
        return SONO_OK;
    if (g->device_firings && g->model.n_firings)
        SONO_TRY(sono_gpu_copy(g->device_firings, g->legs.firings,
                               g->model.n_firings * sizeof(sono_firing), stream, err));
    return sono_adjoint_set_legs(plan, g->legs.legs, g->legs.phase_rad, stream, err);
}

sono_status sono_geometry_prepare_sums(sono_leg_sums *sums, sono_geometry *g, const sono_array *out,
                                       sono_stream stream, sono_error *err)
{
    const sono_leg_model *m = &g->model;
    const uint32_t all = sono_leg_bits(0, SONO_LEG_OFFSET);
    const sono_wave wave = m->das->acquisition->wave;
    sums->legs = g->device_sums ? g->device_sums : g->sums;
    sums->firings = m->n_firings ? (sono_firing_sum *)(sums->legs + m->n_legs) : NULL;
    /* The sound speed also sets a focus's width, and the wave that delays make. */
    if (out[SONO_BY_SOUND_SPEED].data) {
        sums->wanted[1] = sono_leg_bits(SONO_LEG_SLOWNESS, 1);
        sums->wanted[0] =
            wave == SONO_WAVE_DELAYS || wave == SONO_WAVE_POINT ? all : sums->wanted[1];
    }
    if (out[SONO_BY_POSITIONS].data) {
        const uint32_t still =
            out[SONO_BY_SOUND_SPEED].data ? 0 : sono_leg_bits(SONO_LEG_SLOWNESS, 1);
        sums->wanted[0] = sums->wanted[1] = all & ~still;
    }
    return sono_target_clear(g->target, sums->legs, g->sums_bytes, stream, err);
}

static void chain_gradients(void *context)
{
    errand *e = context;
    const sono_geometry *g = e->geometry;
    const sono_leg_model *m = &g->model;
    const sono_leg_derivatives by_legs = {g->values, g->has_times, g->sums,
                                          (const sono_firing_sum *)(g->sums + m->n_legs)};
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++) {
        sono_leg_model_chain(g->gradient, e->counts[which], m, (sono_parameter)which, &by_legs,
                             g->target->threads);
        for (size_t i = 0; i < e->counts[which]; i++)
            sono_dtype_store(g->exchanged + m->starts[which], e->dtypes[which], i, g->gradient[i]);
    }
    free(e);
}

sono_status sono_geometry_differentiate(sono_geometry *g, const sono_array *out, sono_stream stream,
                                        sono_error *err)
{
    errand *e = calloc(1, sizeof *e);
    if (!e)
        return sono_fail_memory(err);
    e->geometry = g;
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++) {
        e->counts[which] = out[which].data ? count_values(&out[which]) : 0;
        e->dtypes[which] = out[which].dtype;
    }
    const sono_status status =
        g->device_sums ? sono_gpu_copy(g->sums, g->device_sums, g->sums_bytes, stream, err)
                       : SONO_OK;
    SONO_TRY(queue(chain_gradients, e, status, stream, err));
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++) {
        const sono_array *to = &out[which];
        const sono_array from = sono_array_packed(to, g->exchanged + g->model.starts[which]);
        if (to->data && is_on_target_gpu(g, to)) {
            SONO_TRY(sono_gpu_copy(to->data, from.data, sono_array_bytes(to), stream, err));
        } else if (to->data) {
            SONO_TRY(g->device_sums ? sono_stream_finish(stream, err) : SONO_OK);
            SONO_TRY(sono_array_transfer(to, &from, NULL, err));
        }
    }
    return SONO_OK;
}
