/* The values that an operator's calls may change, and the gradient of a loss by them. */
#include "analysis/operator/moved_legs.h"
#include "analysis/operator/operator.h"
#include "base/array.h"

enum { TIMES, WEIGHTS, PHASES };

static bool has_any(const sono_array *arrays, size_t first, size_t end)
{
    while (first < end && !arrays[first].data)
        first++;
    return first < end;
}

static size_t count_legs(const sono_operator *op, size_t side)
{
    return side ? op->das.setup->problem.n_receivers : op->das.setup->problem.n_transmits;
}

static sono_array shape_of(const sono_operator *op, sono_parameter which)
{
    if (which == SONO_BY_POSITIONS)
        return (sono_array){.rank = 2, .shape = {count_legs(op, 1), 3}};
    if (which < SONO_BY_TRANSMIT_TIMES)
        return (sono_array){
            .rank = 1,
            .shape = {which == SONO_BY_SOUND_SPEED ? 1 : count_legs(op, which == SONO_BY_DELAYS)}};
    sono_array table = {.rank = 1, .shape = {count_legs(op, (which - SONO_BY_TRANSMIT_TIMES) % 2)}};
    for (size_t i = op->das.kept != SONO_KEPT_NONE; i < op->images.rank; i++)
        table.shape[table.rank++] = op->images.shape[i];
    return table;
}

static sono_status check_parameter(const sono_operator *op, const sono_array *a,
                                   sono_parameter which, bool is_gradient, sono_error *err)
{
    const char *key = sono_parameter_keys[which], *cause = sono_leg_model_declines(&op->das, which);
    const bool is_table = which >= SONO_BY_TRANSMIT_TIMES;
    const bool may_be_one = which == SONO_BY_T0 || which == SONO_BY_DELAYS;
    char want_text[SONO_ARRAY_TEXT], got_text[SONO_ARRAY_TEXT];
    if (sono_array_check(a, err) != SONO_OK) {
        sono_error_prefix(err, "%s", key);
        return err->status;
    }
    sono_array want = shape_of(op, which);
    want.dtype = a->dtype == SONO_F64 && !(is_table && is_gradient) ? SONO_F64 : SONO_F32;
    if (!sono_array_is_like(a, &want) &&
        !(may_be_one && a->dtype == want.dtype && a->rank == 1 && a->shape[0] == 1))
        return sono_refuse(err, key, "need %s%s, got %s", sono_array_text(want_text, &want),
                           may_be_one ? " or one value" : "", sono_array_text(got_text, a));
    return cause ? sono_refuse(err, key, "cannot vary here: %s", cause) : SONO_OK;
}

static sono_status check_parameters(const sono_operator *op, const sono_array *arrays,
                                    bool are_gradients, sono_error *err)
{
    if (!arrays)
        return sono_refuse(err, are_gradients ? "out" : "values",
                           "need a list of arrays, got NULL");
    for (int which = 0; which < SONO_N_PARAMETERS; which++)
        if (arrays[which].data)
            SONO_TRY(
                check_parameter(op, &arrays[which], (sono_parameter)which, are_gradients, err));
    return SONO_OK;
}

/* On a GPU this would have to wait. There a value that is not a number shows in the results. */
static sono_status check_table(const sono_array *a, const void *packed, sono_parameter which,
                               sono_error *err)
{
    const bool are_times = which < SONO_BY_TRANSMIT_WEIGHTS;
    const double limit = are_times ? 1 : 1e12;
    const size_t n = sono_array_bytes(a) / sono_dtype_bytes(a->dtype);
    const sono_leg_table table = {packed, a->dtype};
    for (size_t i = 0; i < n; i++)
        if (!(fabs(sono_leg_table_at(table, i)) <= limit))
            return sono_refuse(
                err, sono_parameter_keys[which], "has %g in row %zu; need %s",
                sono_leg_table_at(table, i), i / (n / a->shape[0]),
                are_times ? "seconds, and where there is no path a finite time with weight 0"
                          : "weights of at most 1e12");
    return SONO_OK;
}

