/* cuda_direct: float32 delay and sum with no tables and no copy of the frame.
 * Reference: sono_das_ref.
 * Layout:  reads the frame as it is, through the cache. Legs are evaluated as they are needed, in
 *          float64; a receive leg then serves 8 transmits, and a folded pair's two traces share
 *          their delay, interpolation and phase.
 * Threads: a warp per patch of 32 pixels, 8 warps a block; grid.y strides over frames. On a small
 *          image up to 8 warps share a patch and split its receivers. They add their parts in a
 *          fixed order, so the result is the same on every run.
 * Bound:   instruction issue, or float64 on devices that have little of it. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"

namespace sono_das
{
namespace
{

constexpr int WARPS = 8, TRANSMITS = 8;

/* traces_of_pair for some transmits and one receiver. */
struct alignas(16) pair_set {
    int2 traces[TRANSMITS];
};

struct direct_plan {
    sono_das_problem scene;
    const pair_set *pairs; /* [transmit / TRANSMITS][receiver] */
    unsigned patch_width;  /* in x; the rest of a patch runs over lines of the grid */
    size_t patches_across; /* in x */
    unsigned n_slices;     /* warps that share a patch */
    unsigned n_blocks;
};

struct delay {
    int whole;
    float fraction;
};

struct term {
    delay at;
    float2 turn; /* weight and phase */
};

__device__ term evaluate(const sono_das_problem &scene, const sono_leg *leg, sono_pixel point,
                         double phase_rad)
{
    sono_term exact = sono_leg_term(leg, point);
    double delay_samples = exact.time_s * scene.sample_rate_hz;
    float radians = wrapped(scene.radians_per_sample * delay_samples + phase_rad);
    return {{whole_samples(delay_samples), float(delay_samples - floor(delay_samples))},
            phasor(radians, (float)exact.weight)};
}

/* Out of line, because it stands in an unrolled loop. */
__device__ __noinline__ term evaluate_transmit(const sono_das_problem &scene, size_t t,
                                               sono_pixel point)
{
    return evaluate(scene, &scene.transmit_legs[t], point, scene.phase_rad[t]);
}

__device__ bool is_zero(float2 v) { return v.x == 0 && v.y == 0; }

__device__ float2 load_if(const float2 *at, bool wanted)
{
    return wanted ? __ldg(at) : float2{0, 0};
}

/* The sum of a pair's traces at the sum of two delays. */
template <bool CUBIC, bool FOLDED>
__device__ float2 read_pair(const float2 *frame, int2 traces, int n_samples, delay a, delay b)
{
    constexpr int TAPS = CUBIC ? 4 : 2;
    float u = a.fraction + b.fraction;
    const int first = a.whole + b.whole + (u >= 1) - CUBIC;
    u -= u >= 1;
    const float2 *one = frame + (traces.x * (ptrdiff_t)n_samples + first);
    const float2 *twin = frame + (traces.y * (ptrdiff_t)n_samples + first);
    const float v = 1 - u;
    const float linear[4] = {v, u};
    const float cubic[4] = {-0.5f * u * v * v, (1.5f * u - 2.5f) * u * u + 1,
                            (1.5f * v - 2.5f) * v * v + 1, -0.5f * v * u * u};
    float2 value = {0, 0};
#pragma unroll
    for (int k = 0; k < TAPS; k++) {
        const bool recorded = unsigned(first + k) < (unsigned)n_samples;
        float2 x = load_if(one + k, recorded && traces.x >= 0);
        if (FOLDED)
            x = add_scaled(x, load_if(twin + k, recorded && traces.y >= 0), 1);
        value = add_scaled(value, x, CUBIC ? cubic[k] : linear[k]);
    }
    return value;
}

/* The total over the warps that share a patch; only the first of them gets it. */
__device__ float2 join_slices(float2 part, unsigned n_slices)
{
    __shared__ float2 parts[WARPS * WARP];
    if (n_slices == 1)
        return part;
    __syncthreads();
    parts[threadIdx.x] = part;
    __syncthreads();
    if (threadIdx.x / WARP % n_slices == 0)
#pragma unroll 1
        for (unsigned s = 1; s < n_slices; s++)
            part = add_scaled(part, parts[threadIdx.x + s * WARP], 1);
    return part;
}

__device__ bool is_called_for(const sono_das_call &call, size_t t)
{
    return t - call.first_transmit < call.n_transmits;
}

/* What a leg's weight does to P. */
__device__ float power_weight(const term &leg, bool takes_roots)
{
    const float squared = add_power(0, leg.turn);
    return takes_roots ? squared : sqrtf(squared);
}

/* One slice's share of the sums of 8 transmits; zero for those that are not the call's. PLAIN is
 * SONO_METHOD_DAS. */
