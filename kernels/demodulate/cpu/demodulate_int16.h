/* The filter on int16 RF in integers, for demodulate_body.h. One instruction multiplies two
 * neighbouring samples by two taps in each lane, which halves the multiplies of the float filter.
 * The including file defines LANES, and these:
 *
 *   HAS_VNNI               whether the same instruction can also add those products to a sum
 *   LOW_LANES, HIGH_LANES  the shuffles that interleave two vectors */
#ifndef SONO_KERNELS_DEMODULATE_CPU_DEMODULATE_INT16_H
#define SONO_KERNELS_DEMODULATE_CPU_DEMODULATE_INT16_H

enum { MAX_PAIRS = 64, MAX_ROWS = 4, PAIR_ROW = SPAN + MAX_PAIRS };

typedef int32_t pairs __attribute__((vector_size(4 * LANES), aligned(2), may_alias));

/* Lanes are an even number of samples apart, so that each holds whole pairs. With an odd decimation
 * they therefore make two outputs each, from the same pairs and shifted taps. A row holds one pair
 * for each lane, and pairs that are a whole number of lanes apart share a row. */
typedef struct {
    size_t n_pairs; /* 0 if the filter runs in floats */
    size_t lane_outputs, lane_samples;
    float scale;
    struct {
        int16_t taps[2][2][2]; /* [output][real, imaginary][sample] */
        uint32_t at;           /* in the rows */
    } pair[MAX_PAIRS];
} integer_filter;

/* Rounds one part of the taps so that they still add up to 0, as an ADC's offset needs. Returns the
 * power of the error. */
static __attribute__((cold)) double round_taps(int16_t *rounded, const sono_iq_filter *f, int part,
                                               double gain)
{
    long excess = 0;
    for (size_t k = 0; k < f->n_taps; k++)
        excess += rounded[k] = (int16_t)lround(gain * f->taps[k][part]);
    for (int step = excess > 0 ? 1 : -1; excess; excess -= step) {
        size_t worst = 0;
        for (size_t k = 1; k < f->n_taps; k++)
            if (step * (rounded[k] - gain * f->taps[k][part]) >
                step * (rounded[worst] - gain * f->taps[worst][part]))
                worst = k;
        rounded[worst] = (int16_t)(rounded[worst] - step);
    }
    double power = 0;
    for (size_t k = 0; k < f->n_taps; k++)
        power += pow(rounded[k] / gain - f->taps[k][part], 2);
    return power;
}

static __attribute__((cold)) void prepare_integers(integer_filter *out, const sono_iq_filter *f)
{
    const double most_error_power = 1e-8;
    const size_t lane_outputs = 1 + f->decimation % 2, lane_samples = lane_outputs * f->decimation;
    const size_t n_pairs = sono_ceil_div(f->n_taps + lane_samples - f->decimation, 2);
    const size_t n_rows = lane_samples / 2;
    if (n_pairs > MAX_PAIRS || n_rows > MAX_ROWS)
        return;
    double power = 0, largest = 0, total[2] = {0};
    for (size_t k = 0; k < f->n_taps; k++)
        for (int part = 0; part < 2; part++) {
            power += pow(f->taps[k][part], 2);
            largest = fmax(largest, fabs(f->taps[k][part]));
            total[part] += fabs(f->taps[k][part]);
        }
    /* Each tap must fit 16 bits, and a sum over samples at full scale 32. */
    const double gain =
        fmin((INT16_MAX - 2) / largest, (UINT16_MAX - 4 * MAX_PAIRS) / fmax(total[0], total[1]));
    int16_t rounded[2][2 * MAX_PAIRS];
    if (round_taps(rounded[0], f, 0, gain) + round_taps(rounded[1], f, 1, gain) >
        most_error_power * power)
        return;
    *out = (integer_filter){.n_pairs = n_pairs,
                            .lane_outputs = lane_outputs,
                            .lane_samples = lane_samples,
                            .scale = (float)(1 / gain)};
    for (size_t j = 0; j < n_pairs; j++)
        out->pair[j].at = j % n_rows * PAIR_ROW + j / n_rows;
    for (size_t output = 0; output < lane_outputs; output++)
        for (size_t k = 0, sample = output * f->decimation; k < f->n_taps; k++, sample++)
            for (int part = 0; part < 2; part++)
                out->pair[sample / 2].taps[output][part][sample % 2] = rounded[part][k];
}

/* Returns n samples from `first` on, which are copied to `room` if they pass an end of the trace.
 */
