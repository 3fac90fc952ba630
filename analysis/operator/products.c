/* The operator's product with samples, and its adjoint's with images. */
#include "analysis/operator/operator.h"
#include "base/array.h"
#include "kernels/pixels/pixels.h"

static size_t frame_values(const sono_operator *op)
{
    return sono_array_bytes(&op->samples) / sono_dtype_bytes(op->samples.dtype);
}

static void *samples_at(const sono_operator *op, const sono_operands *o, size_t frame)
{
    return (char *)o->samples + frame * frame_values(op) * sono_dtype_bytes(o->dtype);
}

static float *images_at(const sono_operator *op, const sono_operands *o, size_t frame)
{
    return (float *)((char *)o->images + frame * sono_array_bytes(&op->images));
}

static bool has_real_images(const sono_operator *op) { return op->images.dtype == SONO_F32; }

/* Equal steps, whose IQ fits a bounded scratch memory and whose samples start on 16 bytes. */
static size_t choose_step(const sono_operator *op, size_t n_frames)
{
    const size_t most_bytes = (size_t)(sono_target_is_gpu(op->target) ? 1024 : 256) << 20;
    const size_t frame_bytes = SONO_MAX(op->n_iq, op->n_pixels) * sono_dtype_bytes(SONO_C64);
    size_t step = sono_ceil_div(n_frames, sono_ceil_div(n_frames * frame_bytes, most_bytes));
    while (step < n_frames && (step * frame_values(op) % 8 || step * op->n_pixels % 4))
        step++;
    return step;
}

sono_status sono_operator_take_operands(sono_operands *out, sono_operator *op,
                                        const sono_array *samples, const sono_array *images,
                                        bool writes_samples, bool writes_images, sono_error *err)
{
    SONO_TRY(sono_operator_count_frames(&out->n_frames, op, samples, images, writes_samples, err));
    out->dtype = samples->dtype;
    out->step = choose_step(op, out->n_frames);
    SONO_TRY(sono_operator_begin(op, samples->on_device ? samples : images, err));
    if (has_real_images(op))
        SONO_TRY(sono_scratch_grow(&op->complex_images, op,
                                   out->step * op->n_pixels * sono_dtype_bytes(SONO_C64), err));
    SONO_TRY(
        sono_operator_take(&out->samples, op, &op->staged_samples, samples, !writes_samples, err));
    return sono_operator_take(&out->images, op, &op->staged_images, images, !writes_images, err);
}

static sono_status need_iq(sono_operator *op, const sono_operands *o, sono_error *err)
{
    return sono_scratch_grow(&op->iq, op, o->step * op->n_iq * sono_dtype_bytes(SONO_C64), err);
}

static const sono_demodulation *demodulation_of(sono_operator *op, sono_dtype dtype)
{
    op->typed[dtype] = *op->demodulation;
    op->typed[dtype].dtype = dtype;
    return &op->typed[dtype];
}

static sono_pressure_problem pressure_problem(const sono_operator *op)
{
    sono_pressure_problem p = op->das.photoacoustic->terms;
    if (op->das.photoacoustic->device_traces)
        p.traces = op->das.photoacoustic->device_traces;
    return p;
}

sono_status sono_operator_make_iq(const float **out, sono_operator *op, const sono_operands *o,
                                  size_t first, size_t n, sono_error *err)
{
    const sono_das_problem *p = &op->das.setup->problem;
    const void *samples = *out = samples_at(op, o, first);
    if (o->dtype == SONO_C64 && op->mixer_turns == 0)
        return SONO_OK;
    SONO_TRY(need_iq(op, o, err));
    float *iq = op->iq.data;
    *out = iq;
    if (op->demodulation) {
        sono_demodulator **demodulator = &op->demodulators[o->dtype];
        if (!*demodulator)
            SONO_TRY(sono_demodulator_create(demodulator, demodulation_of(op, o->dtype), op->target,
                                             err));
        return sono_demodulator_run(*demodulator, iq, samples, n, 0, p->n_traces, op->stream, err);
    }
    if (op->mixer_turns != 0)
        return sono_mix(iq, samples, o->dtype, op->mixer.data, n * p->n_traces, p->n_samples,
                        op->target, op->stream, err);
    SONO_TRY(sono_to_complex(iq, samples, o->dtype, n * op->n_iq, op->target, op->stream, err));
    const sono_pressure_problem pressure = pressure_problem(op);
    return pressure.n_traces
               ? sono_pressure_run(iq, &pressure, 0, n * p->n_traces, op->target, op->stream, err)
               : SONO_OK;
}

sono_status sono_operator_make_images(const float **out, sono_operator *op, const sono_operands *o,
                                      size_t first, size_t n, sono_error *err)
{
    *out = has_real_images(op) ? op->complex_images.data : images_at(op, o, first);
    return has_real_images(op)
               ? sono_to_complex(op->complex_images.data, images_at(op, o, first), SONO_F32,
                                 n * op->n_pixels, op->target, op->stream, err)
               : SONO_OK;
}

