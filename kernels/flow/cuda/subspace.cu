/* An SVD filter's basis on a GPU: the Gram matrix from cuBLAS, and its eigenvectors from cuSOLVER.
 * The matrix is small and its sums are long, so the pixels are cut into parts that are multiplied
 * side by side. A slab of pixels at a time is widened to complex128 for that. */
#include <cublas_v2.h>
#include <cusolverDn.h>
#include <stdlib.h>

#include "base/os/library.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/flow/flow_unit.h"

namespace
{

using sono_das::free_array, sono_das::make_array;

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

/* Some of these names are macros for those that the libraries export. */
#define CUBLAS_CALLS(X)                                                                            \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasZgemmStridedBatched)
#define CUSOLVER_CALLS(X)                                                                          \
    X(cusolverDnCreate)                                                                            \
    X(cusolverDnDestroy) X(cusolverDnSetStream) X(cusolverDnZheevd_bufferSize) X(cusolverDnZheevd)

struct libraries {
#define POINTER(name) decltype(&::name) name;
    CUBLAS_CALLS(POINTER)
    CUSOLVER_CALLS(POINTER)
};

sono_status load(libraries *out, sono_error *err)
{
#define SYMBOL(name) {TEXT_OF(name), &out->name},
    const sono_symbol blas[] = {CUBLAS_CALLS(SYMBOL){}}, solver[] = {CUSOLVER_CALLS(SYMBOL){}};
    const char *remedy = "\"svd\" on a GPU needs cuBLAS and cuSOLVER of CUDA " TEXT_OF(
        __CUDACC_VER_MAJOR__) " on the library path";
    SONO_TRY(
        sono_library_load("libcublas.so." TEXT_OF(CUBLAS_VER_MAJOR), false, blas, remedy, err));
    return sono_library_load("libcusolver.so." TEXT_OF(CUSOLVER_VER_MAJOR), false, solver, remedy,
                             err);
}

/* Both libraries give 0 for success. */
#define CALL(s, name, ...) SONO_TRY(check_call((s)->call.name(__VA_ARGS__), #name, err))

sono_status check_call(int status, const char *name, sono_error *err)
{
    return status ? sono_fail(err, SONO_ERR_DEVICE, name, "failed with status %d", status)
                  : SONO_OK;
}

constexpr unsigned THREADS = 256;
constexpr size_t MOST_SLAB_BYTES = 256 << 20;

struct cutting {
    size_t n_parts, part_pixels;