static sono_status need_geometry(sono_operator *op, sono_error *err)
{
    if (op->geometry)
        return SONO_OK;
    /* Demodulation takes off a phase that follows t0_s, and delay and sum puts the same back. */
    const bool phase_follows_t0 = !op->demodulation && op->das.acquisition->phase_from_flight_time;
    const sono_status status =
        sono_geometry_create(&op->geometry, &op->das, phase_follows_t0, op->target, err);
    if (status != SONO_OK)
        sono_geometry_destroy(&op->geometry);
    return status;
}

static sono_leg_table *table_of(sono_leg_tables *tables, size_t i)
{
    return &(i / 2 == TIMES ? tables->times_s : tables->weights)[i % 2];
}

static const sono_array *find_on_device(const sono_array *arrays)
{
    for (size_t i = 0; i < SONO_N_PARAMETERS; i++)
        if (arrays[i].data && arrays[i].on_device)
            return &arrays[i];
    return NULL;
}

static sono_status set_values(sono_operator *op, const sono_array *values, sono_error *err)
{
    const sono_array *tables = values + SONO_N_GEOMETRIC;
    const bool has_times = tables[0].data;
    /* A wave that is fitted to its delays or aimed anew may come to have weights. */
    const sono_wave wave = op->das.acquisition->wave;
    const bool may_be_shaded =
        tables[2].data || tables[3].data ||
        ((wave == SONO_WAVE_DELAYS || wave == SONO_WAVE_POINT) &&
         (values[SONO_BY_SOUND_SPEED].data || values[SONO_BY_POSITIONS].data));
    const bool had_tables =
        op->tables.times_s[0].data || op->tables.weights[0].data || op->tables.weights[1].data;
    op->tables = (sono_leg_tables){0};
    if (op->plan && had_tables)
        sono_adjoint_set_tables(op->plan, &op->tables);
    SONO_TRY(sono_operator_begin(op, find_on_device(values), err));
    SONO_TRY(need_geometry(op, err));
    SONO_TRY(sono_operator_need_plan(op, may_be_shaded, err));
    sono_leg_tables taken = {0};
    for (size_t i = 0; i < SONO_N_TABLES; i++) {
        void *data = NULL;
        if (!tables[i].data)
            continue;
        SONO_TRY(sono_operator_take(&data, op, &op->staged_tables[i], &tables[i], true, err));
        if (!sono_target_is_gpu(op->target))
            SONO_TRY(check_table(&tables[i], data, (sono_parameter)(SONO_N_GEOMETRIC + i), err));
        *table_of(&taken, i) = (sono_leg_table){data, tables[i].dtype};
    }
    bool has_changed;
    SONO_TRY(sono_geometry_set(&has_changed, op->geometry, values, has_times, op->stream, err));
    op->tables = taken;
    if (has_any(tables, 0, SONO_N_TABLES))
        sono_adjoint_set_tables(op->plan, &op->tables);
    return has_changed ? sono_geometry_apply(op->geometry, op->plan, op->stream, err) : SONO_OK;
}

sono_status sono_operator_run_set(sono_operator *op, const sono_array *values, sono_error *err)
{
    SONO_TRY(check_parameters(op, values, false, err));
    if (!values[SONO_BY_TRANSMIT_TIMES].data != !values[SONO_BY_RECEIVE_TIMES].data)
        return sono_refuse(err, "tables", "need both transmit_s and receive_s");
    if (!op->geometry && !has_any(values, 0, SONO_N_PARAMETERS))
        return SONO_OK;
    return set_values(op, values, err);
}

/* Cleared memory for one of the kernel's outputs: the caller's if that is wanted, or else the
 * operator's if the geometry needs it. */