template <bool CUBIC, bool FOLDED, bool PLAIN>
__device__ void sum_receivers(float2 (&images)[TRANSMITS], float (&powers)[TRANSMITS],
                              const direct_plan &plan, const sono_das_call &call,
                              const float2 *frame, sono_pixel point, size_t first)
{
    const sono_das_problem &scene = plan.scene;
    term out[TRANSMITS];
    const bool takes_roots = !PLAIN && sono_method_takes_roots(scene.method);
    bool lit = false;
#pragma unroll
    for (int i = 0; i < TRANSMITS; i++) {
        const size_t t = first + i;
        out[i] = {{BEYOND_ANY_RECORD, 0}, {0, 0}};
        if (is_called_for(call, t))
            out[i] = evaluate_transmit(scene, t, point);
        lit |= !is_zero(out[i].turn);
        images[i] = {0, 0};
        powers[i] = 0;
    }
    const size_t end = min(first + TRANSMITS, call.first_transmit + call.n_transmits);
    const unsigned n_receivers = !lit ? 0 : unsigned(FOLDED ? end : scene.n_receivers);
    const pair_set *pairs = plan.pairs + first / TRANSMITS * scene.n_receivers;
    for (unsigned r = threadIdx.x / WARP % plan.n_slices; r < n_receivers; r += plan.n_slices) {
        const term back = evaluate(scene, &scene.receive_legs[r], point, 0);
        if (is_zero(back.turn))
            continue;
        const pair_set set = pairs[r];
        const float weight = power_weight(back, takes_roots);
#pragma unroll
        for (int i = 0; i < TRANSMITS; i++) {
            float2 echo = read_pair<CUBIC, FOLDED>(frame, set.traces[i], (int)scene.n_samples,
                                                   out[i].at, back.at);
            if (takes_roots)
                echo = root_of(echo);
            if (!PLAIN)
                powers[i] = fmaf(add_power(0, echo), weight, powers[i]);
            images[i] = add_product(images[i], echo, back.turn);
        }
    }
#pragma unroll
    for (int i = 0; i < TRANSMITS; i++) {
        images[i] = add_product({0, 0}, images[i], out[i].turn);
        if (!PLAIN)
            powers[i] *= power_weight(out[i], takes_roots);
    }
}

/* Every thread calls this, and those that write give value `at` of the call its sums. */
template <bool PLAIN>
__device__ void give(const sono_das_call &call, size_t at, float2 sum, float power,
                     unsigned n_slices, bool writes, bool adds)
{
    sum = join_slices(sum, n_slices);
    if (writes && adds)
        add_atomically((float2 *)call.out + at, sum);
    else if (writes)
        ((float2 *)call.out)[at] = sum;
    if (PLAIN || !call.powers)
        return;
    power = join_slices({power, 0}, n_slices).x;
    if (writes && adds)
        atomicAdd(call.powers + at, power);
    else if (writes)
        call.powers[at] = power;
}

template <bool CUBIC, bool FOLDED, bool PLAIN>
__global__ void __launch_bounds__(WARPS *WARP, 2)
    direct(const __grid_constant__ direct_plan plan, const __grid_constant__ sono_das_call call,
           unsigned first_block)
{
    const sono_das_problem &scene = plan.scene;
    const sono_grid &grid = scene.grid;
    const unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const size_t patch = (size_t(first_block + blockIdx.x) * WARPS + warp) / plan.n_slices;
    const size_t ix = patch % plan.patches_across * plan.patch_width + lane % plan.patch_width;
    const size_t line =
        patch / plan.patches_across * (WARP / plan.patch_width) + lane / plan.patch_width;
    const size_t n_pixels = sono_grid_size(&grid), pixel = line * grid.x.count + ix;
    const bool inside = ix < grid.x.count && pixel < n_pixels;
    const bool writes = inside && warp % plan.n_slices == 0;
    const sono_pixel point = sono_pixel_of(&grid, inside ? pixel : 0);
    const size_t end = call.first_transmit + call.n_transmits;

    for (size_t f = blockIdx.y; f < call.n_frames; f += gridDim.y) {
        const float2 *frame = (const float2 *)call.in + f * scene.n_traces * scene.n_samples;
        float2 sum = {0, 0};
        float power = 0;
        for (size_t t = call.first_transmit / TRANSMITS * TRANSMITS; t < end; t += TRANSMITS) {
            float2 images[TRANSMITS];
            float powers[TRANSMITS];
            sum_receivers<CUBIC, FOLDED, PLAIN>(images, powers, plan, call, frame, point, t);
#pragma unroll
            for (int i = 0; i < TRANSMITS; i++) {
                sum = add_scaled(sum, images[i], 1);
                power += powers[i];
                if (scene.per_transmit && is_called_for(call, t + i))
                    give<PLAIN>(call, (f * scene.n_transmits + t + i) * n_pixels + pixel, images[i],
                                powers[i], plan.n_slices, writes, false);
            }
        }
        if (!scene.per_transmit)
            give<PLAIN>(call, f * n_pixels + pixel, sum, power, plan.n_slices, writes,
                        call.n_transmits < scene.n_transmits);
    }
}