/* Those kernels make their tables once, and only sum. */
static bool may_run_fast(const sono_operator *op)
{
    const sono_leg_tables *t = &op->tables;
    return op->das.setup->problem.precision == SONO_PRECISION_AUTO && !op->das.places &&
           op->das.kept == SONO_KEPT_NONE && !has_real_images(op) && !t->weights[0].data &&
           !t->weights[1].data && !(op->geometry && sono_geometry_has_moved(op->geometry));
}

/* As in a graph, the kernel demodulates too if the one that suits the IQ also takes RF. */
static sono_status need_fast_plan(sono_operator *op, const sono_operands *o, sono_error *err)
{
    sono_fast_forward *f = &op->fast;
    if (f->variant && f->dtype == o->dtype && f->problem.max_frames >= o->step)
        return SONO_OK;
    if (f->variant && op->has_worked)
        SONO_TRY(sono_event_finish(op->done, err));
    if (f->variant)
        f->variant->destroy(f->plan);
    *f = (sono_fast_forward){.problem = op->das.setup->problem, .dtype = o->dtype};
    f->problem.max_frames = o->step;
    const size_t most_bytes = sono_target_free_bytes(op->target) / 4;
    const sono_das_variant *best = sono_das_select(&f->problem, op->target, most_bytes);
    f->problem.demodulation = op->demodulation ? demodulation_of(op, o->dtype) : NULL;
    if (best->declines(&f->problem, op->target) ||
        best->bytes(&f->problem, op->target) > most_bytes)
        f->problem.demodulation = NULL;
    const sono_status status = best->create(&f->plan, &f->problem, op->target, err);
    if (status == SONO_OK)
        f->variant = best;
    else
        best->destroy(f->plan);
    return status;
}

static sono_status run_fast(sono_operator *op, const sono_operands *o, size_t first, size_t n,
                            sono_error *err)
{
    const sono_fast_forward *f = &op->fast;
    const float *iq = NULL;
    SONO_TRY(need_fast_plan(op, o, err));
    if (!f->problem.demodulation)
        SONO_TRY(sono_operator_make_iq(&iq, op, o, first, n, err));
    const sono_das_call call = {.out = images_at(op, o, first),
                                .in = iq ? (const void *)iq : samples_at(op, o, first),
                                .n_frames = n,
                                .n_transmits = f->problem.n_transmits,
                                .stream = op->stream};
    return f->variant->run(f->plan, &call, err);
}

static sono_status run_exactly(sono_operator *op, const sono_operands *o, size_t first, size_t n,
                               sono_error *err)
{
    const float *iq;
    float *images = has_real_images(op) ? op->complex_images.data : images_at(op, o, first);
    SONO_TRY(sono_operator_need_plan(op, false, err));
    SONO_TRY(sono_operator_make_iq(&iq, op, o, first, n, err));
    SONO_TRY(sono_adjoint_forward(op->plan, images, iq, n, op->stream, err));
    return has_real_images(op) ? sono_real_part(images_at(op, o, first), images, n * op->n_pixels,
                                                op->target, op->stream, err)
                               : SONO_OK;
}

sono_status sono_operator_run_forward(sono_operator *op, const sono_array *images,
                                      const sono_array *samples, sono_error *err)
{
    sono_operands o;
    SONO_TRY(sono_operator_take_operands(&o, op, samples, images, false, true, err));
    for (size_t first = 0; first < o.n_frames; first += o.step)
        SONO_TRY((may_run_fast(op) ? run_fast : run_exactly)(
            op, &o, first, SONO_MIN(o.step, o.n_frames - first), err));
    return sono_operator_give(op, images, o.images, err);
}

static sono_status run_adjoint(sono_operator *op, const sono_operands *o, size_t first, size_t n,
                               sono_error *err)
{
    const sono_das_problem *p = &op->das.setup->problem;
    const bool is_direct = o->dtype == SONO_C64 && op->mixer_turns == 0;
    const float *images;
    if (!is_direct)
        SONO_TRY(need_iq(op, o, err));
    float *samples = samples_at(op, o, first), *iq = is_direct ? samples : op->iq.data;
    SONO_TRY(sono_operator_make_images(&images, op, o, first, n, err));
    SONO_TRY(sono_adjoint_run(op->plan, iq, images, n, op->stream, err));
    if (is_direct)
        return SONO_OK;
    if (op->demodulation)
        return sono_remodulation_run(&op->remodulation, samples, iq, n, op->target, op->stream,
                                     err);
    if (op->mixer_turns != 0)
        return sono_mix(samples, iq, SONO_C64, (float *)op->mixer.data + 2 * p->n_samples,
                        n * p->n_traces, p->n_samples, op->target, op->stream, err);
    const sono_pressure_problem pressure = pressure_problem(op);
    return sono_pressure_adjoint(samples, iq, &pressure, n, op->target, op->stream, err);
}

sono_status sono_operator_run_adjoint(sono_operator *op, const sono_array *samples,
                                      const sono_array *images, sono_error *err)
{
    sono_operands o;
    SONO_TRY(sono_operator_take_operands(&o, op, samples, images, true, false, err));
    SONO_TRY(sono_operator_need_plan(op, false, err));
    for (size_t first = 0; first < o.n_frames; first += o.step)
        SONO_TRY(run_adjoint(op, &o, first, SONO_MIN(o.step, o.n_frames - first), err));
    return sono_operator_give(op, samples, o.samples, err);
}
