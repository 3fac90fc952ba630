/* Copies from global to shared memory that run beside the arithmetic, a stage at a time. Every
 * thread of a block makes a copier, passes a barrier, and then calls start and finish in turn. When
 * finish returns, the stage is whole and no thread still reads the one before it. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_COPIES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_COPIES_CUH

#include <cuda_pipeline_primitives.h>

#include "kernels/das/cuda/das_scene.cuh"

namespace sono_das
{

/* Addresses and sizes are multiples of 16. */
struct alignas(16) copy {
    const char *from;
    unsigned to; /* bytes into the stage */
    unsigned n_bytes;
};

/* A warp's lanes make each copy together. */
template <int THREADS> struct thread_copier {
    __device__ thread_copier() {}

    __device__ void start(unsigned stage, const copy *first, const copy *end) const
    {
#pragma unroll 1
        for (first += threadIdx.x / WARP; first < end; first += THREADS / WARP) {
            const copy c = *first;
#pragma unroll 1
            for (unsigned at = threadIdx.x % WARP * 16; at < c.n_bytes; at += WARP * 16)
                __pipeline_memcpy_async(shared_at<char>(stage + c.to + at), c.from + at, 16);
        }
        __pipeline_commit();
    }

    __device__ void finish()
    {
        __pipeline_wait_prior(0);
        __syncthreads();
    }
};

#if __CUDA_ARCH__ >= 900
/* One lane of each warp hands copies to the copy engine, which is quicker for long ones. */
template <int THREADS> struct bulk_copier {
    unsigned barrier, parity = 0;

    static __device__ bool is_elected()
    {
        unsigned elected;
        asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                     : "=r"(elected));
        return elected;
    }

    __device__ bulk_copier()
    {
        __shared__ uint64_t arrivals;
        barrier = uniform(shared_address(&arrivals));
        if (threadIdx.x == 0)
            asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;"
                         :
                         : "r"(barrier), "n"(THREADS / WARP)
                         : "memory");
    }

    __device__ void start(unsigned stage, const copy *first, const copy *end) const
    {
        first += uniform(threadIdx.x / WARP);
        if (is_elected()) {
            unsigned n_bytes = 0;
#pragma unroll 1
            for (; first < end; first += THREADS / WARP) {
                const copy c = *first;
                n_bytes += c.n_bytes;
                if (c.n_bytes)
                    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                                 " [%0], [%1], %2, [%3];"
                                 :
                                 : "r"(stage + c.to), "l"(c.from), "r"(c.n_bytes), "r"(barrier)
                                 : "memory");
            }
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                         :
                         : "r"(barrier), "r"(n_bytes)
                         : "memory");
        }
        __syncwarp();
    }

    __device__ void finish()
    {
        for (unsigned done = 0; !done;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(barrier), "r"(parity)
                         : "memory");
        parity ^= 1;
        __syncthreads();
    }
};
#else
template <int THREADS> struct bulk_copier : thread_copier<THREADS> {
};
#endif

} // namespace sono_das

#endif
