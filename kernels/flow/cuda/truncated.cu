/* The strongest eigenvectors of a large Gram matrix G, by iterating on a block of vectors.
 *
 * G's eigenvalues span 100 dB, which float32 cannot hold. So two steps in float64 first give a
 * factor L, for which G - L L^H has only weak eigenvalues. Most of each strong column of L is then
 * taken out of G. That caps the strong eigenvalues and leaves the wanted subspace as it is. The
 * rest is in float32: Chebyshev steps that damp all eigenvalues below the block's, and then a
 * projector that picks the strongest directions within the block.
 *
 * Bound: the latency of about a hundred small kernels. */
#include <stdlib.h>

#include "kernels/flow/cuda/small_matrices.cuh"

namespace sono_svd
{
namespace
{

/* The cap is this many times the weakest wanted eigenvalue, but never so low that the rounding of G
 * would show beside it. Pairs of floats round more than float64 does. */
constexpr double CAP_RATIO = 64, LEAST_CAP = 1e-9, LEAST_CAP_OF_PAIRS = 1e-8;

/* As shares of the block's weakest eigenvalue. They lie near the roots of a Chebyshev polynomial.
 */
constexpr float SHIFTS[SONO_TRUNCATED_STEPS] = {0.5F, 0.85F, 0.15F, 0.7F, 0.3F};

/* As a share of the cap, this keeps the block's vectors independent in float32. */
constexpr float FLOOR = 1e-4F;

/* These separate eigenvalues that differ by about a ten-thousandth. Closer ones may stay mixed. */
constexpr int N_PURIFICATIONS = 50;

/* The projector's first columns may be nearly dependent, so they are made orthonormal twice, and
 * the first time with this ridge. */
constexpr float RIDGE = 3e-6F;

/* One for each Cholesky factor. */
constexpr int N_INFOS = SONO_TRUNCATED_STEPS + 6;

__device__ double cap_of(const truncated &t)
{
    return fmax(CAP_RATIO * t.powers[t.n_removed - 1], t.least_cap);
}

/* In these kernels a block of threads takes one column. */
__global__ void find_powers(const truncated t, const double2 *factor)
{
    const double2 *column = factor + (size_t)blockIdx.x * t.n_frames;
    double sum = 0;
    for (int f = threadIdx.x; f < t.n_frames; f += THREADS)
        sum += column[f].x * column[f].x + column[f].y * column[f].y;
    sum = block_total(sum);
    if (!threadIdx.x)
        t.powers[blockIdx.x] = sum;
}

__global__ void find_excess(const truncated t, double2 *excess, float2 *unit, const double2 *factor)
{
    const double power = t.powers[blockIdx.x];
    const double share = fmax(1 - cap_of(t) / power, 0.0), scale = rsqrt(power);
    for (int f = threadIdx.x; f < t.n_frames; f += THREADS) {
        const size_t i = (size_t)blockIdx.x * t.n_frames + f;
        excess[i] = {share * factor[i].x, share * factor[i].y};
        unit[i] = {(float)(scale * factor[i].x), (float)(scale * factor[i].y)};
    }
}

__global__ void cap_matrix(const truncated t, const double2 *matrix, const double2 *excess)
{
    const double scale = 1 / cap_of(t);
    for (int f = threadIdx.x; f < t.n_frames; f += THREADS) {
        const size_t i = (size_t)blockIdx.x * t.n_frames + f;
        t.capped[i] = {(float)(scale * (matrix[i].x - excess[i].x)),
                       (float)(scale * (matrix[i].y - excess[i].y))};
    }
}

/* The Rayleigh quotient of the last vector stands for the block's weakest eigenvalue. */
__global__ void shift_product(const truncated t, float2 *out, const float2 *product,
                              const float2 *vectors, float share)
{
    const size_t last = (size_t)(t.n_block - 1) * t.n_frames;
    float quotient = 0;
    for (size_t i = last + threadIdx.x; i < last + t.n_frames; i += THREADS)
        quotient += vectors[i].x * product[i].x + vectors[i].y * product[i].y;
    const float shift = share * block_total(quotient) - FLOOR;
    for (int f = threadIdx.x; f < t.n_frames; f += THREADS) {
        const size_t i = (size_t)blockIdx.x * t.n_frames + f;
        out[i] = {product[i].x - shift * vectors[i].x, product[i].y - shift * vectors[i].y};
    }
}

__global__ void add_ridge(float2 *square, int m, float ridge)
{
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < m)
        square[i * (m + 1)].x += ridge;
}

/* The steps of one run, in float2 or double2. */
struct steps {
    const truncated &t;
    const libraries &lib;
    sono_error *err;
    int *info;

