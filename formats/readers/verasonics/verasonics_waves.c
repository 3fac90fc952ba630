/* TX and TW: what an acquisition fired, over all the events that were added into it. */
#include <math.h>

#include "base/free_bytes.h"
#include "formats/readers/verasonics/verasonics.h"

static sono_status allocate(sono_vs_wave *wave, sono_verasonics *v, sono_error *err)
{
    SONO_TRY(SONO_INPUT_SCRATCH(&wave->delays_s, v->input, 2 * v->n_elements, err));
    wave->weights = wave->delays_s + v->n_elements;
    return SONO_OK;
}

static void invert(sono_vs_wave *wave, size_t first, size_t n, double polarity)
{
    for (size_t e = first; polarity < 0 && e < first + n; e++)
        wave->weights[e] = -wave->weights[e];
}

/* A row of frequency, duty, half cycles and polarity, for all the elements or for each. */
static void read_parameters(sono_vs_wave *wave, sono_verasonics *v, size_t tw, sono_matrix m)
{
    size_t n_rows = m.count == 4 ? 1 : m.n_rows;
    if (m.count != 4 * n_rows || !(m.values[0] >= 0.01 && m.values[0] <= 200)) {
        sono_workspace_refuse(
            &v->w, "TW.Parameters", tw,
            "need rows of a frequency in MHz, a duty, half cycles and a polarity");
        return;
    }
    const double *polarities = m.values + 3 * n_rows;
    wave->frequency_hz = 1e6 * m.values[0];
    wave->n_lobes = m.values[2 * n_rows];
    wave->pulse = sono_digest(0, m.values, 3 * n_rows);
    for (size_t e = 0; e < v->n_elements; e++)
        invert(wave, e, 1, polarities[n_rows == v->n_elements ? e : 0]);
}

/* The scanner turns every other kind of waveform into rows of a level and its duration. */
static void read_states(sono_vs_wave *wave, sono_verasonics *v, size_t tw)
{
    static const char frequency_name[] = "TW.estimatedAvgFreq";
    sono_matrix m = sono_workspace_find(&v->w, "TW.States", tw);
    size_t row = 0;
    while (m.count && row < m.n_rows && fabs(m.values[row]) != 1)
        row++;
    invert(wave, 0, v->n_elements, m.count && row < m.n_rows ? m.values[row] : 1);
    wave->pulse = sono_digest(0, m.values, m.count);
    m = sono_workspace_find(&v->w, frequency_name, tw);
    if (m.count && m.values[0] >= 0.01 && m.values[0] <= 200)
        wave->frequency_hz = 1e6 * m.values[0];
}

static void read_pulse(sono_vs_wave *wave, sono_verasonics *v, size_t tx)
{
    sono_workspace *w = &v->w;
    size_t n_peaks = sono_workspace_count(w, "TW.peak");
    size_t n = SONO_MAX(n_peaks, sono_workspace_count(w, "TW.Parameters"));
    size_t tw = n > 1 || sono_workspace_has(w, "TX.waveform", tx)
                    ? sono_workspace_integer(w, "TX.waveform", tx, 1, n ? n : INT32_MAX) - 1
                    : 0;
    /* Without TW, only its number tells one pulse from another. */
    wave->n_lobes = n ? NAN : (double)tw;
    if (n_peaks)
        wave->peak_s = sono_vs_read_time_s(v, "TW.peak", tw, 1000);
    sono_matrix parameters = sono_workspace_find(w, "TW.Parameters", tw);
    if (parameters.count)
        read_parameters(wave, v, tw, parameters);
    else
        read_states(wave, v, tw);
}

static sono_status find_wave(const sono_vs_wave **out, sono_verasonics *v, size_t tx,
                             sono_error *err)
{
    if (tx >= sono_workspace_count(&v->w, "TX.Apod"))
        return sono_workspace_refuse(&v->w, "TX.Apod", tx, "missing");
    sono_vs_wave *wave = &v->waves[tx];
    *out = wave;
    if (wave->delays_s)
        return SONO_OK;
    wave->peak_s = wave->frequency_hz = wave->n_lobes = NAN;
    SONO_TRY(allocate(wave, v, err));
    SONO_TRY(sono_vs_read_senders(wave, v, tx));
    if (wave->sends)
        read_pulse(wave, v, tx);
    return v->w.status;
}

