/* cuda_views: every view of a frame in one launch, in half precision. Reference: sono_das_ref.
 * This file packs the legs and the traces, and kernels/views/cuda/sum_tiles.cuh sums them.
 * Layout:  each path has one table of packed legs, [row][pixel]. Its rows are the elements, and
 *          then the transmits that are not single elements. The traces are packed once for all
 *          views, as [chunk of 16 receivers][transmit][receiver][sample]. An entry has a sample and
 *          the step to the next, and is already multiplied by its legs' gains and by the phase of
 *          their offsets. A second copy holds the sums of reversed pairs, for the views that can be
 *          folded. Enough zeros lie between two traces that no single read needs a test. */
#include <initializer_list>
#include <limits.h>

#include "base/cuda/pieces.h"
#include "kernels/pixels/pixels.h"
#include "kernels/views/cuda/sum_tiles.cuh"
#include "kernels/views/sums.h"

namespace
{

constexpr int THREADS = 256;
constexpr unsigned MOST_BLOCKS = 65535;

__global__ void __launch_bounds__(THREADS)
    pack_rows(packed_leg *out, const sono_leg *legs, unsigned n_rows,
              const __grid_constant__ sono_grid grid, double sample_rate_hz,
              double turns_per_sample)
{
    const size_t n_pixels = sono_grid_size(&grid),
                 pixel = size_t(blockIdx.x) * THREADS + threadIdx.x;
    if (pixel >= n_pixels)
        return;
    const sono_pixel at = sono_pixel_of(&grid, pixel);
    for (unsigned row = blockIdx.y; row < n_rows; row += gridDim.y) {
        const sono_term term = sono_leg_term(&legs[row], at);
        out[row * n_pixels + pixel] =
            pack_leg<double>(term.time_s * sample_rate_hz, turns_per_sample, (float)term.weight);
    }
}

__device__ float2 sample_of(const float2 *iq, int trace, int k, int n_samples)
{
    return trace >= 0 && k >= 0 && k < n_samples ? iq[size_t(trace) * n_samples + k] : float2{0, 0};
}

__device__ entry make_entry(float2 here, float2 next, float2 factor)
{
    const float2 step = {next.x - here.x, next.y - here.y};
    const float2 start = add_product({0, 0}, {here.x - step.x, here.y - step.y}, factor);
    return {__float22half2_rn(start), __float22half2_rn(add_product({0, 0}, step, factor))};
}

/* A block for each pair. Either copy may be NULL. */
__global__ void __launch_bounds__(THREADS)
    pack_traces(entry *plain, entry *folded, const float2 *iq, const int32_t *trace_of,
                const __grid_constant__ shape s)
{
    const int t = int(blockIdx.x / s.n_receivers), r = int(blockIdx.x % s.n_receivers);
    const int trace = trace_of[blockIdx.x];
    const bool folds = folded && t <= r;
    const int twin = folds && t < r ? trace_of[size_t(r) * s.n_receivers + t] : -1;
    const float2 factor =
        add_scaled({0, 0}, add_product({0, 0}, s.transmits[t].factor, s.receivers[r].factor),
                   scale_for(*s.peak));
    const size_t first =
        ((size_t(r / CHUNK) * s.n_transmits + t) * CHUNK + r % CHUNK) * s.stride + s.lead - 1;
    for (int i = (int)threadIdx.x; i <= s.n_samples && (plain || folds); i += THREADS) {
        const float2 here = sample_of(iq, trace, i - 1, s.n_samples);
        const float2 next = sample_of(iq, trace, i, s.n_samples);
        if (plain)
            plain[first + i] = make_entry(here, next, factor);
        if (folds)
            folded[first + i] =
                make_entry(add_scaled(here, sample_of(iq, twin, i - 1, s.n_samples), 1),
                           add_scaled(next, sample_of(iq, twin, i, s.n_samples), 1), factor);
    }
}

const sono_das_problem *any_problem(const sono_view_job *job)
{
    return job->paths[job->views.list[0].send];
}

/* The receiver whose row a transmit shares, or n_receivers. Both were placed from the same probe.
 */
size_t find_receiver(const sono_das_problem *p, size_t t)
{
    const sono_leg *leg = &p->transmit_legs[t];
    for (size_t i = 0; leg->kind == SONO_LEG_ELEMENT && i < p->n_receivers; i++) {
        const size_t r = (t + i) % p->n_receivers;
        const sono_leg *other = &p->receive_legs[r];
        if (memcmp(&other->position_m, &leg->position_m, sizeof(sono_point)) == 0 &&
            memcmp(&other->direction, &leg->direction, sizeof(sono_point)) == 0 &&
            memcmp(&other->strip, &leg->strip, sizeof(sono_segment)) == 0 &&
            other->f_number == leg->f_number && other->slowness_s_per_m == leg->slowness_s_per_m)
            return r;
    }
    return p->n_receivers;
}

size_t count_rows(const sono_das_problem *p)
{
    size_t n = p->n_receivers;
    for (size_t t = 0; t < p->n_transmits; t++)
        n += find_receiver(p, t) == p->n_receivers;
    return n;
}

double find_spread_samples(const sono_view_job *job)
{
    const sono_das_problem *p = any_problem(job);
    const sono_leg *legs = p->receive_legs;
    double most_s = 0;
    for (size_t r = 0; r < p->n_receivers; r++)
        for (size_t other = r - r % CHUNK; other < r; other++) {
            const double apart_m = sono_distance(legs[r].position_m, legs[other].position_m) +
                                   legs[r].strip.half_length_m + legs[other].strip.half_length_m;
            most_s =
                fmax(most_s, apart_m * job->slowness_s_per_m * (legs[r].is_round_trip ? 2 : 1) +
                                 fabs(legs[r].offset_s - legs[other].offset_s));
        }
    return ceil(most_s * p->sample_rate_hz) + 2;
}

/* False if the delays do not fit the fixed point. */
bool measure(shape *s, const sono_view_job *job)
{
    const sono_das_problem *p = any_problem(job);
    const double spread = find_spread_samples(job);
    double reach = 0;
    for (size_t i = 0; i < p->n_transmits + p->n_receivers; i++) {
        const sono_leg *leg =
            i < p->n_transmits ? &p->transmit_legs[i] : &p->receive_legs[i - p->n_transmits];
        reach = fmax(reach, fabs(leg->offset_s) * p->sample_rate_hz);
    }
    if ((double)p->n_samples + spread + 2 * reach > MOST_SAMPLES / 4 ||
        p->n_transmits * p->n_receivers > INT_MAX)
        return false;
    s->n_transmits = (int)p->n_transmits;
    s->n_receivers = (int)p->n_receivers;
    s->n_samples = (int)p->n_samples;
    s->spread = (int)spread;
    s->lead = (int)sono_round_up(SONO_MAX(s->spread + 3, WINDOW + 4), 2);
    s->stride = s->lead + (int)sono_round_up(p->n_samples, 2);
    s->n_pixels = (unsigned)sono_grid_size(&p->grid);
    s->n_columns = (unsigned)p->grid.x.count;
    s->n_lines = s->n_pixels / s->n_columns;
    s->patch_width = s->n_lines < 4 ? WARP : 8;
    s->tile_width = s->n_lines < 4 ? TILE_THREADS : 32;
    s->tiles_across = (unsigned)sono_ceil_div(s->n_columns, s->tile_width);
    s->n_tiles =
        s->tiles_across * (unsigned)sono_ceil_div(s->n_lines, TILE_THREADS / s->tile_width);
    s->n_views = (unsigned)job->views.count;
    return true;
}

size_t count_blocks(const shape *s) { return size_t(s->n_views) * s->n_tiles; }

/* Whether most tiles fit the windows, if their legs run at about 45 degrees. */
bool suits_staging(const sono_view_job *job, const shape *s, const sono_gpu *gpu)
{
    const sono_das_problem *p = any_problem(job);
    if (gpu->capability < 80 || gpu->shared_bytes < sizeof(staging) || s->patch_width == WARP ||
        s->n_transmits > MOST_STAGED_TRANSMITS || count_rows(p) * s->n_pixels > UINT_MAX)
        return false;
    const size_t corner = s->n_lines / 2 * s->n_columns;
    const size_t n_down = SONO_MIN(16, s->n_lines - s->n_lines / 2) - 1,
                 n_across = SONO_MIN(WARP, s->n_columns) - 1;
    const sono_point at_m = sono_grid_pixel(&p->grid, corner);
    const double extent_m =
        sono_distance(at_m, sono_grid_pixel(&p->grid, corner + n_across)) +
        sono_distance(at_m, sono_grid_pixel(&p->grid, corner + n_down * s->n_columns));
    return extent_m * job->part_slowness_s_per_m * p->sample_rate_hz < WINDOW;
}

size_t count_entries(const shape *s)
{
    return sono_round_up(s->n_receivers, CHUNK) * s->n_transmits * s->stride + s->lead;
}

bool any_view(const sono_view_job *job, bool is_folded)
{
    for (size_t v = 0; v < job->views.count; v++)
        if (sono_view_problem(job, v).reciprocal == is_folded)
            return true;
    return false;
}

} // namespace

