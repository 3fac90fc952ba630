/* The GPU's kernels along slow time. References: kernels/flow/ref/flow.c.
 * Layout:  as flow.h has it; a filter's shares u^H x go through scratch, as [vector][pixel].
 * Threads: lanes take neighbouring pixels, so a warp reads runs and has each weight in common. A
 *          block's warps take different vectors or frames, 8 at a time, and pool their sums in a
 *          fixed order.
 * Bound:   DRAM, which a filter reads twice; past about 16 vectors, its 8 multiply-adds for each
 *          value and vector. */
#include "base/cuda/pieces.h"
#include "kernels/flow/flow_unit.h"

namespace
{

constexpr int WARP = 32, WARPS = 4, LONG_WARPS = 8, MOST_WARPS = 16, UNIT = SONO_BASIS_UNIT;
constexpr int OWN = 2, BLOCK_PIXELS = WARP * OWN; /* a filter's thread has two pixels */

/* Lanes past the last pixel repeat it, and store nothing. */
struct own_pixels {
    size_t index[OWN];
    bool is_real[OWN];

    __device__ own_pixels(size_t n_pixels, unsigned first_block)
    {
        for (int p = 0; p < OWN; p++) {
            const size_t pixel =
                size_t(first_block + blockIdx.x) * BLOCK_PIXELS + p * WARP + threadIdx.x;
            index[p] = min(pixel, n_pixels - 1);
            is_real[p] = pixel < n_pixels;
        }
    }
};

/* sum += (real + j imaginary) z */
__device__ void add_product(float2 &sum, float real, float imaginary, float2 z)
{
    sum.x = fmaf(-imaginary, z.y, fmaf(real, z.x, sum.x));
    sum.y = fmaf(imaginary, z.x, fmaf(real, z.y, sum.y));
}

/* The sum over a block's warps, for warp 0. */
template <class T> __device__ T pooled(T value)
{
    __shared__ T of_warp[MOST_WARPS][WARP];
    __syncthreads();
    of_warp[threadIdx.y][threadIdx.x] = value;
    __syncthreads();
    for (unsigned warp = 1; warp < blockDim.y; warp++)
        value += of_warp[warp][threadIdx.x];
    return value;
}

/* Both kernels of a filter are held to few registers, so that an image of 20,000 pixels is resident
 * all at once. The few spills cost less than a second wave of blocks. */
__global__ void __launch_bounds__(WARP *MOST_WARPS, 2)
    find_shares(sono_flow_job job, unsigned first_block)
{
    const own_pixels own(job.n_pixels, first_block);
    const size_t pitch = sono_basis_padded(job.n_removed);
    for (size_t first = threadIdx.y * UNIT; first < pitch; first += blockDim.y * UNIT) {
        const float2 *in = (const float2 *)job.in;
        const float4 *weights = (const float4 *)job.basis + first / 2;
        float2 sums[UNIT][OWN] = {};
#pragma unroll 8
        for (unsigned f = 0; f < (unsigned)job.n_frames;
             f++, in += job.n_pixels, weights += pitch / 2) {
            float2 x[OWN];
#pragma unroll
            for (int p = 0; p < OWN; p++)
                x[p] = __ldg(in + own.index[p]);
#pragma unroll
            for (int j = 0; j < UNIT; j += 2) {
                const float4 u = __ldg(weights + j / 2);
#pragma unroll
                for (int p = 0; p < OWN; p++) {
                    add_product(sums[j][p], u.x, -u.y, x[p]);
                    add_product(sums[j + 1][p], u.z, -u.w, x[p]);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < UNIT * OWN; i++)
            if (own.is_real[i % OWN])
                ((float2 *)job.scratch)[(first + i / OWN) * job.n_pixels + own.index[i % OWN]] =
                    sums[i / OWN][i % OWN];
    }
}

/* y[frame][pixel] -= u shares, for UNIT frames from `first` on. */
__device__ void subtract_shares(float2 (&y)[UNIT][OWN], const sono_flow_job &job,
                                const own_pixels &own, size_t first)
{
    const unsigned pitch = sono_basis_padded(job.n_removed) / 2;
    const float4 *weights = (const float4 *)job.basis + first * pitch;
    const float2 *shares = (const float2 *)job.scratch;
#pragma unroll 2
    for (unsigned j = 0; j < (unsigned)job.n_removed;
         j += 2, weights++, shares += 2 * job.n_pixels) {
        float2 even[OWN], odd[OWN];
#pragma unroll
        for (int p = 0; p < OWN; p++) {
            even[p] = __ldg(shares + own.index[p]);
            odd[p] = __ldg(shares + job.n_pixels + own.index[p]);
        }
#pragma unroll
        for (int f = 0; f < UNIT; f++) {
            const float4 u = __ldg(weights + f * pitch);
#pragma unroll
            for (int p = 0; p < OWN; p++) {
                add_product(y[f][p], -u.x, -u.y, even[p]);
                add_product(y[f][p], -u.z, -u.w, odd[p]);
            }
        }
    }
}

template <bool POWER>
__global__ void __launch_bounds__(WARP *LONG_WARPS, 3)
    take_out(sono_flow_job job, unsigned first_block)
{
    const own_pixels own(job.n_pixels, first_block);
    float power[OWN] = {};
    for (size_t first = threadIdx.y * UNIT; first < job.n_frames; first += blockDim.y * UNIT) {
        const int n = min(job.n_frames - first, (size_t)UNIT);
        const auto place = [&](int i) {
            return (first + i / OWN) * job.n_pixels + own.index[i % OWN];
        };
        float2 y[UNIT][OWN] = {};
#pragma unroll
        for (int i = 0; i < UNIT * OWN; i++)
            if (i / OWN < n)
                y[i / OWN][i % OWN] = __ldcs((const float2 *)job.in + place(i));
        subtract_shares(y, job, own, first);
#pragma unroll
        for (int i = 0; i < UNIT * OWN; i++) {
            const float2 z = y[i / OWN][i % OWN];
            if (POWER)
                power[i % OWN] += z.x * z.x + z.y * z.y;
            else if (i / OWN < n && own.is_real[i % OWN])
                ((float2 *)job.out)[place(i)] = z;
        }
    }
#pragma unroll
    for (int p = 0; POWER && p < OWN; p++) {
        const float sum = pooled(power[p]);
        if (threadIdx.y == 0 && own.is_real[p])
            job.out[own.index[p]] = sum / (float)job.n_frames;
    }
}

/* In float64, where no product overflows or vanishes. */
__global__ void __launch_bounds__(WARP *WARPS)
    correlate_frames(sono_flow_job job, unsigned first_block)
{
    const size_t pixel = size_t(first_block + blockIdx.x) * WARP + threadIdx.x;
    const float2 *in = (const float2 *)job.in + min(pixel, job.n_pixels - 1);
    const size_t first = threadIdx.y * job.n_frames / WARPS;
    const size_t end = (threadIdx.y + 1) * job.n_frames / WARPS;
    const float2 before = first ? in[(first - 1) * job.n_pixels] : float2{0, 0};
    double real = 0, imaginary = 0, power = 0, c = before.x, d = before.y;
#pragma unroll 8
    for (size_t f = first; f < end; f++) {
        const float2 x = __ldg(in + f * job.n_pixels);
        const double a = x.x, b = x.y;
        real += a * c + b * d;
        imaginary += b * c - a * d;
        power += a * a + b * b;
        c = a, d = b;
    }
    real = pooled(real), imaginary = pooled(imaginary), power = pooled(power);
    if (threadIdx.y || pixel >= job.n_pixels)
        return;
    job.out[pixel] = sono_flow_velocity(&job, real, imaginary, power);
    if (job.levels)
        job.levels[pixel] = sono_flow_level(&job, power);
}

__global__ void mask_pixels(sono_flow_job job, unsigned first_block)
{
    const size_t pixel =
        (size_t(first_block + blockIdx.x) * WARPS + threadIdx.y) * WARP + threadIdx.x;
    if (pixel < job.n_pixels)
        job.out[pixel] = sono_flow_masked(&job, pixel);
}

sono_status launch(void (*kernel)(sono_flow_job, unsigned), const sono_flow_job *job,
                   size_t block_pixels, size_t n_warps, sono_error *err)
{
    const auto launch_some = [&](unsigned first, unsigned count) {
        kernel<<<count, dim3(WARP, n_warps), 0, job->stream>>>(*job, first);
    };
    const double pixel_cycles = 4 * SONO_TAP_CYCLES * job->n_frames * (job->n_removed + 1);
    return sono_in_pieces("slow-time kernel", sono_ceil_div(job->n_pixels, block_pixels),
                          pixel_cycles * block_pixels, job->stream, err, launch_some);
}

size_t scratch_bytes(const sono_clutter *c, const sono_target *)
{
    return sono_basis_padded(c->n_removed) * c->n_pixels * sizeof(float2);
}

/* A large filter on a small image needs more warps in each block to fill the device. */
sono_status project(const sono_flow_job *job, sono_error *err)
{
    const size_t n_units = sono_ceil_div(job->n_removed, UNIT);
    const bool is_long = n_units > 1 && job->n_frames >= 8 * WARPS * UNIT;
    if (n_units)
        SONO_TRY(launch(find_shares, job, BLOCK_PIXELS,
                        sono_ceil_div(n_units, sono_ceil_div(n_units, MOST_WARPS)), err));
    return launch(job->gives_power ? take_out<true> : take_out<false>, job, BLOCK_PIXELS,
                  is_long ? LONG_WARPS : WARPS, err);
}

sono_status correlate(const sono_flow_job *job, sono_error *err)
{
    return launch(correlate_frames, job, WARP, WARPS, err);
}

sono_status mask(const sono_flow_job *job, sono_error *err)
{
    return launch(mask_pixels, job, WARP * WARPS, WARPS, err);
}

} // namespace

extern "C" const sono_flow_unit sono_flow_cuda = {scratch_bytes,           project, correlate, mask,
                                                  &sono_subspace_cusolver, nullptr};
