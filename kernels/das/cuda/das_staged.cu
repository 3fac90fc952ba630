/* cuda_staged_half and cuda_staged_float: the plan and the launches for the kernels of
 * das_rows.cuh, das_staged.cuh and das_apart.cuh. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_apart.cuh"
#include "kernels/das/cuda/das_stand_in.cuh"

namespace sono_das
{
namespace
{

/* Batches are taken in parts whose rows are at most this large. */
constexpr size_t STORE_BYTES = 128 << 20;

/* Limits of 32-bit sample indices, and of grid.y and grid.z. */
constexpr size_t MOST_SAMPLES = 1 << 29, MOST_BLOCKS = 65535;

/* Beyond this many entries in a stage, a block's first wait outweighs the barriers saved. */
constexpr unsigned MOST_STAGED = 12;

/* At worst a row is staged a quarter at a time. */
constexpr unsigned MOST_CUTS = 2;

/* Windows from this size on go to the copy engine. */
constexpr unsigned BULK_BYTES = 4096;

/* A block takes about as long to start as to sum this many rows. */
constexpr unsigned START_ROWS = 3;

using tile_kernel = void(staging, portion, division);

struct kernel_set {
    void (*prepare)(row_store, sono_das_problem, sono_gpu_demodulation, portion);
    unsigned stretches_bytes;
    tile_kernel *for_short_windows, *for_long_windows;
    unsigned piece_bytes, n_threads, tile_pixels, blocks_per_processor;
    double most_radians; /* over a window, before float32 delays spoil the phase */
};

template <class Format, class Source> void take_source(kernel_set *kernels)
{
    kernels->prepare = prepare<Format, Source>;
    kernels->stretches_bytes = BUNDLE * sizeof(padded_stretch<Source>);
}

/* Larger pieces are better left to the copy engine at any length. */
template <class Format, sono_method METHOD, int THREADS, int M, int BLOCKS>
void take_method(kernel_set *kernels)
{
    kernels->for_long_windows = sum_tile<Format, METHOD, bulk_copier, THREADS, M, BLOCKS>;
    if constexpr (sizeof(typename Format::piece) == 8)
        kernels->for_short_windows = sum_tile<Format, METHOD, thread_copier, THREADS, M, BLOCKS>;
    else
        kernels->for_short_windows = kernels->for_long_windows;
}

template <class Format, int THREADS, int M, int BLOCKS>
kernel_set kernels_of(const sono_das_problem *p)
{
    /* In float32 one kernel serves both kinds of DMAS. */
    constexpr sono_method DMAS = Format::SCALED ? SONO_METHOD_DMAS : SONO_METHOD_REAL_DMAS;
    kernel_set kernels = {nullptr,
                          0,
                          nullptr,
                          nullptr,
                          sizeof(typename Format::piece),
                          THREADS,
                          THREADS * M,
                          BLOCKS,
                          Format::SCALED ? 8000 : 2000};
    if (p->method == SONO_METHOD_DAS)
        take_method<Format, SONO_METHOD_DAS, THREADS, M, BLOCKS>(&kernels);
    else if (p->method == SONO_METHOD_COHERENCE_FACTOR)
        take_method<Format, SONO_METHOD_COHERENCE_FACTOR, THREADS, M, BLOCKS>(&kernels);
    else
        take_method<Format, DMAS, THREADS, M, BLOCKS>(&kernels);
    take_source<Format, iq_source>(&kernels);
    if constexpr (Format::SCALED) {
        if (p->demodulation)
            take_source<Format, rf_source>(&kernels);
    } else if (p->per_transmit) {
        kernels.for_short_windows = kernels.for_long_windows =
            sum_tile<Format, SONO_METHOD_DAS, bulk_copier, THREADS, M, BLOCKS, transmit_sums>;
    }
    return kernels;
}

kernel_set kernels_for(const sono_das_problem *problem, bool half)
{
    if (problem->interpolation == SONO_CUBIC)
        return half ? kernels_of<half_pieces<4>, 256, 2, 2>(problem)
                    : kernels_of<float_pieces<4>, 256, 1, 2>(problem);
    return half ? kernels_of<half_pieces<2>, 512, 2, 1>(problem)
                : kernels_of<float_pieces<2>, 256, 1, 2>(problem);
}

