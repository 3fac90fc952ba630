/* The steps of a registration. Reference: kernels/flow/ref/shift.c. Unless a step says otherwise, a
 * line is a row along x of [frame][z][y][x]. Sums over an image are made for each column of a few
 * groups of rows, and then totalled in a fixed order. */
#ifndef SONO_KERNELS_FLOW_SHIFT_STEPS_H
#define SONO_KERNELS_FLOW_SHIFT_STEPS_H

#include "kernels/flow/shift_fit.h"
#include "kernels/flow/steps.h"

/* What is known so far of one frame's motion. */
typedef struct {
    float shift[3];
    sono_taps taps[3];
    double sums[SONO_FIT_SUMS];
} sono_shift_state;

typedef struct {
    float value;
    unsigned row;
} sono_column_peak;

typedef struct {
    sono_shift problem;
    int lengths[3]; /* of the FFTs */
    size_t n_rows, n_fft_rows, n_groups;
    int axis;
    float scale; /* brings the reference's largest value to 1 */
    const float *in;
    float *out;
    sono_phasor *to;
    const sono_phasor *from;

    /* Of the reference: its values as they came, at baseband, and after the FFTs. */
    float *original;
    sono_phasor *baseband, *spectrum;
    float *slopes;        /* [axis][pixel], of its level */
    sono_phasor *carrier; /* along x, then y, then z */

    sono_shift_state *states; /* [frame] */
    float *column_sums;       /* [frame][sum][group][x] */
    sono_column_peak *peaks;  /* [frame][x] */
} sono_shift_job;

typedef struct {
    size_t frame, pixel; /* of the row's first value */
    int y, z;
} sono_shift_row;

SONO_INLINE sono_shift_row sono_shift_row_of(const int counts[3], size_t line)
{
    const size_t n_rows = (size_t)counts[1] * counts[2];
    const unsigned row = (unsigned)(line % n_rows);
    const sono_shift_row r = {line / n_rows, (size_t)row * counts[0], (int)(row % counts[1]),
                              (int)(row / counts[1])};
    return r;
}

SONO_INLINE sono_phasor sono_shift_raw(const sono_shift_job *job, const float *images, size_t i)
{
    return job->problem.is_complex ? ((const sono_phasor *)images)[i]
                                   : sono_phasor_of(images[i], 0);
}

SONO_INLINE sono_phasor sono_shift_input(const sono_shift_job *job, size_t i)
{
    return sono_phasor_scaled(sono_finite_or_zero(sono_shift_raw(job, job->in, i)), job->scale);
}

SONO_INLINE sono_phasor sono_row_carrier(const sono_shift_job *job, sono_shift_row r)
{
    const int *counts = job->problem.counts;
    return sono_phasor_times(job->carrier[counts[0] + r.y],
                             job->carrier[counts[0] + counts[1] + r.z]);
}

/* ---- The first guess. Its arrays have the FFTs' lengths. ---- */

SONO_INLINE void sono_taper_step(const sono_shift_job *job, size_t line, size_t first, size_t n)
{
    const int *counts = job->problem.counts;
    const sono_shift_row r = sono_shift_row_of(job->lengths, line);
    const size_t start = ((r.frame * counts[2] + r.z) * counts[1] + r.y) * counts[0];
    const float mean = (float)job->states[r.frame].sums[0] / (float)sono_shift_size(counts);
    const float weight = sono_shift_taper(r.y, counts[1]) * sono_shift_taper(r.z, counts[2]);
    for (size_t x = first; x < first + n; x++) {
        const bool is_inside = (int)x < counts[0] && r.y < counts[1] && r.z < counts[2];
        job->to[line * job->lengths[0] + x] = sono_phasor_of(
            is_inside
                ? weight * sono_shift_taper((int)x, counts[0]) *
                      (sono_shift_level(&job->problem, sono_shift_input(job, start + x)) - mean)
                : 0,
            0);
    }
}

/* Makes the fastest axis, which is job->axis, the slowest. A line is all the rest. */
SONO_INLINE void sono_rotate_axes_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const size_t length = job->lengths[job->axis], rest = sono_shift_size(job->lengths) / length;
    const sono_phasor *from = job->from + line / length * length * rest + line % length;
    for (size_t i = first; i < first + n; i++)
        job->to[line * rest + i] = from[i * length];
}

/* In place, and a line is a frame. */
SONO_INLINE void sono_cross_spectra_step(const sono_shift_job *job, size_t line, size_t first,
                                         size_t n)
{
    sono_phasor *spectrum = job->to + line * sono_shift_size(job->lengths);
    for (size_t i = first; i < first + n; i++)
        spectrum[i] = sono_shift_whiten(spectrum[i], job->spectrum[i]);
}

