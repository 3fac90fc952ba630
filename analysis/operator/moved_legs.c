#include "analysis/operator/moved_legs.h"

#include <stdlib.h>
#include <string.h>

#include "model/keys.h"
#include "model/transmits/transmits.h"

const char *const sono_parameter_keys[SONO_N_PARAMETERS] = {
    "acquisition.sound_speed_m_per_s", "acquisition.t0_s",     "acquisition.probe.positions_m",
    "acquisition.probe.delay_s",       "tables.transmit_s",    "tables.receive_s",
    "tables.transmit_weight",          "tables.receive_weight"};

static const sono_leg *own_leg(const sono_legs *legs, size_t n_transmits, size_t i)
{
    return i < n_transmits ? &legs->transmit[i] : &legs->receive[i - n_transmits];
}

sono_status sono_leg_model_create(sono_leg_model *out, const sono_linear_beamformer *das,
                                  bool phase_follows_t0, sono_error *err)
{
    const sono_acquisition *a = das->acquisition;
    const size_t n = a->probe.n_elements, n_transmits = a->n_transmits;
    *out = (sono_leg_model){
        .das = das,
        .starts = {0, 1, 1 + n_transmits, 1 + n_transmits + 3 * n, 1 + n_transmits + 4 * n},
        .n_legs = n_transmits + n,
        .n_firings = a->wave == SONO_WAVE_DELAYS ? n_transmits * n : 0,
        .phase_follows_t0 = phase_follows_t0};
    double *values = out->stated = calloc(out->starts[SONO_N_GEOMETRIC], sizeof *values);
    if (!values)
        return sono_fail_memory(err);
    values[0] = a->sound_speed_m_per_s;
    for (size_t t = 0; t < n_transmits; t++)
        values[out->starts[SONO_BY_T0] + t] = a->transmits[t].t0_s;
    memcpy(values + out->starts[SONO_BY_POSITIONS], a->probe.positions_m, n * sizeof(sono_point));
    memcpy(values + out->starts[SONO_BY_DELAYS], a->probe.delay_s, n * sizeof(double));
    return sono_legs_create(&out->plain, a, &das->aperture, err);
}

void sono_leg_model_destroy(sono_leg_model *model)
{
    free(model->stated);
    sono_legs_destroy(&model->plain);
}

static bool is_straight(const sono_linear_beamformer *das)
{
    const sono_das_problem *p = &das->setup->problem;
    for (size_t i = 0; i < p->n_transmits + p->n_receivers; i++)
        if (own_leg(&das->setup->legs, p->n_transmits, i)->timing != SONO_TIMING_STRAIGHT)
            return false;
    return true;
}

const char *sono_leg_model_declines(const sono_linear_beamformer *das, sono_parameter which)
{
    const bool is_table = which >= SONO_BY_TRANSMIT_TIMES,
               is_weight = which >= SONO_BY_TRANSMIT_WEIGHTS;
    const sono_legs *legs = &das->setup->legs;
    if (das->photoacoustic->back_projects && which != SONO_BY_SOUND_SPEED &&
        (!is_table || is_weight))
        return "back-projection's terms and weights follow it too; use method das";
    if (is_table && !is_weight &&
        (das->flight->layers.count || das->flight->map.legs || das->flight->paths))
        return "give tables as arrays, or layers, a map or files of tables, but not both";
    if (is_table || which == SONO_BY_T0 || is_straight(das))
        return NULL;
    bool has_wavelets = false;
    for (size_t t = 0; t < das->setup->problem.n_transmits; t++)
        has_wavelets |= das->acquisition->wave == SONO_WAVE_DELAYS &&
                        legs->transmit[t].timing != SONO_TIMING_GIVEN;
    return which == SONO_BY_DELAYS && !has_wavelets
               ? NULL
               : "the flight times come from layers, a map, focal laws or files of tables, which "
                 "are solved only once; pass tables that you compute from it";
}

