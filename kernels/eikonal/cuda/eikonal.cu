/* The sweeps of the eikonal solver. Reference: sono_eikonal_ref.
 * Layout:  float32 [group][node][16 sources], so half a warp reads 64 contiguous bytes.
 * Threads: a block of 32 rows x 16 sources for each tile of a diagonal plane. A thread walks along
 *          its row, one node behind the rows that it depends on. The tile lies in shared memory
 *          meanwhile.
 * Bound:   in 2D the latency of the chain of nodes from one corner to the other; in 3D instruction
 *          issue. */
#include "kernels/eikonal/eikonal_job.h"

namespace
{

constexpr int LANES = SONO_EIKONAL_LANES, ROWS = SONO_EIKONAL_TILE_ROWS, THREADS = ROWS * LANES;

__global__ void __launch_bounds__(THREADS) seed_tiles(const __grid_constant__ sono_eikonal_job j)
{
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES, tile = blockIdx.x;
    const int first = tile % j.n_tiles[0] * j.tile_size[0];
    int at[3] = {first, tile / j.n_tiles[0] % j.n_tiles[1] * j.tile_size[1] + row % j.tile_size[1],
                 tile / j.n_tiles[0] / j.n_tiles[1] * j.tile_size[2] + row / j.tile_size[1]};
    float *means = j.means + blockIdx.y * j.n_nodes * LANES + lane;
    bool has_seed = false;
    for (; at[0] < min(first + j.tile_size[0], j.count[0]) && at[1] < j.count[1] &&
           at[2] < j.count[2];
         at[0]++) {
        const float mean = sono_eikonal_seed(&j, &j.groups[blockIdx.y], lane, at);
        means[sono_eikonal_node(&j, at) * LANES] = mean;
        has_seed |= mean < SONO_EIKONAL_UNREACHED;
    }
    has_seed = __syncthreads_or(has_seed);
    if (threadIdx.x == 0)
        j.changed[blockIdx.y * j.tiles_per_group + tile] = has_seed ? 1 : SONO_EIKONAL_NEVER;
    if (threadIdx.x + blockIdx.x + blockIdx.y == 0)
        *j.progress = 1;
}

/* A tile's values, with those behind its first column, row and plane. Rows that share a warp are
 * one node apart, which puts them in different banks. */
template <int N_AXES> struct staged_tile {
    static constexpr int WIDTH = SONO_EIKONAL_TILE_WIDTH;
    static constexpr int HEIGHT = N_AXES == 3 ? SONO_EIKONAL_VOLUME_ROWS : ROWS,
                         DEPTH = ROWS / HEIGHT;
    static constexpr int LINE = WIDTH + 1, PLANE = LINE * (HEIGHT + 1);
    static constexpr int SIZE = N_AXES == 3 ? PLANE * (DEPTH + 1) : PLANE;

    float values[SIZE][LANES];
    float slowness[ROWS][WIDTH];
    unsigned char sides[ROWS][WIDTH];
};

__device__ void place_in(int at[3], const sono_eikonal_job &j, const sono_eikonal_tile &tile, int x,
                         int y, int z)
{
    at[0] = tile.first[0] + j.sign[0] * x;
    at[1] = tile.first[1] + j.sign[1] * y;
    at[2] = tile.first[2] + j.sign[2] * z;
}

template <int N_AXES>
__device__ void stage(staged_tile<N_AXES> &s, const sono_eikonal_job &j,
                      const sono_eikonal_tile &tile, const float *means)
{
    using S = staged_tile<N_AXES>;
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES;
    const float *origin = means + sono_eikonal_node(&j, tile.first) * LANES;
    const int strides[3] = {j.sign[0] * LANES, j.sign[1] * j.count[0] * LANES,
                            j.sign[2] * j.count[0] * j.count[1] * LANES};
    /* Places beyond the tile read its last node, so no load waits for a branch or for another. */
    constexpr int N_LOADS = (S::SIZE + ROWS - 1) / ROWS;
    float loaded[N_LOADS];
#pragma unroll
    for (int k = 0; k < N_LOADS; k++) {
        const unsigned i = k * ROWS + row;
        const int x = min(int(i % S::LINE), tile.size[0]) - 1;
        const int y = min(int(i % S::PLANE / S::LINE), tile.size[1]) - 1;
        const int z = N_AXES == 3 ? min(int(i / S::PLANE), tile.size[2]) - 1 : 0;
        loaded[k] = origin[x * strides[0] + y * strides[1] + z * strides[2]];
    }
#pragma unroll
    for (int k = 0; k < N_LOADS; k++)
        if (k * ROWS + row < S::SIZE)
            s.values[k * ROWS + row][lane] = loaded[k];
    int at[3];
    const int y = row % S::HEIGHT, z = row / S::HEIGHT;
    if (lane < tile.size[0] && y < tile.size[1] && z < tile.size[2]) {
        place_in(at, j, tile, lane, y, z);
        const sono_eikonal_cells cells = sono_eikonal_find_cells(&j, at, N_AXES);
        s.slowness[row][lane] = *cells.behind;
        s.sides[row][lane] = (unsigned char)sono_eikonal_choose_sides(&cells, N_AXES);
    }
}

/* A thread's source as lane 0 of a group, which stays in registers. */
__device__ sono_eikonal_group own_source(const sono_eikonal_group &group, int lane)
{
    sono_eikonal_group own;
    for (int i = 0; i < 3; i++) {
        own.at[i][0] = group.at[i][lane];
        own.along[i][0] = group.along[i][lane];
    }
    own.half_length[0] = group.half_length[lane];
    return own;
}

template <int N_AXES>
__global__ void __launch_bounds__(THREADS, 2)
    sweep_tiles(const __grid_constant__ sono_eikonal_job j)
{
    using S = staged_tile<N_AXES>;
    __shared__ S s;
    sono_eikonal_tile tile;
    if (!sono_eikonal_find_tile(&tile, &j, blockIdx.y, blockIdx.x))
        return;
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES;
    const int y = row % S::HEIGHT, z = row / S::HEIGHT;
    float *means = j.means + blockIdx.y * j.n_nodes * LANES + lane;
    const sono_eikonal_group source = own_source(j.groups[blockIdx.y], lane);
    stage(s, j, tile, means);
    int at[3];
    place_in(at, j, tile, 0, y, z);
    float *stored = means + sono_eikonal_node(&j, at) * LANES;
    float *line = &s.values[(N_AXES == 3 ? z + 1 : 0) * S::PLANE + (y + 1) * S::LINE + 1][lane];
    const unsigned width = y < tile.size[1] && z < tile.size[2] ? tile.size[0] : 0;
    bool changed = false;
    for (int x = -y - z, end = x + tile.size[0] + tile.size[1] + tile.size[2] - 2; x < end; x++) {
        __syncthreads();
        if (unsigned(x) >= width)
            continue;
        at[0] = tile.first[0] + j.sign[0] * x;
        const float point[3] = {at[0] * j.step[0], at[1] * j.step[1], at[2] * j.step[2]};
        float *node = line + x * LANES, mine = *node;
        const float before[3] = {node[-LANES], node[-S::LINE * LANES],
                                 N_AXES == 3 ? node[-S::PLANE * LANES] : 0};
        const auto relax = [&](int side, float slowness) {
            const float from[3] = {side & 1 ? SONO_EIKONAL_UNREACHED : before[0],
                                   side & 2 ? SONO_EIKONAL_UNREACHED : before[1],
                                   side & 4 ? SONO_EIKONAL_UNREACHED : before[2]};
            const sono_eikonal_equation e =
                sono_eikonal_pose(&j, &source, 0, point, from, slowness, N_AXES);
            if (!sono_eikonal_improves(&e, mine, N_AXES))
                return;
            const float least = fminf(sono_eikonal_root(&e, N_AXES), mine * (1 - 2e-7F));
            changed |= sono_eikonal_matters(&e, mine - least, &j);
            stored[j.sign[0] * x * LANES] = *node = mine = least;
        };
        relax(0, s.slowness[row][x]);
#pragma unroll 1
        for (unsigned sides = s.sides[row][x] & ~1U; sides; sides &= sides - 1) {
            const sono_eikonal_cells cells = sono_eikonal_find_cells(&j, at, N_AXES);
            relax(__ffs(sides) - 1, sono_eikonal_side(&cells, __ffs(sides) - 1));
        }
    }
    if (__syncthreads_or(changed) && threadIdx.x == 0)
        j.changed[tile.index] = *j.progress = j.sweep;
}

/* Transposes 32 nodes of a group through shared memory. */
__global__ void __launch_bounds__(THREADS) keep_nodes(const __grid_constant__ sono_eikonal_job j)
{
    constexpr int RUN = THREADS / LANES;
    __shared__ float values[RUN][LANES + 1];
    const size_t first = size_t(blockIdx.x) * RUN, read = first + threadIdx.x / LANES;
    if (read < j.n_kept)
        values[threadIdx.x / LANES][threadIdx.x % LANES] =
            j.means[(blockIdx.y * j.n_nodes + sono_eikonal_kept_node(&j, read)) * LANES +
                    threadIdx.x % LANES];
    __syncthreads();
    const size_t source = size_t(blockIdx.y) * LANES + threadIdx.x / RUN;
    if (source < j.n_sources && first + threadIdx.x % RUN < j.n_kept)
        j.out[source * j.n_kept + first + threadIdx.x % RUN] =
            values[threadIdx.x % RUN][threadIdx.x / RUN];
}

/* The caller frees the job's memory after a failure, so no work may be left running. */
sono_status launch(void (*kernel)(sono_eikonal_job), size_t blocks_per_group,
                   const sono_eikonal_job *j, sono_error *err)
{
    kernel<<<dim3((unsigned)blocks_per_group, (unsigned)j->n_groups), THREADS, 0,
             cudaStreamPerThread>>>(*j);
    const sono_status status = sono_gpu_check(cudaGetLastError(), "eikonal", err);
    sono_error later;
    if (status != SONO_OK)
        sono_stream_finish(cudaStreamPerThread, &later);
    return status;
}

sono_status seed(const sono_eikonal_job *j, const sono_target *, sono_error *err)
{
    return launch(seed_tiles, j->tiles_per_group, j, err);
}

sono_status sweep(const sono_eikonal_job *j, const sono_target *, sono_error *err)
{
    return launch(j->n_axes == 3 ? sweep_tiles<3> : sweep_tiles<2>,
                  size_t(j->n_tiles[1]) * j->n_tiles[2], j, err);
}

sono_status keep(const sono_eikonal_job *j, const sono_target *, sono_error *err)
{
    return launch(keep_nodes, sono_ceil_div(j->n_kept, THREADS / LANES), j, err);
}

sono_status read_progress(int *progress, const sono_eikonal_job *j, sono_error *err)
{
    const sono_status status =
        sono_gpu_copy(progress, j->progress, sizeof *progress, cudaStreamPerThread, err);
    sono_error later;
    const sono_status finished =
        sono_stream_finish(cudaStreamPerThread, status == SONO_OK ? err : &later);
    return status == SONO_OK ? finished : status;
}

} // namespace

extern "C" const sono_eikonal_unit sono_eikonal_cuda = {seed, sweep, keep, read_progress};
