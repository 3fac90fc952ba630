/* All the eigenvectors of a Gram matrix G, with little float64.
 * Method:  G's eigenvalues span 100 dB, which float32 cannot hold, but its Cholesky factor L has
 *          the range of the images. One-sided Jacobi rotations make L's columns orthogonal and
 *          leave L L^H as it is, so they end as the eigenvectors times the roots of the
 *          eigenvalues.
 * Layout:  contiguous columns, padded with zeros. Neighbouring frames are nearly alike, so they are
 *          factorised in a scattered order, which saves a sweep and is more exact.
 * Threads: a block of threads rotates each column of one group against each of another. A warp
 *          keeps its own column in registers, and takes the others in turn from shared memory.
 * Bound:   the latency of about ten sweeps, each with a step for every column. */
#include <numeric>

#include "kernels/flow/cuda/libraries.cuh"

namespace sono_svd
{
namespace
{

using sono_das::ALL_LANES, sono_das::WARP;

constexpr int RUN_ROWS = 2 * WARP; /* that a warp loads at a time */

/* The factor is scaled by this, so that products of the weakest powers do not underflow. */
constexpr float GAIN = 0x1p20F;

/* A sweep that meets no larger cosine between two columns leaves only rounding. */
constexpr float SETTLED_COSINE = 3e-5F;
constexpr int LEAST_SWEEPS = 6, MOST_SWEEPS = 30;

__device__ int frame_of(const jacobi &j, int row) { return row * j.frame_step % j.n_frames; }

/* In these kernels a block of threads takes one column. */
__global__ void scatter_frames(const jacobi j, double2 *out, const double2 *matrix)
{
    for (int row = threadIdx.x; row < j.n_frames; row += THREADS)
        out[blockIdx.x * j.n_frames + row] =
            matrix[frame_of(j, blockIdx.x) * j.n_frames + frame_of(j, row)];
}

__global__ void round_factor(const jacobi j, const double2 *factor)
{
    for (int row = threadIdx.x; row < j.n_rows; row += THREADS) {
        const bool exists = row >= blockIdx.x && row < j.n_frames;
        const double2 z = exists ? factor[blockIdx.x * j.n_frames + row] : double2{0, 0};
        j.columns[blockIdx.x * j.n_rows + row] = {GAIN * (float)z.x, GAIN * (float)z.y};
    }
}

__global__ void find_powers(const jacobi j)
{
    float sum = 0;
    for (int row = threadIdx.x; row < j.n_frames; row += THREADS)
        sum = sono_das::add_power(sum, j.columns[blockIdx.x * j.n_rows + row]);
    sum = block_total(sum);
    if (!threadIdx.x)
        j.powers[blockIdx.x] = sum;
}

__global__ void sort_vectors(const jacobi j, double2 *vectors, double *values)
{
    const float power = j.powers[blockIdx.x], scale = 1 / sqrtf(power);
    int place = 0;
    for (int other = threadIdx.x; other < j.n_frames; other += THREADS)
        place += j.powers[other] < power || (j.powers[other] == power && other < blockIdx.x);
    place = block_total(place);
    for (int row = threadIdx.x; row < j.n_frames; row += THREADS) {
        const float2 z = j.columns[blockIdx.x * j.n_rows + row];
        vectors[place * j.n_frames + frame_of(j, row)] = {scale * z.x, scale * z.y};
    }
    if (!threadIdx.x)
        values[place] = power / (GAIN * GAIN);
}

/* A lane's rows of one column. */
template <int RUNS> struct column {
    float2 rows[2 * RUNS];

    __device__ explicit column(const float4 *from)
    {
#pragma unroll
        for (int i = 0; i < RUNS; i++) {
            const float4 two = from[i * WARP + threadIdx.x];
            rows[2 * i] = make_float2(two.x, two.y);
            rows[2 * i + 1] = make_float2(two.z, two.w);
        }
    }

    __device__ void store(float4 *to) const
    {
#pragma unroll
        for (int i = 0; i < RUNS; i++)
            to[i * WARP + threadIdx.x] = {rows[2 * i].x, rows[2 * i].y, rows[2 * i + 1].x,
                                          rows[2 * i + 1].y};
    }
};

/* Makes two columns orthogonal, and returns whether they were nearly so already. */
template <int RUNS> __device__ bool rotate(column<RUNS> &a, column<RUNS> &b)
{
    using sono_das::add_power, sono_das::add_product;
    float a_power = 0, b_power = 0;
    float2 dot = {0, 0};
#pragma unroll
    for (int i = 0; i < 2 * RUNS; i++) {
        a_power = add_power(a_power, a.rows[i]);
        b_power = add_power(b_power, b.rows[i]);
        dot = add_product(dot, {a.rows[i].x, -a.rows[i].y}, b.rows[i]);
    }
#pragma unroll
    for (int other = WARP / 2; other; other /= 2) {
        a_power += __shfl_xor_sync(ALL_LANES, a_power, other);
        b_power += __shfl_xor_sync(ALL_LANES, b_power, other);
        dot.x += __shfl_xor_sync(ALL_LANES, dot.x, other);
        dot.y += __shfl_xor_sync(ALL_LANES, dot.y, other);
    }
    /* The padding's columns are zeros, and the smallest number keeps them so. */
    const float dot_power = add_power(0, dot), gap = (b_power - a_power) / 2;
    const float square = fmaf(gap, gap, dot_power) + 1e-30F;
    const float share = __fdividef(1, gap + copysignf(square * rsqrtf(square), gap));
    const float cosine = rsqrtf(fmaf(share * share, dot_power, 1));
    const float2 sine = {cosine * share * dot.x, cosine * share * dot.y};
    /* The change is summed first, so that a column is rounded only once at its full size. */
    const float shrink = -__fdividef(add_power(0, sine), 1 + cosine);
    const auto turned = [&](float2 own, float2 weight, float2 other) {
        const float2 change = add_product({shrink * own.x, shrink * own.y}, weight, other);
        return float2{own.x + change.x, own.y + change.y};
    };
#pragma unroll
    for (int i = 0; i < 2 * RUNS; i++) {
        const float2 x = a.rows[i], y = b.rows[i];
        a.rows[i] = turned(x, {-sine.x, sine.y}, y);
        b.rows[i] = turned(y, sine, x);
    }
    return dot_power <= SETTLED_COSINE * SETTLED_COSINE * a_power * b_power;
}

constexpr int NEIGHBOURS = -1;

/* A group has blockDim.y columns. Over the rounds of a tournament each group meets every other, and
 * the round NEIGHBOURS pairs them off in order. */
template <int RUNS> __global__ void rotate_groups(const jacobi j, int round, int *is_unsettled)
{
    extern __shared__ float4 others[];
    const int n_moving = 2 * gridDim.x - 1, table = blockIdx.x, width = blockDim.y;
    int groups[2] = {2 * table, 2 * table + 1};
    if (round != NEIGHBOURS) {
        const int one = (round + table) % n_moving;
        const int other = table ? (round + n_moving - table) % n_moving : n_moving;
        groups[0] = min(one, other), groups[1] = max(one, other);
    }
    const auto in_memory = [&](int side) {
        return (float4 *)j.columns + (groups[side] * width + threadIdx.y) * RUNS * WARP;
    };
    const auto at_step = [&](int step) {
        return others + ((threadIdx.y + step) & (width - 1)) * RUNS * WARP;
    };
    column<RUNS> own(in_memory(0)), other(in_memory(1));
    bool is_settled = true;
#pragma unroll 1
    for (int step = 0; step < width; step++) {
        is_settled &= rotate(own, other);
        other.store(at_step(step));
        __syncthreads();
        other = column<RUNS>(at_step(step + 1));
    }
    own.store(in_memory(0));
    other.store(in_memory(1));
    if (!is_settled)
        *is_unsettled = 1;
}

/* One length of column. A group fits in 48 KB. */
struct shape {
    int n_rows, width;
    void (*kernel)(jacobi, int, int *);
};

template <int RUNS> constexpr shape shape_of(int width)
{
    return {RUNS * RUN_ROWS, width, rotate_groups<RUNS>};
}

const shape shapes[] = {shape_of<1>(16), shape_of<2>(16), shape_of<4>(8),
                        shape_of<6>(8),  shape_of<10>(8), shape_of<16>(4)};
static_assert(16 * RUN_ROWS == MOST_JACOBI_FRAMES);

const shape &shape_for(size_t n_frames)
{
    const shape *s = shapes;
    while ((size_t)s->n_rows < n_frames)
        s++;
    return *s;
}

sono_status sweep(const jacobi &j, int *is_unsettled, sono_stream stream, sono_error *err)
{
    const shape &s = shape_for(j.n_frames);
    const auto launch = [&](int width, int round) {
        s.kernel<<<j.n_columns / (2 * width), dim3(WARP, width), width * j.n_rows * sizeof(float2),
                   stream>>>(j, round, is_unsettled);
    };
    for (int width = 1; width < j.width; width *= 2)
        launch(width, NEIGHBOURS);
    for (int round = 0; round < j.n_columns / j.width - 1; round++)
        launch(j.width, round);
    return sono_gpu_check(cudaGetLastError(), "rotate_groups", err);
}

} // namespace

size_t jacobi_bytes(size_t n_frames)
{
    const shape &s = shape_for(n_frames);
    return sono_round_up(n_frames, 2 * s.width) * (s.n_rows + 1) * sizeof(float2);
}

sono_status jacobi_create(jacobi *j, const gram &g, const libraries &lib, sono_error *err)
{
    constexpr double GOLDEN_SECTION = 0.618;
    const int n = j->n_frames = (int)g.n_frames;
    const shape &s = shape_for(n);
    j->width = s.width;
    j->n_rows = s.n_rows;
    j->n_columns = (int)sono_round_up(n, 2 * j->width);
    j->frame_step = (int)lround(GOLDEN_SECTION * n);
    while (std::gcd(j->frame_step, n) > 1)
        j->frame_step++;
    SONO_TRY(make_array(&j->columns, j->n_columns * j->n_rows, nullptr, err));
    SONO_TRY(make_array(&j->powers, n, nullptr, err));
    SONO_TRY(make_array(&j->faults, 1 + MOST_SWEEPS, nullptr, err));
    CALL(lib, cusolverDnZpotrf_bufferSize, lib.solver, CUBLAS_FILL_MODE_LOWER, n, g.half, n,
         &j->n_work);
    return make_array(&j->work, j->n_work, nullptr, err);
}

sono_status jacobi_run(bool *is_solved, double *values, const jacobi *j, const gram &g,
                       const libraries &lib, sono_error *err)
{
    const int n = j->n_frames;
    int faults[1 + MOST_SWEEPS] = {};
    *is_solved = false;
    SONO_TRY(sono_gpu_clear(j->faults, sizeof faults, lib.stream, err));
    scatter_frames<<<n, THREADS, 0, lib.stream>>>(*j, g.half, g.matrix);
    SONO_CUDA(cudaGetLastError());
    CALL(lib, cusolverDnZpotrf, lib.solver, CUBLAS_FILL_MODE_LOWER, n, g.half, n, j->work,
         j->n_work, j->faults);
    round_factor<<<j->n_columns, THREADS, 0, lib.stream>>>(*j, g.half);
    for (int i = 1; i <= MOST_SWEEPS && !*is_solved; i++) {
        SONO_TRY(sweep(*j, j->faults + i, lib.stream, err));
        if (i < LEAST_SWEEPS)
            continue;
        SONO_TRY(download(faults, j->faults, sizeof faults, lib, err));
        if (faults[0])
            return SONO_OK;
        *is_solved = !faults[i];
    }
    if (!*is_solved)
        return SONO_OK;
    find_powers<<<n, THREADS, 0, lib.stream>>>(*j);
    sort_vectors<<<n, THREADS, 0, lib.stream>>>(*j, g.matrix, values);
    return sono_gpu_check(cudaGetLastError(), "sort_vectors", err);
}

void jacobi_destroy(const jacobi *j)
{
    free_array(j->columns);
    free_array(j->powers);
    free_array(j->faults);
    free_array(j->work);
}

} // namespace sono_svd
