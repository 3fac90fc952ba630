/* The GPU's copy of rows.
 * Layout:  [frame][row] in and out, moved in the widest words that their alignment allows.
 * Threads: grid.x strides over rows, and grid.y over the words of one.
 * Bound:   DRAM. */
#include "kernels/pixels/rows.h"

namespace
{

constexpr int THREADS = 128, WORDS_A_THREAD = 8;

template <class WORD> __global__ void __launch_bounds__(THREADS) copy_rows(sono_row_copy c)
{
    const size_t n_words = c.row_bytes / sizeof(WORD);
    for (size_t row = blockIdx.x; row < c.n_frames * c.n_rows; row += gridDim.x) {
        const WORD *__restrict__ from = (const WORD *)c.in + sono_row_source(&c, row) * n_words;
        WORD *__restrict__ to = (WORD *)c.out + row * n_words;
        for (size_t i = blockIdx.y * THREADS + threadIdx.x; i < n_words; i += gridDim.y * THREADS)
            to[i] = from[i];
    }
}

template <class WORD> void launch(const sono_row_copy &c, sono_stream stream)
{
    size_t n_spans = sono_ceil_div(c.row_bytes / sizeof(WORD), THREADS * WORDS_A_THREAD);
    dim3 grid(SONO_MIN(c.n_frames * c.n_rows, (size_t)INT32_MAX),
              SONO_MIN(n_spans, (size_t)UINT16_MAX));
    copy_rows<WORD><<<grid, THREADS, 0, stream>>>(c);
}

} // namespace

sono_status sono_copy_rows_cuda(const sono_row_copy *copy, sono_stream stream, sono_error *err)
{
    uintptr_t bits = (uintptr_t)copy->out | (uintptr_t)copy->in | copy->row_bytes;
    auto widest = bits % 16 == 0  ? launch<uint4>
                  : bits % 4 == 0 ? launch<uint32_t>
                                  : launch<uint16_t>;
    widest(*copy, stream);
    return sono_gpu_check(cudaGetLastError(), "row copy kernel", err);
}
