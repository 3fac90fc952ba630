/* The Hopper instructions of the kernels for batches. Shared memory is given by its address. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_HOPPER_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_HOPPER_CUH

#include <cuda.h>
#include <stdint.h>

namespace hopper
{

/* True in one lane of the warp, all of which call. */
__device__ inline bool elected()
{
    unsigned chosen;
    asm volatile(
        "{ .reg .pred chosen; elect.sync _|chosen, 0xFFFFFFFF; selp.b32 %0, 1, 0, chosen; }"
        : "=r"(chosen));
    return chosen;
}

/* Stores or adds, or does neither, with no branch. */
__device__ inline void put(float2 *global, float2 value, bool store, bool add)
{
    asm volatile(
        "{ .reg .pred store, add;\n"
        "setp.ne.b32 store, %3, 0; @store st.global.v2.f32 [%0], {%1, %2};\n"
        "setp.ne.b32 add, %4, 0; @add red.global.add.v2.f32 [%0], {%1, %2}; }" ::"l"(global),
        "f"(value.x), "f"(value.y), "r"((int)store), "r"((int)add));
}

__device__ inline void barrier_init(unsigned barrier, unsigned n_arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(n_arrivals)
                 : "memory");
}

/* Lets the copy engine see the barriers that this thread has set up. */
__device__ inline void publish_barriers()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void barrier_arrive(unsigned barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives, and holds the phase open until copies have brought this many bytes. */
__device__ inline void barrier_expect(unsigned barrier, unsigned bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* Returns once the phase with this parity is over. */
__device__ inline void barrier_wait(unsigned barrier, unsigned parity)
{
    asm volatile("{ .reg .pred over;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                 "@!over bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

__device__ inline void copy_bytes(unsigned to, const void *from, unsigned bytes, unsigned barrier)
{
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier)
        : "memory");
}

/* Whatever part of the box lies outside the tensor arrives as zeros. */
__device__ inline void copy_box(unsigned to, const CUtensorMap *tensor, int x, int y, int z,
                                unsigned barrier)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(tensor), "r"(x), "r"(y), "r"(z), "r"(barrier)
                 : "memory");
}

template <int N_REGISTERS> __device__ void lower_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(N_REGISTERS));
}

template <int N_REGISTERS> __device__ void raise_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(N_REGISTERS));
}

/* Keeps the compiler from moving a register's uses across this point. */
__device__ inline void pin(float &value) { asm volatile("" : "+f"(value)); }
__device__ inline void pin(unsigned &value) { asm volatile("" : "+r"(value)); }

__device__ inline void products_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void products_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int N_PENDING> __device__ void products_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(N_PENDING) : "memory");
}

/* sums (64 x N) += a (64 x 16, in registers) times b (16 x N, in shared memory with N fastest). */
template <int N>
__device__ void add_product(float (&sums)[N / 2], const unsigned (&a)[4], uint64_t b);

/* The same with a sparse a of 64 x 32. Each four bits of `places` say which two of four columns its
 * values stand in. */
template <int N>
__device__ void add_sparse_product(float (&sums)[N / 2], const unsigned (&a)[4], unsigned places,
                                   uint64_t b);

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_FOR_32 SUMS_8(0), SUMS_8(8)
#define SUMS_FOR_48 SUMS_FOR_32, SUMS_8(16)
#define SUMS_FOR_64 SUMS_FOR_48, SUMS_8(24)
#define SUMS_FOR_96 SUMS_FOR_64, SUMS_8(32), SUMS_8(40)
#define SUMS_FOR_128 SUMS_FOR_96, SUMS_8(48), SUMS_8(56)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_48 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_64 NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96                                                                                   \
    NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128                                                                                  \
    NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define DEFINE_PRODUCT(N, INPUT_NAMES)                                                             \
    template <>                                                                                    \
    __device__ inline void add_product<N>(float(&sums)[N / 2], const unsigned(&a)[4], uint64_t b)  \
    {                                                                                              \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" NAMES_##N          \
                     "}, " INPUT_NAMES ", 1, 1, 1, 1;"                                             \
                     : SUMS_FOR_##N                                                                \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                        \
    }

#define DEFINE_SPARSE_PRODUCT(N, INPUT_NAMES)                                                      \
    template <>                                                                                    \
    __device__ inline void add_sparse_product<N>(float(&sums)[N / 2], const unsigned(&a)[4],       \
                                                 unsigned places, uint64_t b)                      \
    {                                                                                              \
        asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #N "k32.f32.f16.f16 {" NAMES_##N       \
                     "}, " INPUT_NAMES ", 0, 1, 1, 1, 1;"                                          \
                     : SUMS_FOR_##N                                                                \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(places));           \
    }

DEFINE_SPARSE_PRODUCT(32, "{%16, %17, %18, %19}, %20, %21")
DEFINE_SPARSE_PRODUCT(48, "{%24, %25, %26, %27}, %28, %29")
DEFINE_SPARSE_PRODUCT(64, "{%32, %33, %34, %35}, %36, %37")
DEFINE_SPARSE_PRODUCT(96, "{%48, %49, %50, %51}, %52, %53")
DEFINE_PRODUCT(32, "{%16, %17, %18, %19}, %20")
DEFINE_PRODUCT(48, "{%24, %25, %26, %27}, %28")
DEFINE_PRODUCT(64, "{%32, %33, %34, %35}, %36")
DEFINE_PRODUCT(96, "{%48, %49, %50, %51}, %52")
DEFINE_PRODUCT(128, "{%64, %65, %66, %67}, %68")

} // namespace hopper

#endif