struct sono_joint_plan {
    shape s;
    const sono_view_job *job;
    const sono_target *target;
    unsigned n_rows;
    packed_leg *tables[SONO_N_PATHS];
    bool is_staged;
    int2 *reach[SONO_N_PATHS];          /* if so */
    const sono_leg *rows[SONO_N_PATHS]; /* with no offset or gain */
    entry *traces[2];                   /* plain, and folded */
    const int32_t *trace_of;
    float *peak;
};

namespace
{

terminal describe_terminal(const sono_das_problem *p, const sono_leg *leg, size_t row,
                           double phase_rad, double most_gain)
{
    const double samples = leg->offset_s * p->sample_rate_hz;
    const double radians = p->radians_per_sample * samples + phase_rad,
                 size = leg->gain / most_gain;
    return {(unsigned)row,
            (int)rint(samples * ONE_SAMPLE),
            {float(size * cos(radians)), float(size * sin(radians))}};
}

double find_most_gain(const sono_leg *legs, size_t n)
{
    double most = 1e-30;
    for (size_t i = 0; i < n; i++)
        most = fmax(most, fabs(legs[i].gain));
    return most;
}

/* The receivers, the transmits, and one more. */
sono_status list_terminals(sono_joint_plan *plan, sono_error *err)
{
    const sono_das_problem *p = any_problem(plan->job);
    const size_t n = p->n_receivers + p->n_transmits + 1;
    const double most_sent = find_most_gain(p->transmit_legs, p->n_transmits);
    const double most_heard = find_most_gain(p->receive_legs, p->n_receivers);
    terminal *list = (terminal *)calloc(n, sizeof *list);
    if (!list)
        return sono_fail_memory(err);
    for (size_t r = 0; r < p->n_receivers; r++)
        list[r] = describe_terminal(p, &p->receive_legs[r], r, 0, most_heard);
    for (size_t t = 0, own_row = p->n_receivers; t < p->n_transmits; t++) {
        const size_t shared_row = find_receiver(p, t);
        list[p->n_receivers + t] = describe_terminal(
            p, &p->transmit_legs[t], shared_row < p->n_receivers ? shared_row : own_row++,
            p->phase_rad[t], most_sent);
    }
    const sono_status status = make_array(&plan->s.receivers, n, list, err);
    free(list);
    plan->s.transmits = plan->s.receivers + p->n_receivers;
    plan->s.gain = float(most_sent * most_heard);
    return status;
}

sono_status list_rows(sono_joint_plan *plan, int path, sono_error *err)
{
    const sono_das_problem *p = plan->job->paths[path];
    sono_leg *legs = (sono_leg *)calloc(plan->n_rows, sizeof *legs);
    if (!legs)
        return sono_fail_memory(err);
    memcpy(legs, p->receive_legs, p->n_receivers * sizeof *legs);
    for (size_t t = 0, row = p->n_receivers; t < p->n_transmits; t++)
        if (find_receiver(any_problem(plan->job), t) == p->n_receivers)
            legs[row++] = p->transmit_legs[t];
    for (sono_leg *leg = legs; leg < legs + plan->n_rows; leg++) {
        leg->offset_s = 0;
        leg->gain = 1;
    }
    const sono_status status = make_array(&plan->rows[path], plan->n_rows, legs, err);
    free(legs);
    return status;
}

/* The elements' rows of a moving path come from the tracer. */
sono_status pack_path(const sono_joint_plan *plan, int path, sono_stream stream, sono_error *err)
{
    const sono_das_problem *p = plan->job->paths[path];
    const unsigned first = plan->job->moves[path] ? (unsigned)p->n_receivers : 0;
    const unsigned n = plan->n_rows - first;
    const dim3 blocks((unsigned)sono_ceil_div(plan->s.n_pixels, THREADS), SONO_MIN(n, MOST_BLOCKS));
    if (n) {
        pack_rows<<<blocks, THREADS, 0, stream>>>(
            plan->tables[path] + size_t(first) * plan->s.n_pixels, plan->rows[path] + first, n,
            p->grid, p->sample_rate_hz, p->radians_per_sample / (2 * SONO_PI));
        SONO_CUDA(cudaGetLastError());
    }
    if (!plan->is_staged)
        return SONO_OK;
    const size_t n_warps = size_t(plan->n_rows) * plan->s.n_tiles;
    find_reach<<<(unsigned)sono_ceil_div(n_warps, THREADS / WARP), THREADS, 0, stream>>>(
        plan->reach[path], plan->tables[path], plan->n_rows, plan->s);
    return sono_gpu_check(cudaGetLastError(), "cuda_views", err);
}

} // namespace