static sono_status take_gradient(float **out, sono_operator *op, size_t kind, size_t side,
                                 const sono_array *wanted, bool is_needed, sono_error *err)
{
    const size_t bytes = count_legs(op, side) * op->das.n_points * sizeof(float);
    sono_scratch *own = &op->gradients[kind][side];
    void *data = NULL;
    if (wanted && wanted->data) {
        SONO_TRY(sono_operator_take(&data, op, own, wanted, false, err));
    } else if (is_needed) {
        SONO_TRY(sono_scratch_grow(own, op, bytes, err));
        data = own->data;
    }
    *out = data;
    return data ? sono_target_clear(op->target, data, bytes, op->stream, err) : SONO_OK;
}

static sono_status take_gradients(sono_leg_sums *sums, sono_operator *op, const sono_array *out,
                                  sono_error *err)
{
    const sono_array *tables = out + SONO_N_GEOMETRIC;
    const sono_das_problem *p = &op->das.setup->problem;
    sono_leg_gradient *g = &sums->gradient;
    for (size_t side = 0; side < 2; side++) {
        const bool only_t0 =
            !out[SONO_BY_SOUND_SPEED].data && !has_any(out, SONO_BY_POSITIONS, SONO_N_GEOMETRIC);
        const bool moves_weights =
            sums->wanted[side] >> SONO_LEG_GAIN &&
            (op->has_shaded_plan ||
             sono_das_is_weighted(side ? p->receive_legs : p->transmit_legs, count_legs(op, side)));
        SONO_TRY(take_gradient(&g->times[side], op, TIMES, side, &tables[side],
                               sums->legs && !(side && only_t0), err));
        SONO_TRY(take_gradient(&g->weights[side], op, WEIGHTS, side, &tables[2 + side],
                               moves_weights, err));
        sums->to_given_weights[side] = tables[2 + side].data;
    }
    const bool turns =
        out[SONO_BY_T0].data && !op->demodulation && op->das.acquisition->phase_from_flight_time;
    return take_gradient(&g->phases[0], op, PHASES, 0, NULL, turns, err);
}

sono_status sono_operator_run_gradient(sono_operator *op, const sono_array *out,
                                       const sono_array *samples, const sono_array *by_images,
                                       sono_error *err)
{
    sono_operands o;
    sono_leg_sums sums = {0};
    SONO_TRY(check_parameters(op, out, true, err));
    SONO_TRY(sono_operator_take_operands(&o, op, samples, by_images, false, false, err));
    SONO_TRY(sono_operator_need_plan(op, false, err));
    if (has_any(out, 0, SONO_N_GEOMETRIC)) {
        SONO_TRY(need_geometry(op, err));
        SONO_TRY(sono_geometry_prepare_sums(&sums, op->geometry, out, op->stream, err));
    }
    SONO_TRY(take_gradients(&sums, op, out, err));
    for (size_t first = 0; first < o.n_frames; first += o.step) {
        const size_t n = SONO_MIN(o.step, o.n_frames - first);
        const float *iq, *images;
        SONO_TRY(sono_operator_make_iq(&iq, op, &o, first, n, err));
        SONO_TRY(sono_operator_make_images(&images, op, &o, first, n, err));
        SONO_TRY(sono_adjoint_gradient(op->plan, &sums.gradient, iq, images, n, op->stream, err));
    }
    if (sums.legs || sums.to_given_weights[0] || sums.to_given_weights[1])
        SONO_TRY(sono_adjoint_sum_legs(op->plan, &sums, op->target, op->stream, err));
    for (size_t i = 0; i < SONO_N_TABLES; i++)
        if (out[SONO_N_GEOMETRIC + i].data)
            SONO_TRY(sono_operator_give(
                op, &out[SONO_N_GEOMETRIC + i],
                (i / 2 == TIMES ? sums.gradient.times : sums.gradient.weights)[i % 2], err));
    return sums.legs ? sono_geometry_differentiate(op->geometry, out, op->stream, err) : SONO_OK;
}