/* A line is a frame. */
SONO_INLINE void sono_column_peaks_step(const sono_shift_job *job, size_t line, size_t first,
                                        size_t n)
{
    const sono_phasor *column = job->from + line * sono_shift_size(job->lengths) + first;
    float values[SONO_RUN] = {0};
    unsigned rows[SONO_RUN] = {0};
    SONO_MANY_LOADS
    for (unsigned row = 0; row < job->n_fft_rows; row++, column += job->lengths[0])
        for (size_t i = 0; i < n; i++) {
            rows[i] = column[i].re > values[i] ? row : rows[i];
            values[i] = column[i].re > values[i] ? column[i].re : values[i];
        }
    for (size_t i = 0; i < n; i++) {
        job->peaks[line * job->lengths[0] + first + i].value = values[i];
        job->peaks[line * job->lengths[0] + first + i].row = rows[i];
    }
}

/* A line is a frame, and an output is an axis. */
SONO_INLINE void sono_first_guess_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const int *lengths = job->lengths;
    const sono_column_peak *peaks = job->peaks + line * lengths[0];
    int x = 0;
    float most = 0;
    for (int i = 0; i < lengths[0]; i++)
        if (peaks[i].value > most)
            most = peaks[i].value, x = i;
    const sono_shift_row r = sono_shift_row_of(lengths, peaks[x].row);
    const sono_phasor *peak = job->from + line * sono_shift_size(lengths) + r.pixel + x;
    for (size_t axis = first; axis < first + n; axis++) {
        const int index = axis == 0 ? x : axis == 1 ? r.y : r.z, length = lengths[axis];
        const ptrdiff_t pitch =
            (ptrdiff_t)(axis > 0 ? lengths[0] : 1) * (axis > 1 ? lengths[1] : 1);
        const float shift =
            sono_shift_at_peak(index, length, peak[(index ? -1 : length - 1) * pitch].re, peak->re,
                               peak[(index + 1 < length ? 1 : -index) * pitch].re);
        job->states[line].shift[axis] = isfinite(shift) ? shift : 0;
        job->states[line].taps[axis] = sono_taps_at(job->states[line].shift[axis]);
    }
}

/* ---- Sums. A line is one group of a frame's rows. ---- */

SONO_INLINE void sono_store_sums(const sono_shift_job *job, const float *sums, size_t line,
                                 size_t first, size_t n)
{
    const size_t frame = line / job->n_groups, group = line % job->n_groups;
    for (size_t k = 0; k < SONO_FIT_SUMS; k++)
        for (size_t i = 0; i < n; i++)
            job->column_sums[((frame * SONO_FIT_SUMS + k) * job->n_groups + group) *
                                 job->problem.counts[0] +
                             first + i] = sums[k * SONO_RUN + i];
}

/* Into the first sum. */
SONO_INLINE void sono_sum_levels_step(const sono_shift_job *job, size_t line, size_t first,
                                      size_t n)
{
    const size_t frame = line / job->n_groups;
    float sums[SONO_FIT_SUMS * SONO_RUN] = {0};
    for (size_t row = line % job->n_groups; row < job->n_rows; row += job->n_groups) {
        const size_t start = (frame * job->n_rows + row) * job->problem.counts[0] + first;
        for (size_t i = 0; i < n; i++)
            sums[i] += sono_shift_level(&job->problem, sono_shift_input(job, start + i));
    }
    sono_store_sums(job, sums, line, first, n);
}

/* The first six sums become the correlations of each pixel with the one before it, along each axis.
 */
SONO_INLINE void sono_sum_carrier_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const int *counts = job->problem.counts;
    const size_t pitches[3] = {1, (size_t)counts[0], (size_t)counts[0] * counts[1]};
    float sums[SONO_FIT_SUMS * SONO_RUN] = {0};
    for (size_t row = line; row < job->n_rows; row += job->n_groups) {
        const sono_shift_row r = sono_shift_row_of(counts, row);
        for (size_t axis = 0; axis < 3; axis++)
            for (size_t i = 0, pixel = r.pixel + first; i < n; i++, pixel++) {
                if (!(axis == 0 ? first + i > 0 : axis == 1 ? r.y : r.z))
                    continue;
                const sono_phasor product = sono_phasor_cross(
                    sono_shift_input(job, pixel), sono_shift_input(job, pixel - pitches[axis]));
                sums[2 * axis * SONO_RUN + i] += product.re;
                sums[(2 * axis + 1) * SONO_RUN + i] += product.im;
            }
    }
    sono_store_sums(job, sums, line, first, n);
}

