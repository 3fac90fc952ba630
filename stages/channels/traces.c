#include "stages/channels/traces.h"

#include "kernels/traces/long_filter.h"
#include "stages/input.h"
#include "stages/reference.h"

sono_status sono_trace_stage_configure(sono_stage *stage, sono_trace_stage *state,
                                       const sono_format *in, sono_format *out, sono_error *err)
{
    SONO_TRY(sono_stage_need_channels(stage, "put it before beamform", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "it needs RF or IQ; take the envelope after it", err);
    state->problem = (sono_trace_problem){.dtype = in->dtype,
                                          .n_traces = in->n_transmits * in->n_channels,
                                          .n_samples = in->n_samples};
    out->dtype = sono_dtype_is_complex(in->dtype) ? SONO_C64 : SONO_F32;
    return SONO_OK;
}

sono_status sono_trace_stage_prepare(sono_stage *stage, void *state, sono_error *err)
{
    sono_trace_problem *p = &((sono_trace_stage *)state)->problem;
    const sono_plan *plan = sono_stage_plan(stage);
    const sono_format *in = sono_stage_input(stage, 0);
    p->most_traces = plan->group_transmits < in->n_transmits
                         ? plan->group_transmits * in->n_channels
                         : plan->batch_frames * p->n_traces;
    sono_stage_declare_memory(stage, sono_target_space(plan->target),
                              sono_trace_kernel_bytes(p, plan->target));
    return sono_trace_kernel_check(p, plan->target, err);
}

sono_status sono_trace_stage_start(sono_stage *stage, void *state, sono_error *err)
{
    sono_trace_stage *s = state;
    return sono_trace_kernel_create(&s->kernel, &s->problem, sono_stage_plan(stage)->target, err);
}

sono_status sono_trace_stage_process(sono_stage *stage, void *state, sono_work *work,
                                     sono_error *err)
{
    const sono_trace_stage *s = state;
    const sono_format *in = work->in.format;
    (void)stage;
    size_t n_traces = work->n_transmits < in->n_transmits ? work->n_transmits * in->n_channels
                                                          : work->in.n_frames * s->problem.n_traces;
    return sono_trace_kernel_run(s->kernel, work->out.data, work->in.data,
                                 work->first_transmit * in->n_channels, n_traces, work->stream,
                                 err);
}

static void exact_value(double out[2], const void *problem, const sono_frames *in, size_t index)
{
    sono_traces_ref(out, in->data, problem, index);
}

sono_status sono_trace_stage_reference(sono_stage *stage, const void *state, sono_query *query,
                                       sono_error *err)
{
    sono_trace_problem problem = ((const sono_trace_stage *)state)->problem;
    problem.dtype = query->in.format->dtype;
    if (sono_filter_is_long(&problem))
        return sono_long_filter_ref(query->values, query->indices, query->n_values, query->in.data,
                                    &problem, sono_stage_threads(stage), err);
    sono_answer_each(stage, query, exact_value, &problem);
    return SONO_OK;
}

void sono_trace_stage_release(void *state)
{
    sono_trace_stage *s = state;
    sono_trace_kernel_destroy(&s->kernel);
    sono_trace_problem_destroy(&s->problem);
    sono_acquisition_destroy(&s->acquisition);
}