    size_t slab_pixels() const { return n_parts * part_pixels; }
};

/* Into enough parts to give each multiprocessor a few tiles of 64 x 64 sums. */
cutting cut(const sono_clutter *c, const sono_target *target)
{
    const size_t n_slabs =
        sono_ceil_div(c->n_pixels * c->n_frames * sizeof(double2), MOST_SLAB_BYTES);
    const size_t n_pixels = sono_ceil_div(c->n_pixels, n_slabs),
                 side = sono_ceil_div(c->n_frames, 64);
    const size_t wanted = SONO_MAX(4 * target->gpu.n_multiprocessors / (side * side), 1);
    const size_t part_pixels = sono_round_up(sono_ceil_div(n_pixels, wanted), 32);
    return {sono_ceil_div(n_pixels, part_pixels), part_pixels};
}

struct finder {
    sono_clutter problem;
    cutting parts;
    libraries call;
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    double2 *slab;  /* [frame][pixel] */
    double2 *grams; /* [part]; the first becomes their sum, and then its eigenvectors */
    double2 *work;
    double *values;
    int n_work, *info;
};

/* `in` has n_left pixels from the slab's first on. grid.y counts frames, so there are under 65536.
 */
__global__ void widen(double2 *slab, size_t slab_pixels, const float2 *in, size_t n_pixels,
                      size_t n_left)
{
    const size_t pixel = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (pixel >= slab_pixels)
        return;
    const float2 z = pixel < n_left ? in[blockIdx.y * n_pixels + pixel] : float2{0, 0};
    slab[blockIdx.y * slab_pixels + pixel] = {isfinite(z.x) ? z.x : 0, isfinite(z.y) ? z.y : 0};
}

__global__ void sum_parts(double2 *grams, size_t n_parts, size_t n)
{
    const size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (i >= n)
        return;
    double2 sum = {0, 0};
#pragma unroll 8
    for (size_t part = 0; part < n_parts; part++)
        sum = {sum.x + grams[part * n + i].x, sum.y + grams[part * n + i].y};
    grams[i] = sum;
}

/* cuBLAS takes a frame for a column, so its matrix and the vectors are the conjugates of ours. The
 * strongest come last. If the solver gave up, the ensemble comes out as NaN. */
__global__ void take_vectors(float2 *basis, const double2 *vectors, const int *info, size_t n,
                             size_t n_removed)
{
    const size_t f = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (f >= n)
        return;
    const double2 z = vectors[(n - 1 - blockIdx.y) * n + f];
    basis[f * sono_basis_padded(n_removed) + blockIdx.y] =
        *info ? float2{NAN, NAN} : float2{(float)z.x, (float)-z.y};
}

sono_status check(sono_error *err)
{
    libraries ignored;
    return load(&ignored, err);
}

/* The libraries' own needs are known only once they have started. */
size_t bytes(const sono_clutter *c, const sono_target *target)
{
    constexpr size_t HANDLES_BYTES = 80 << 20, WORK_MATRICES = 8;
    const cutting parts = cut(c, target);
    return HANDLES_BYTES +
           sizeof(double2) * c->n_frames *
               (parts.slab_pixels() + (parts.n_parts + WORK_MATRICES) * c->n_frames);
}

sono_status multiply_slab(const finder *s, bool adds, sono_stream stream, sono_error *err)
{
    const int n = (int)s->problem.n_frames, pitch = (int)s->parts.slab_pixels();
    const int length = (int)s->parts.part_pixels;
    const double2 one = {1, 0}, kept = {adds ? 1.0 : 0.0, 0};
    CALL(s, cublasSetStream, s->blas, stream);
    CALL(s, cublasZgemmStridedBatched, s->blas, CUBLAS_OP_C, CUBLAS_OP_N, n, n, length, &one,
         s->slab, pitch, length, s->slab, pitch, length, &kept, s->grams, n, (long long)n * n,
         (int)s->parts.n_parts);
    return SONO_OK;
}

sono_status find_vectors(const finder *s, sono_stream stream, sono_error *err)
{
    const size_t n = s->problem.n_frames;
    sum_parts<<<sono_ceil_div(n * n, THREADS), THREADS, 0, stream>>>(s->grams, s->parts.n_parts,
                                                                     n * n);
    SONO_CUDA(cudaGetLastError());
    CALL(s, cusolverDnSetStream, s->solver, stream);
    CALL(s, cusolverDnZheevd, s->solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, (int)n,
         s->grams, (int)n, s->values, s->work, s->n_work, s->info);
    return SONO_OK;
}

/* The libraries load their kernels at the first call, which would hold up a live stream. */
sono_status warm_up(const finder *s, sono_error *err)
{
    SONO_TRY(multiply_slab(s, false, cudaStreamPerThread, err));
    SONO_TRY(find_vectors(s, cudaStreamPerThread, err));
    return sono_stream_finish(cudaStreamPerThread, err);
}

sono_status create(void **plan, const sono_clutter *c, const sono_target *target, sono_error *err)
{
    finder *s = (finder *)(*plan = calloc(1, sizeof(finder)));
    if (!s)
        return sono_fail_memory(err);
    const size_t n = c->n_frames;
    s->problem = *c;
    s->parts = cut(c, target);
    SONO_TRY(load(&s->call, err));
    CALL(s, cublasCreate, &s->blas);
    CALL(s, cusolverDnCreate, &s->solver);
    SONO_TRY(make_array(&s->slab, n * s->parts.slab_pixels(), nullptr, err));
    SONO_TRY(make_array(&s->grams, s->parts.n_parts * n * n, nullptr, err));
    SONO_TRY(make_array(&s->values, n, nullptr, err));
    SONO_TRY(make_array(&s->info, 1, nullptr, err));
    CALL(s, cusolverDnZheevd_bufferSize, s->solver, CUSOLVER_EIG_MODE_VECTOR,
         CUBLAS_FILL_MODE_LOWER, (int)n, s->grams, (int)n, s->values, &s->n_work);
    SONO_TRY(make_array(&s->work, s->n_work, nullptr, err));
    return warm_up(s, err);
}

sono_status run(void *plan, float *basis, const float *in, sono_stream stream, sono_error *err)
{
    const finder *s = (const finder *)plan;
    const sono_clutter &c = s->problem;
    const size_t slab_pixels = s->parts.slab_pixels();
    for (size_t first = 0; first < c.n_pixels; first += slab_pixels) {
        widen<<<dim3(sono_ceil_div(slab_pixels, THREADS), c.n_frames), THREADS, 0, stream>>>(
            s->slab, slab_pixels, (const float2 *)in + first, c.n_pixels, c.n_pixels - first);
        SONO_CUDA(cudaGetLastError());
        SONO_TRY(multiply_slab(s, first > 0, stream, err));
    }
    SONO_TRY(find_vectors(s, stream, err));
    take_vectors<<<dim3(sono_ceil_div(c.n_frames, THREADS), c.n_removed), THREADS, 0, stream>>>(
        (float2 *)basis, s->grams, s->info, c.n_frames, c.n_removed);
    return sono_gpu_check(cudaGetLastError(), "take_vectors", err);
}

/* The thread must have the handles' device. cublasDestroy waits for all work on it, once for each
 * live change of the filter. */
void destroy(void *plan)
{
    finder *s = (finder *)plan;
    if (!s)
        return;
    if (s->solver)
        s->call.cusolverDnDestroy(s->solver);
    if (s->blas)
        s->call.cublasDestroy(s->blas);
    free_array(s->slab);
    free_array(s->grams);
    free_array(s->work);
    free_array(s->values);
    free_array(s->info);
    free(s);
}

} // namespace

extern "C" const sono_subspace_finder sono_subspace_cusolver = {check, bytes, create, run, destroy};