struct staged_plan {
    staging on_device;
    kernel_set kernels;
    tile_kernel *sum_tile;
    sono_gpu_demodulation demodulation;
    size_t frame_bytes, store_frames;
    size_t n_resident; /* blocks that the device holds at once */
    stand_in instead;
};

size_t terms_bytes(const sono_das_problem *p, const kernel_set &kernels)
{
    const size_t n_planes = sono_das_is_weighted(p->receive_legs, p->n_receivers) ? 2 : 1;
    return n_planes * kernels.tile_pixels * sizeof(float);
}

/* The dynamic shared memory for each of n_blocks on one multiprocessor. The driver keeps 1 KiB for
 * every block. */
size_t stages_bytes(const sono_gpu *gpu, unsigned n_blocks)
{
    return (gpu->shared_bytes + 1024) / n_blocks - 1024 -
           sono_round_up(sizeof(work_list) + 16, 128);
}

/* The longest window that a block can stage two of, and keep the phase over. */
double window_limit(const sono_das_problem *p, const kernel_set &kernels, const sono_gpu *gpu)
{
    const size_t window_bytes = stages_bytes(gpu, 1) / 2 - terms_bytes(p, kernels);
    return fmin(double(window_bytes / (QUARTER * kernels.piece_bytes)),
                kernels.most_radians / fabs(p->radians_per_sample));
}

/* Of one frame's rows and their units, if a quarter and its gap are n_knots long. */
size_t frame_store_bytes(const sono_das_problem *p, const kernel_set &kernels, size_t n_knots)
{
    return count_frame_rows(*p) * (BUNDLE * n_knots * kernels.piece_bytes + sizeof(float));
}

bool twins_share_phase(const sono_das_problem *p)
{
    const double *phase_rad = p->demodulation->phase_rad;
    for (size_t t = 0; t < p->n_transmits && p->reciprocal; t++)
        for (size_t r = 0; r < t; r++) {
            const int2 traces = traces_of_pair(*p, t, r);
            if (traces.y >= 0 && phase_rad[traces.x] != phase_rad[traces.y])
                return false;
        }
    return true;
}

template <bool HALF> const char *declines(const sono_das_problem *p, const sono_target *target)
{
    if (p->demodulation && !HALF)
        return "takes IQ only";
    if (p->per_transmit && (HALF || p->method != SONO_METHOD_DAS))
        return "sums over transmits";
    if (p->per_transmit && p->group_transmits < p->n_transmits && p->group_transmits % BUNDLE)
        return "gives the images of 16 transmits at a time";
    if (HALF && (p->precision == SONO_PRECISION_FLOAT32 || p->exact_samples))
        return "works in half precision";
    if (HALF && p->method == SONO_METHOD_REAL_DMAS)
        return "roots of real samples need float32";
    const kernel_set kernels = kernels_for(p, HALF);
    double window_guess;
    choose_tiling(&window_guess, p, kernels.tile_pixels);
    if (p->n_samples > MOST_SAMPLES || sono_grid_size(&p->grid) > INT32_MAX ||
        count_bundles(*p) * sono_ceil_div(p->n_receivers, MOST_ENTRIES >> MOST_CUTS) > MOST_BLOCKS)
        return "the problem is too large for its indices";
    if (window_guess > window_limit(p, kernels, &target->gpu))
        return "the grid is too coarse for windows in shared memory";
    if (p->demodulation && kernels.stretches_bytes >= target->gpu.shared_bytes)
        return "the card has too little shared memory to demodulate as well";
    if (p->demodulation && !twins_share_phase(p))
        return "folded traces are demodulated with different phases";
    return nullptr;
}

template <bool HALF> size_t bytes(const sono_das_problem *p, const sono_target *target)
{
    const kernel_set kernels = kernels_for(p, HALF);
    double window_guess;
    const tiling tiles = choose_tiling(&window_guess, p, kernels.tile_pixels);
    const size_t n_knots = p->n_samples + (size_t)window_limit(p, kernels, &target->gpu) + 12;
    const size_t one_frame = frame_store_bytes(p, kernels, n_knots);
    const size_t store_bytes =
        SONO_MAX(one_frame, SONO_MIN(p->max_frames * one_frame, STORE_BYTES)) +
        n_knots * QUARTER * kernels.piece_bytes + count_frame_rows(*p) + 3 * ARRAY_SLACK_BYTES;
    const size_t own_bytes = tile_tables_bytes(p, tiles) + store_bytes +
                             (p->demodulation ? sono_gpu_demodulation_bytes(p->demodulation) : 0);
    return scene_bytes(p) + SONO_MAX(own_bytes, stand_in_bytes(p, target));
}

