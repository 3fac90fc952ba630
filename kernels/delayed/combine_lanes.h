/* The adaptive methods at one pixel, with its channels across the lanes.
 * Reference: sono_delayed_method_ref. */
#ifndef SONO_KERNELS_DELAYED_COMBINE_LANES_H
#define SONO_KERNELS_DELAYED_COMBINE_LANES_H

#include "kernels/delayed/delayed_unit.h"
#include "kernels/delayed/lanes.h"

typedef struct {
    float re, im;
} scalar;

/* Complex numbers in two arrays. */
typedef struct {
    float *re, *im;
} split;

/* The channels that count at a pixel, if any, and the rows that are averaged with it. */
typedef struct {
    const float *scratch; /* the pixel's own */
    int row_step; /* A strip of several rows is small enough, or else narrow enough, for an int. */
    int first_row, last_row; /* counted from the pixel's */
    int n, n_padded;
    const int32_t *channels; /* [n], rising, and then zeros to the end of the vector */
    float *workspace;        /* what is still free; see count_workspace in delayed.c */
} aperture;

LANE_CODE float *take_floats(aperture *a, int n)
{
    a->workspace += n;
    return a->workspace - n;
}

LANE_CODE split take_split(aperture *a, int n)
{
    float *re = take_floats(a, 2 * n);
    const split s = {re, re + n};
    return s;
}

LANE_CODE vc load_split(split s, int i) { return complex_lanes(load(s.re + i), load(s.im + i)); }

LANE_CODE void store_split(split s, int i, vc v)
{
    store(s.re + i, v.re);
    store(s.im + i, v.im);
}

LANE_CODE vc conjugate_in_every_lane(split s, int i)
{
    return complex_lanes(every_lane(s.re[i]), every_lane(-s.im[i]));
}

/* One plane of the aperture's channels from i on, and 0 beyond the last. */
LANE_CODE vf read_plane(const aperture *a, int row, int plane, int i)
{
    const vi at = as_integers(load((const float *)a->channels + i));
    const vi is_inside = lane_numbers() + i < a->n;
    return choose(is_inside, gather(a->scratch, at + (row * a->row_step + plane * a->n_padded)),
                  every_lane(0));
}

LANE_CODE vc read_channels(const aperture *a, int row, int i, vf scale)
{
    return complex_lanes(read_plane(a, row, 0, i) * scale, read_plane(a, row, 1, i) * scale);
}

/* The largest real or imaginary part. Dividing by it keeps squares within float32. */
LANE_CODE float find_peak(const aperture *a)
{
    vf peak = every_lane(0);
    for (int row = a->first_row; row <= a->last_row; row++)
        for (int i = 0; i < a->n; i += LANES) {
            const vc x = read_channels(a, row, i, every_lane(1));
            peak = larger(peak, larger(absolute(x.re), absolute(x.im)));
        }
    return max_lanes(peak);
}

/* ---- Minimum variance ----
 * Column j of a matrix is stored from its diagonal down, at j * stride. Lanes that lie below the
 * matrix compute values that nothing uses. */

/* Adds the covariance of all subarrays of x, and returns its trace. Each entry follows from the one
 * above and to its left, since their sums differ in two terms. */
LANE_CODE float add_covariance(split matrix, int stride, bool is_first, split x, int n, int size)
{
    const int n_subarrays = n - size + 1;
    vf trace = every_lane(0);
    for (int d = 0; d < size; d += LANES) {
        vc sum = complex_zeros(), odd = complex_zeros();
        int k = 0;
        for (; k + 1 < n_subarrays; k += 2) {
            sum = add_complex_product(sum, load_split(x, k + d), conjugate_in_every_lane(x, k));
            odd = add_complex_product(odd, load_split(x, k + 1 + d),
                                      conjugate_in_every_lane(x, k + 1));
        }
        if (k < n_subarrays)
            sum = add_complex_product(sum, load_split(x, k + d), conjugate_in_every_lane(x, k));
        sum = complex_lanes(sum.re + odd.re, sum.im + odd.im);
        for (int j = 0; j < size - d; j++) {
            const vc before = is_first ? complex_zeros() : load_split(matrix, j * stride + d);
            store_split(matrix, j * stride + d,
                        complex_lanes(before.re + sum.re, before.im + sum.im));
            if (d == 0)
                trace += sum.re;
            const int last = j + n_subarrays;
            const vc gone = add_complex_product(complex_zeros(), load_split(x, j + d),
                                                conjugate_in_every_lane(x, j));
            const vc change =
                add_complex_product(complex_lanes(-gone.re, -gone.im), load_split(x, last + d),
                                    conjugate_in_every_lane(x, last));
            sum = complex_lanes(sum.re + change.re, sum.im + change.im);
        }
    }
    return first_lane(trace);
}

