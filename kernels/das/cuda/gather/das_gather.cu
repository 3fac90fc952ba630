/* The variant ensemble_gather: which problems it takes, its plan and its launches. */
#include <limits.h>
#include <stdlib.h>
#include <type_traits>

#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_stand_in.cuh"
#include "kernels/das/cuda/gather/das_gather_kernel.cuh"

namespace das_gather
{

constexpr unsigned MOST_SHARES = 64;

/* A delay has room for the lines of this much shared memory. */
constexpr size_t MOST_SHARED_BYTES = 256 << 10;

/* Over this many transmits or chunks, reading a patch's receive terms from DRAM costs little. */
constexpr size_t TERM_USES = 16;

/* What a thread sums. Several chunks share the work of finding a sample, and two pixels share the
 * copying of a window. */
struct form {
    void (*kernel)(gather_job);
    sample_order order;
    unsigned thread_pixels, block_chunks, block_frames, set_transmits;
    bool shortens_last_chunk;
    double sum_ps;   /* on Hopper */
    double group_ps; /* and for reading the receive terms, which a group's rows share */
};

template <class Sum, int PIXELS, int CHUNKS> constexpr form form_of(double sum_ps, double group_ps)
{
    return {gather_frames<Sum, PIXELS, CHUNKS>,
            std::is_same_v<Sum, float_sum>     ? FLOAT_LINES
            : std::is_same_v<Sum, integer_sum> ? INTEGER_LINES
                                               : HALF_LINES,
            PIXELS,
            CHUNKS,
            CHUNKS * Sum::FRAMES,
            pixel_sums<Sum, PIXELS, CHUNKS>::TRANSMITS,
            SHORTENS_LAST_CHUNK<Sum>,
            sum_ps,
            group_ps};
}

static const form forms[] = {
    form_of<half_sum<4>, 2, 1>(0.333, 0.05), form_of<half_sum<4>, 2, 2>(0.30, 0.025),
    form_of<half_sum<2>, 2, 1>(0.39, 0.05),  form_of<half_sum<1>, 2, 1>(0.53, 0.05),
    form_of<float_sum, 2, 1>(0.60, 0.11),    form_of<float_sum, 1, 4>(0.57, 0.04),
    form_of<integer_sum, 2, 1>(0.47, 0.05),  form_of<integer_sum, 2, 2>(0.43, 0.025),
};

struct layout {
    const form *by; /* NULL if none fits */
    patching patches;
    unsigned most_lines;
    timing time;
};

struct plan {
    const sono_das_problem *problem;
    const form *by;
    gather_job work;
    size_t shared_bytes, n_resident;
    sono_das::stand_in instead;
};

/* For each of n_blocks on a multiprocessor. The driver keeps 1 KiB for every block. */
static size_t buffers_bytes(const sono_gpu *gpu, unsigned n_blocks)
{
    return (SONO_MIN(gpu->shared_bytes, MOST_SHARED_BYTES) + 1024) / n_blocks - 1024 -
           sizeof(ring_head);
}

/* As many on a multiprocessor as its registers hold, if each has room for two buffers. */
static unsigned count_blocks(const sono_gpu *gpu, unsigned n_threads, size_t buffer_bytes)
{
    unsigned n_blocks = MOST_THREADS / n_threads;
    while (n_blocks > 1 && buffers_bytes(gpu, n_blocks) < 2 * buffer_bytes)
        n_blocks--;
    return n_blocks;
}

/* The frames of a batch, with those of its last block counted by the time that they take. */
static double count_frames_by_time(const form &by, size_t n_frames)
{
    constexpr double OF_LAST_BLOCK[2][2 * QUAD] = {{0, 2.3, 2.8, 4},
                                                   {0, 4.6, 4.6, 4.6, 4.6, 5.4, 6.5, 8}};
    const size_t n_left = n_frames % by.block_frames;
    return by.shortens_last_chunk
               ? double(n_frames - n_left) + OF_LAST_BLOCK[by.block_chunks - 1][n_left]
               : (double)sono_round_up(n_frames, by.block_frames);
}

/* By a model that is within 5% on Hopper; infinite if the windows do not seem to fit. A
 * multiprocessor should hold MOST_THREADS, in one block or in two, which hide each other's starts.
 * L2 limits the rate where windows are long. */
static timing time_layout(const layout &l, window_guess lines, const sono_das_problem *p,
                          const sono_gpu *gpu)
{
    constexpr double L2_BYTE_PS = 0.113, BLOCK_ROWS_PS = 0.28; /* the second is to start and end */
    if (lines.longest > l.most_lines)
        return {INFINITY, nullptr};
    const form &by = *l.by;
    const unsigned n_threads = l.patches.n_threads;
    const unsigned n_blocks =
        count_blocks(gpu, n_threads, by.block_chunks * (size_t)lines.longest * LINE_BYTES);
    const double idleness = (double)MOST_THREADS / (n_blocks * n_threads);
    const double n_sets = (double)sono_ceil_div(p->n_transmits, by.set_transmits);
    const double patches_per_pixel =
        (double)count_patches(l.patches) / (double)sono_grid_size(&p->grid);
    const double sum_ps =
        by.sum_ps * count_frames_by_time(by, p->max_frames) / (double)p->max_frames +
        (by.group_ps / n_sets + BLOCK_ROWS_PS / (double)count_most_rows(p, by.set_transmits)) *
            padding(p->max_frames, by.block_frames);
    const double own_ps = sum_ps * (n_blocks == 2 ? 1 : 1.02) *
                          fmax(pow(idleness, 0.18), 0.45 * idleness) *
                          pow(patches_per_pixel * n_threads * by.thread_pixels, 0.63) *
                          padding(p->n_receivers, GROUP_RECEIVERS);
    const double sample_bytes = by.order == FLOAT_LINES ? sizeof(float2) : sizeof(half2);
    const double term_bytes = sizeof(term) * (1.0 / GROUP_RECEIVERS + 1.0 / (double)p->n_transmits);
    const double l2_ps =
        L2_BYTE_PS * padding(p->max_frames, by.block_frames / by.block_chunks) *
        (sample_bytes * lines.mean * patches_per_pixel + term_bytes / by.block_frames);
    const timing slower = slower_of(
        {own_ps, by.set_transmits > 2 ? "instruction issue" : "shared memory"}, {l2_ps, "L2"});
    return {pow(pow(own_ps, 4) + pow(l2_ps, 4), 0.25) * padding(p->n_transmits, by.set_transmits),
            slower.limit};
}

/* Integers are about as exact as int16 RF itself. Their scale follows earlier batches, so they are
 * not deterministic. Their shares have 8 bits, which is enough if the IQ's band is no wider than
 * about half its sample rate. */
static bool may_use(sample_order order, const sono_das_problem *p, const sono_gpu *gpu)
{
    constexpr double MOST_BAND_SHARE = 0.55;
    const sono_demodulation *d = p->demodulation;
    if (order != INTEGER_LINES)
        return p->exact_samples == (order == FLOAT_LINES);
    return p->exact_samples && !p->deterministic && has_mma(gpu) && int16_filter_suits(d) &&
           d->filter.high_hz - d->filter.low_hz <= MOST_BAND_SHARE * p->sample_rate_hz;
}

/* The fastest layout whose patches have at most this many pixels. */
static layout choose_layout(const sono_das_problem *p, const slopes &seen, const sono_gpu *gpu,
                            unsigned most_pixels = MOST_THREADS * MOST_THREAD_PIXELS)
{
    layout best = {nullptr, {}, 0, {INFINITY, nullptr}};
    for (unsigned n_pixels = most_pixels; n_pixels >= WARP * MOST_THREAD_PIXELS; n_pixels /= 2) {
        window_guess lines;
        patching patches = choose_patching(&lines, p, seen, n_pixels);
        for (const form &by : forms) {
            patches.thread_pixels = by.thread_pixels;
            patches.n_threads = n_pixels / by.thread_pixels;
            if (!may_use(by.order, p, gpu) || patches.n_threads > MOST_THREADS)
                continue;
            layout l = {&by,
                        patches,
                        unsigned(buffers_bytes(gpu, 1) / (2 * by.block_chunks * LINE_BYTES)),
                        {}};
            l.time = time_layout(l, lines, p, gpu);
            if (l.time.ps < best.time.ps)
                best = l;
        }
    }
    return best;
}

/* For when the tables prove a guess wrong. */
static layout next_layout(const layout &last, const sono_das_problem *p, const slopes &seen,
                          const sono_gpu *gpu)
{
    return choose_layout(p, seen, gpu, last.patches.n_threads * last.patches.thread_pixels / 2);
}

static const char *cannot_gather(const sono_das_problem *p, const layout &l)
{
    if (p->interpolation != SONO_LINEAR)
        return "interpolates linearly";
    if (!l.by)
        return "the grid is too coarse";
    const size_t n_groups = sono_ceil_div(p->n_receivers, GROUP_RECEIVERS);
    const size_t n_blocks =
        count_patches(l.patches) * SONO_MAX(SONO_MAX(p->n_transmits, n_groups), TERM_USES);
    const size_t n_lines =
        p->n_transmits * n_groups * (p->n_samples + MOST_SHARED_BYTES / LINE_BYTES);
    const bool fits = p->n_transmits <= UINT16_MAX && n_groups <= UINT16_MAX &&
                      n_lines <= UINT_MAX && n_blocks <= INT_MAX / (MOST_THREADS / WARP) &&
                      p->max_frames <= UINT16_MAX;
    return fits ? nullptr : "too large";
}

static const char *declines(const sono_das_problem *problem, const sono_target *target)
{
    if (const char *why = cannot_batch(problem, 1))
        return why;
    const slopes seen = sample_slopes(problem);
    if (const char *why = cannot_gather(problem, choose_layout(problem, seen, &target->gpu)))
        return why;
    return declines_as_slower(BY_GATHER, problem, seen, &target->gpu);
}

static size_t bytes(const sono_das_problem *problem, const sono_target *target)
{
    const slopes seen = sample_slopes(problem);
    size_t most = sono_das::stand_in_bytes(problem, target);
    for (layout l = choose_layout(problem, seen, &target->gpu); l.by;
         l = next_layout(l, problem, seen, &target->gpu))
        most = SONO_MAX(most, patch_tables_bytes(problem, l.patches, l.by->set_transmits) +
                                  lines_bytes(problem, l.by->order, l.by->set_transmits,
                                              l.by->block_chunks, l.most_lines));
    return most;
}

static sono_status size_ring(plan *p, const sono_gpu *gpu, sono_error *err)
{
    const patch_tables &g = p->work.tables;
    const size_t buffer_bytes = (size_t)p->by->block_chunks * g.longest_lines * LINE_BYTES;
    const unsigned n_blocks = count_blocks(gpu, g.patches.n_threads, buffer_bytes);
    const unsigned most = code_capability(gpu) >= 90 ? MOST_BUFFERS : 2;
    p->work.n_buffers = (unsigned)SONO_MIN(buffers_bytes(gpu, n_blocks) / buffer_bytes, most);
    p->shared_bytes = sizeof(ring_head) + p->work.n_buffers * buffer_bytes;
    p->n_resident = (size_t)n_blocks * gpu->n_multiprocessors;
    SONO_CUDA(cudaFuncSetAttribute(p->by->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)gpu->shared_bytes));
    return SONO_OK;
}