    /* out, which has n_rows, is a b with an inner length of `length`. */
    template <class T>
    sono_status multiply(T *out, const T *a, cublasOperation_t of_a, const T *b,
                         cublasOperation_t of_b, int n_rows, int n_columns, int length) const
    {
        const T one = {1, 0}, zero = {0, 0};
        const int a_pitch = of_a == CUBLAS_OP_N ? n_rows : length;
        const int b_pitch = of_b == CUBLAS_OP_N ? length : n_columns;
        if constexpr (sizeof(T) == sizeof(float2))
            CALL(lib, cublasCgemm, lib.blas, of_a, of_b, n_rows, n_columns, length, &one, a,
                 a_pitch, b, b_pitch, &zero, out, n_rows);
        else if (lib.has_slow_float64)
            return multiply_by_pairs(out, a, of_a == CUBLAS_OP_C, b, of_b == CUBLAS_OP_C, n_rows,
                                     n_columns, length, lib.stream, err);
        else
            CALL(lib, cublasZgemm, lib.blas, of_a, of_b, n_rows, n_columns, length, &one, a,
                 a_pitch, b, b_pitch, &zero, out, n_rows);
        return SONO_OK;
    }

    template <class T> sono_status apply(T *out, const T *matrix, const T *block) const
    {
        return multiply(out, matrix, CUBLAS_OP_N, block, CUBLAS_OP_N, t.n_frames, t.n_block,
                        t.n_frames);
    }

    /* Divides the m columns of w by R, where R^H R = v^H w. If v is w, they become orthonormal. */
    template <class T> sono_status divide(T *w, const T *v, T *square, int m, float ridge = 0)
    {
        const T one = {1, 0};
        const int n = t.n_frames;
        const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
        SONO_TRY(multiply(square, v, CUBLAS_OP_C, w, CUBLAS_OP_N, m, m, n));
        if constexpr (sizeof(T) == sizeof(float2)) {
            if (m <= MOST_DIVIDED) {
                divide_rows<<<sono_ceil_div(n, SIDE), dim3(SIDE, SIDE), 0, lib.stream>>>(
                    w, square, n, m, ridge, info++);
                return sono_gpu_check(cudaGetLastError(), "divide_rows", err);
            }
            add_ridge<<<sono_ceil_div(m, THREADS), THREADS, 0, lib.stream>>>(square, m, ridge);
            SONO_CUDA(cudaGetLastError());
            CALL(lib, cusolverDnCpotrf, lib.solver, lower, m, square, m, (T *)t.work, t.n_work,
                 info++);
            CALL(lib, cublasCtrsm, lib.blas, CUBLAS_SIDE_RIGHT, lower, CUBLAS_OP_C,
                 CUBLAS_DIAG_NON_UNIT, n, m, &one, square, m, w, n);
        } else {
            CALL(lib, cusolverDnZpotrf, lib.solver, lower, m, square, m, t.work, t.n_work, info++);
            CALL(lib, cublasZtrsm, lib.blas, CUBLAS_SIDE_RIGHT, lower, CUBLAS_OP_C,
                 CUBLAS_DIAG_NON_UNIT, n, m, &one, square, m, w, n);
        }
        return SONO_OK;
    }

    /* Fills t.capped, and gives a first guess in t.narrow[0]. */
    sono_status cap(const gram &g)
    {
        const int n = t.n_frames, m = t.n_block;
        double2 *vectors = t.wide[0], *factor = t.wide[1], *excess = vectors;
        SONO_TRY(apply(vectors, g.matrix, t.start));
        SONO_TRY(divide(vectors, t.start, t.wide_square, m));
        SONO_TRY(divide(vectors, vectors, t.wide_square, m));
        SONO_TRY(apply(factor, g.matrix, vectors));
        SONO_TRY(divide(factor, vectors, t.wide_square, m));
        find_powers<<<m, THREADS, 0, lib.stream>>>(t, factor);
        find_excess<<<m, THREADS, 0, lib.stream>>>(t, excess, t.narrow[0], factor);
        SONO_CUDA(cudaGetLastError());
        SONO_TRY(multiply(g.half, excess, CUBLAS_OP_N, factor, CUBLAS_OP_C, n, n, t.n_removed));
        cap_matrix<<<n, THREADS, 0, lib.stream>>>(t, g.matrix, g.half);
        SONO_CUDA(cudaGetLastError());
        return divide(t.narrow[0], t.narrow[0], t.square, m);
    }

    /* Turns t.square into the projector. The steps go to the second square and back. */
    sono_status find_projector() const
    {
        static_assert(N_PURIFICATIONS % 2 == 0);
        const int m = t.n_block, side = (int)sono_ceil_div(m, TILE);
        for (int step = 0, from = 0; step < N_PURIFICATIONS; step++, from = !from)
            purify<<<dim3(side, side), THREADS, 0, lib.stream>>>(
                t.square + !from * m * m, t.tile_sums + !from * side * side,
                t.square + from * m * m, t.tile_sums + from * side * side, m, t.n_removed, step);
        return sono_gpu_check(cudaGetLastError(), "purify", err);
    }

