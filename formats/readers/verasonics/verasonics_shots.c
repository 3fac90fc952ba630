/* Merges a block's acquisitions into transmits: interleaved pairs, and then the receive apertures
 * of one wave. */
#include <math.h>
#include <string.h>

#include "formats/readers/verasonics/verasonics.h"

/* Where the file does not tell the waves, the user may have said that they are all one. Otherwise
 * nothing is known to repeat. */
static uint64_t name_unknown_wave(const sono_verasonics *v, const sono_vs_acquisition *a)
{
    if (v->has_events)
        return v->steps[a->first_step]->tx;
    bool may_repeat = v->input->request->subsequences || sono_vs_count_given_transmits(v) == 1;
    return may_repeat ? 0 : a->first_step;
}

/* From v->sum. */
static sono_shot describe_wave(const sono_verasonics *v, const sono_vs_acquisition *a)
{
    const sono_vs_sampling *s = &a->sampling;
    const sono_vs_wave *wave = &v->sum;
    const sono_vs_event *step = v->steps[a->first_step];
    sono_shot shot = {.entry = step->tx, .time_s = step->turn ? step->time_s : NAN};
    shot.kind =
        SONO_DIGEST(0, (double)s->n_rows, (double)s->samples_per_row, s->is_interleaved, s->rate_hz,
                    s->carrier_hz, wave->sends, wave->frequency_hz, wave->n_lobes);
    shot.shape = sono_digest(SONO_DIGEST(shot.kind, a->start_s), wave->delays_s, v->n_elements);
    if (!v->has_waves)
        shot.shape = sono_digest_key(shot.shape, name_unknown_wave(v, a));
    double amplitude = 0;
    for (size_t e = 0; e < v->n_elements; e++) {
        amplitude = amplitude != 0 ? amplitude : wave->weights[e];
        shot.shape =
            SONO_DIGEST(shot.shape, amplitude != 0 ? (float)(wave->weights[e] / amplitude) : 0);
    }
    shot.wave = SONO_DIGEST(sono_digest_key(shot.shape, wave->pulse), amplitude, wave->peak_s);
    return shot;
}

static bool hears(const sono_verasonics *v)
{
    for (size_t c = 0; c < v->buffer.n_columns; c++)
        if (!isnan(v->elements[c]))
            return true;
    return false;
}

static sono_status describe(sono_vs_acquisition *a, sono_verasonics *v, sono_error *err)
{
    SONO_TRY(sono_vs_read_wave(v, a, err));
    a->shot = describe_wave(v, a);
    a->aperture = sono_digest(0, v->elements, v->buffer.n_columns);
    return SONO_OK;
}

/* By how many samples the wave in delays_s is later than v->sum; NAN unless it is the same wave. */
static double find_lag_samples(const sono_verasonics *v, const double *delays_s, double rate_hz)
{
    double lag = NAN;
    for (size_t e = 0; e < v->n_elements; e++) {
        double own = (delays_s[e] - v->sum.delays_s[e]) * rate_hz;
        if (isnan(delays_s[e]) != isnan(v->sum.delays_s[e]) || fabs(own - lag) > 0.25)
            return NAN;
        lag = isnan(lag) ? own : lag;
    }
    return lag;
}

/* The half that fires one sample later gives the even samples, and stands for the pair. `a` has
 * just been described. */
static sono_status join_pair(sono_vs_acquisition *a, sono_vs_acquisition *other, double *delays_s,
                             sono_verasonics *v, sono_error *err)
{
    memcpy(delays_s, v->sum.delays_s, v->n_elements * sizeof *delays_s);
    if (other)
        SONO_TRY(describe(other, v, err));
    double lag = v->has_waves ? find_lag_samples(v, delays_s, a->sampling.rate_hz) : 1;
    if (!other || other->shot.kind != a->shot.kind || other->aperture != a->aperture ||
        !(fabs(fabs(lag) - 1) < 0.4))
        return sono_workspace_refuse(&v->w, "Receive.sampleMode", v->steps[a->first_step]->rcv,
                                     "is NS200BWI, so the next acquisition must be the same but "
                                     "for a TX.Delay that is one sample shorter");
    size_t odd_row = lag > 0 ? other->first_row : a->first_row;
    *a = lag > 0 ? *a : *other;
    a->odd_row = odd_row;
    return SONO_OK;
}

/* Leaves one acquisition for each pair, and none for those that listen on no element. */
static sono_status describe_all(sono_verasonics *v, sono_error *err)
{
    size_t n_kept = 0, n = v->n_acquisitions;
    double *delays_s = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&delays_s, v->input, v->n_elements, err));
    for (size_t i = 0; i < n; i++) {
        sono_vs_acquisition *a = &v->acquisitions[i];
        SONO_TRY(describe(a, v, err));
        if (!hears(v))
            continue;
        if (a->sampling.is_interleaved)
            SONO_TRY(join_pair(a, ++i < n ? a + 1 : NULL, delays_s, v, err));
        v->acquisitions[n_kept++] = *a;
    }
    v->n_acquisitions = n_kept;
    return n_kept ? SONO_OK
                  : sono_workspace_refuse(&v->w, "Receive.Apod", v->steps[0]->rcv,
                                          "is all 0, so nothing is received");
}

