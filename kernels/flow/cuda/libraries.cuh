/* The calls of cuBLAS and cuSOLVER that an SVD filter makes. Both are loaded by name. */
#ifndef SONO_KERNELS_FLOW_CUDA_LIBRARIES_CUH
#define SONO_KERNELS_FLOW_CUDA_LIBRARIES_CUH

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "base/os/library.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/flow/flow_unit.h"

namespace sono_svd
{

using sono_das::free_array, sono_das::make_array;

constexpr unsigned THREADS = 256;

/* Some of these names are macros for those that the libraries export. */
// clang-format off
#define CUBLAS_CALLS(X)                                                                            \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream)                                            \
    X(cublasCgemm) X(cublasZgemm) X(cublasCtrsm) X(cublasZtrsm)
#define CUSOLVER_CALLS(X)                                                                          \
    X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream)                                \
    X(cusolverDnZheevd_bufferSize) X(cusolverDnZheevd)                                             \
    X(cusolverDnCpotrf_bufferSize) X(cusolverDnCpotrf)                                             \
    X(cusolverDnZpotrf_bufferSize) X(cusolverDnZpotrf)
// clang-format on

struct libraries {
#define POINTER(name) decltype(&::name) name;
    CUBLAS_CALLS(POINTER)
    CUSOLVER_CALLS(POINTER)
#undef POINTER

    /* C++ has two functions of this name, so its type is spelled out. */
    cublasStatus_t (*cublasGemmStridedBatchedEx)(cublasHandle_t, cublasOperation_t,
                                                 cublasOperation_t, int, int, int, const void *,
                                                 const void *, cudaDataType, int, long long,
                                                 const void *, cudaDataType, int, long long,
                                                 const void *, void *, cudaDataType, int, long long,
                                                 int, cublasComputeType_t, cublasGemmAlgo_t);

    /* Both handles queue their work on the stream. */
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    sono_stream stream;
    bool has_slow_float64;
};

/* Both libraries give 0 for success. */
#define CALL(lib, name, ...) SONO_TRY(check_call((lib).name(__VA_ARGS__), #name, err))

inline sono_status check_call(int status, const char *name, sono_error *err)
{
    return status ? sono_fail(err, SONO_ERR_DEVICE, name, "failed with status %d", status)
                  : SONO_OK;
}

/* Copies to the host once the stream's earlier work is done, and waits for that. */
inline sono_status download(void *to, const void *from, size_t bytes, const libraries &lib,
                            sono_error *err)
{
    SONO_TRY(sono_gpu_copy(to, from, bytes, lib.stream, err));
    return sono_stream_finish(lib.stream, err);
}

/* The sum of a value over a block of THREADS, for each of them. */
template <class T> __device__ T block_total(T value)
{
    __shared__ T of_warp[THREADS / sono_das::WARP];
    for (int step = sono_das::WARP / 2; step; step /= 2)
        value += __shfl_xor_sync(sono_das::ALL_LANES, value, step);
    __syncthreads();
    of_warp[threadIdx.x / sono_das::WARP] = value;
    __syncthreads();
    T total = 0;
    for (T part : of_warp)
        total += part;
    return total;
}

/* ---- gram.cu ---- */

struct gram {
    size_t n_frames, n_pixels;
    size_t n_rows, n_parts, part_pixels;
    unsigned *peak; /* the bits of the largest finite value */
    int8_t *digits; /* [digit][row][pixel of a slab] */
    int *products;  /* [part][pair of digits][row][row] */
    double2 *half;  /* It and its conjugate transpose add up to the matrix. Later it is scratch. */
    double *trace;
    double2 *matrix; /* x x^H with a trace of 1, positive definite, with contiguous columns */
};

size_t gram_bytes(const sono_clutter *c, const sono_target *target);
sono_status gram_create(gram *g, const sono_clutter *c, const sono_target *target, sono_error *err);
sono_status gram_run(const gram *g, const float *in, const libraries &lib, sono_error *err);
void gram_destroy(const gram *g);

/* ---- float_pairs.cu ---- */

/* out = a b, with an inner length of `length`. Matrices have contiguous columns. */
sono_status multiply_by_pairs(double2 *out, const double2 *a, bool a_is_adjoint, const double2 *b,
                              bool b_is_adjoint, int n_rows, int n_columns, int length,
                              sono_stream stream, sono_error *err);

/* ---- jacobi.cu ---- */

constexpr size_t MOST_JACOBI_FRAMES = 1024;

struct jacobi {
    int n_frames, n_rows, n_columns, width;
    int frame_step; /* from one row to the next */
    float2 *columns;
    float *powers;
    int *faults; /* of the Cholesky factor, and then whether each sweep left more to do */
    double2 *work;
    int n_work;
};

size_t jacobi_bytes(size_t n_frames);
sono_status jacobi_create(jacobi *j, const gram &g, const libraries &lib, sono_error *err);

/* Replaces g.matrix by its eigenvectors, weakest first, unless a step breaks down. */
sono_status jacobi_run(bool *is_solved, double *values, const jacobi *j, const gram &g,
                       const libraries &lib, sono_error *err);
void jacobi_destroy(const jacobi *j);

/* ---- truncated.cu ---- */

/* Matrices have contiguous columns, of which there are n_block unless stated. */
struct truncated {
    int n_frames, n_removed, n_block;
    double least_cap;
    double2 *start, *wide[2], *wide_square;
    double *powers;
    float2 *capped; /* n_frames columns */
    float2 *narrow[3];
    float2 *square, *tile_sums; /* two of each */
    double2 *work;
    int n_work, *infos;
};

size_t truncated_bytes(const sono_clutter *c, size_t n_block);
sono_status truncated_create(truncated *t, const sono_clutter *c, size_t n_block,
                             const libraries &lib, sono_error *err);

/* Sets *vectors to a basis of the n_removed strongest eigenvectors, on the device, or to NULL if a
 * step broke down. It leaves g->matrix as it is. */
sono_status truncated_run(const float2 **vectors, const truncated *t, const gram *g,
                          const libraries &lib, sono_error *err);
void truncated_destroy(const truncated *t);

} // namespace sono_svd

#endif