sono_status sono_leg_model_check(const sono_leg_model *model, const double *values, sono_error *err)
{
    static const double ranges[SONO_N_GEOMETRIC][2] = {
        {50, 25000}, {-1, 1}, {-SONO_MAX_DISTANCE_M, SONO_MAX_DISTANCE_M}, {-1e-3, 1e-3}};
    for (size_t which = 0; which < SONO_N_GEOMETRIC; which++)
        for (size_t i = model->starts[which]; i < model->starts[which + 1]; i++)
            if (!(values[i] >= ranges[which][0] && values[i] <= ranges[which][1]) &&
                values[i] != model->stated[i])
                return sono_refuse(err, sono_parameter_keys[which], "need %g to %g, got %g",
                                   ranges[which][0], ranges[which][1], values[i]);
    return SONO_OK;
}

static bool differs(const sono_leg_model *model, const double *values, sono_parameter which)
{
    for (size_t i = model->starts[which]; i < model->starts[which + 1]; i++)
        if (values[i] != model->stated[i])
            return true;
    return false;
}

/* `a` starts as a shallow copy of the acquisition, and gets `transmits` for its own. */
static void move_acquisition(sono_acquisition *a, sono_transmit *transmits,
                             const sono_leg_model *model, const double *values)
{
    const bool has_moved = differs(model, values, SONO_BY_POSITIONS);
    memcpy(transmits, a->transmits, a->n_transmits * sizeof *transmits);
    a->transmits = transmits;
    a->sound_speed_m_per_s = values[0];
    a->probe.positions_m = (sono_point *)(values + model->starts[SONO_BY_POSITIONS]);
    a->probe.delay_s = (double *)values + model->starts[SONO_BY_DELAYS];
    if (has_moved)
        sono_probe_measure(&a->probe);
    for (sono_transmit *t = transmits; t < transmits + a->n_transmits; t++) {
        t->t0_s = values[model->starts[SONO_BY_T0] + (size_t)(t - transmits)];
        if (!has_moved && !differs(model, values, SONO_BY_SOUND_SPEED))
            continue;
        t->passage_s = 0;
        if (a->wave == SONO_WAVE_DELAYS)
            t->steer_rad = t->elevation_rad = 0;
        sono_front_settle(t, a, a->from_first_firing);
    }
}

/* Legs that the beamformer has changed keep those changes, and move in time alone. */
static void merge_legs(const sono_moved_legs *out, const sono_leg_model *model,
                       const sono_acquisition *a, const sono_legs *fresh, bool has_times)
{
    const sono_linear_beamformer *das = model->das;
    const bool is_plain = is_straight(das) && !das->photoacoustic->back_projects;
    for (size_t i = 0; i < model->n_legs; i++) {
        const sono_leg *moved = own_leg(fresh, a->n_transmits, i);
        sono_leg *leg = &out->legs[i];
        *leg = is_plain ? *moved : *own_leg(&das->setup->legs, a->n_transmits, i);
        if (!is_plain)
            leg->offset_s += moved->offset_s - own_leg(&model->plain, a->n_transmits, i)->offset_s;
        if (leg->timing == SONO_TIMING_STRAIGHT)
            leg->slowness_s_per_m = moved->slowness_s_per_m;
        if (i >= a->n_transmits)
            continue;
        /* Tables count from time zero, not from the wave's passage. */
        leg->offset_s -= has_times ? a->transmits[i].passage_s : 0;
        if (leg->n_firings && leg->timing == SONO_TIMING_STRAIGHT)
            leg->firings.host = memcpy(out->firings + i * a->probe.n_elements, moved->firings.host,
                                       moved->n_firings * sizeof(sono_firing));
        const double later_s = a->transmits[i].t0_s - das->acquisition->transmits[i].t0_s;
        out->phase_rad[i] =
            das->setup->problem.phase_rad[i] +
            (model->phase_follows_t0 ? 2 * SONO_PI * a->demodulation_frequency_hz * later_s : 0);
    }
}

