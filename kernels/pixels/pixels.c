/* Hands each value-by-value kernel to the target's unit. */
#include "kernels/pixels/pixel_job.h"

static sono_status run(sono_pixel_job job, const sono_target *target, sono_stream stream,
                       sono_error *err)
{
    (void)stream, (void)err; /* only a GPU has them */
    if (job.n_frames == 0)
        return SONO_OK;
    switch (target->unit) {
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return sono_pixels_cuda(&job, stream, err);
#endif
#if SONO_X86
    case SONO_UNIT_AVX512: sono_pixels_avx512(&job, target->threads); break;
    case SONO_UNIT_AVX2: sono_pixels_avx2(&job, target->threads); break;
#endif
    default: sono_pixels_portable(&job, target->threads); break;
    }
    return SONO_OK;
}

static sono_pixel_job job_of(sono_pixel_operation operation, float *out, const void *in,
                             sono_dtype dtype, size_t n_frames, size_t n)
{
    return (sono_pixel_job){.operation = operation,
                            .out = out,
                            .in = in,
                            .dtype = dtype,
                            .n_frames = n_frames,
                            .n_transmits = 1,
                            .n = n};
}

sono_status sono_to_complex(float *out, const void *in, sono_dtype dtype, size_t n,
                            const sono_target *target, sono_stream stream, sono_error *err)
{
    return run(job_of(SONO_PIXELS_TO_COMPLEX, out, in, dtype, 1, n), target, stream, err);
}

sono_status sono_mix(float *out, const void *in, sono_dtype dtype, const float *phasors,
                     size_t n_traces, size_t n, const sono_target *target, sono_stream stream,
                     sono_error *err)
{
    sono_pixel_job job = job_of(SONO_PIXELS_MIX, out, in, dtype, n_traces, n);
    job.phasors = phasors;
    return run(job, target, stream, err);
}

sono_status sono_real_part(float *out, const float *in, size_t n, const sono_target *target,
                           sono_stream stream, sono_error *err)
{
    return run(job_of(SONO_PIXELS_REAL_PART, out, in, SONO_C64, 1, n), target, stream, err);
}

sono_status sono_pick(float *out, sono_dtype dtype, const float *in, const uint32_t *places,
                      size_t n_images, size_t n, size_t n_in, const sono_target *target,
                      sono_stream stream, sono_error *err)
{
    sono_pixel_job job = job_of(SONO_PIXELS_PICK, out, in, dtype, n_images,
                                sono_dtype_is_complex(dtype) ? 2 * n : n);
    job.places = places;
    job.n_in = n_in;
    return run(job, target, stream, err);
}

sono_status sono_magnitude(float *out, const float *in, sono_dtype dtype, size_t n,
                           const sono_target *target, sono_stream stream, sono_error *err)
{
    return sono_sum_transmits(out, in, dtype, true, 1, 1, n, target, stream, err);
}

sono_status sono_sum_transmits(float *out, const float *in, sono_dtype dtype, bool incoherent,
                               size_t n_frames, size_t n_transmits, size_t n_pixels,
                               const sono_target *target, sono_stream stream, sono_error *err)
{
    size_t n_floats = sono_dtype_is_complex(dtype) ? 2 * n_pixels : n_pixels;
    sono_pixel_job job =
        incoherent ? job_of(SONO_PIXELS_SUM_MAGNITUDES, out, in, dtype, n_frames, n_pixels)
                   : job_of(SONO_PIXELS_SUM, out, in, SONO_F32, n_frames, n_floats);
    job.n_transmits = n_transmits;
    return run(job, target, stream, err);
}

sono_status sono_peaks(float *peaks, const float *in, sono_dtype dtype, size_t n_frames, size_t n,
                       const sono_target *target, sono_stream stream, sono_error *err)
{
    return run(job_of(SONO_PIXELS_PEAKS, peaks, in, dtype, n_frames, n), target, stream, err);
}

sono_status sono_repeat(float *out, const float *value, size_t n, const sono_target *target,
                        sono_stream stream, sono_error *err)
{
    return run(job_of(SONO_PIXELS_REPEAT, out, value, SONO_F32, 1, n), target, stream, err);
}

sono_status sono_decibels(float *out, const float *in, sono_dtype dtype, bool is_power,
                          const float *levels, float range_db, size_t n_frames, size_t n,
                          const sono_target *target, sono_stream stream, sono_error *err)
{
    sono_pixel_job job = job_of(SONO_PIXELS_DECIBELS, out, in, dtype, n_frames, n);
    job.levels = levels;
    job.db_share = is_power ? 0.5f : 1;
    job.range_db = range_db / job.db_share;
    return run(job, target, stream, err);
}