/* Leaves p->by NULL if a window turns out to be too long. */
static sono_status try_layout(plan *p, const layout &l, const row_list &rows, const sono_gpu *gpu,
                              sono_error *err)
{
    SONO_TRY(patch_tables_create(&p->work.tables, &p->work.frames, p->problem, l.patches, rows,
                                 l.most_lines, err));
    if (p->work.tables.longest_lines > l.most_lines) {
        patch_tables_destroy(&p->work.tables);
        packed_destroy(&p->work.frames);
        p->work = {};
        return SONO_OK;
    }
    p->by = l.by;
    p->work.frames.order = l.by->order;
    SONO_TRY(
        lines_create(&p->work.frames, p->problem, rows, l.by->block_chunks, has_mma(gpu), err));
    return size_ring(p, gpu, err);
}

static sono_status create(void **out, const sono_das_problem *problem, const sono_target *target,
                          sono_error *err)
{
    plan *p = (plan *)(*out = calloc(1, sizeof(plan)));
    if (!p)
        return sono_fail_memory(err);
    p->problem = problem;
    const sono_gpu *gpu = &target->gpu;
    const slopes seen = sample_slopes(problem);
    for (layout l = choose_layout(problem, seen, gpu); l.by;
         l = next_layout(l, problem, seen, gpu)) {
        row_list rows = {};
        sono_status status = row_list_create(&rows, problem, l.by->set_transmits, err);
        if (status == SONO_OK)
            status = try_layout(p, l, rows, gpu, err);
        row_list_destroy(&rows);
        if (status != SONO_OK || p->by)
            return status;
    }
    return sono_das::stand_in_create(&p->instead, problem, target, err);
}