const char *declines(const sono_das_problem *problem, const sono_target *)
{
    return problem->demodulation ? "takes IQ only" : nullptr;
}

size_t count_sets(const sono_das_problem *p)
{
    return sono_ceil_div(p->n_transmits, TRANSMITS) * p->n_receivers;
}

size_t bytes(const sono_das_problem *problem, const sono_target *)
{
    return scene_bytes(problem) + count_sets(problem) * sizeof(pair_set) + ARRAY_SLACK_BYTES;
}

void destroy(void *state)
{
    direct_plan *plan = (direct_plan *)state;
    if (!plan)
        return;
    scene_destroy(&plan->scene);
    free_array(plan->pairs);
    free(plan);
}

sono_status list_pairs(direct_plan *plan, const sono_das_problem *p, sono_error *err)
{
    pair_set *sets = (pair_set *)calloc(count_sets(p), sizeof *sets);
    if (!sets)
        return sono_fail_memory(err);
    for (size_t t = 0; t < sono_round_up(p->n_transmits, TRANSMITS); t++)
        for (size_t r = 0; r < p->n_receivers; r++)
            sets[t / TRANSMITS * p->n_receivers + r].traces[t % TRANSMITS] =
                traces_of_pair(*p, t, r);
    sono_status status = make_array(&plan->pairs, count_sets(p), sets, err);
    free(sets);
    return status;
}

/* The split depends on the image and the device alone, so a frame's bits are the same in any batch.
 */
void lay_out(direct_plan *plan, const sono_grid *grid, const sono_gpu *gpu)
{
    const size_t n_lines = grid->y.count * grid->z.count;
    plan->patch_width = 1;
    while (plan->patch_width < SONO_MIN(grid->x.count, WARP) &&
           (plan->patch_width < 8 || WARP / plan->patch_width > n_lines))
        plan->patch_width *= 2;
    plan->patches_across = sono_ceil_div(grid->x.count, plan->patch_width);
    const size_t n_patches =
        plan->patches_across * sono_ceil_div(n_lines, WARP / plan->patch_width);
    const size_t enough_warps = 8 * WARPS * (size_t)gpu->n_multiprocessors;
    plan->n_slices = 1;
    while (plan->n_slices < WARPS && n_patches * plan->n_slices < enough_warps)
        plan->n_slices *= 2;
    plan->n_blocks = (unsigned)sono_ceil_div(n_patches * plan->n_slices, WARPS);
}

sono_status create(void **state, const sono_das_problem *problem, const sono_target *target,
                   sono_error *err)
{
    direct_plan *plan = (direct_plan *)calloc(1, sizeof *plan);
    if (!(*state = plan))
        return sono_fail_memory(err);
    lay_out(plan, &problem->grid, &target->gpu);
    SONO_TRY(list_pairs(plan, problem, err));
    return scene_create(&plan->scene, problem, err);
}

template <bool CUBIC> auto kernel_for(const sono_das_problem &p)
{
    return p.method != SONO_METHOD_DAS ? direct<CUBIC, false, false>
           : p.reciprocal              ? direct<CUBIC, true, true>
                                       : direct<CUBIC, false, true>;
}

sono_status run(void *state, const sono_das_call *call, sono_error *err)
{
    const direct_plan *plan = (const direct_plan *)state;
    const unsigned n_across = (unsigned)SONO_MIN(call->n_frames, 65535);
    const double legs_per_receiver = double(sono_ceil_div(call->n_transmits, TRANSMITS));
    const double block_cycles =
        double(WARPS * WARP / plan->n_slices) * call->n_frames * plan->scene.n_receivers *
        (call->n_transmits * SONO_TERM_CYCLES + legs_per_receiver * SONO_LEG_CYCLES);
    const auto kernel = plan->scene.interpolation == SONO_CUBIC ? kernel_for<true>(plan->scene)
                                                                : kernel_for<false>(plan->scene);
    const auto launch = [&](unsigned first, unsigned count) {
        kernel<<<dim3(count, n_across), WARPS * WARP, 0, call->stream>>>(*plan, *call, first);
    };
    return sono_in_pieces("cuda_direct", plan->n_blocks, block_cycles, call->stream, err, launch);
}

} // namespace
} // namespace sono_das

extern "C" const sono_das_variant sono_das_cuda_direct = {
    .name = "cuda_direct",
    .suits = "any job, and needs no tables",
    .unit = SONO_UNIT_CUDA,
    .declines = sono_das::declines,
    .bytes = sono_das::bytes,
    .create = sono_das::create,
    .run = sono_das::run,
    .destroy = sono_das::destroy,
};
