/* localize.h on the CPU: a row at a time for the floor, and then an image at a time. Nearly all
 * pixels are only compared with the threshold, which is bound by memory. */
#include "kernels/localize/localize_job.h"

static void find_median(void *context, size_t z, size_t worker)
{
    const sono_localize_job *job = context;
    uint16_t histogram[SONO_LEVEL_BINS] = {0};
    uint32_t n = sono_count_row_samples(job);
    (void)worker;
    for (uint32_t k = 0; k < n; k++)
        histogram[sono_row_sample_bin(job, (int)z, k)]++;
    uint32_t n_lit = n - histogram[0], n_below = 0, bin = 1;
    for (; n_lit && 2 * (n_below + histogram[bin]) < n_lit; bin++)
        n_below += histogram[bin];
    job->medians[z] =
        n_lit ? sono_level_in_bin(bin, (0.5f * (float)n_lit - (float)n_below) / histogram[bin]) : 0;
}

enum { RUN = 16 };

/* The compiler makes vector code of this. */
static bool any_exceeds(const sono_localize_job *job, size_t frame, size_t pixel, float least)
{
    const size_t first = frame * job->n_pixels + pixel;
    const float *in = job->images + (job->problem.dtype == SONO_C64 ? 2 * first : first);
    int n = 0;
    if (job->problem.dtype == SONO_C64)
        for (size_t i = 0; i < RUN; i++)
            n += in[2 * i] * in[2 * i] + in[2 * i + 1] * in[2 * i + 1] > least;
    else
        for (size_t i = 0; i < RUN; i++)
            n += in[i] * in[i] > least;
    return n;
}

/* Lists an image's peaks, or with `survey` only counts them there. Returns their number. */
static uint32_t find_peaks(sono_peak *peaks, uint32_t *survey, const sono_localize_job *job,
                           size_t frame)
{
    const uint32_t n_row = job->n_pixels / (uint32_t)job->n[2];
    const float threshold = survey ? sono_survey_threshold(job, 0) : *job->threshold;
    uint32_t n = 0;
    for (int z = 0; z < job->n[2]; z++) {
        const float least = sono_least_peak_power(job, frame, z, threshold);
        for (uint32_t first = z * n_row, end = first + n_row; first < end; first += RUN) {
            if (first + RUN <= end && !any_exceeds(job, frame, first, least))
                continue;
            for (uint32_t pixel = first; pixel < SONO_MIN(first + RUN, end); pixel++) {
                float power = sono_localize_power(job, frame, pixel);
                if (!(power > least) || !sono_is_peak(job, frame, pixel, power))
                    continue;
                if (survey)
                    survey[sono_survey_step(job, z, power)]++;
                else if (n < job->max_peaks)
                    peaks[n] = sono_fit_peak(job, frame, pixel, power);
                n++;
            }
        }
    }
    return n;
}

static void survey_image(void *context, size_t i, size_t worker)
{
    const sono_localize_job *job = context;
    uint32_t *survey = job->survey + i * SONO_SURVEY_STEPS;
    (void)worker;
    memset(survey, 0, SONO_SURVEY_STEPS * sizeof *survey);
    find_peaks(NULL, survey, job, sono_surveyed_frame(job, i));
}

static void search_image(void *context, size_t frame, size_t worker)
{
    const sono_localize_job *job = context;
    sono_peak *peaks = job->peaks + frame * job->max_peaks;
    const uint32_t n = job->n_bubbles[frame] = job->n_peaks[frame] =
        find_peaks(peaks, NULL, job, frame);
    (void)worker;
    for (uint32_t i = 0; i < n && n <= job->max_peaks; i++) {
        const sono_peak peak = peaks[i];
        int n_causes = 0;
        for (uint32_t j = 0; j < n; j++)
            n_causes += sono_is_side_lobe(&peak, &peaks[j]);
        peaks[i].margin = n_causes ? -1 : peak.margin;
        job->n_bubbles[frame] -= peaks[i].margin < 0;
    }
}

void sono_localize_cpu(const sono_localize_job *job, sono_threads *threads)
{
    sono_threads_for(threads, (size_t)job->n[2], find_median, (void *)job);
    for (int z = 0; z < job->n[2]; z++)
        job->floors[z] = sono_row_floor(job, z);
    for (size_t frame = 0; frame < job->problem.n_frames; frame++)
        sono_spread_strongest(job, frame);
    sono_threads_for(threads, job->n_surveyed, survey_image, (void *)job);
    *job->threshold = sono_choose_threshold(job);
    sono_threads_for(threads, job->problem.n_frames, search_image, (void *)job);
    job->counts[0] = job->counts[1] = 0;
    for (size_t frame = 0; frame < job->problem.n_frames; frame++) {
        const sono_peak *peaks = job->peaks + frame * job->max_peaks;
        if (sono_is_crowded(job, frame)) {
            job->counts[1] += job->n_bubbles[frame];
            continue;
        }
        for (uint32_t i = 0; i < job->n_peaks[frame]; i++)
            if (!(peaks[i].margin < 0))
                job->out[job->counts[0]++] = sono_bubble_of(job, frame, &peaks[i]);
    }
}