SONO_INLINE void sono_sum_fit_step(const sono_shift_job *job, size_t line, size_t first, size_t n)
{
    const sono_shift problem = job->problem;
    const int *counts = problem.counts;
    const size_t frame = line / job->n_groups, size = sono_shift_size(counts);
    const float *shift = job->states[frame].shift;
    float sums[SONO_FIT_SUMS * SONO_RUN] = {0}, weights[SONO_RUN];
    for (size_t i = 0; i < n; i++)
        weights[i] = sono_fit_weight((int)(first + i), counts[0], shift[0]);
    for (size_t row = line % job->n_groups; row < job->n_rows; row += job->n_groups) {
        const sono_shift_row r = sono_shift_row_of(counts, row);
        const float weight =
            sono_fit_weight(r.y, counts[1], shift[1]) * sono_fit_weight(r.z, counts[2], shift[2]);
        const sono_phasor *image = job->from + frame * size + r.pixel + first,
                          *reference = job->baseband + r.pixel + first;
        float terms[SONO_FIT_TERMS + 1][SONO_RUN], weighted[SONO_RUN];
        for (size_t i = 0; i < n; i++) {
            const sono_phasor product = sono_phasor_cross(image[i], reference[i]);
            for (size_t axis = 0; axis < 3; axis++)
                terms[axis][i] = job->slopes[axis * size + r.pixel + first + i];
            terms[SONO_FIT_LEVEL][i] = sono_shift_level(&problem, reference[i]);
            terms[SONO_FIT_LEVEL + 1][i] = 1;
            terms[SONO_FIT_TERMS][i] = sono_shift_level(&problem, image[i]);
            sums[SONO_FIT_PHASE * SONO_RUN + i] += weight * weights[i] * product.re;
            sums[(SONO_FIT_PHASE + 1) * SONO_RUN + i] += weight * weights[i] * product.im;
        }
        for (int a = 0; a < SONO_FIT_TERMS; a++) {
            for (size_t i = 0; i < n; i++)
                weighted[i] = weight * weights[i] * terms[a][i];
            for (int b = 0; b <= a + 1; b++)
                for (size_t i = 0; i < n; i++)
                    sums[sono_fit_sum(a, b) * SONO_RUN + i] +=
                        weighted[i] * terms[b <= a ? b : SONO_FIT_TERMS][i];
        }
    }
    sono_store_sums(job, sums, line, first, n);
}

/* A line is a frame, and an output is one of its sums. */
SONO_INLINE void sono_total_sums_step(const sono_shift_job *job, size_t line, size_t first,
                                      size_t n)
{
    const size_t n_terms = job->n_groups * job->problem.counts[0];
    for (size_t k = first; k < first + n; k++) {
        const float *terms = job->column_sums + (line * SONO_FIT_SUMS + k) * n_terms;
        double total = 0;
        SONO_MANY_LOADS
        for (size_t i = 0; i < n_terms; i++)
            total += terms[i];
        job->states[line].sums[k] = total;
    }
}

/* ---- The rest ---- */

/* There is one line, with all three axes. */
SONO_INLINE void sono_find_carrier_step(const sono_shift_job *job, size_t line, size_t first,
                                        size_t n)
{
    const int *counts = job->problem.counts;
    (void)line;
    for (int i = (int)first; i < (int)(first + n); i++) {
        const int axis = (i >= counts[0]) + (i >= counts[0] + counts[1]);
        const int index = i - (axis > 0 ? counts[0] : 0) - (axis > 1 ? counts[1] : 0);
        const double *sum = job->states->sums + 2 * axis;
        const double radians = job->problem.is_complex ? index * atan2(sum[1], sum[0]) : 0;
        job->carrier[i] = sono_phasor_of((float)cos(radians), (float)sin(radians));
    }
}

SONO_INLINE void sono_to_baseband_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const size_t start = line * job->problem.counts[0];
    const sono_phasor carrier = sono_row_carrier(job, sono_shift_row_of(job->problem.counts, line));
    for (size_t x = first; x < first + n; x++)
        job->to[start + x] = sono_phasor_cross(sono_shift_input(job, start + x),
                                               sono_phasor_times(carrier, job->carrier[x]));
}

