/* The truncated solver's kernels on matrices the size of its block, in float32. The libraries take
 * hundreds of launches for the same work. Matrices have contiguous columns. */
#ifndef SONO_KERNELS_FLOW_CUDA_SMALL_MATRICES_CUH
#define SONO_KERNELS_FLOW_CUDA_SMALL_MATRICES_CUH

#include "kernels/flow/cuda/libraries.cuh"

namespace sono_svd
{

constexpr int SIDE = 32, MOST_TILES = 4, MOST_DIVIDED = SIDE * MOST_TILES;

/* Divides the m columns of w by R, where R^H R = square + ridge I.
 * Method:  a Cholesky factorisation of the square with the rows of w below it.
 * Threads: SIDE x SIDE, each with one entry of every tile in its registers. A block takes SIDE rows
 *          of w, and factorises the square for itself.
 * Bound:   the latency of m steps, with one barrier each. */
__global__ void __launch_bounds__(SIDE *SIDE)
    divide_rows(float2 *w, const float2 *square, int n, int m, float ridge, int *info)
{
    __shared__ float2 columns[2][MOST_DIVIDED + SIDE];
    const int x = threadIdx.x, y = threadIdx.y, own_row = blockIdx.x * SIDE + x;
    float2 a[MOST_TILES + 1][MOST_TILES];
#pragma unroll
    for (int c = 0; c < MOST_TILES; c++) {
        const int column = c * SIDE + y;
#pragma unroll
        for (int r = c; r < MOST_TILES; r++)
            a[r][c] =
                column < m && r * SIDE + x < m ? square[column * m + r * SIDE + x] : float2{0, 0};
        a[c][c].x += x == y ? ridge : 0;
        a[MOST_TILES][c] = column < m && own_row < n ? w[column * n + own_row] : float2{0, 0};
    }
#pragma unroll
    for (int tile = 0; tile < MOST_TILES; tile++)
#pragma unroll 1
        for (int k = tile * SIDE; k < min(m, (tile + 1) * SIDE); k++) {
            float2 *column = columns[k % 2];
            if (y == k % SIDE)
#pragma unroll
                for (int r = tile; r <= MOST_TILES; r++)
                    column[r * SIDE + x] = a[r][tile];
            __syncthreads();
            const float pivot = column[k].x, root = rsqrtf(pivot), inverse = root * root;
            if (y == k % SIDE && own_row < n) {
                w[k * n + own_row] = {root * a[MOST_TILES][tile].x, root * a[MOST_TILES][tile].y};
                if (!(pivot > 0) && !own_row)
                    *info = k + 1;
            }
#pragma unroll
            for (int c = tile; c < MOST_TILES; c++) {
                const float2 across = column[c * SIDE + y],
                             s = {inverse * across.x, inverse * across.y};
#pragma unroll
                for (int r = c; r <= MOST_TILES; r++) {
                    const float2 down = column[r * SIDE + x];
                    a[r][c].x = fmaf(-down.y, s.y, fmaf(-down.x, s.x, a[r][c].x));
                    a[r][c].y = fmaf(down.x, s.y, fmaf(-down.y, s.x, a[r][c].y));
                }
            }
        }
}

constexpr int TILE = 16, STRIP = 128;
static_assert(TILE * TILE == THREADS);

/* The weights of X, X^2 and I in one step of `purify`. Step 0 only measures X, and step 1 brings
 * its eigenvalues between 0 and 1. */
__device__ float3 choose_purification(int step, float trace, float power, int rank)
{
    const float floor = 1e-5F, headroom = 0.999F, purity = 3e-4F;
    if (step == 1)
        return {power > 0 ? headroom * rsqrtf(power) : 0, 0, floor};
    if (step == 0 || fabsf(trace - power) < purity && fabsf(trace - (float)rank) < 0.5F)
        return {1, 0, 0};
    const bool lowers = fabsf(power - (float)rank) < fabsf(2 * trace - power - (float)rank);
    return lowers ? float3{0, 1, 0} : float3{2, -1, 0};
}

/* One step towards the projector on the `rank` strongest eigenvectors of a Hermitian matrix X. X^2
 * lowers the eigenvalues, and 2 X - X^2 raises them. Taking whichever brings the trace nearer to
 * the rank drives the strongest to 1 and the rest to 0. Each block takes a tile, and leaves its
 * parts of the traces of the result and of its square for the next step. */
__global__ void __launch_bounds__(THREADS) purify(float2 *out, float2 *sums_out, const float2 *in,
                                                  const float2 *sums, int m, int rank, int step)
{
    __shared__ float2 strips[2][TILE][STRIP + 1];
    const int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
    const int row = blockIdx.x * TILE + x, column = blockIdx.y * TILE + y;
    float2 before = {0, 0}, product = {0, 0}, value = {0, 0};
    for (unsigned i = threadIdx.x; step && i < gridDim.x * gridDim.y; i += THREADS)
        before = {before.x + sums[i].x, before.y + sums[i].y};
    if (row < m && column < m) {
        const float2 here = in[column * m + row], opposite = in[row * m + column];
        value = {(here.x + opposite.x) / 2, (here.y - opposite.y) / 2};
    }
    for (int first = 0; first < m; first += STRIP) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 2 * STRIP / TILE; i++) {
            const int from = (i % 2 ? blockIdx.y : blockIdx.x) * TILE + y, at = i / 2 * TILE + x;
            strips[i % 2][y][at] =
                from < m && first + at < m ? in[from * m + first + at] : float2{0, 0};
        }
        __syncthreads();
#pragma unroll 16
        for (int i = 0; i < STRIP; i++) {
            const float2 a = strips[0][x][i], b = strips[1][y][i];
            product = {product.x + (a.x * b.x + a.y * b.y), product.y + (a.x * b.y - a.y * b.x)};
        }
    }
    const float3 times =
        choose_purification(step, block_total(before.x), block_total(before.y), rank);
    const bool is_diagonal = row == column && row < m;
    value = {times.x * value.x + times.y * product.x + (is_diagonal ? times.z : 0),
             times.x * value.y + times.y * product.y};
    if (row < m && column < m)
        out[column * m + row] = value;
    const float trace = block_total(is_diagonal ? value.x : 0);
    const float power = block_total(value.x * value.x + value.y * value.y);
    if (!threadIdx.x)
        sums_out[blockIdx.y * gridDim.x + blockIdx.x] = {trace, power};
}

} // namespace sono_svd

#endif