/* Pulses that the scanner added together are one wave if their elements fire at the same times, or
 * half a period apart to invert one. */
static void add_wave(sono_verasonics *v, const sono_vs_wave *wave, double sign)
{
    sono_vs_wave *sum = &v->sum;
    if (!sum->sends) {
        sono_vs_wave first = *wave;
        first.delays_s = sum->delays_s;
        first.weights = sum->weights;
        *sum = first;
    }
    double frequency_hz = isnan(wave->frequency_hz) ? v->frequency_hz : wave->frequency_hz;
    for (size_t e = 0; e < v->n_elements; e++) {
        v->totals[e] += sign * wave->weights[e];
        if (isnan(sum->delays_s[e])) {
            sum->delays_s[e] = wave->delays_s[e];
            sum->weights[e] = sign * wave->weights[e];
        }
        sum->is_mixed |= fabs(sum->delays_s[e] - wave->delays_s[e]) * frequency_hz > 0.51;
    }
}

static sono_status prepare(sono_verasonics *v, sono_error *err)
{
    size_t n_waves = sono_workspace_count(&v->w, "TX.Apod");
    SONO_TRY(sono_host_check_free_bytes(n_waves * v->n_elements, 2 * sizeof(double), "TX",
                                        "firings", err));
    SONO_TRY(SONO_INPUT_SCRATCH(&v->waves, v->input, n_waves, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&v->totals, v->input, v->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&v->elements, v->input, v->buffer.n_columns, err));
    return allocate(&v->sum, v, err);
}

/* Without Trans, every column counts as an element of its own. */
static void clear(sono_verasonics *v)
{
    v->sum = (sono_vs_wave){v->sum.delays_s, v->sum.weights, .peak_s = NAN, .frequency_hz = NAN};
    for (size_t e = 0; e < v->n_elements; e++) {
        v->sum.delays_s[e] = NAN;
        v->sum.weights[e] = v->totals[e] = 0;
    }
    for (size_t c = 0; c < v->buffer.n_columns; c++)
        v->elements[c] = v->has_probe ? NAN : (double)c;
}

/* The echoes are those of the weights' sum, which is scaled to the size of one pulse. If the
 * weights cancel, what is left is not linear in them and has none of their signs. */
static bool use_totals(sono_verasonics *v)
{
    sono_vs_wave *sum = &v->sum;
    double largest = 0, largest_total = 0;
    for (size_t e = 0; e < v->n_elements; e++) {
        largest = fmax(largest, fabs(sum->weights[e]));
        largest_total = fmax(largest_total, fabs(v->totals[e]));
    }
    bool remains = largest_total > 1e-6 * largest;
    for (size_t e = 0; e < v->n_elements; e++) {
        sum->weights[e] =
            remains ? v->totals[e] / (largest_total / largest) : fabs(sum->weights[e]);
        sum->delays_s[e] = sum->weights[e] != 0 ? sum->delays_s[e] : NAN;
    }
    return remains;
}

sono_status sono_vs_read_wave(sono_verasonics *v, const sono_vs_acquisition *a, sono_error *err)
{
    if (!v->waves)
        SONO_TRY(prepare(v, err));
    clear(v);
    bool subtracts = false;
    for (size_t i = a->first_step; i < a->first_step + a->n_steps; i++) {
        const sono_vs_event *step = v->steps[i];
        const sono_vs_wave *wave = NULL;
        double sign = 1;
        if (v->has_probe)
            SONO_TRY(sono_vs_add_receivers(&sign, v, step->rcv));
        if (step->tx == SONO_VS_NONE || sign == 0)
            continue;
        subtracts |= sign < 0;
        if (v->has_waves)
            SONO_TRY(find_wave(&wave, v, step->tx, err));
        if (wave && wave->sends)
            add_wave(v, wave, sign);
        v->sum.sends |= !v->has_waves;
    }
    /* Amplitude modulation cancels by subtracting echoes, and stays at the pulse's frequency. */
    v->sum.cancels = v->has_waves && v->sum.sends && !use_totals(v) && !subtracts;
    return SONO_OK;
}