/* Along job->axis. Beyond its edges an image repeats the pixels on them. */
SONO_INLINE void sono_interpolate_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const int *counts = job->problem.counts, axis = job->axis, count = counts[axis];
    const sono_shift_row r = sono_shift_row_of(counts, line);
    const sono_taps *taps = &job->states[r.frame].taps[axis];
    const int index = axis == 0 ? (int)first : axis == 1 ? r.y : r.z;
    const ptrdiff_t pitch = (ptrdiff_t)(axis > 0 ? counts[0] : 1) * (axis > 1 ? counts[1] : 1);
    const size_t start = line * counts[0] + first;
    const sono_phasor *in = job->from + start;
    sono_phasor sums[SONO_RUN] = {{0, 0}};
    for (int t = 0; t < SONO_SHIFT_TAPS; t++) {
        const int at = index + taps->offset + t, length = (int)n;
        const float weight = taps->weights[t];
        const bool is_whole = axis || SONO_RUN == 1;
        const int begin = is_whole ? 0 : SONO_MIN(SONO_MAX(-at, 0), length);
        const int end = is_whole ? length : SONO_MIN(SONO_MAX(count - at, 0), length);
        const ptrdiff_t offset = ((is_whole ? sono_nearest_index(at, count) : at) - index) * pitch;
        for (int i = 0; i < begin; i++)
            sums[i] = sono_phasor_plus(sums[i], weight, in[-index]);
        for (int i = begin; i < end; i++)
            sums[i] = sono_phasor_plus(sums[i], weight, in[offset + i]);
        for (int i = end; i < length; i++)
            sums[i] = sono_phasor_plus(sums[i], weight, in[count - 1 - index]);
    }
    for (size_t i = 0; i < n; i++)
        job->to[start + i] = sums[i];
}

/* Of the reference. The axes stand in the place of frames. */
SONO_INLINE void sono_find_slopes_step(const sono_shift_job *job, size_t line, size_t first,
                                       size_t n)
{
    const int *counts = job->problem.counts;
    const sono_shift_row r = sono_shift_row_of(counts, line);
    const int axis = (int)r.frame, count = counts[axis];
    const ptrdiff_t pitch = (ptrdiff_t)(axis > 0 ? counts[0] : 1) * (axis > 1 ? counts[1] : 1);
    for (size_t x = first; x < first + n; x++) {
        const int index = axis == 0 ? (int)x : axis == 1 ? r.y : r.z;
        const sono_phasor *value = job->baseband + r.pixel + x;
        sono_phasor slope = {0, 0};
        for (int t = 1; t < SONO_SHIFT_TAPS / 2; t++)
            slope = sono_phasor_plus(
                slope, sono_slope_weight(t),
                sono_phasor_plus(value[(sono_nearest_index(index + t, count) - index) * pitch], -1,
                                 value[(sono_nearest_index(index - t, count) - index) * pitch]));
        job->slopes[line * counts[0] + x] = sono_level_slope(&job->problem, *value, slope);
    }
}

/* There is one line, and an output is a frame. */
SONO_INLINE void sono_refine_step(const sono_shift_job *job, size_t line, size_t first, size_t n)
{
    (void)line;
    for (sono_shift_state *s = job->states + first; s < job->states + first + n; s++) {
        sono_refine_shift(s->shift, s->sums);
        for (int axis = 0; axis < 3; axis++)
            s->taps[axis] = sono_taps_at(s->shift[axis]);
    }
}

SONO_INLINE void sono_give_frame_step(const sono_shift_job *job, size_t line, size_t first,
                                      size_t n)
{
    const sono_shift *s = &job->problem;
    const sono_shift_row r = sono_shift_row_of(s->counts, line);
    const sono_shift_state *state = &job->states[r.frame];
    const int y = sono_moved_index(r.y, s->counts[1], state->shift[1]),
              z = sono_moved_index(r.z, s->counts[2], state->shift[2]);
    const sono_phasor phase = sono_phasor_unit(
        sono_phasor_of((float)state->sums[SONO_FIT_PHASE], (float)state->sums[SONO_FIT_PHASE + 1]));
    const sono_phasor carrier =
        sono_phasor_scaled(sono_phasor_cross(sono_row_carrier(job, r), phase), 1 / job->scale);
    for (size_t i = first; i < first + n; i++) {
        const int x = sono_moved_index((int)i, s->counts[0], state->shift[0]);
        const size_t at = line * s->counts[0] + i;
        sono_phasor value = sono_phasor_scaled(job->from[at], 1 / job->scale);
        if (s->is_complex)
            value = sono_phasor_times(job->from[at], sono_phasor_times(carrier, job->carrier[i]));
        if (x < 0 || y < 0 || z < 0) {
            value = sono_shift_raw(job, job->original, r.pixel + i);
        } else {
            const sono_phasor nearest = sono_shift_raw(
                job, job->in, ((r.frame * s->counts[2] + z) * s->counts[1] + y) * s->counts[0] + x);
            value = isfinite(nearest.re) && isfinite(nearest.im) ? value : sono_phasor_of(NAN, NAN);
        }
        if (s->is_complex)
            ((sono_phasor *)job->out)[at] = value;
        else
            job->out[at] = sono_real_within(value.re, s->least, s->most);
    }
}

#endif
