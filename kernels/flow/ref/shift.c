/* Registration in float64, pixel by pixel, with Fourier transforms from their definition. */
#include "kernels/flow/ref/images.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/fft/fft.h"
#include "kernels/flow/shift_fit.h"

typedef struct {
    const sono_shift *problem;
    const sono_ensemble_view *x, *reference;
    size_t reference_frame, size, fft_size;
    int lengths[3];
    double radians[3]; /* of the carrier, from one pixel to the next */
    sono_phasor *out, *baseband, *spectrum;
    sono_phasor *scratch; /* two spectra for each thread */
    double (*slopes)[3];
} job;

static sono_phasor finite_value(const sono_ensemble_view *x, size_t frame, size_t pixel)
{
    return sono_finite_or_zero(sono_view_value(x, frame, pixel));
}

static sono_phasor carrier_at(const job *j, size_t pixel)
{
    double radians = 0;
    for (int axis = 0; axis < 3; axis++)
        radians += j->radians[axis] * sono_index_along(j->problem->counts, axis, pixel);
    return sono_phasor_at(radians);
}

static sono_phasor neighbour(const sono_phasor *image, const int counts[3], size_t pixel, int axis,
                             int step)
{
    int index = sono_index_along(counts, axis, pixel);
    return image[pixel + (sono_nearest_index(index + step, counts[axis]) - index) *
                             sono_pitch_along(counts, axis)];
}

static void transform(sono_phasor *values, sono_phasor *spare, const job *j, double sign)
{
    for (int axis = 0; axis < 3; axis++) {
        ptrdiff_t pitch = sono_pitch_along(j->lengths, axis);
        memcpy(spare, values, j->fft_size * sizeof *spare);
        for (size_t i = 0; i < j->fft_size; i++) {
            int k = sono_index_along(j->lengths, axis, i);
            sono_phasor step = sono_phasor_at(sign * 2 * SONO_PI * k / j->lengths[axis]),
                        sum = {0, 0};
            for (int t = j->lengths[axis] - 1; t >= 0; t--)
                sum = sono_phasor_plus(spare[i + (t - k) * pitch], 1, sono_phasor_times(sum, step));
            values[i] = sum;
        }
    }
}

static void find_spectrum(sono_phasor *out, sono_phasor *spare, const job *j,
                          const sono_ensemble_view *x, size_t frame)
{
    const int *counts = j->problem->counts;
    double mean = 0;
    memset(out, 0, j->fft_size * sizeof *out);
    for (size_t pixel = 0; pixel < j->size; pixel++)
        mean += sono_shift_level(j->problem, finite_value(x, frame, pixel)) / (double)j->size;
    for (size_t pixel = 0; pixel < j->size; pixel++) {
        double value = sono_shift_level(j->problem, finite_value(x, frame, pixel)) - mean;
        size_t at = 0;
        for (int axis = 0; axis < 3; axis++) {
            int index = sono_index_along(counts, axis, pixel);
            value *= sono_shift_taper(index, counts[axis]);
            at += index * sono_pitch_along(j->lengths, axis);
        }
        out[at].re = value;
    }
    transform(out, spare, j, -1);
}

static void describe_reference(job *j)
{
    const int *counts = j->problem->counts;
    for (int axis = 0; axis < 3 && j->problem->is_complex; axis++) {
        sono_phasor sum = {0, 0};
        for (size_t pixel = 0; pixel < j->size; pixel++)
            if (sono_index_along(counts, axis, pixel))
                sum = sono_phasor_plus(
                    sum, 1,
                    sono_phasor_cross(finite_value(j->reference, j->reference_frame, pixel),
                                      finite_value(j->reference, j->reference_frame,
                                                   pixel - sono_pitch_along(counts, axis))));
        j->radians[axis] = sono_phasor_angle(sum);
    }
    for (size_t pixel = 0; pixel < j->size; pixel++)
        j->baseband[pixel] = sono_phasor_cross(
            finite_value(j->reference, j->reference_frame, pixel), carrier_at(j, pixel));
    for (size_t pixel = 0; pixel < j->size; pixel++)
        for (int axis = 0; axis < 3; axis++) {
            sono_phasor slope = {0, 0};
            for (int t = 1; t < SONO_SHIFT_TAPS / 2; t++)
                slope = sono_phasor_plus(
                    slope, sono_slope_weight(t),
                    sono_phasor_plus(neighbour(j->baseband, counts, pixel, axis, t), -1,
                                     neighbour(j->baseband, counts, pixel, axis, -t)));
            j->slopes[pixel][axis] = sono_level_slope(j->problem, j->baseband[pixel], slope);
        }
    find_spectrum(j->spectrum, j->scratch, j, j->reference, j->reference_frame);
}

static void guess_shift(double shift[3], sono_phasor *values, sono_phasor *spare, const job *j,
                        size_t frame)
{
    find_spectrum(values, spare, j, j->x, frame);
    for (size_t i = 0; i < j->fft_size; i++)
        values[i] = sono_shift_whiten(values[i], j->spectrum[i]);
    transform(values, spare, j, 1);
    size_t peak = 0;
    for (size_t i = 1; i < j->fft_size; i++)
        peak = values[i].re > values[peak].re ? i : peak;
    for (int axis = 0; axis < 3; axis++) {
        int index = sono_index_along(j->lengths, axis, peak), length = j->lengths[axis];
        ptrdiff_t pitch = sono_pitch_along(j->lengths, axis);
        const sono_phasor *line = values + peak - index * pitch;
        shift[axis] =
            sono_shift_at_peak(index, length, line[(index + length - 1) % length * pitch].re,
                               values[peak].re, line[(index + 1) % length * pitch].re);
    }
}