void destroy(void *state)
{
    staged_plan *plan = (staged_plan *)state;
    if (!plan)
        return;
    scene_destroy(&plan->on_device.scene);
    tile_tables_destroy(&plan->on_device.tables);
    free_array(plan->on_device.store.pieces);
    free_array(plan->on_device.store.units);
    free_array(plan->on_device.store.quarters);
    sono_gpu_demodulation_destroy(&plan->demodulation);
    stand_in_destroy(&plan->instead);
    free(plan);
}

sono_status list_quarters(row_store *store, const sono_das_problem *p, sono_error *err)
{
    uint8_t *quarters = (uint8_t *)calloc(store->n_rows, 1);
    if (!quarters)
        return sono_fail_memory(err);
    for (unsigned slot = 0; slot < count_bundles(*p) * BUNDLE; slot++)
        for (unsigned r = 0; r < count_rows(*p, slot / BUNDLE); r++)
            if (traces_of_pair(*p, transmit_in(*p, slot), r).x >= 0)
                quarters[first_row(*p, slot / BUNDLE) + r] |= 1 << slot % BUNDLE / QUARTER;
    sono_status status = make_array(&store->quarters, store->n_rows, quarters, err);
    free(quarters);
    return status;
}

/* Quarters start on 128-byte lines. Cubic pieces run from sample -2 to sample n_samples. */
sono_status make_store(staged_plan *plan, const sono_das_problem *p, sono_error *err)
{
    const tile_tables &tables = plan->on_device.tables;
    row_store *store = &plan->on_device.store;
    const int record_end = (int)p->n_samples + 1;
    const int first = SONO_MIN(SONO_MAX(tables.first_sample, -2), record_end);
    const int end = SONO_MAX(SONO_MIN(tables.end_sample, record_end), first);
    store->n_rows = count_frame_rows(*p);
    store->first_sample = first;
    store->n_knots = (int)sono_round_up(end - first, 4);
    store->gap = (int)sono_round_up(tables.longest_window, 4);
    const size_t n_fitting =
        STORE_BYTES / frame_store_bytes(p, plan->kernels, store->n_knots + store->gap);
    plan->store_frames = SONO_MIN(SONO_MIN(p->max_frames, MOST_BLOCKS), SONO_MAX(n_fitting, 1));
    const size_t n_rows = plan->store_frames * store->n_rows;
    SONO_TRY(make_array(&store->pieces,
                        first_knot(*store, n_rows, 0) * QUARTER * plan->kernels.piece_bytes,
                        nullptr, err));
    SONO_TRY(make_array(&store->units, n_rows, nullptr, err));
    return list_quarters(store, p, err);
}

sono_status open_input(staged_plan *plan, const sono_das_problem *p, sono_error *err)
{
    const sono_demodulation *d = p->demodulation;
    plan->frame_bytes = input_frame_bytes(p);
    SONO_CUDA(cudaFuncSetAttribute(plan->kernels.prepare,
                                   cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)plan->kernels.stretches_bytes));
    return d ? sono_gpu_demodulation_create(&plan->demodulation, d, err) : SONO_OK;
}

/* Two blocks on a multiprocessor hide each other's waits, which gains more than whole rows do. */
sono_status size_stages(staged_plan *plan, const sono_das_problem *p, const sono_gpu *gpu,
                        sono_error *err)
{
    staging &s = plan->on_device;
    const kernel_set &kernels = plan->kernels;
    s.terms_bytes = (unsigned)terms_bytes(p, kernels);
    s.window_bytes = s.tables.longest_window * QUARTER * kernels.piece_bytes;
    unsigned n_blocks = kernels.blocks_per_processor;
    while (stages_bytes(gpu, n_blocks) / 2 < s.terms_bytes + s.window_bytes)
        n_blocks--;
    const unsigned room = unsigned(stages_bytes(gpu, n_blocks) / 2);
    s.row_cuts = 0;
    while ((s.entry_bytes = s.terms_bytes + (N_QUARTERS >> s.row_cuts) * s.window_bytes) > room)
        s.row_cuts++;
    s.stage_entries = SONO_MIN(room / s.entry_bytes, MOST_STAGED);
    plan->sum_tile =
        s.window_bytes < BULK_BYTES ? kernels.for_short_windows : kernels.for_long_windows;
    plan->n_resident = size_t(n_blocks) * gpu->n_multiprocessors;
    SONO_CUDA(cudaFuncSetAttribute(plan->sum_tile, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)stages_bytes(gpu, 1)));
    return SONO_OK;
}

