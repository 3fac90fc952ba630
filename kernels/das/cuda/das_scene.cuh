/* A delay-and-sum problem with its arrays on the device, and the arithmetic that the single-frame
 * kernels share. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_SCENE_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_SCENE_CUH

#include "kernels/das/das.h"

namespace sono_das
{

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;

/* The staged kernels take transmits a bundle at a time, and copy or skip them by quarters. */
constexpr int BUNDLE = 16, N_QUARTERS = 4, QUARTER = BUNDLE / N_QUARTERS;

/* Makes a device array of n items; with `from`, a copy of those on the host. */
template <class T> sono_status make_array(T **out, size_t n, const void *from, sono_error *err)
{
    SONO_TRY(sono_gpu_create_pooled((void **)out, n * sizeof(T), err));
    if (from) {
        SONO_TRY(sono_gpu_copy((void *)*out, from, n * sizeof(T), cudaStreamPerThread, err));
    } else {
        SONO_TRY(sono_gpu_clear((void *)*out, n * sizeof(T), cudaStreamPerThread, err));
    }
    return sono_stream_finish(cudaStreamPerThread, err);
}

inline void free_array(const void *array) { sono_memory_destroy((void *)array, SONO_DEVICE); }

/* What make_array may take for an array beyond its items. */
constexpr size_t ARRAY_SLACK_BYTES = 256;

/* The same problem, with every pointer to the device. */
inline sono_status scene_create(sono_das_problem *scene, const sono_das_problem *p, sono_error *err)
{
    *scene = *p;
    scene->transmit_legs = scene->receive_legs = nullptr;
    scene->phase_rad = nullptr;
    scene->trace_of = nullptr;
    scene->demodulation = nullptr;
    SONO_TRY(make_array(&scene->transmit_legs, p->n_transmits, p->transmit_legs, err));
    SONO_TRY(make_array(&scene->receive_legs, p->n_receivers, p->receive_legs, err));
    SONO_TRY(make_array(&scene->phase_rad, p->n_transmits, p->phase_rad, err));
    return make_array(&scene->trace_of, p->n_transmits * p->n_receivers, p->trace_of, err);
}

inline void scene_destroy(const sono_das_problem *scene)
{
    free_array(scene->transmit_legs);
    free_array(scene->receive_legs);
    free_array(scene->phase_rad);
    free_array(scene->trace_of);
}

inline size_t scene_bytes(const sono_das_problem *p)
{
    return (p->n_transmits + p->n_receivers) * sizeof(sono_leg) + p->n_transmits * sizeof(double) +
           p->n_transmits * p->n_receivers * sizeof(int32_t) + 4 * ARRAY_SLACK_BYTES;
}

inline size_t input_frame_bytes(const sono_das_problem *p)
{
    const sono_demodulation *d = p->demodulation;
    return p->n_traces *
           (d ? d->n_samples * sono_dtype_bytes(d->dtype) : p->n_samples * sizeof(float2));
}

/* The empty slots before the first transmit. Later bundles of a fold have more receivers, so it is
 * the first that is left short. */
__host__ __device__ inline unsigned lead_slots(const sono_das_problem &p)
{
    return p.reciprocal ? unsigned(sono_round_up(p.n_transmits, BUNDLE) - p.n_transmits) : 0;
}

/* Slots are counted on through the bundles. An empty one gives n_transmits or more. */
__host__ __device__ inline size_t transmit_in(const sono_das_problem &p, size_t slot)
{
    return slot - lead_slots(p);
}

/* The traces that stand for pair (t, r); -1 is none, and a lone trace comes first. Folded, a pair
 * belongs to its later transmit, so a group needs no trace that arrives after it. */
__host__ __device__ inline int2 traces_of_pair(const sono_das_problem &p, size_t t, size_t r)
{
    if (t >= p.n_transmits || (p.reciprocal && r > t))
        return {-1, -1};
    const int one = p.trace_of[t * p.n_receivers + r];
    const int twin = p.reciprocal && r < t ? p.trace_of[r * p.n_receivers + t] : -1;
    return {SONO_MAX(one, twin), SONO_MIN(one, twin)};
}

/* Two such counts of samples still add safely. */
constexpr int BEYOND_ANY_RECORD = 1000000000;

__device__ inline int whole_samples(double delay_samples)
{
    return (int)fmin(fmax(floor(delay_samples), -1.0 * BEYOND_ANY_RECORD), 1.0 * BEYOND_ANY_RECORD);
}

/* The same value, which the compiler must now keep in a register and not work out at each use. */
__device__ inline unsigned kept(unsigned value) { return __shfl_xor_sync(ALL_LANES, value, 0); }

/* Likewise for a value that a warp's lanes share, so that branches on it are known not to diverge.
 */
__device__ inline unsigned uniform(unsigned value) { return __shfl_sync(ALL_LANES, value, 0); }

/* Addresses in shared memory, as numbers. */
__device__ inline unsigned shared_address(const void *at)
{
    return (unsigned)__cvta_generic_to_shared(at);
}

template <class T> __device__ T *shared_at(unsigned address)
{
    return (T *)__cvta_shared_to_generic(address);
}

/* The same angle, from -pi to pi. */
__device__ inline float wrapped(double radians)
{
    return float(radians - 2 * SONO_PI * rint(radians * (0.5 / SONO_PI)));
}

__device__ inline float2 phasor(float radians, float magnitude)
{
    float2 w;
    __sincosf(radians, &w.y, &w.x);
    return {magnitude * w.x, magnitude * w.y};
}

/* sum + a * b, all complex. */
__device__ inline float2 add_product(float2 sum, float2 a, float2 b)
{
    return {fmaf(a.x, b.x, fmaf(-a.y, b.y, sum.x)), fmaf(a.x, b.y, fmaf(a.y, b.x, sum.y))};
}

/* sum + a * k, with k real. */
__device__ inline float2 add_scaled(float2 sum, float2 a, float k)
{
    return {fmaf(a.x, k, sum.x), fmaf(a.y, k, sum.y)};
}

/* sum + |a|^2 */
__device__ inline float add_power(float sum, float2 a)
{
    return fmaf(a.y, a.y, fmaf(a.x, a.x, sum));
}

/* Of a normal number, in two instructions. */
__device__ inline float inverse_fourth_root(float value)
{
    asm("sqrt.approx.ftz.f32 %0, %0; rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* a / sqrt(|a|), or zero. */
__device__ inline float2 root_of(float2 a)
{
    const float shrink = inverse_fourth_root(add_power(0x1p-126f, a));
    return {a.x * shrink, a.y * shrink};
}

__device__ inline void add_atomically(float2 *to, float2 value)
{
#if __CUDA_ARCH__ >= 900
    atomicAdd(to, value);
#else
    atomicAdd(&to->x, value.x);
    atomicAdd(&to->y, value.y);
#endif
}

} // namespace sono_das

#endif