/* Turns column j into that of the Cholesky factor of the loaded matrix, and returns 1 over its
 * diagonal. No exact pivot is less than the loading, so rounding may not make one so either. */
LANE_CODE float factor_column(split matrix, int stride, int j, int size, float loading)
{
    float inverse = 0;
    for (int d = 0; d < size - j; d += LANES) {
        vc by_re = complex_zeros(), by_im = complex_zeros();
        for (int k = 0, at = j; k < j; k++, at += stride - 1) {
            const vc below = load_split(matrix, at + d);
            const float re = matrix.re[at], im = matrix.im[at];
            by_re = complex_lanes(by_re.re + below.re * re, by_re.im + below.im * re);
            by_im = complex_lanes(by_im.re + below.im * im, by_im.im - below.re * im);
        }
        vc column = load_split(matrix, j * stride + d);
        column = complex_lanes(column.re - by_re.re - by_im.re, column.im - by_re.im - by_im.im);
        if (d == 0) {
            const float pivot = first_lane(column.re);
            inverse = 1 / sqrtf((pivot < 0 ? 0 : pivot) + loading);
        }
        const vf scale = choose(lane_numbers() + d < size - j, every_lane(inverse), every_lane(0));
        sync_lanes();
        store_split(matrix, j * stride + d, complex_lanes(column.re * scale, column.im * scale));
    }
    sync_lanes();
    return inverse;
}

/* One step of forward substitution, which returns entry j of the solution. */
LANE_CODE scalar substitute(split right, split matrix, int stride, int j, int size, float inverse)
{
    const scalar solved = {right.re[j] * inverse, right.im[j] * inverse};
    const vc minus = complex_lanes(every_lane(-solved.re), every_lane(-solved.im));
    sync_lanes();
    for (int d = 0; d < size - j; d += LANES)
        store_split(right, j + d,
                    add_complex_product(load_split(right, j + d),
                                        load_split(matrix, j * stride + d), minus));
    sync_lanes();
    return solved;
}

/* With R = C C^H, the weighted mean subarray m is (C^-1 1)^H (C^-1 m) / |C^-1 1|^2. */
LANE_CODE scalar minimum_variance(aperture *a, const sono_delayed_options *o)
{
    scalar y = {0, 0};
    const float peak = find_peak(a);
    if (peak < (float)SONO_LEAST_CHANNEL)
        return y;
    const int size = sono_subarray_size(o, a->n), n_subarrays = a->n - size + 1;
    const int stride = (size + LANES - 1) / LANES * LANES;
    const split x = take_split(a, a->n_padded + LANES);
    const split matrix = take_split(a, size * stride + LANES);
    const split ones = take_split(a, stride + LANES), mean = take_split(a, stride + LANES);
    float trace = 0;
    for (int row = a->first_row; row <= a->last_row; row++) {
        for (int i = 0; i < a->n + LANES; i += LANES)
            store_split(
                x, i, i < a->n ? read_channels(a, row, i, every_lane(1 / peak)) : complex_zeros());
        sync_lanes();
        trace += add_covariance(matrix, stride, row == a->first_row, x, a->n, size);
        for (int d = 0; row == 0 && d < size; d += LANES) {
            vc sum = complex_zeros();
            for (int k = 0; k < n_subarrays; k++)
                sum = complex_lanes(sum.re + load(x.re + k + d), sum.im + load(x.im + k + d));
            store_split(mean, d, sum);
            store_split(ones, d, complex_lanes(every_lane(1), every_lane(0)));
        }
        sync_lanes();
    }
    const float loading = (float)o->diagonal_loading * trace / (float)size;
    float norm = 0;
    for (int j = 0; j < size; j++) {
        const float inverse = factor_column(matrix, stride, j, size, loading);
        const scalar u = substitute(ones, matrix, stride, j, size, inverse);
        const scalar v = substitute(mean, matrix, stride, j, size, inverse);
        norm += u.re * u.re + u.im * u.im;
        y.re += u.re * v.re + u.im * v.im;
        y.im += u.re * v.im - u.im * v.re;
    }
    vf weights = every_lane(0);
    for (int i = 0; i < a->n; i += LANES)
        weights += read_plane(a, 0, 2, i);
    const float scale = sum_lanes(weights) / (norm * (float)n_subarrays);
    y.re = y.re * scale * peak;
    y.im = y.im * scale * peak;
    return y;
}