template <bool HALF>
sono_status create(void **state, const sono_das_problem *p, const sono_target *target,
                   sono_error *err)
{
    staged_plan *plan = (staged_plan *)calloc(1, sizeof *plan);
    if (!(*state = plan))
        return sono_fail_memory(err);
    staging &s = plan->on_device;
    plan->kernels = kernels_for(p, HALF);
    s.radians_per_sample = (float)p->radians_per_sample;
    double window_guess;
    const tiling tiles = choose_tiling(&window_guess, p, plan->kernels.tile_pixels);
    SONO_TRY(scene_create(&s.scene, p, err));
    SONO_TRY(tile_tables_create(&s.tables, p, &s.scene, tiles, plan->kernels.piece_bytes, err));
    if (s.tables.longest_window > window_limit(p, plan->kernels, &target->gpu)) {
        tile_tables_destroy(&s.tables);
        return stand_in_create(&plan->instead, p, target, err);
    }
    SONO_TRY(make_store(plan, p, err));
    SONO_TRY(open_input(plan, p, err));
    return size_stages(plan, p, &target->gpu, err);
}

unsigned row_limit(const staging &s) { return MOST_ENTRIES >> s.row_cuts; }

division divide_by(const sono_das_problem &p, portion work, unsigned most_rows)
{
    division split = {most_rows, 0, 0};
    for (unsigned bundle = work.first_bundle; bundle < work.end_bundle; bundle++)
        split.n_blocks += (count_rows(p, bundle) + most_rows - 1) / most_rows;
    return split;
}

/* Long blocks spend less on starting; short ones fill the device and end together. */
division divide(const staged_plan *plan, portion work, size_t n_frames)
{
    const sono_das_problem &p = plan->on_device.scene;
    const size_t n_tiles = count_tiles(plan->on_device.tables.tiles) * n_frames;
    const double n_rows = double(first_row(p, work.end_bundle) - first_row(p, work.first_bundle));
    const unsigned longest = count_rows(p, work.end_bundle - 1);
    division best = {};
    double least_time = INFINITY;
    for (unsigned most_rows = SONO_MIN(longest, row_limit(plan->on_device)); most_rows > 0;
         most_rows -= 1 + most_rows / 16) {
        const division split = divide_by(p, work, most_rows);
        const double n_waves = (double)sono_ceil_div(n_tiles * split.n_blocks, plan->n_resident);
        const double mean_rows = n_rows / split.n_blocks;
        const double time = n_waves * (mean_rows + START_ROWS) + (most_rows - mean_rows) / 2;
        if (time < least_time && split.n_blocks <= MOST_BLOCKS) {
            least_time = time;
            best = split;
        }
    }
    return best;
}

/* The same tables, as if their first tiles were not there. */
void skip_tiles(tile_tables *t, size_t n_tiles)
{
    t->pixels += n_tiles * t->tiles.n_pixels;
    for (leg_table *table : {&t->transmit, &t->receive}) {
        table->spans += n_tiles * table->n_legs;
        table->terms += n_tiles * table->n_legs * table->n_planes * t->tiles.n_pixels;
    }
}

sono_status sum_tiles(const staged_plan *plan, portion work, size_t n_frames, division split,
                      sono_stream stream, sono_error *err)
{
    const staging &s = plan->on_device;
    const size_t shared_bytes = size_t(2) * s.stage_entries * s.entry_bytes;
    const double tile_cycles = SONO_STAGED_TERM_CYCLES * s.tables.tiles.n_pixels * BUNDLE *
                               split.most_rows * split.n_blocks * n_frames;
    const auto launch = [&](unsigned first, unsigned count) {
        staging piece = s;
        skip_tiles(&piece.tables, first);
        const dim3 blocks(count, split.n_blocks, (unsigned)n_frames);
        plan->sum_tile<<<blocks, plan->kernels.n_threads, shared_bytes, stream>>>(piece, work,
                                                                                  split);
    };
    return sono_in_pieces("sum_tile", count_tiles(s.tables.tiles), tile_cycles, stream, err,
                          launch);
}

