/* The sweeps of the eikonal solver. Reference: sono_eikonal_ref.
 * Layout:  float32 [group][node][16 sources], so half a warp reads 64 contiguous bytes.
 * Threads: a block of 32 rows x 16 sources for each tile of a diagonal plane. A thread walks along
 *          its row, one node behind the rows that it depends on.
 * Bound:   in 2D the latency of the chain of nodes from one corner to the other; in 3D instruction
 *          issue. */
#include "kernels/eikonal/eikonal_job.h"

namespace
{

constexpr int LANES = SONO_EIKONAL_LANES, THREADS = SONO_EIKONAL_TILE_ROWS * LANES;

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

/* Rows hand their newest values on through shared memory. Everything that comes from global memory
 * is fetched one step ahead. */
template <int N_AXES>
__global__ void __launch_bounds__(THREADS) sweep_tiles(const __grid_constant__ sono_eikonal_job j)
{
    __shared__ sono_eikonal_group group;
    __shared__ float newest[2][THREADS];
    sono_eikonal_tile tile;
    if (!sono_eikonal_find_tile(&tile, &j, blockIdx.y, blockIdx.x))
        return;
    if (threadIdx.x < sizeof group / sizeof(float))
        ((float *)&group)[threadIdx.x] = ((const float *)&j.groups[blockIdx.y])[threadIdx.x];
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES;
    const int y = row % j.tile_size[1], z = row / j.tile_size[1];
    const bool works = y < tile.size[1] && z < tile.size[2] && tile.size[0] > 0;
    int at[3] = {tile.first[0], tile.first[1] + j.sign[1] * y, tile.first[2] + j.sign[2] * z};
    float *node = j.means + (blockIdx.y * j.n_nodes + sono_eikonal_node(&j, at)) * LANES + lane;
    const ptrdiff_t line = ptrdiff_t(j.count[0]) * LANES;
    const ptrdiff_t back[3] = {-j.sign[0] * LANES, -j.sign[1] * line,
                               -j.sign[2] * line * j.count[1]};
    float mine = 0, next = 0, next_slowness = 0, outside[2] = {0, 0};
    sono_eikonal_cells next_cells = {};
    unsigned next_sides = 0;
    const auto fetch = [&] {
        next = *node;
        next_cells = sono_eikonal_find_cells(&j, at, N_AXES);
        next_slowness = *next_cells.behind;
        next_sides = sono_eikonal_choose_sides(&next_cells, N_AXES);
        if (y == 0)
            outside[0] = node[back[1]];
        if (N_AXES == 3 && z == 0)
            outside[1] = node[back[2]];
    };
    if (works) {
        mine = node[back[0]];
        fetch();
    }
    bool changed = false;
    for (int step = 0; step < tile.size[0] + tile.size[1] + tile.size[2] - 2; step++) {
        __syncthreads();
        const int x = step - y - z;
        if (!works || x < 0 || x >= tile.size[0])
            continue;
        const float *others = newest[step % 2] + threadIdx.x;
        const float before[3] = {mine, y ? others[-LANES] : outside[0],
                                 N_AXES == 3 && z ? others[-LANES * j.tile_size[1]] : outside[1]};
        const float point[3] = {at[0] * j.step[0], at[1] * j.step[1], at[2] * j.step[2]};
        const sono_eikonal_cells cells = next_cells;
        const float slowness = next_slowness, was = next;
        unsigned sides = next_sides;
        float *here = node;
        mine = was;
        at[0] += j.sign[0];
        node -= back[0];
        if (x + 1 < tile.size[0])
            fetch();
#pragma unroll 1
        for (; sides; sides &= sides - 1) {
            const int side = __ffs(sides) - 1;
            const float from[3] = {side & 1 ? SONO_EIKONAL_UNREACHED : before[0],
                                   side & 2 ? SONO_EIKONAL_UNREACHED : before[1],
                                   side & 4 ? SONO_EIKONAL_UNREACHED : before[2]};
            const sono_eikonal_equation e =
                sono_eikonal_pose(&j, &group, lane, point, from,
                                  side ? sono_eikonal_side(&cells, side) : slowness, N_AXES);
            if (!sono_eikonal_improves(&e, mine, N_AXES))
                continue;
            const float least = fminf(sono_eikonal_root(&e, N_AXES), mine * (1 - 2e-7F));
            changed |= sono_eikonal_matters(&e, mine - least, &j);
            *here = mine = least;
        }
        newest[1 - step % 2][threadIdx.x] = mine;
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