/* The number of shares that leaves the device least idle. Time is counted in rows. Blocks differ in
 * length, so the last wave costs something between its share and a whole one. */
static unsigned choose_shares(size_t n_tasks, size_t n_rows, size_t n_resident)
{
    constexpr double START_ROWS = 2, ADDING_ROWS = 0.7;
    unsigned best = 1;
    double least = INFINITY;
    for (unsigned n = 1; n <= SONO_MIN(n_rows, MOST_SHARES); n++) {
        const double waves = (double)(n_tasks * n) / (double)n_resident;
        const double cost = (2 * ceil(waves) + waves + 0.5) *
                            ((double)n_rows / n + START_ROWS + (n > 1 ? ADDING_ROWS : 0));
        if (cost < least) {
            least = cost;
            best = n;
        }
    }
    return best;
}

static sono_status run(void *opaque, const sono_das_call *call, sono_error *err)
{
    const plan *p = (const plan *)opaque;
    if (p->instead.problem)
        return sono_das::stand_in_run(&p->instead, call, err);
    gather_job work = p->work;
    const patch_tables &g = work.tables;
    work.out = (float2 *)call->out;
    work.n_frames = (unsigned)call->n_frames;
    SONO_TRY(pack(work.frames, p->problem, call->in, work.n_frames, call->stream, err));

    const size_t n_patches = count_patches(g.patches);
    const size_t n_across = sono_ceil_div(work.n_frames, p->by->block_frames);
    const size_t n_runs = sono_ceil_div(n_across, sono_ceil_div(TERM_USES, g.n_sets));
    work.n_together = (unsigned)sono_ceil_div(n_across, n_runs);
    work.n_shares = p->problem->deterministic
                        ? 1
                        : choose_shares(n_patches * n_across, g.n_rows, p->n_resident);
    if (work.n_shares > 1)
        SONO_TRY(sono_gpu_clear(work.out, (size_t)work.n_frames * g.n_pixels * sizeof *work.out,
                                call->stream, err));
    work.n_blocks = unsigned(n_patches * work.n_together);
    const double block_terms = (double)g.patches.n_threads * p->by->thread_pixels * g.n_rows *
                               GROUP_RECEIVERS * p->by->set_transmits * p->by->block_frames *
                               (double)n_runs;
    return sono_in_pieces("gather_frames", work.n_blocks, block_terms * SONO_STAGED_TERM_CYCLES,
                          call->stream, err, [&](unsigned first, unsigned count) {
                              work.first_block = first;
                              p->by->kernel<<<dim3(count, work.n_shares, n_runs),
                                              g.patches.n_threads, p->shared_bytes, call->stream>>>(
                                  work);
                          });
}

static void destroy(void *opaque)
{
    plan *p = (plan *)opaque;
    if (!p)
        return;
    sono_das::stand_in_destroy(&p->instead);
    packed_destroy(&p->work.frames);
    patch_tables_destroy(&p->work.tables);
    free(p);
}

} // namespace das_gather

das_tensor::timing das_tensor::time_gather(const sono_das_problem *problem, const slopes &seen,
                                           const sono_gpu *gpu)
{
    const das_gather::layout l = das_gather::choose_layout(problem, seen, gpu);
    return das_gather::cannot_gather(problem, l) ? timing{INFINITY, nullptr} : l.time;
}

extern "C" const sono_das_variant sono_das_ensemble_gather = {
    .name = "ensemble_gather",
    .suits = "coarse grids, short batches, and cards without tensor cores",
    .unit = SONO_UNIT_CUDA,
    .declines = das_gather::declines,
    .bytes = das_gather::bytes,
    .create = das_gather::create,
    .run = das_gather::run,
    .destroy = das_gather::destroy,
};