static void interpolate(sono_phasor *image, sono_phasor *spare, const job *j, const double shift[3])
{
    for (int axis = 0; axis < 3; axis++) {
        sono_taps taps = sono_taps_at(shift[axis]);
        memcpy(spare, image, j->size * sizeof *spare);
        for (size_t pixel = 0; pixel < j->size && j->problem->counts[axis] > 1; pixel++) {
            image[pixel] = sono_phasor_of(0, 0);
            for (int t = 0; t < SONO_SHIFT_TAPS; t++)
                image[pixel] = sono_phasor_plus(
                    image[pixel], taps.weights[t],
                    neighbour(spare, j->problem->counts, pixel, axis, taps.offset + t));
        }
    }
}

static void sum_fit(double *sums, const sono_phasor *image, const job *j, const double shift[3])
{
    const int *counts = j->problem->counts;
    memset(sums, 0, SONO_FIT_SUMS * sizeof *sums);
    for (size_t pixel = 0; pixel < j->size; pixel++) {
        double weight = 1;
        for (int axis = 0; axis < 3; axis++)
            weight *=
                sono_fit_weight(sono_index_along(counts, axis, pixel), counts[axis], shift[axis]);
        const double *slopes = j->slopes[pixel];
        const double terms[SONO_FIT_TERMS] = {slopes[0], slopes[1], slopes[2],
                                              sono_shift_level(j->problem, j->baseband[pixel]), 1};
        for (int a = 0; a < SONO_FIT_TERMS; a++) {
            for (int b = 0; b <= a; b++)
                sums[sono_fit_sum(a, b)] += weight * terms[a] * terms[b];
            sums[sono_fit_sum(a, a + 1)] +=
                weight * terms[a] * sono_shift_level(j->problem, image[pixel]);
        }
        sono_phasor product = sono_phasor_cross(image[pixel], j->baseband[pixel]);
        sums[SONO_FIT_PHASE] += weight * product.re;
        sums[SONO_FIT_PHASE + 1] += weight * product.im;
    }
}

static sono_phasor output_at(const job *j, size_t frame, size_t pixel, sono_phasor value,
                             const double shift[3])
{
    const int *counts = j->problem->counts;
    size_t nearest = 0;
    for (int axis = 0; axis < 3; axis++) {
        int moved =
            sono_moved_index(sono_index_along(counts, axis, pixel), counts[axis], shift[axis]);
        if (moved < 0)
            return sono_view_value(j->reference, j->reference_frame, pixel);
        nearest += moved * sono_pitch_along(counts, axis);
    }
    return isfinite(sono_phasor_power(sono_view_value(j->x, frame, nearest)))
               ? value
               : sono_phasor_of(NAN, NAN);
}

static void move_back(void *context, size_t frame, size_t worker)
{
    const job *j = context;
    sono_phasor *moved = j->out + frame * j->size,
                *baseband = j->scratch + 2 * worker * j->fft_size, *spare = baseband + j->fft_size;
    double shift[3], sums[SONO_FIT_SUMS];
    guess_shift(shift, baseband, spare, j, frame);
    for (size_t pixel = 0; pixel < j->size; pixel++)
        baseband[pixel] = sono_phasor_cross(finite_value(j->x, frame, pixel), carrier_at(j, pixel));
    for (int fit = 0; fit < SONO_SHIFT_FITS; fit++) {
        if (fit)
            sono_refine_shift(shift, sums);
        interpolate(memcpy(moved, baseband, j->size * sizeof *moved), spare, j, shift);
        sum_fit(sums, moved, j, shift);
    }
    sono_phasor phase =
        sono_phasor_unit(sono_phasor_of(sums[SONO_FIT_PHASE], sums[SONO_FIT_PHASE + 1]));
    for (size_t pixel = 0; pixel < j->size; pixel++) {
        if (j->problem->is_complex)
            moved[pixel] =
                sono_phasor_times(moved[pixel], sono_phasor_cross(carrier_at(j, pixel), phase));
        moved[pixel] = output_at(j, frame, pixel, moved[pixel], shift);
        moved[pixel].re = sono_real_within(moved[pixel].re, j->problem->least, j->problem->most);
    }
}

sono_status sono_shift_ref(double **out, const sono_shift *s, const sono_ensemble_view *x,
                           const sono_ensemble_view *reference, size_t reference_frame,
                           sono_threads *threads, sono_error *err)
{
    job j = {s, x, reference, reference_frame, .size = sono_shift_size(s->counts)};
    for (int axis = 0; axis < 3; axis++)
        j.lengths[axis] = s->counts[axis] > 1 ? (int)sono_fft_length(s->counts[axis]) : 1;
    j.fft_size = sono_shift_size(j.lengths);
    j.out = calloc(x->n_frames * j.size, sizeof *j.out);
    j.spectrum = calloc((2 + 2 * sono_threads_count(threads)) * j.fft_size, sizeof *j.spectrum);
    j.slopes = calloc(j.size, sizeof *j.slopes);
    *out = (double *)j.out;
    bool is_allocated = j.out && j.spectrum && j.slopes;
    if (is_allocated) {
        j.baseband = j.spectrum + j.fft_size;
        j.scratch = j.baseband + j.fft_size;
        describe_reference(&j);
        sono_threads_for(threads, x->n_frames, move_back, &j);
    }
    free(j.spectrum);
    free(j.slopes);
    return is_allocated ? SONO_OK : sono_fail_memory(err);
}
