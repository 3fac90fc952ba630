/* What each way of summing a batch takes, in picoseconds for a pixel, a receiver and a frame. The
 * figures are fitted to the jobs of `sonopipe bench --sweep 40 --seed 1` on Hopper. */
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

/* Frames are worked on in chunks, and a chunk costs the same whether it is full or not. */
static double padding(size_t n_frames, size_t least, size_t unit)
{
    return (double)SONO_MAX(sono_round_up(n_frames, unit), least) / (double)n_frames;
}

static double samples_per_pixel(const sono_das_problem *p)
{
    return (double)p->n_samples / (double)sono_grid_size(&p->grid);
}

double estimate_ps(way by, const sono_das_problem *p, tiling_cost cost)
{
    const size_t n = p->max_frames;
    double sum_ps = 0;
    if (by == BY_WGMMA) {
        const double products_ps = (0.03 + 0.12 * cost.steps) * (n <= 48 ? 1.3 : 1);
        sum_ps = fmax(products_ps, 0.0053 * cost.widest_samples) * padding(n, 32, 16);
    } else if (by == BY_MMA) {
        sum_ps = (0.1 + 0.23 * cost.steps) * padding(n, 32, 16);
    } else {
        const size_t line_frames = p->exact_samples ? 16 : 32;
        const size_t chunk_frames = n <= 8 ? 8 : n <= 16 ? 16 : line_frames;
        sum_ps =
            (chunk_frames == 8 && !p->exact_samples ? 0.95 : 0.63) * padding(n, 0, chunk_frames);
    }
    const double pack_ps = 3 * samples_per_pixel(p);
    return (double)p->n_transmits * (sum_ps + pack_ps) * (p->exact_samples ? 2 : 1);
}

/* Those kernels take transmits four at a time, in bundles of 16, and stage long windows in parts.
 */
double estimate_single_frames_ps(const sono_das_problem *p, tiling_cost cost)
{
    const double quarter_ps = 1.3 + 0.06 * cost.steps * cost.steps + 20 * samples_per_pixel(p);
    const double half_ps = 2.0 * (double)sono_ceil_div(p->n_transmits, sono_das::BUNDLE) +
                           quarter_ps * (double)sono_ceil_div(p->n_transmits, sono_das::QUARTER);
    return half_ps * (p->exact_samples ? 1.6 : 1) * (p->interpolation == SONO_CUBIC ? 1.5 : 1);
}

} // namespace das_tensor
