/* Sums over the threads of a warp or a block, in a fixed order. Every thread gets the result. */
#ifndef SONO_KERNELS_TRACES_CUDA_BLOCK_SUM_CUH
#define SONO_KERNELS_TRACES_CUDA_BLOCK_SUM_CUH

__device__ inline double sono_warp_sum(double value)
{
    for (int step = 16; step; step /= 2)
        value += __shfl_xor_sync(~0u, value, step);
    return value;
}

template <unsigned THREADS> __device__ inline double sono_block_sum(double value)
{
    __shared__ double of_warp[THREADS / 32];
    value = sono_warp_sum(value);
    __syncthreads(); /* an earlier call has been read */
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    double sum = 0;
    for (double part : of_warp)
        sum += part;
    return sum;
}

#endif
