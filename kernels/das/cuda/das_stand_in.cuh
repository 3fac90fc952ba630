/* cuda_direct, behind a demodulator if the frames are RF. A variant that took a problem on a guess
 * at its windows hands the work to this when its tables prove the guess wrong. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_STAND_IN_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_STAND_IN_CUH

#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/demodulate/cuda/demodulate.cuh"

extern "C" const sono_das_variant sono_das_cuda_direct;

namespace sono_das
{

struct stand_in {
    const sono_das_problem *problem; /* NULL until it is created */
    void *direct;
    sono_demodulator *demodulator;
    float2 *iq; /* one frame */
};

inline size_t stand_in_bytes(const sono_das_problem *p, const sono_target *target)
{
    const size_t direct_bytes = sono_das_cuda_direct.bytes(p, target);
    if (!p->demodulation)
        return direct_bytes;
    return direct_bytes + sono_gpu_demodulation_bytes(p->demodulation) +
           p->n_traces * p->n_samples * sizeof(float2) + ARRAY_SLACK_BYTES;
}

inline sono_status stand_in_create(stand_in *s, const sono_das_problem *p,
                                   const sono_target *target, sono_error *err)
{
    s->problem = p;
    if (p->demodulation) {
        SONO_TRY(sono_demodulator_create(&s->demodulator, p->demodulation, target, err));
        SONO_TRY(make_array(&s->iq, p->n_traces * p->n_samples, nullptr, err));
    }
    return sono_das_cuda_direct.create(&s->direct, p, target, err);
}

inline void stand_in_destroy(stand_in *s)
{
    sono_das_cuda_direct.destroy(s->direct);
    sono_demodulator_destroy(&s->demodulator);
    free_array(s->iq);
}

/* From RF, a frame's last group does the whole frame. */
inline sono_status stand_in_run(const stand_in *s, const sono_das_call *call, sono_error *err)
{
    const sono_das_problem *p = s->problem;
    if (!s->demodulator)
        return sono_das_cuda_direct.run(s->direct, call, err);
    if (call->first_transmit + call->n_transmits < p->n_transmits)
        return SONO_OK;
    for (size_t f = 0; f < call->n_frames; f++) {
        const char *rf = (const char *)call->in + f * input_frame_bytes(p);
        float *image = call->out + 2 * f * sono_grid_size(&p->grid);
        float *powers = call->powers ? call->powers + f * sono_grid_size(&p->grid) : nullptr;
        const sono_das_call whole = {image, s->iq, 1, 0, p->n_transmits, call->stream, powers};
        SONO_TRY(sono_demodulator_run(s->demodulator, (float *)s->iq, rf, 1, 0, p->n_traces,
                                      call->stream, err));
        SONO_TRY(sono_das_cuda_direct.run(s->direct, &whole, err));
    }
    return SONO_OK;
}

} // namespace sono_das

#endif