/* The acquisitions of one wave, as [aperture][firing]. */
typedef struct {
    const size_t *indices;
    size_t n_apertures, n_firings;
} wave_group;

/* It has no apertures unless each is used equally often. */
static wave_group find_group(const sono_verasonics *v, const size_t *indices, size_t n)
{
    size_t n_firings = 1;
    const sono_vs_acquisition *all = v->acquisitions;
    while (n_firings < n && all[indices[n_firings]].aperture == all[indices[0]].aperture)
        n_firings++;
    bool is_even = n % n_firings == 0;
    for (size_t i = 1; is_even && i < n; i++)
        is_even =
            (all[indices[i]].aperture == all[indices[i - 1]].aperture) == (i % n_firings != 0);
    return (wave_group){indices, is_even ? n / n_firings : 0, n_firings};
}

/* Apertures make up a whole if each has an element that none of the others has. `owners` is room
 * for one number an element. */
static sono_status are_complementary(bool *out, sono_verasonics *v, wave_group g, size_t *owners,
                                     sono_error *err)
{
    const size_t nobody = g.n_apertures, several = SONO_VS_NONE;
    for (size_t e = 0; e < v->n_elements; e++)
        owners[e] = nobody;
    for (size_t i = 0; i < g.n_apertures; i++) {
        SONO_TRY(sono_vs_read_wave(v, &v->acquisitions[g.indices[i * g.n_firings]], err));
        for (size_t c = 0; c < v->buffer.n_columns; c++)
            if (!isnan(v->elements[c])) {
                size_t *owner = &owners[(size_t)v->elements[c]];
                *owner = *owner == nobody ? i : several;
            }
    }
    *out = true;
    for (size_t i = 0; *out && i < g.n_apertures; i++) {
        *out = false;
        for (size_t e = 0; e < v->n_elements; e++)
            *out |= owners[e] == i;
    }
    return SONO_OK;
}

/* Each firing's parts are linked in the same order. The shot has the place of the earliest. */
static void link_parts(sono_verasonics *v, wave_group g)
{
    for (size_t k = 0; k < g.n_firings; k++) {
        size_t earliest = SONO_VS_NONE;
        for (size_t i = 0; i < g.n_apertures; i++) {
            size_t index = g.indices[i * g.n_firings + k];
            v->acquisitions[index].next_part =
                i + 1 < g.n_apertures ? g.indices[(i + 1) * g.n_firings + k] : SONO_VS_NONE;
            v->first_parts[index] = SONO_VS_NONE;
            earliest = SONO_MIN(earliest, index);
        }
        v->first_parts[earliest] = g.indices[k];
    }
}

/* By wave, then by aperture, and then as they lie in the block. */
static sono_status sort_acquisitions(size_t *order, sono_verasonics *v, sono_error *err)
{
    size_t n = v->n_acquisitions, *by_aperture = NULL;
    uint64_t *keys = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&by_aperture, v->input, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&keys, v->input, n, err));
    for (size_t i = 0; i < n; i++)
        keys[i] = v->acquisitions[i].aperture;
    SONO_TRY(sono_order_by_key(by_aperture, keys, n, err));
    for (size_t i = 0; i < n; i++)
        keys[i] = v->acquisitions[by_aperture[i]].shot.wave;
    SONO_TRY(sono_order_by_key(order, keys, n, err));
    for (size_t i = 0; i < n; i++)
        order[i] = by_aperture[order[i]];
    return SONO_OK;
}

static sono_status merge_apertures(sono_verasonics *v, sono_error *err)
{
    size_t n = v->n_acquisitions, *order = NULL, *owners = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&order, v->input, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&owners, v->input, v->n_elements, err));
    SONO_TRY(sort_acquisitions(order, v, err));
    for (size_t first = 0, end = 0; first < n; first = end) {
        while (end < n &&
               v->acquisitions[order[end]].shot.wave == v->acquisitions[order[first]].shot.wave)
            end++;
        wave_group g = find_group(v, order + first, end - first);
        bool merges = false;
        if (g.n_apertures > 1)
            SONO_TRY(are_complementary(&merges, v, g, owners, err));
        if (merges)
            link_parts(v, g);
    }
    return SONO_OK;
}

sono_status sono_vs_list_shots(sono_verasonics *v, sono_error *err)
{
    SONO_TRY(describe_all(v, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&v->first_parts, v->input, v->n_acquisitions, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&v->shots, v->input, v->n_acquisitions, err));
    for (size_t i = 0; i < v->n_acquisitions; i++)
        v->first_parts[i] = i;
    if (v->has_waves || v->has_events || sono_vs_count_given_transmits(v) == 1)
        SONO_TRY(merge_apertures(v, err));
    for (size_t i = 0; i < v->n_acquisitions; i++) {
        if (v->first_parts[i] == SONO_VS_NONE)
            continue;
        sono_shot shot = v->acquisitions[i].shot;
        for (const sono_vs_acquisition *a = &v->acquisitions[v->first_parts[i]]; a;
             a = sono_vs_next_part(v, a)) {
            shot.shape = sono_digest_key(shot.shape, a->aperture);
            shot.wave = sono_digest_key(shot.wave, a->aperture);
        }
        v->first_parts[v->n_shots] = v->first_parts[i];
        v->shots[v->n_shots++] = shot;
    }
    return SONO_OK;
}
