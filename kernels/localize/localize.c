/* Lays out the work of localize.h, and hands it to the target. */
#include "kernels/localize/localize_job.h"
#include "kernels/pixels/pixels.h"

/* Room for the side lobes that come with the bubbles. */
static size_t count_max_peaks(const sono_localization *p) { return 3 * p->max_bubbles + 256; }

size_t sono_localize_scratch_bytes(const sono_localization *p)
{
    return (2 * p->grid.z.count + 1) * sizeof(float) +
           sizeof(uint32_t[SONO_SURVEY_FRAMES][SONO_SURVEY_STEPS]) +
           p->n_frames * (p->grid.z.count * sizeof(float) + 2 * sizeof(uint32_t) +
                          count_max_peaks(p) * sizeof(sono_peak));
}

/* A window reaches about half a wavelength each way. The floor passes under vessels of up to six.
 */
sono_localize_job sono_localize_job_of(const sono_localization *p)
{
    const float floor_wavelengths = 6, most_radius = 8;
    sono_localize_job job = {
        .problem = *p,
        .n = {(int)p->grid.x.count, (int)p->grid.y.count, (int)p->grid.z.count},
        .n_floor_rows = (int)fminf(floor_wavelengths * p->wavelength_px[2], SONO_MOST_FLOOR_ROWS),
        .n_pixels = (uint32_t)sono_grid_size(&p->grid),
        .max_peaks = (uint32_t)count_max_peaks(p),
        .n_surveyed =
            p->lowers_threshold ? (uint32_t)SONO_MIN(p->n_frames, SONO_SURVEY_FRAMES) : 0};
    for (int a = 0; a < 3; a++) {
        job.radius[a] = (int)fminf(fmaxf(0.5f * p->wavelength_px[a] + 0.25f, 1), most_radius);
        job.wide_radius[a] = (a == 2 ? 2 : 3) * job.radius[a];
    }
    return job;
}

sono_status sono_localize(sono_bubble *out, uint64_t counts[2], const float *images,
                          uint64_t first_sequence, const sono_localization *problem, void *scratch,
                          const sono_target *target, sono_stream stream, sono_error *err)
{
    sono_localize_job job = sono_localize_job_of(problem);
    job.images = images;
    job.first_sequence = first_sequence;
    job.out = out;
    job.counts = counts;
    job.survey = scratch;
    job.threshold = (float *)(job.survey + (size_t)SONO_SURVEY_FRAMES * SONO_SURVEY_STEPS);
    job.medians = job.threshold + 1;
    job.floors = job.medians + job.n[2];
    job.strongest = job.floors + job.n[2];
    job.n_peaks = (uint32_t *)(job.strongest + problem->n_frames * job.n[2]);
    job.n_bubbles = job.n_peaks + problem->n_frames;
    job.peaks = (sono_peak *)(job.n_bubbles + problem->n_frames);
    SONO_TRY(sono_peaks(job.strongest, images, problem->dtype, problem->n_frames * job.n[2],
                        job.n_pixels / job.n[2], target, stream, err));
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_localize_cuda(&job, stream, err);
#endif
    sono_localize_cpu(&job, target->threads);
    return SONO_OK;
}