/* ---- Short-lag spatial coherence ---- */

/* A lane takes this many neighbouring channels, so that each value that it loads serves as many
 * lags. Channel i is stored at i % PHASES * stride + i / PHASES. */
enum { PHASES = 4 };

/* The sum over channels i and lags m of lag_weights[m] x[i] x[i + m], for one real part. */
LANE_CODE vf correlate(const float *x, int stride, int n, const float *lag_weights, int n_lags)
{
    vf total = every_lane(0);
    for (int i = 0; i * PHASES < n; i += LANES) {
        vf own[PHASES], ahead[2 * PHASES], sums[PHASES];
        UNROLLED
        for (int k = 0; k < PHASES; k++) {
            own[k] = ahead[k] = load(x + (ptrdiff_t)k * stride + i);
            sums[k] = every_lane(0);
        }
        for (int group = 0; group * PHASES <= n_lags; group++) {
            UNROLLED
            for (int k = 0; k < PHASES; k++)
                ahead[PHASES + k] = load(x + (ptrdiff_t)k * stride + i + group + 1);
            UNROLLED
            for (int m = 0; m < PHASES; m++) {
                const float weight = lag_weights[group * PHASES + m];
                UNROLLED
                for (int k = 0; k < PHASES; k++)
                    sums[k] += weight * ahead[k + m];
            }
            UNROLLED
            for (int k = 0; k < PHASES; k++)
                ahead[k] = ahead[PHASES + k];
        }
        UNROLLED
        for (int k = 0; k < PHASES; k++)
            total += own[k] * sums[k];
    }
    return total;
}

/* Stores the lanes as channels i and on. */
LANE_CODE void store_by_phase(float *x, int stride, int i, vf v)
{
#ifdef __CUDACC__
    x[lane_numbers() % PHASES * stride + (i + lane_numbers()) / PHASES] = v;
#else
    FOR_EACH_LANE (l)
        x[l % PHASES * stride + i / PHASES + l / PHASES] = v[l];
#endif
}

LANE_CODE scalar short_lag_coherence(aperture *a, const sono_delayed_options *o)
{
    scalar y = {0, 0};
    const float peak = find_peak(a);
    if (a->n < 2 || peak < (float)SONO_LEAST_CHANNEL)
        return y;
    /* The last term keeps a warp's stores in different banks. */
    const int n_lags = sono_max_lag(o, a->n);
    const int stride = ((a->n + n_lags) / PHASES + 2 * LANES) / LANES * LANES + LANES / PHASES;
    const split x = take_split(a, PHASES * stride);
    float *scales = take_floats(a, a->n_padded), *lag_weights = take_floats(a, n_lags + PHASES);
    FOR_EACH (i, 2 * PHASES * stride)
        x.re[i] = 0;
    FOR_EACH (m, n_lags + PHASES)
        lag_weights[m] = m > 0 && m <= n_lags ? 1 / (float)(a->n - m) : 0;
    for (int i = 0; i < a->n; i += LANES) {
        vf energy = every_lane((float)SONO_SLSC_FLOOR);
        for (int row = a->first_row; row <= a->last_row; row++) {
            const vc v = read_channels(a, row, i, every_lane(1 / peak));
            energy += v.re * v.re + v.im * v.im;
        }
        store(scales + i, 1 / (square_root(energy) * peak));
    }
    vf total = every_lane(0);
    for (int row = a->first_row; row <= a->last_row; row++) {
        sync_lanes();
        for (int i = 0; i < a->n; i += LANES) {
            const vc v = read_channels(a, row, i, load(scales + i));
            store_by_phase(x.re, stride, i, v.re);
            store_by_phase(x.im, stride, i, v.im);
        }
        sync_lanes();
        total += correlate(x.re, stride, a->n, lag_weights, n_lags) +
                 correlate(x.im, stride, a->n, lag_weights, n_lags);
    }
    const float mean = sum_lanes(total) / (float)n_lags;
    y.re = mean < 0 ? 0 : mean;
    return y;
}

/* ---- Phase coherence ---- */