sono_status run_portion(const staged_plan *plan, portion work, size_t n_frames, bool clears,
                        sono_stream stream, sono_error *err)
{
    const staging &s = plan->on_device;
    const size_t n_rows =
        first_row(s.scene, work.end_bundle) - first_row(s.scene, work.first_bundle);
    const size_t n_clearing =
        clears ? sono_ceil_div(sono_grid_size(&s.scene.grid), PIXELS_CLEARED) : 0;
    const dim3 row_blocks(unsigned(n_rows + n_clearing), (unsigned)n_frames);
    plan->kernels.prepare<<<row_blocks, PREPARE_THREADS, plan->kernels.stretches_bytes, stream>>>(
        s.store, s.scene, plan->demodulation, work);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "prepare", err));

    if (!s.scene.deterministic)
        return sum_tiles(plan, work, n_frames, divide(plan, work, n_frames), stream, err);
    /* With one block for each tile in a launch, the stream orders the atomic additions. */
    const unsigned n_blocks = divide_by(s.scene, work, row_limit(s)).n_blocks;
    for (unsigned i = 0; i < n_blocks; i++)
        SONO_TRY(sum_tiles(plan, work, n_frames, {row_limit(s), i, 1}, stream, err));
    return SONO_OK;
}

/* A bundle is summed by the group that brings its last transmit, so small groups cost no more. */
sono_status run(void *state, const sono_das_call *call, sono_error *err)
{
    const staged_plan *plan = (const staged_plan *)state;
    if (plan->instead.problem)
        return stand_in_run(&plan->instead, call, err);
    const sono_das_problem &p = plan->on_device.scene;
    const size_t end = call->first_transmit + call->n_transmits;
    auto n_complete = [&](size_t n_arrived) {
        return n_arrived == p.n_transmits ? count_bundles(p)
                                          : unsigned((n_arrived + lead_slots(p)) / BUNDLE);
    };
    portion work = {
        nullptr,        plan->frame_bytes, nullptr, nullptr, n_complete(call->first_transmit),
        n_complete(end)};
    if (work.first_bundle == work.end_bundle)
        return SONO_OK;
    const size_t n_pixels = sono_grid_size(&p.grid);
    if (p.per_transmit)
        SONO_TRY(sono_gpu_clear((float2 *)call->out + call->first_transmit * n_pixels,
                                call->n_frames * call->n_transmits * n_pixels * sizeof(float2),
                                call->stream, err));
    for (size_t f = 0; f < call->n_frames; f += plan->store_frames) {
        work.in = (const char *)call->in + f * plan->frame_bytes;
        work.out = (float2 *)call->out + f * n_pixels * sono_das_count_images(&p);
        work.powers = call->powers ? call->powers + f * n_pixels : nullptr;
        SONO_TRY(run_portion(plan, work, SONO_MIN(plan->store_frames, call->n_frames - f),
                             call->n_transmits == p.n_transmits && !p.per_transmit, call->stream,
                             err));
    }
    return SONO_OK;
}

} // namespace
} // namespace sono_das

extern "C" const sono_das_variant sono_das_cuda_staged_half = {
    .name = "cuda_staged_half",
    .suits = "single frames with many transmits",
    .unit = SONO_UNIT_CUDA,
    .declines = sono_das::declines<true>,
    .bytes = sono_das::bytes<true>,
    .create = sono_das::create<true>,
    .run = sono_das::run,
    .destroy = sono_das::destroy,
};

extern "C" const sono_das_variant sono_das_cuda_staged_float = {
    .name = "cuda_staged_float",
    .suits = "single frames with many transmits, in float32 or as an image for each",
    .unit = SONO_UNIT_CUDA,
    .declines = sono_das::declines<false>,
    .bytes = sono_das::bytes<false>,
    .create = sono_das::create<false>,
    .run = sono_das::run,
    .destroy = sono_das::destroy,
};