static const int16_t *hold_ends(int16_t *room, const int16_t *trace, size_t n_samples,
                                ptrdiff_t first, size_t n)
{
    size_t begin = count_before(0, first, 1, n);
    size_t end = count_before((ptrdiff_t)n_samples, first, 1, n);
    if (begin == 0 && end == n)
        return trace + first;
    for (size_t i = 0; i < begin; i++)
        room[i] = trace[0];
    memcpy(room + begin, trace + (first + (ptrdiff_t)begin), (end - begin) * sizeof *room);
    for (size_t i = end; i < n; i++)
        room[i] = trace[n_samples - 1];
    return room;
}

SPECIALISED pairs add_products(pairs sum, pairs samples, const int16_t taps[2], bool has_vnni)
{
    int32_t both;
    memcpy(&both, taps, sizeof both);
    const pairs factors = (pairs){0} + both;
    pairs products;
    if (has_vnni) {
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(samples), "v"(factors));
        return sum;
    }
    __asm__("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(samples), "v"(factors));
    return sum + products;
}

SPECIALISED void filter_pairs(float *iq, const integer_filter *f, const char *rows,
                              const planes *mixer, const float turn[2], size_t n,
                              size_t lane_outputs, bool has_vnni)
{
    const float turn_real = turn[0] * f->scale, turn_imaginary = turn[1] * f->scale;
    for (size_t i = 0; i < n; i += STRIP) {
        pairs sums[2][STRIP_VECTORS] = {0};
        size_t j = 0;
        do {
            const char *row = rows + sizeof(uint32_t) * (i / lane_outputs + f->pair[j].at);
            for (size_t v = 0; v < STRIP_VECTORS; v += lane_outputs) {
                pairs x = *((const pairs *)row + v / lane_outputs);
                __asm__("" : "+v"(x));
                for (size_t output = 0; output < lane_outputs; output++)
                    for (int part = 0; part < 2; part++)
                        sums[part][v + output] = add_products(
                            sums[part][v + output], x, f->pair[j].taps[output][part], has_vnni);
            }
        } while (++j < f->n_pairs);
        for (size_t v = 0; v < STRIP_VECTORS && lane_outputs == 2; v += 2)
            for (int part = 0; part < 2; part++) {
                pairs even = sums[part][v], odd = sums[part][v + 1];
                sums[part][v] = __builtin_shufflevector(even, odd, LOW_LANES);
                sums[part][v + 1] = __builtin_shufflevector(even, odd, HIGH_LANES);
            }
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            vector a = __builtin_convertvector(sums[0][v], vector);
            vector b = __builtin_convertvector(sums[1][v], vector);
            vector c = ((const vector *)(mixer->real + i))[v];
            vector s = ((const vector *)(mixer->imaginary + i))[v];
            vector cosine = turn_real * c - turn_imaginary * s;
            vector sine = turn_real * s + turn_imaginary * c;
            vector x = a * cosine - b * sine, y = a * sine + b * cosine;
            ((vector *)(iq + 2 * i))[2 * v] = __builtin_shufflevector(x, y, LOW_LANES);
            ((vector *)(iq + 2 * i))[2 * v + 1] = __builtin_shufflevector(x, y, HIGH_LANES);
        }
    }
}

/* Outputs first to first + n, and more up to a whole strip. */
static void demodulate_integers(float *iq, const integer_filter *f, const sono_demodulation *d,
                                const int16_t *trace, const planes *mixer, const float turn[2],
                                size_t first, size_t n)
{
    _Alignas(64) int16_t held[2 * MAX_ROWS * PAIR_ROW];
    _Alignas(64) uint32_t rows[MAX_ROWS][PAIR_ROW];
    const size_t n_rows = f->lane_samples / 2;
    n = sono_round_up(n, STRIP);
    const size_t n_lanes = n / f->lane_outputs + (f->n_pairs - 1) / n_rows;
    const int16_t *x =
        hold_ends(held, trace, d->n_samples,
                  (ptrdiff_t)(first * d->filter.decimation) - (ptrdiff_t)(d->filter.n_taps / 2),
                  n_lanes * f->lane_samples);
    for (size_t row = 0; n_rows > 1 && row < n_rows; row++)
        for (size_t i = 0; i < n_lanes; i++)
            memcpy(&rows[row][i], x + 2 * (i * n_rows + row), sizeof rows[0][0]);
    const char *paired = n_rows > 1 ? (const char *)rows : (const char *)x;
    if (HAS_VNNI && f->lane_outputs == 1)
        filter_pairs(iq, f, paired, mixer, turn, n, 1, true);
    else if (HAS_VNNI)
        filter_pairs(iq, f, paired, mixer, turn, n, 2, true);
    else if (f->lane_outputs == 1)
        filter_pairs(iq, f, paired, mixer, turn, n, 1, false);
    else
        filter_pairs(iq, f, paired, mixer, turn, n, 2, false);
}

#endif
