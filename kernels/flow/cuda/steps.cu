/* The steps of steps.h on a GPU.
 * Threads: one for each output, 128 a block, so a warp takes neighbouring outputs of a line.
 * Bound:   the L2 cache, from which most steps read each value several times. */
#include "base/cuda/pieces.h"
#include "kernels/flow/motion_steps.h"
#include "kernels/flow/shift_steps.h"
#include "kernels/flow/spectrum_steps.h"
#include "kernels/flow/spread_steps.h"

namespace
{

constexpr unsigned THREADS = 128;
constexpr double OUTPUT_CYCLES = 500 * SONO_TERM_CYCLES; /* A step sums a window or an ensemble. */

#define DEFINE(name, job_type)                                                                     \
    __global__ void __launch_bounds__(THREADS)                                                     \
        name(const __grid_constant__ job_type job, size_t n_outputs, size_t length,                \
             unsigned first_block)                                                                 \
    {                                                                                              \
        const size_t i = size_t(first_block + blockIdx.x) * THREADS + threadIdx.x;                 \
        if (i < n_outputs)                                                                         \
            sono_##name##_step(&job, i / length, i % length, 1);                                   \
    }
SONO_STEPS(DEFINE)

} // namespace

sono_status sono_run_step_cuda(const sono_step_queue *queue, sono_step_name step, const void *job,
                               size_t n_lines, size_t length)
{
    const size_t n = n_lines * length, n_blocks = sono_ceil_div(n, THREADS);
#define LAUNCH(name, job_type)                                                                     \
    if (step == SONO_STEP_##name)                                                                  \
        name<<<count, THREADS, 0, queue->stream>>>(*(const job_type *)job, n, length, first);
    const auto launch = [&](unsigned first, unsigned count) { SONO_STEPS(LAUNCH) };
    return sono_in_pieces("flow kernel", n_blocks, THREADS * OUTPUT_CYCLES, queue->stream,
                          queue->err, launch);
}
