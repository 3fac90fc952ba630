/* KISS FFT serves the CPU because its licence, BSD, fits ours, which FFTW's does not. */
#include "kernels/fft/fft_cuda.h"

#include <limits.h>
#include <stdlib.h>

#include "base/os/library.h"

typedef struct {
    void *(*alloc)(int length, int is_inverse, void *memory, size_t *bytes);
    void (*transform)(void *plan, const float *in, float *out);
} kiss_library;

struct sono_fft {
    const sono_target *target;
    size_t length, n_rows;
    kiss_library kiss;
    void *plans[2]; /* KISS FFT's, for each direction */
    sono_cufft *cufft;
};

/* For any other prime factor KISS FFT would allocate in every call. */
static bool has_small_factors(size_t n)
{
    for (size_t factor = 2; factor <= 5; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

size_t sono_fft_length(size_t n)
{
    /* Both libraries are quickest on lengths that are mostly a power of two. */
    size_t unit = SONO_MAX(sono_fft_ref_length(n) / 16, 2);
    size_t length = sono_round_up(SONO_MAX(n, 1), unit);
    while (!has_small_factors(length))
        length += unit;
    return length;
}

static sono_status load_kiss(kiss_library *out, sono_error *err)
{
    const sono_symbol symbols[] = {
        {"kiss_fft_alloc", &out->alloc}, {"kiss_fft", &out->transform}, {0}};
    return sono_library_load("libkissfft-float.so.131", false, symbols,
                             "on a CPU this stage needs KISS FFT (Debian's libkissfft-float131)",
                             err);
}

sono_status sono_fft_check(const sono_target *target, sono_error *err)
{
    kiss_library ignored;
    (void)target;
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_cufft_check(err);
#endif
    return load_kiss(&ignored, err);
}

size_t sono_fft_bytes(size_t length, size_t n_rows, const sono_target *target)
{
    return (sono_target_is_gpu(target) ? n_rows : 2) * length * 2 * sizeof(float);
}

sono_status sono_fft_create(sono_fft **out, size_t length, size_t n_rows, const sono_target *target,
                            sono_error *err)
{
    sono_fft *fft = *out = calloc(1, sizeof *fft);
    if (!fft)
        return sono_fail_memory(err);
    *fft = (sono_fft){.target = target, .length = length, .n_rows = n_rows};
    if (length > INT_MAX / 8 || n_rows > INT_MAX)
        return sono_refuse(err, NULL, "%zu FFTs of %zu samples are too large", n_rows, length);
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_cufft_create(&fft->cufft, length, n_rows, err);
#endif
    SONO_TRY(load_kiss(&fft->kiss, err));
    for (int direction = 0; direction < 2; direction++) {
        /* The first call only says how much memory the plan takes. */
        size_t bytes = 0;
        fft->kiss.alloc((int)length, direction, NULL, &bytes);
        if (!(fft->plans[direction] = malloc(bytes)))
            return sono_fail_memory(err);
        fft->kiss.alloc((int)length, direction, fft->plans[direction], &bytes);
    }
    return SONO_OK;
}

void sono_fft_destroy(sono_fft **fft)
{
    if (!*fft)
        return;
#if SONO_HAVE_CUDA
    sono_cufft_destroy((*fft)->cufft);
#endif
    free((*fft)->plans[0]);
    free((*fft)->plans[1]);
    free(*fft);
    *fft = NULL;
}

void sono_fft_row(const sono_fft *fft, float *out, const float *in, sono_fft_direction direction)
{
    fft->kiss.transform(fft->plans[direction], in, out);
}

typedef struct {
    const sono_fft *fft;
    float *out;
    const float *in;
    sono_fft_direction direction;
} batch;

static void transform_row(void *context, size_t row, size_t worker)
{
    const batch *b = context;
    size_t start = 2 * row * b->fft->length;
    (void)worker;
    sono_fft_row(b->fft, b->out + start, b->in + start, b->direction);
}

sono_status sono_fft_run(const sono_fft *fft, float *out, const float *in,
                         sono_fft_direction direction, sono_stream stream, sono_error *err)
{
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (fft->cufft)
        return sono_cufft_run(fft->cufft, out, in, direction, stream, err);
#endif
    sono_threads_for(fft->target->threads, fft->n_rows, transform_row,
                     &(batch){fft, out, in, direction});
    return SONO_OK;
}