size_t sono_joint_bytes(const sono_view_job *job)
{
    const sono_das_problem *p = any_problem(job);
    shape s;
    if (p->method != SONO_METHOD_DAS || p->interpolation != SONO_LINEAR || p->per_transmit ||
        p->precision != SONO_PRECISION_AUTO || p->exact_samples || !measure(&s, job) ||
        count_blocks(&s) > INT_MAX)
        return 0;
    size_t bytes =
        (any_view(job, false) + any_view(job, true)) * count_entries(&s) * sizeof(entry) +
        p->n_transmits * p->n_receivers * sizeof(int32_t) +
        (p->n_transmits + p->n_receivers + 1) * sizeof(terminal) +
        (5 + 3 * SONO_N_PATHS) * ARRAY_SLACK_BYTES;
    const size_t path_bytes = count_rows(p) * (s.n_pixels * sizeof(packed_leg) +
                                               s.n_tiles * sizeof(int2) + sizeof(sono_leg));
    for (const sono_das_problem *path : job->paths)
        bytes += path ? path_bytes : 0;
    return bytes;
}

sono_status sono_joint_create(sono_joint_plan **out, const sono_view_job *job,
                              const sono_target *target, sono_error *err)
{
    const sono_das_problem *p = any_problem(job);
    sono_joint_plan *plan = *out = (sono_joint_plan *)calloc(1, sizeof *plan);
    if (!plan)
        return sono_fail_memory(err);
    plan->job = job;
    plan->target = target;
    plan->n_rows = (unsigned)count_rows(p);
    measure(&plan->s, job);
    plan->is_staged = suits_staging(job, &plan->s, &target->gpu);
    if (plan->is_staged)
        SONO_CUDA(cudaFuncSetAttribute(sum_views, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       sizeof(staging)));
    SONO_TRY(list_terminals(plan, err));
    SONO_TRY(make_array(&plan->trace_of, p->n_transmits * p->n_receivers, p->trace_of, err));
    SONO_TRY(make_array(&plan->peak, 1, nullptr, err));
    plan->s.peak = plan->peak;
    for (bool is_folded : {false, true})
        if (any_view(job, is_folded))
            SONO_TRY(make_array(&plan->traces[is_folded], count_entries(&plan->s), nullptr, err));
    for (int path = 0; path < SONO_N_PATHS; path++) {
        if (!job->paths[path])
            continue;
        SONO_TRY(
            make_array(&plan->tables[path], size_t(plan->n_rows) * plan->s.n_pixels, nullptr, err));
        if (plan->is_staged)
            SONO_TRY(make_array(&plan->reach[path], size_t(plan->n_rows) * plan->s.n_tiles, nullptr,
                                err));
        SONO_TRY(list_rows(plan, path, err));
        if (!job->moves[path])
            SONO_TRY(pack_path(plan, path, cudaStreamPerThread, err));
        SONO_TRY(sono_stream_finish(cudaStreamPerThread, err));
    }
    for (size_t v = 0; v < job->views.count; v++) {
        const sono_view view = job->views.list[v];
        const bool is_folded = sono_view_problem(job, v).reciprocal;
        plan->s.views[v] = {plan->tables[view.send], plan->tables[view.hear],
                            plan->reach[view.send],  plan->reach[view.hear],
                            plan->traces[is_folded], is_folded};
    }
    return SONO_OK;
}