sono_status sono_leg_model_move(const sono_moved_legs *out, const sono_leg_model *model,
                                const double *values, bool has_times, sono_error *err)
{
    sono_acquisition a = *model->das->acquisition;
    sono_transmit *transmits = calloc(a.n_transmits, sizeof *transmits);
    if (!transmits)
        return sono_fail_memory(err);
    move_acquisition(&a, transmits, model, values);
    sono_legs fresh;
    const sono_status status = sono_legs_create(&fresh, &a, &model->das->aperture, err);
    if (status == SONO_OK)
        merge_legs(out, model, &a, &fresh, has_times);
    sono_legs_destroy(&fresh);
    free(transmits);
    return status;
}

typedef struct {
    double *out;
    size_t n;
    const sono_leg_model *model;
    sono_parameter which;
    const sono_leg_derivatives *by_legs;
} chain;

/* How much the loss changes from one set of legs to another that is close to it. */
static double change_between(const chain *c, const sono_moved_legs pair[2])
{
    const sono_acquisition *a = c->model->das->acquisition;
    double change = 0;
    for (size_t i = 0; i < c->model->n_legs; i++) {
        const double *by = c->by_legs->legs[i].by;
        sono_leg *from = &pair[0].legs[i], *to = &pair[1].legs[i];
        for (int k = 0; k < SONO_LEG_PHASE; k++)
            if (by[k] != 0 && *sono_leg_number_at(to, k) != *sono_leg_number_at(from, k))
                change += by[k] * (*sono_leg_number_at(to, k) - *sono_leg_number_at(from, k));
        if (i >= a->n_transmits)
            continue;
        change += by[SONO_LEG_PHASE] * (pair[1].phase_rad[i] - pair[0].phase_rad[i]);
        for (size_t f = 0; f < SONO_MIN(from->n_firings, to->n_firings); f++) {
            const size_t at = i * a->probe.n_elements + f;
            const sono_firing *early = &pair[0].firings[at], *late = &pair[1].firings[at];
            const sono_firing_sum *sum = &c->by_legs->firings[at];
            const sono_point by_position = {sum->by_position[0], sum->by_position[1],
                                            sum->by_position[2]};
            change += sum->by_lag * (late->lag_m - early->lag_m) +
                      sono_dot(by_position, sono_step(late->position_m, -1, early->position_m));
        }
    }
    return change;
}

/* The legs' own derivatives are central differences. The steps are far above float64's rounding,
 * and far below any length or time over which a leg bends. */
static void chain_value(void *context, size_t item, size_t worker)
{
    static const double steps[SONO_N_GEOMETRIC] = {1e-2, 1e-10, 1e-8, 1e-10};
    const chain *c = context;
    const sono_leg_model *m = c->model;
    const size_t n_values = m->starts[SONO_N_GEOMETRIC], first = m->starts[c->which] + item;
    const size_t end = c->n == 1 ? m->starts[c->which + 1] : first + 1;
    double *values = calloc(n_values + 2 * m->n_legs, sizeof *values);
    sono_leg *legs = calloc(2 * m->n_legs, sizeof *legs);
    sono_firing *firings = calloc(2 * m->n_firings + 1, sizeof *firings);
    sono_moved_legs pair[2];
    sono_error err;
    bool is_made = values && legs && firings;
    (void)worker;
    for (size_t side = 0; side < 2 && is_made; side++) {
        pair[side] =
            (sono_moved_legs){legs + side * m->n_legs, values + n_values + side * m->n_legs,
                              firings + side * m->n_firings};
        memcpy(values, c->by_legs->values, n_values * sizeof *values);
        for (size_t i = first; i < end; i++)
            values[i] += side ? steps[c->which] : -steps[c->which];
        is_made =
            sono_leg_model_move(&pair[side], m, values, c->by_legs->has_times, &err) == SONO_OK;
    }
    c->out[item] = is_made ? change_between(c, pair) / (2 * steps[c->which]) : NAN;
    free(values);
    free(legs);
    free(firings);
}

void sono_leg_model_chain(double *out, size_t n, const sono_leg_model *model, sono_parameter which,
                          const sono_leg_derivatives *by_legs, sono_threads *threads)
{
    sono_threads_for(threads, n, chain_value, &(chain){out, n, model, which, by_legs});
}
