/* An SVD filter's basis on a GPU: the Gram matrix, and then its strongest eigenvectors from the
 * truncated solver or else all of them by Jacobi rotations or from cuSOLVER. The solvers are chains
 * of small kernels. They run on a stream of high priority, so that they overlap the beamforming of
 * the next ensemble and do not wait behind it. */
#include <stdlib.h>

#include "kernels/flow/cuda/libraries.cuh"

namespace
{

using namespace sono_svd;

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

sono_status load(libraries *out, sono_error *err)
{
#define SYMBOL(name) {TEXT_OF(name), &out->name},
    const sono_symbol blas[] = {CUBLAS_CALLS(SYMBOL) SYMBOL(cublasGemmStridedBatchedEx){}};
    const sono_symbol solver[] = {CUSOLVER_CALLS(SYMBOL){}};
#define CUDA_MAJOR TEXT_OF(__CUDACC_VER_MAJOR__)
    const char *remedy = "\"svd\" on a GPU needs cuBLAS and cuSOLVER of CUDA " CUDA_MAJOR
                         " on the library path, or with the wheel its extra [cuda" CUDA_MAJOR "]";
    SONO_TRY(
        sono_library_load("libcublas.so." TEXT_OF(CUBLAS_VER_MAJOR), false, blas, remedy, err));
    return sono_library_load("libcusolver.so." TEXT_OF(CUSOLVER_VER_MAJOR), false, solver, remedy,
                             err);
}

struct finder {
    sono_clutter problem;
    libraries lib;
    sono_event handed_over;
    gram sums;
    truncated iteration; /* empty if all the eigenvectors are found */
    jacobi rotations;    /* empty if cuSOLVER finds them */
    double2 *work;
    double *values;
    int n_work, *info;
    sono_component *components;
    const float2 *strongest; /* of the last run, or NULL if it found all the eigenvectors */
};

/* The solver's strongest vectors come last. */
__global__ void describe_components(sono_component *out, size_t n_listed, const double *values,
                                    const double2 *vectors, size_t n)
{
    const size_t j = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (j < n_listed)
        out[j] = sono_component_of(values[n - 1 - j], &vectors[(n - 1 - j) * n].x, n);
}

/* grid.y counts the vectors. If the solver gave up, the ensemble comes out as NaN. */
template <class T>
__global__ void take_vectors(float2 *basis, const T *vectors, const int *info, size_t n)
{
    const size_t f = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (f >= n)
        return;
    const T z = vectors[blockIdx.y * n + f];
    basis[f * sono_basis_padded(gridDim.y) + blockIdx.y] =
        info && *info ? float2{NAN, NAN} : float2{(float)z.x, (float)z.y};
}

sono_status fill(const void *plan, float *basis, size_t n_vectors, sono_stream stream,
                 sono_error *err)
{
    const finder *s = (const finder *)plan;
    const size_t n = s->problem.n_frames;
    const dim3 grid(sono_ceil_div(n, THREADS), n_vectors);
    SONO_TRY(sono_gpu_clear(basis, sono_basis_bytes(&s->problem), stream, err));
    if (s->strongest)
        take_vectors<<<grid, THREADS, 0, stream>>>((float2 *)basis, s->strongest, nullptr, n);
    else if (n_vectors)
        take_vectors<<<grid, THREADS, 0, stream>>>(
            (float2 *)basis, s->sums.matrix + (n - n_vectors) * n, s->info, n);
    return sono_gpu_check(cudaGetLastError(), "take_vectors", err);
}

sono_status check(sono_error *err)
{
    libraries ignored;
    return load(&ignored, err);
}

/* With fast float64, cuSOLVER is quicker on a large matrix. */
bool rotates(const sono_clutter *c, const sono_target *target)
{
    return c->n_frames <= (target->gpu.is_for_graphics ? MOST_JACOBI_FRAMES : 192);
}

/* The libraries' own needs are known only once they have started. */
size_t bytes(const sono_clutter *c, const sono_target *target)
{
    constexpr size_t HANDLES_BYTES = 80 << 20, WORK_MATRICES = 8;
    const size_t n_block = sono_clutter_block(c, target);
    return HANDLES_BYTES + gram_bytes(c, target) + (n_block ? truncated_bytes(c, n_block) : 0) +
           (rotates(c, target) ? jacobi_bytes(c->n_frames) : 0) +
           WORK_MATRICES * c->n_frames * c->n_frames * sizeof(double2);
}

sono_status find_all(const finder *s, sono_error *err)
{
    const int n = (int)s->problem.n_frames;
    bool is_solved = false;
    if (s->rotations.n_frames)
        SONO_TRY(jacobi_run(&is_solved, s->values, &s->rotations, s->sums, s->lib, err));
    if (is_solved)
        return sono_gpu_clear(s->info, sizeof *s->info, s->lib.stream, err);
    CALL(s->lib, cusolverDnZheevd, s->lib.solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER,
         n, s->sums.matrix, n, s->values, s->work, s->n_work, s->info);
    return SONO_OK;
}

/* The libraries load their kernels at the first call, which would hold up a live stream. */
sono_status warm_up(const finder *s, sono_error *err)
{
    const float2 *ignored;
    SONO_TRY(gram_run(&s->sums, nullptr, s->lib, err));
    SONO_TRY(s->iteration.n_block ? truncated_run(&ignored, &s->iteration, &s->sums, s->lib, err)
                                  : find_all(s, err));
    return sono_stream_finish(s->lib.stream, err);
}

sono_status start_libraries(libraries *lib, sono_error *err)
{
    const int highest = -100; /* the runtime lowers this to the highest that there is */
    SONO_TRY(load(lib, err));
    SONO_CUDA(cudaStreamCreateWithPriority(&lib->stream, cudaStreamNonBlocking, highest));
    CALL(*lib, cublasCreate, &lib->blas);
    CALL(*lib, cusolverDnCreate, &lib->solver);
    CALL(*lib, cublasSetStream, lib->blas, lib->stream);
    CALL(*lib, cusolverDnSetStream, lib->solver, lib->stream);
    return SONO_OK;
}

sono_status create(void **plan, const sono_clutter *c, const sono_target *target, sono_error *err)
{
    finder *s = (finder *)(*plan = calloc(1, sizeof(finder)));
    if (!s)
        return sono_fail_memory(err);
    const size_t n = c->n_frames, n_block = sono_clutter_block(c, target);
    s->problem = *c;
    SONO_TRY(start_libraries(&s->lib, err));
    SONO_TRY(sono_event_create(&s->handed_over, 0, err));
    SONO_TRY(gram_create(&s->sums, c, target, err));
    s->lib.has_slow_float64 = target->gpu.is_for_graphics;
    if (rotates(c, target))
        SONO_TRY(jacobi_create(&s->rotations, s->sums, s->lib, err));
    if (n_block)
        SONO_TRY(truncated_create(&s->iteration, c, n_block, s->lib, err));
    SONO_TRY(make_array(&s->values, n, nullptr, err));
    SONO_TRY(make_array(&s->info, 1, nullptr, err));
    SONO_TRY(make_array(&s->components, c->n_removed + 1, nullptr, err));
    CALL(s->lib, cusolverDnZheevd_bufferSize, s->lib.solver, CUSOLVER_EIG_MODE_VECTOR,
         CUBLAS_FILL_MODE_LOWER, (int)n, s->sums.matrix, (int)n, s->values, &s->n_work);
    SONO_TRY(make_array(&s->work, s->n_work, nullptr, err));
    return warm_up(s, err);
}

sono_status solve(finder *s, sono_component *list, const float *in, sono_error *err)
{
    const size_t n_listed = s->problem.n_removed + 1, n = s->problem.n_frames;
    SONO_TRY(gram_run(&s->sums, in, s->lib, err));
    if (s->iteration.n_block)
        SONO_TRY(truncated_run(&s->strongest, &s->iteration, &s->sums, s->lib, err));
    if (!s->strongest)
        SONO_TRY(find_all(s, err));
    if (!list)
        return SONO_OK;
    describe_components<<<sono_ceil_div(n_listed, sono_das::WARP), sono_das::WARP, 0,
                          s->lib.stream>>>(s->components, n_listed, s->values, s->sums.matrix, n);
    SONO_CUDA(cudaGetLastError());
    return download(list, s->components, n_listed * sizeof *list, s->lib, err);
}

sono_status hand_over(sono_stream to, sono_stream from, const finder *s, sono_error *err)
{
    SONO_TRY(sono_event_record(s->handed_over, from, err));
    return sono_stream_wait(to, s->handed_over, err);
}

sono_status run(void *plan, sono_component *list, const float *in, sono_stream stream,
                sono_error *err)
{
    finder *s = (finder *)plan;
    SONO_TRY(hand_over(s->lib.stream, stream, s, err));
    sono_status status = solve(s, list, in, err);
    if (status == SONO_OK)
        status = hand_over(stream, s->lib.stream, s, err);
    /* The caller may free the input once its own stream is done. */
    sono_error ignored;
    if (status != SONO_OK)
        sono_stream_finish(s->lib.stream, &ignored);
    return status;
}

/* The thread must have the handles' device. cublasDestroy waits for all work on it, once for each
 * live change of the filter. */
void destroy(void *plan)
{
    finder *s = (finder *)plan;
    if (!s)
        return;
    if (s->lib.solver)
        s->lib.cusolverDnDestroy(s->lib.solver);
    if (s->lib.blas)
        s->lib.cublasDestroy(s->lib.blas);
    sono_stream_destroy(s->lib.stream);
    sono_event_destroy(s->handed_over);
    gram_destroy(&s->sums);
    truncated_destroy(&s->iteration);
    jacobi_destroy(&s->rotations);
    free_array(s->work);
    free_array(s->values);
    free_array(s->info);
    free_array(s->components);
    free(s);
}

} // namespace

extern "C" const sono_subspace_finder sono_subspace_cusolver = {check, bytes, create,
                                                                run,   fill,  destroy};