void sono_joint_destroy(sono_joint_plan *plan)
{
    if (!plan)
        return;
    for (int path = 0; path < SONO_N_PATHS; path++) {
        free_array(plan->tables[path]);
        free_array(plan->reach[path]);
        free_array(plan->rows[path]);
    }
    for (entry *traces : plan->traces)
        free_array(traces);
    free_array(plan->s.receivers);
    free_array(plan->trace_of);
    free_array(plan->peak);
    free(plan);
}

void *sono_joint_legs(const sono_joint_plan *plan, sono_path path) { return plan->tables[path]; }

sono_status sono_joint_load(const sono_joint_plan *plan, const void *iq, sono_stream stream,
                            sono_error *err)
{
    const sono_das_problem *p = any_problem(plan->job);
    SONO_TRY(sono_peaks(plan->peak, (const float *)iq, SONO_C64, 1, p->n_traces * p->n_samples,
                        plan->target, stream, err));
    pack_traces<<<unsigned(p->n_transmits * p->n_receivers), THREADS, 0, stream>>>(
        plan->traces[0], plan->traces[1], (const float2 *)iq, plan->trace_of, plan->s);
    return sono_gpu_check(cudaGetLastError(), "cuda_views", err);
}

sono_status sono_joint_run(const sono_joint_plan *plan, float *out, sono_stream stream,
                           sono_error *err)
{
    for (int path = 0; path < SONO_N_PATHS; path++)
        if (plan->job->moves[path])
            SONO_TRY(pack_path(plan, path, stream, err));
    const auto launch = [&](unsigned first, unsigned count) {
        sum_views<<<count, TILE_THREADS, plan->is_staged ? sizeof(staging) : 0, stream>>>(
            (float2 *)out, plan->s, plan->is_staged, HALF_ONE, first);
    };
    const double block_cycles =
        SONO_TERM_CYCLES * TILE_THREADS * plan->s.n_transmits * plan->s.n_receivers;
    return sono_in_pieces("cuda_views", count_blocks(&plan->s), block_cycles, stream, err, launch);
}
