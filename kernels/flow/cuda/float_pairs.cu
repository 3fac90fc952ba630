/* Products of complex128 matrices by float32 arithmetic, for cards whose float64 is slow.
 * Method:  a number is the sum of two floats, and what each addition rounds off is added to the
 *          lesser one. The result has about 45 bits, for values within float32's range.
 * Threads: one for each entry, in square tiles.
 * Bound:   instruction issue, at ten instructions for a multiply-add. In float64 a card for
 *          graphics takes the time of 64. */
#include "kernels/flow/cuda/libraries.cuh"

namespace sono_svd
{
namespace
{

constexpr int TILE = 16;
static_assert(TILE * TILE == THREADS);

struct float_pair {
    float high, low;

    __device__ float_pair operator-() const { return {-high, -low}; }

    __device__ void add_product(float_pair a, float_pair b)
    {
        const float sum = high + __fmul_rn(a.high, b.high), added = sum - high, kept = sum - added;
        const float lost = (high - kept) + fmaf(a.high, b.high, -added);
        low += fmaf(a.high, b.low, fmaf(a.low, b.high, lost));
        high = sum;
    }

    /* It also keeps the lesser part small, and with it that part's own rounding. */
    __device__ void add(float_pair other)
    {
        add_product(other, {1, 0});
        const float sum = high + low;
        low -= sum - high;
        high = sum;
    }
};

/* It works on the bits, since conversions are as slow as float64 arithmetic. */
__device__ float_pair split(double value)
{
    constexpr int LOW_BITS = 52 - 23, EXPONENT_OFFSET = (1023 - 127) << 20;
    constexpr unsigned SIGN = 0x80000000, EXPONENT = 0x7F800000;
    const unsigned top = __double2hiint(value), bottom = __double2loint(value);
    const int size = int(top & ~SIGN) - EXPONENT_OFFSET;
    const unsigned high =
        size > 0 ? (top & SIGN) | size << (32 - LOW_BITS) | bottom >> LOW_BITS : 0;
    const float rest = (float)(bottom % (1U << LOW_BITS)) * 0x1p-52F;
    return {__uint_as_float(high), rest * __uint_as_float(high & (SIGN | EXPONENT))};
}

struct alignas(16) complex_pairs {
    float_pair real, imaginary;
};

/* One side of the product, as [line][place along the sums]. */
struct factor {
    const double2 *values;
    int n_lines;
    bool has_contiguous_lines, is_conjugated;

    __device__ void load(complex_pairs (&tile)[TILE][TILE + 1], int first_line, int first,
                         int length) const
    {
        const int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
        const int line = has_contiguous_lines ? y : x, along = has_contiguous_lines ? x : y;
        const size_t i = first_line + line, k = first + along;
        const double2 z = i < n_lines && k < length
                              ? values[has_contiguous_lines ? i * length + k : k * n_lines + i]
                              : double2{0, 0};
        tile[along][line] = {split(z.x), is_conjugated ? -split(z.y) : split(z.y)};
    }
};

__global__ void __launch_bounds__(THREADS)
    multiply_pairs(double2 *out, factor a, factor b, int length)
{
    __shared__ complex_pairs tiles[2][TILE][TILE + 1];
    const int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
    complex_pairs sum = {};
    for (int first = 0; first < length; first += TILE) {
        __syncthreads();
        a.load(tiles[0], blockIdx.x * TILE, first, length);
        b.load(tiles[1], blockIdx.y * TILE, first, length);
        __syncthreads();
        complex_pairs part = {};
#pragma unroll
        for (int k = 0; k < TILE; k++) {
            const complex_pairs u = tiles[0][k][x], v = tiles[1][k][y];
            part.real.add_product(u.real, v.real);
            part.real.add_product(-u.imaginary, v.imaginary);
            part.imaginary.add_product(u.real, v.imaginary);
            part.imaginary.add_product(u.imaginary, v.real);
        }
        sum.real.add(part.real);
        sum.imaginary.add(part.imaginary);
    }
    const size_t row = blockIdx.x * TILE + x, column = blockIdx.y * TILE + y;
    if (row < a.n_lines && column < b.n_lines)
        out[column * a.n_lines + row] = {(double)sum.real.high + sum.real.low,
                                         (double)sum.imaginary.high + sum.imaginary.low};
}

} // namespace

sono_status multiply_by_pairs(double2 *out, const double2 *a, bool a_is_adjoint, const double2 *b,
                              bool b_is_adjoint, int n_rows, int n_columns, int length,
                              sono_stream stream, sono_error *err)
{
    const dim3 tiles(sono_ceil_div(n_rows, TILE), sono_ceil_div(n_columns, TILE));
    multiply_pairs<<<tiles, THREADS, 0, stream>>>(out, {a, n_rows, a_is_adjoint, a_is_adjoint},
                                                  {b, n_columns, !b_is_adjoint, b_is_adjoint},
                                                  length);
    return sono_gpu_check(cudaGetLastError(), "multiply_pairs", err);
}

} // namespace sono_svd