/* atan2, by a Taylor series within a sixteenth of a turn. */
LANE_CODE vf phase_of(vc v)
{
    const float pi = (float)SONO_PI;
    const vf x = absolute(v.re), y = absolute(v.im);
    const vf low = smaller(x, y), high = choose(x + y > 0, larger(x, y), every_lane(1));
    const vi is_past_middle = low > 0.41421356f * high;
    const vf t = choose(is_past_middle, low - high, low) / choose(is_past_middle, low + high, high);
    vf series = every_lane(0);
    UNROLLED
    for (int k = 15; k > 0; k -= 2)
        series = 1.0f / (float)k - t * t * series;
    vf angle = t * series + choose(is_past_middle, every_lane(pi / 4), every_lane(0));
    angle = choose(y > x, pi / 2 - angle, angle);
    angle = choose(v.re < 0, pi - angle, angle);
    return choose(v.im < 0, -angle, angle);
}

/* Stands for the phase of a channel that is 0. NaN would not do: ptxas 13.0 takes |NaN| >= 0 to be
 * true. */
#define NO_PHASE 100.0f

/* Of the values that are phases. */
LANE_CODE float variance(const float *values, int n)
{
    vf count = every_lane(0), sum = every_lane(0), squares = every_lane(0);
    for (int i = 0; i < n; i += LANES) {
        const vf v = load(values + i);
        count += choose(v < NO_PHASE, every_lane(1), every_lane(0));
        sum += choose(v < NO_PHASE, v, every_lane(0));
    }
    const float n_phases = fmaxf(sum_lanes(count), 1), mean = sum_lanes(sum) / n_phases;
    for (int i = 0; i < n; i += LANES) {
        const vf v = load(values + i);
        squares += choose(v < NO_PHASE, (v - mean) * (v - mean), every_lane(0));
    }
    return sum_lanes(squares) / n_phases;
}

LANE_CODE scalar phase_coherence(aperture *a, const sono_delayed_options *o)
{
    const float pi = (float)SONO_PI;
    float *phases = take_floats(a, a->n_padded), *opposites = take_floats(a, a->n_padded);
    vc sum = complex_zeros();
    for (int i = 0; i < a->n; i += LANES) {
        const vc v = read_channels(a, 0, i, read_plane(a, 0, 2, i));
        const vf phase = phase_of(v);
        sum = complex_lanes(sum.re + v.re, sum.im + v.im);
        const vi is_zero = (v.re == 0) & (v.im == 0);
        store(phases + i, choose(is_zero, every_lane(NO_PHASE), phase));
        store(opposites + i,
              choose(is_zero, every_lane(NO_PHASE), choose(v.im < 0, phase + pi, phase - pi)));
    }
    const float spread = sqrtf(3 * fminf(variance(phases, a->n), variance(opposites, a->n))) / pi;
    const float factor = fmaxf(1 - (float)o->phase_sensitivity * spread, 0);
    const scalar y = {factor * sum_lanes(sum.re), factor * sum_lanes(sum.im)};
    return y;
}

/* ---- Pixel i of a strip ---- */

LANE_CODE aperture find_aperture(const sono_delayed_plan *plan, const sono_strip *strip, size_t i,
                                 float *workspace)
{
    const size_t pixel_size = SONO_SCRATCH_PLANES * plan->n_padded, row = sono_strip_row(strip, i);
    const size_t reach = plan->options.n_rows_averaged;
    int32_t *channels = (int32_t *)workspace;
    aperture a = {strip->scratch + i * pixel_size,
                  (int)(strip->n_columns * pixel_size),
                  -(int)SONO_MIN(reach, row),
                  (int)SONO_MIN(reach, plan->n_rows - 1 - row),
                  0,
                  (int)plan->n_padded,
                  channels,
                  workspace + plan->n_padded};
    sync_lanes();
    a.n = list_nonzero(channels, a.scratch + 2 * plan->n_padded, a.n_padded);
    FOR_EACH (k, (LANES - a.n % LANES) % LANES)
        channels[a.n + k] = 0;
    sync_lanes();
    return a;
}

LANE_CODE scalar apply_method(aperture *a, const sono_delayed_options *o,
                              sono_delayed_output method)
{
    return method == SONO_DELAYED_MINIMUM_VARIANCE ? minimum_variance(a, o)
           : method == SONO_DELAYED_SLSC           ? short_lag_coherence(a, o)
                                                   : phase_coherence(a, o);
}

LANE_CODE void write_pixel(const sono_delayed_plan *plan, const sono_strip *strip, size_t i,
                           scalar y)
{
    const int n_images = (int)sono_das_count_images(&plan->problem);
    const size_t pixel = sono_strip_pixel(plan, strip, i);
    const float share = 1 / (float)n_images;
    FOR_EACH (image, n_images) {
        float *out = strip->out + 2 * ((size_t)image * plan->n_rows * plan->n_columns + pixel);
        out[0] = y.re * share;
        out[1] = y.im * share;
    }
}

#endif