    sono_status have_failed(bool *out) const
    {
        int infos[N_INFOS];
        SONO_TRY(download(infos, t.infos, sizeof infos, lib, err));
        *out = false;
        for (int failure : infos)
            *out |= failure != 0;
        return SONO_OK;
    }
};

/* The same pseudo-random block for every ensemble, so that a run can be repeated. */
sono_status make_start(truncated *t, sono_error *err)
{
    const size_t n = (size_t)t->n_frames * t->n_block;
    double *values = (double *)malloc(n * sizeof(double2));
    if (!values)
        return sono_fail_memory(err);
    uint64_t state = 1;
    for (size_t i = 0; i < 2 * n; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = (double)(state >> 32) * 0x1p-32 - 0.5;
    }
    const sono_status status = make_array(&t->start, n, values, err);
    free(values);
    return status;
}

} // namespace

size_t truncated_bytes(const sono_clutter *c, size_t n_block)
{
    constexpr size_t BLOCKS = 8; /* of complex128, with the squares and the work space */
    return c->n_frames * (c->n_frames * sizeof(float2) + BLOCKS * n_block * sizeof(double2));
}

sono_status truncated_create(truncated *t, const sono_clutter *c, size_t n_block,
                             const libraries &lib, sono_error *err)
{
    const size_t n = c->n_frames;
    const int m = t->n_block = (int)n_block;
    const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
    t->n_frames = (int)n;
    t->least_cap = lib.has_slow_float64 ? LEAST_CAP_OF_PAIRS : LEAST_CAP;
    t->n_removed = (int)c->n_removed;
    SONO_TRY(make_start(t, err));
    for (double2 *&block : t->wide)
        SONO_TRY(make_array(&block, n * m, nullptr, err));
    for (float2 *&block : t->narrow)
        SONO_TRY(make_array(&block, n * m, nullptr, err));
    SONO_TRY(make_array(&t->wide_square, m * m, nullptr, err));
    SONO_TRY(make_array(&t->square, 2 * m * m, nullptr, err));
    SONO_TRY(make_array(&t->powers, m, nullptr, err));
    SONO_TRY(make_array(&t->tile_sums, 2 * sono_ceil_div(m, TILE) * sono_ceil_div(m, TILE), nullptr,
                        err));
    SONO_TRY(make_array(&t->capped, n * n, nullptr, err));
    SONO_TRY(make_array(&t->infos, N_INFOS, nullptr, err));
    int needs[2];
    CALL(lib, cusolverDnZpotrf_bufferSize, lib.solver, lower, m, t->wide_square, m, needs);
    CALL(lib, cusolverDnCpotrf_bufferSize, lib.solver, lower, m, t->square, m, needs + 1);
    t->n_work = SONO_MAX(needs[0], needs[1]);
    return make_array(&t->work, t->n_work, nullptr, err);
}

sono_status truncated_run(const float2 **vectors, const truncated *t, const gram *g,
                          const libraries &lib, sono_error *err)
{
    const int n = t->n_frames, m = t->n_block, k = t->n_removed;
    steps s = {*t, lib, err, t->infos};
    float2 *block = t->narrow[0], *next = t->narrow[1], *product = t->narrow[2];
    bool failed;
    *vectors = nullptr;
    SONO_TRY(sono_gpu_clear(t->infos, N_INFOS * sizeof(int), lib.stream, err));
    SONO_TRY(s.cap(*g));
    for (const float share : SHIFTS) {
        SONO_TRY(s.apply(product, t->capped, block));
        shift_product<<<m, THREADS, 0, lib.stream>>>(*t, next, product, block, share);
        SONO_CUDA(cudaGetLastError());
        float2 *const spare = block;
        block = next, next = spare;
        SONO_TRY(s.divide(block, block, t->square, m));
    }
    SONO_TRY(s.apply(product, t->capped, block));
    SONO_TRY(s.multiply(t->square, block, CUBLAS_OP_C, product, CUBLAS_OP_N, m, m, n));
    SONO_TRY(s.find_projector());
    SONO_TRY(s.multiply(next, block, CUBLAS_OP_N, t->square, CUBLAS_OP_N, n, k, m));
    SONO_TRY(s.divide(next, next, t->square, k, RIDGE));
    SONO_TRY(s.divide(next, next, t->square, k));
    SONO_TRY(s.have_failed(&failed));
    *vectors = failed ? nullptr : next;
    return SONO_OK;
}

void truncated_destroy(const truncated *t)
{
    const void *arrays[] = {t->start,     t->wide[0], t->wide[1],   t->wide_square, t->powers,
                            t->capped,    t->square,  t->narrow[0], t->narrow[1],   t->narrow[2],
                            t->tile_sums, t->work,    t->infos};
    for (const void *array : arrays)
        free_array(array);
}

} // namespace sono_svd
