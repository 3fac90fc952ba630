#include "kernels/pixels/rows.h"

#include <string.h>

/* Of the output: what is worth handing to a thread. */
enum { ITEM_BYTES = 1 << 18 };

static size_t count_bytes(const sono_row_copy *c) { return c->n_frames * c->n_rows * c->row_bytes; }

static void copy_item(void *context, size_t item, size_t worker)
{
    const sono_row_copy *c = context;
    size_t at = item * ITEM_BYTES, end = SONO_MIN(at + ITEM_BYTES, count_bytes(c));
    (void)worker;
    while (at < end) {
        size_t within = at % c->row_bytes, n = SONO_MIN(c->row_bytes - within, end - at);
        size_t from = sono_row_source(c, at / c->row_bytes) * c->row_bytes + within;
        memcpy((char *)c->out + at, (const char *)c->in + from, n);
        at += n;
    }
}

sono_status sono_copy_rows(const sono_row_copy *copy, const sono_target *target, sono_stream stream,
                           sono_error *err)
{
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_copy_rows_cuda(copy, stream, err);
#endif
    sono_threads_for(target->threads, sono_ceil_div(count_bytes(copy), ITEM_BYTES), copy_item,
                     (void *)copy);
    return SONO_OK;
}
