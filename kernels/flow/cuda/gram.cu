/* The Gram matrix of an ensemble, to float64's precision, from integer tensor cores.
 * Method:  values are rounded to 24 bits of the largest, and split into three signed digits of 8
 *          bits. cuBLAS multiplies the six pairs of digits with no rounding at all.
 * Layout:  a row of digits is one frame's real parts or imaginary parts, for a slab of pixels. The
 *          matrix is small and its sums are long, so a slab is cut into parts that are multiplied
 *          side by side.
 * Bound:   the int8 products, 24 multiply-adds for each pixel and pair of frames. */
#include "kernels/flow/cuda/libraries.cuh"

namespace sono_svd
{
namespace
{

constexpr int N_DIGITS = 3, N_PAIRS = 6;
constexpr float FULL_SCALE = 8.3e6F;       /* under 127 in each digit */
constexpr size_t MOST_PART_PIXELS = 65536; /* so that a sum fits an int */
constexpr size_t MOST_SLAB_BYTES = 256 << 20, MOST_PARTS = 32;

/* Added to the diagonal. It changes no eigenvector, and keeps Cholesky factors finite. */
constexpr double FLOOR = 1e-13;

/* Into enough parts to give each multiprocessor a tile of 128 x 128 sums. */
gram cut(const sono_clutter *c, const sono_target *target)
{
    gram g = {};
    g.n_frames = c->n_frames;
    g.n_pixels = c->n_pixels;
    g.n_rows = 2 * sono_basis_padded(c->n_frames);
    const size_t side = sono_ceil_div(g.n_rows, 128);
    const size_t wanted =
        SONO_MIN(sono_ceil_div(target->gpu.n_multiprocessors, side * side), MOST_PARTS);
    const size_t most_pixels =
        SONO_MIN(MOST_SLAB_BYTES / (N_DIGITS * g.n_rows), wanted * MOST_PART_PIXELS);
    const size_t slab_pixels = sono_ceil_div(c->n_pixels, sono_ceil_div(c->n_pixels, most_pixels));
    g.part_pixels = sono_round_up(sono_ceil_div(slab_pixels, wanted), 128);
    g.n_parts = sono_ceil_div(slab_pixels, g.part_pixels);
    return g;
}

__host__ __device__ size_t slab_pixels(const gram &g) { return g.n_parts * g.part_pixels; }

__device__ float finite_or_zero(float value) { return isfinite(value) ? value : 0; }

__global__ void find_peak(unsigned *peak, const float2 *in, size_t n)
{
    float most = 0;
#pragma unroll 4
    for (size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) {
        const float2 z = in[i];
        most = fmaxf(most, fmaxf(fabsf(finite_or_zero(z.x)), fabsf(finite_or_zero(z.y))));
    }
    for (int step = sono_das::WARP / 2; step; step /= 2)
        most = fmaxf(most, __shfl_xor_sync(sono_das::ALL_LANES, most, step));
    if (threadIdx.x % sono_das::WARP == 0)
        atomicMax(peak, __float_as_uint(most));
}

/* A thread takes four pixels of one frame. Digit 0 is the least significant. */
__global__ void split_digits(const gram g, const float2 *in, size_t first)
{
    const size_t pixel = 4 * ((size_t)blockIdx.x * THREADS + threadIdx.x), pitch = slab_pixels(g);
    if (pixel >= pitch)
        return;
    const float peak = *g.peak ? __uint_as_float(*g.peak) : 1;
    unsigned words[2][N_DIGITS] = {};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const size_t at = first + pixel + i;
        const float2 z = at < g.n_pixels ? in[blockIdx.y * g.n_pixels + at] : float2{0, 0};
#pragma unroll
        for (int part = 0; part < 2; part++) {
            int rest = __float2int_rn(finite_or_zero(part ? z.y : z.x) / peak * FULL_SCALE);
#pragma unroll
            for (int d = 0; d < N_DIGITS; d++, rest = (rest + 128) >> 8)
                words[part][d] |= (rest & 0xffu) << 8 * i;
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * N_DIGITS; i++)
        *(unsigned *)(g.digits + (i * g.n_rows / 2 + blockIdx.y) * pitch + pixel) =
            words[i % 2][i / 2];
}

/* The pairs of digits are 00, 01, 02, 11, 12 and 22. Those of equal digits count half, since the
 * transpose is added later. */
__global__ void add_products(const gram g, bool is_first)
{
    const size_t f = (size_t)blockIdx.x * THREADS + threadIdx.x, column = blockIdx.y;
    if (f >= g.n_frames)
        return;
    const double weights[N_PAIRS] = {0x1p-1, 0x1p8, 0x1p16, 0x1p15, 0x1p24, 0x1p31};
    const size_t square = g.n_rows * g.n_rows, down = g.n_rows / 2, across = square / 2;
    double2 sum = is_first ? double2{0, 0} : g.half[column * g.n_frames + f];
#pragma unroll
    for (int pair = 0; pair < N_PAIRS; pair++) {
        long long real = 0, imaginary = 0;
        for (size_t part = 0; part < g.n_parts; part++) {
            const int *p = g.products + (part * N_PAIRS + pair) * square + column * g.n_rows + f;
            real += (long long)p[0] + p[down + across];
            imaginary += (long long)p[down] - p[across];
        }
        sum = {sum.x + weights[pair] * (double)real, sum.y + weights[pair] * (double)imaginary};
    }
    g.half[column * g.n_frames + f] = sum;
}

__global__ void find_trace(const gram g)
{
    double sum = 0;
    for (size_t f = threadIdx.x; f < g.n_frames; f += THREADS)
        sum += 2 * g.half[f * (g.n_frames + 1)].x;
    sum = block_total(sum);
    if (!threadIdx.x)
        *g.trace = sum > 0 ? sum : 1;
}

__global__ void add_transpose(const gram g)
{
    const size_t f = (size_t)blockIdx.x * THREADS + threadIdx.x, column = blockIdx.y;
    if (f >= g.n_frames)
        return;
    const double2 a = g.half[column * g.n_frames + f], b = g.half[f * g.n_frames + column];
    const double scale = 1 / *g.trace;
    g.matrix[column * g.n_frames + f] = {scale * (a.x + b.x) + (f == column ? FLOOR : 0),
                                         scale * (a.y - b.y)};
}

/* One call multiplies a digit by itself and by all those after it. */
sono_status multiply_slab(const gram *g, const libraries &lib, sono_error *err)
{
    const int one = 1, zero = 0, n = (int)g->n_rows, pitch = (int)slab_pixels(*g);
    const int length = (int)g->part_pixels;
    const long long square = (long long)n * n;
    for (int d = 0, pair = 0; d < N_DIGITS; pair += N_DIGITS - d, d++) {
        const int8_t *digits = g->digits + d * g->n_rows * pitch;
        CALL(lib, cublasGemmStridedBatchedEx, lib.blas, CUBLAS_OP_T, CUBLAS_OP_N, n,
             (N_DIGITS - d) * n, length, &one, digits, CUDA_R_8I, pitch, length, digits, CUDA_R_8I,
             pitch, length, &zero, g->products + pair * square, CUDA_R_32I, n, N_PAIRS * square,
             (int)g->n_parts, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT);
    }
    return SONO_OK;
}

} // namespace

size_t gram_bytes(const sono_clutter *c, const sono_target *target)
{
    const gram g = cut(c, target);
    return g.n_rows * (N_DIGITS * slab_pixels(g) + g.n_parts * N_PAIRS * g.n_rows * sizeof(int)) +
           2 * g.n_frames * g.n_frames * sizeof(double2);
}

sono_status gram_create(gram *g, const sono_clutter *c, const sono_target *target, sono_error *err)
{
    *g = cut(c, target);
    SONO_TRY(make_array(&g->peak, 1, nullptr, err));
    SONO_TRY(make_array(&g->digits, N_DIGITS * g->n_rows * slab_pixels(*g), nullptr, err));
    SONO_TRY(make_array(&g->products, g->n_parts * N_PAIRS * g->n_rows * g->n_rows, nullptr, err));
    SONO_TRY(make_array(&g->half, g->n_frames * g->n_frames, nullptr, err));
    SONO_TRY(make_array(&g->trace, 1, nullptr, err));
    return make_array(&g->matrix, g->n_frames * g->n_frames, nullptr, err);
}

/* With no input it takes a blank ensemble, which loads the libraries' kernels. */
sono_status gram_run(const gram *g, const float *in, const libraries &lib, sono_error *err)
{
    const size_t n = g->n_frames * g->n_pixels, pitch = slab_pixels(*g), most_blocks = 2048;
    const dim3 entries(sono_ceil_div(g->n_frames, THREADS), g->n_frames);
    SONO_TRY(sono_gpu_clear(g->peak, sizeof *g->peak, lib.stream, err));
    if (in)
        find_peak<<<SONO_MIN(sono_ceil_div(n, THREADS), most_blocks), THREADS, 0, lib.stream>>>(
            g->peak, (const float2 *)in, n);
    for (size_t first = 0; first < (in ? g->n_pixels : 1); first += pitch) {
        split_digits<<<dim3(sono_ceil_div(pitch, 4 * THREADS), g->n_frames), THREADS, 0,
                       lib.stream>>>(*g, (const float2 *)in, in ? first : g->n_pixels);
        SONO_CUDA(cudaGetLastError());
        SONO_TRY(multiply_slab(g, lib, err));
        add_products<<<entries, THREADS, 0, lib.stream>>>(*g, !first);
    }
    find_trace<<<1, THREADS, 0, lib.stream>>>(*g);
    add_transpose<<<entries, THREADS, 0, lib.stream>>>(*g);
    return sono_gpu_check(cudaGetLastError(), "Gram matrix", err);
}

void gram_destroy(const gram *g)
{
    free_array(g->peak);
    free_array(g->digits);
    free_array(g->products);
    free_array(g->half);
    free_array(g->trace);
    free_array(g->matrix);
}

} // namespace sono_svd
