/* The adjoint, which spreads each pixel over the samples that it read. Reference: sono_adjoint_ref.
 * Layout:  for one frame, lanes are a tile's slots. A term's shares of two neighbouring samples
 * make one quad of floats, which is added to its interval of the trace's window. A bundle's
 *          receivers take turns, so that no addition waits for the one before it. For many frames,
 *          lanes are frames, and a term's shares are worked out once for them all. One frame on
 *          a fine grid goes by adjoint_cells.h.
 * Threads: an item owns the traces of a bundle of receivers, a range of transmits and a frame or a
 *          vector of frames. It goes through every tile, so no two threads add to one sample.
 * Bound:   one store for each sum, or four for each vector of frames. */
#ifndef SONO_KERNELS_ADJOINT_CPU_ADJOINT_SCATTER_H
#define SONO_KERNELS_ADJOINT_CPU_ADJOINT_SCATTER_H

#include "kernels/adjoint/cpu/adjoint_cells.h"

typedef float quad __attribute__((vector_size(16), may_alias));

typedef struct {
    plane receivers[ROWS], transmit, image;
    receiver_lanes lanes;
    quad intervals[BUNDLE * LONGEST_WINDOW * 2];
    vc frames[SONO_TILE_SLOTS], samples[LONGEST_WINDOW];
} scatter_scratch;

typedef struct {
    const sono_adjoint_call *call;
    size_t n_bundles, n_ranges, range_transmits;
    size_t first_frame, n_frames, item_frames;
    bool adds_repeats;
} scatter_job;

/* A receiver that the transmit at hand reaches the tile through. */
typedef struct {
    const float *delays;
    const plane *phasors;
    float *trace;
    sono_trace_window window;
} scattered_pair;

static inline void add_to_sample(float *trace, ptrdiff_t n, ptrdiff_t n_samples, float real,
                                 float imaginary)
{
    if (n < 0 || n >= n_samples)
        return;
    trace[2 * n] += real;
    trace[2 * n + 1] += imaginary;
}

/* For a window that is too long for the scratch memory. */
static void scatter_slowly(const scattered_pair *p, const float *delays, const plane *transmit,
                           const sono_adjoint_tables *t)
{
    for (int v = 0; v < VECTORS; v++) {
        const vf delay = row_vector(delays, v) + row_vector(p->delays, v);
        const vi index = truncated(delay);
        const vf f = delay - to_float(index);
        const vc term = product(transmit->at[v], p->phasors->at[v]);
        for (int k = 0; k < t->n_taps; k++) {
            const vc share = scaled(term, SONO_TAP(t->n_taps, k, f));
            for (int i = 0; i < LANES; i++)
                add_to_sample(p->trace, p->window.first + index[i] + k, (ptrdiff_t)t->n_samples,
                              share.real[i], share.imaginary[i]);
        }
    }
}

/* An interval has a quad for each two taps. That of the first two is for its own sample and the
 * next. The intervals are followed by one that is empty. */
SPECIALISED void add_intervals(const scattered_pair *p, const quad *intervals, ptrdiff_t n_samples,
                               int n_taps)
{
    const ptrdiff_t n_quads = n_taps / 2, n = p->window.length - n_taps + 2;
    for (ptrdiff_t k = 0; k < n_quads; k++) {
        const ptrdiff_t first = p->window.first + 2 * k, end = SONO_MIN(n, n_samples - first);
        ptrdiff_t i = SONO_MAX(-first, 0);
        quad before = {0};
        if (i > 0 && i < end)
            before = intervals[(i - 1) * n_quads + k];
        for (; i + 1 < end; i += 2) {
            const quad one = intervals[i * n_quads + k], two = intervals[(i + 1) * n_quads + k];
            quad sum;
            memcpy(&sum, p->trace + 2 * (first + i), sizeof sum);
            sum += __builtin_shufflevector(one, two, 0, 1, 4, 5) +
                   __builtin_shufflevector(before, one, 2, 3, 6, 7);
            memcpy(p->trace + 2 * (first + i), &sum, sizeof sum);
            before = two;
        }
        if (i < end)
            add_to_sample(p->trace, first + i, n_samples, intervals[i * n_quads + k][0] + before[2],
                          intervals[i * n_quads + k][1] + before[3]);
    }
}

/* Works out one vector of a pair's terms as quads, and the byte offset of each one's interval. */
SPECIALISED void make_quads(vf quads[2][4], vi *offsets, const scattered_pair *p, vf delay, vc a,
                            int v, int n_taps)
{
    delay += row_vector(p->delays, v);
    const vi index = truncated(delay);
    const vf f = delay - to_float(index);
    const vc term = product(a, p->phasors->at[v]);
    *offsets = index * (n_taps / 2 * (int)sizeof(quad));
    UNROLLED
    for (int k = 0; k < n_taps; k += 2) {
        const vc early = scaled(term, SONO_TAP(n_taps, k, f)),
                 late = scaled(term, SONO_TAP(n_taps, k + 1, f));
        vf rows[4] = {early.real, early.imaginary, late.real, late.imaginary};
        transpose_quads(rows);
        UNROLLED
        for (int i = 0; i < 4; i++)
            quads[k / 2][i] = rows[i];
    }
}

SPECIALISED void scatter_pairs(const scattered_pair *pairs, size_t n_pairs, const float *delays,
                               scatter_scratch *s, ptrdiff_t n_samples, int n_taps)
{
    int32_t starts[BUNDLE], end = 0;
    for (size_t j = 0; j < n_pairs; j++) {
        starts[j] = end;
        end += pairs[j].window.length * (n_taps / 2);
    }
    memset(s->intervals, 0, (size_t)end * sizeof(quad));
    for (int v = 0; v < VECTORS; v++) {
        vf quads[BUNDLE][2][4];
        vi offsets[BUNDLE];
        for (size_t j = 0; j < n_pairs; j++) {
            make_quads(quads[j], &offsets[j], &pairs[j], row_vector(delays, v), s->transmit.at[v],
                       v, n_taps);
            offsets[j] += starts[j] * (int)sizeof(quad);
        }
        /* Transposing left lane 4 g + i in quad g of row i. */
        for (int g = 0; g < LANES / 4; g++)
            for (int i = 0; i < 4; i += 2) {
                /* A load may wait for the address of every earlier store, so these come first. */
                uint64_t both[BUNDLE] = {0};
                UNROLLED
                for (size_t j = 0; j < n_pairs; j++)
                    memcpy(&both[j], (const int32_t *)&offsets[j] + 4 * g + i, sizeof *both);
                UNROLLED
                for (int half = 0; half < 2; half++) {
                    UNROLLED
                    for (size_t j = 0; j < n_pairs; j++) {
                        quad *to =
                            (quad *)((char *)s->intervals + (uint32_t)(both[j] >> 32 * half));
                        UNROLLED
                        for (int k = 0; k < n_taps / 2; k++)
                            to[k] += ((const quad *)&quads[j][k][i + half])[g];
                    }
                }
            }
    }
    for (size_t j = 0; j < n_pairs; j++)
        add_intervals(&pairs[j], s->intervals + starts[j], n_samples, n_taps);
}

/* Where a lane of some samples goes. The trace may be NULL. */
typedef struct {
    float *trace;
    ptrdiff_t first;
} lane_place;

static void add_lanes(const lane_place places[LANES], const vc *samples, ptrdiff_t length,
                      ptrdiff_t n_samples)
{
    enum { HALF = LANES / 2 };
    for (ptrdiff_t i = 0; i < length; i += HALF) {
        vf rows[2][HALF];
        UNROLLED
        for (int k = 0; k < HALF; k++) {
            rows[0][k] = SHUFFLE(samples[i + k].real, samples[i + k].imaginary, LOW_COMPLEX);
            rows[1][k] = SHUFFLE(samples[i + k].real, samples[i + k].imaginary, HIGH_COMPLEX);
        }
        transpose_complex(rows[0]);
        transpose_complex(rows[1]);
        for (size_t lane = 0; lane < LANES; lane++) {
            float *trace = places[lane].trace;
            const ptrdiff_t first = places[lane].first + i;
            vf sum = rows[lane / HALF][lane % HALF];
            if (trace && first >= 0 && first + HALF <= n_samples) {
                sum += load(trace + 2 * first);
                memcpy(trace + 2 * first, &sum, sizeof sum);
                continue;
            }
            for (int k = 0; k < HALF && trace; k++)
                add_to_sample(trace, first + k, n_samples, sum[2 * k], sum[2 * k + 1]);
        }
    }
}

static inline void clear_samples(scatter_scratch *s, sono_trace_window window)
{
    memset(s->samples, 0, sono_round_up((size_t)window.length, LANES / 2) * sizeof(vc));
}

/* Neighbouring slots mostly add to the same samples, so slots that lie far apart take turns. */
SPECIALISED void scatter_frames(const scattered_pair *p, const float *delays, scatter_scratch *s,
                                size_t n_frames, const sono_adjoint_tables *t, int n_taps)
{
    enum { N_TURNS = 8, TURN = SONO_TILE_SLOTS / N_TURNS };
    vf shares[4][2][VECTORS];
    vi offsets[VECTORS];
    for (int v = 0; v < VECTORS; v++) {
        const vf delay = row_vector(delays, v) + row_vector(p->delays, v);
        const vi index = truncated(delay);
        const vf f = delay - to_float(index);
        const vc term = product(s->transmit.at[v], p->phasors->at[v]);
        offsets[v] = index * (int)sizeof(vc);
        UNROLLED
        for (int k = 0; k < n_taps; k++) {
            shares[k][0][v] = term.real * SONO_TAP(n_taps, k, f);
            shares[k][1][v] = term.imaginary * SONO_TAP(n_taps, k, f);
        }
    }
    clear_samples(s, p->window);
    for (int first = 0; first < TURN; first++) {
        uint32_t starts[N_TURNS];
        UNROLLED
        for (int turn = 0; turn < N_TURNS; turn++)
            starts[turn] = ((const uint32_t *)offsets)[first + turn * TURN];
        UNROLLED
        for (int turn = 0; turn < N_TURNS; turn++) {
            const int i = first + turn * TURN;
            vc *to = (vc *)((char *)s->samples + starts[turn]);
            const vc y = s->frames[i];
            UNROLLED
            for (int k = 0; k < n_taps; k++) {
                const float real = ((const float *)shares[k][0])[i],
                            imaginary = ((const float *)shares[k][1])[i];
                to[k] = (vc){to[k].real + real * y.real - imaginary * y.imaginary,
                             to[k].imaginary + real * y.imaginary + imaginary * y.real};
            }
        }
    }
    lane_place places[LANES] = {0};
    for (size_t f = 0; f < n_frames; f++)
        places[f] = (lane_place){p->trace + 2 * f * t->n_traces * t->n_samples, p->window.first};
    add_lanes(places, s->samples, p->window.length, (ptrdiff_t)t->n_samples);
}

/* One item's work in one tile. */
typedef struct {
    const scatter_job *job;
    scatter_scratch *scratch;
    size_t frame, n_frames, tile, first_receiver, n_receivers;
    sono_tile_row rows[ROWS];
    bool has_lanes; /* The scratch memory has the receivers as lanes too. */
} scatter_item;

static inline void read_kept_image(const scatter_item *it, size_t frame, size_t leg)
{
    const sono_adjoint_call *call = it->job->call;
    read_image(&it->scratch->image, call->images + image_start(call->tables, frame, leg),
               sono_tile_slots(call->tables, it->tile));
}

/* The conjugates of a leg's phasors, times the image if this side carries it. */
static inline void conjugate_phasors(plane *out, const scatter_item *it, const sono_tile_row *row,
                                     bool carries_image)
{
    for (int v = 0; v < VECTORS; v++) {
        const vc phasors = conjugate(weighted_phasors(it->job->call->tables, row, v));
        out->at[v] = carries_image ? product(phasors, it->scratch->image.at[v]) : phasors;
    }
}

static inline void scatter_frames_slowly(const scatter_item *it, scattered_pair pair,
                                         const sono_tile_row *row)
{
    const sono_adjoint_tables *t = it->job->call->tables;
    plane terms;
    for (size_t f = 0; f < it->n_frames; f++, pair.trace += 2 * t->n_traces * t->n_samples) {
        read_kept_image(it, it->frame + f, 0);
        conjugate_phasors(&terms, it, row, true);
        scatter_slowly(&pair, row->delays, &terms, t);
    }
}

/* Its trace is NULL if the pair has no part in the tile, or in this pass. */
static inline scattered_pair find_pair(const scatter_item *it, size_t transmit,
                                       const sono_tile_row *row, size_t j)
{
    const sono_adjoint_call *call = it->job->call;
    const sono_adjoint_tables *t = call->tables;
    const size_t index = transmit * t->sides[1].n_legs + it->first_receiver + j;
    scattered_pair pair = {.delays = it->rows[j].delays, .phasors = &it->scratch->receivers[j]};
    const int32_t trace = reached_trace(&pair.window, t, index, row, &it->rows[j]);
    if (trace < 0 || (call->is_repeated && call->is_repeated[index]) != it->job->adds_repeats)
        return pair;
    pair.trace = call->out + 2 * t->n_samples * (it->frame * t->n_traces + (size_t)trace);
    for (size_t f = 0; f < it->n_frames; f++)
        prefetch_window(pair.trace + 2 * f * t->n_traces * t->n_samples, pair.window, t->n_samples);
    return pair;
}

/* False, with nothing done, if the grid is too coarse here. */
static bool scatter_by_cells(const scatter_item *it, size_t transmit, const sono_tile_row *row)
{
    scatter_scratch *s = it->scratch;
    lane_place places[LANES] = {0};
    cell_windows w;
    if (row->span.length > LONGEST_FINE_SPAN ||
        !find_windows(&w, &s->lanes, row->delays, &s->transmit))
        return false;
    for (size_t j = 0; j < it->n_receivers; j++) {
        const scattered_pair pair = find_pair(it, transmit, row, j);
        places[j] = (lane_place){pair.trace, pair.window.first + (ptrdiff_t)s->lanes.shifts[j] +
                                                 w.window.first};
    }
    clear_samples(s, w.window);
    scatter_cells(s->samples, &w, &s->lanes, row->delays, &s->transmit);
    add_lanes(places, s->samples, w.window.length, (ptrdiff_t)it->job->call->tables->n_samples);
    return true;
}

SPECIALISED void scatter_transmit(const scatter_item *it, size_t transmit, int n_taps)
{
    const sono_adjoint_tables *t = it->job->call->tables;
    const sono_tile_row row = sono_tile_row_of(&t->sides[0], it->tile, transmit);
    const bool has_many = it->job->item_frames > 1;
    scatter_scratch *s = it->scratch;
    if (row.span.length < 0)
        return;
    if (t->kept == SONO_KEPT_TRANSMITS)
        read_kept_image(it, it->frame, transmit);
    conjugate_phasors(&s->transmit, it, &row, !has_many && t->kept != SONO_KEPT_RECEIVERS);
    if (it->has_lanes && scatter_by_cells(it, transmit, &row))
        return;
    scattered_pair pairs[BUNDLE];
    size_t n = 0;
    for (size_t j = 0; j < it->n_receivers; j++) {
        const scattered_pair pair = find_pair(it, transmit, &row, j);
        if (!pair.trace)
            continue;
        if (pair.window.length > LONGEST_WINDOW && has_many)
            scatter_frames_slowly(it, pair, &row);
        else if (pair.window.length > LONGEST_WINDOW)
            scatter_slowly(&pair, row.delays, &s->transmit, t);
        else if (has_many)
            scatter_frames(&pair, row.delays, s, it->n_frames, t, n_taps);
        else
            pairs[n++] = pair;
        if (n < BUNDLE)
            continue;
        scatter_pairs(pairs, BUNDLE, row.delays, s, (ptrdiff_t)t->n_samples, n_taps);
        n = 0;
    }
    if (n)
        scatter_pairs(pairs, n, row.delays, s, (ptrdiff_t)t->n_samples, n_taps);
}

static inline void read_frames(const scatter_item *it)
{
    const sono_adjoint_tables *t = it->job->call->tables;
    const sono_slot *slots = sono_tile_slots(t, it->tile);
    vc *frames = it->scratch->frames;
    memset(frames, 0, sizeof it->scratch->frames);
    for (size_t f = 0; f < it->n_frames; f++) {
        const float *image = it->job->call->images + image_start(t, it->frame + f, 0);
        for (int i = 0; i < SONO_TILE_SLOTS; i++) {
            const ptrdiff_t place = slots[i].place;
            if (place < 0)
                continue;
            frames[i].real[f] = image[2 * place];
            frames[i].imaginary[f] = image[2 * place + 1];
        }
    }
}

/* Readies the receivers' phasors and the image. False if no receiver has a part in the tile. */
static inline bool open_tile(scatter_item *it)
{
    const sono_adjoint_tables *t = it->job->call->tables;
    int32_t longest = -1;
    for (size_t j = 0; j < it->n_receivers; j++) {
        it->rows[j] = sono_tile_row_of(&t->sides[1], it->tile, it->first_receiver + j);
        if (it->rows[j].span.length < 0)
            continue;
        longest = SONO_MAX(longest, it->rows[j].span.length);
        if (t->kept == SONO_KEPT_RECEIVERS)
            read_kept_image(it, it->frame, it->first_receiver + j);
        conjugate_phasors(&it->scratch->receivers[j], it, &it->rows[j],
                          t->kept == SONO_KEPT_RECEIVERS);
    }
    if (longest < 0)
        return false;
    if (it->job->item_frames > 1)
        read_frames(it);
    else if (t->kept == SONO_KEPT_NONE)
        read_kept_image(it, it->frame, 0);
    it->has_lanes = (int)ROWS == LANES && t->n_taps == 2 && it->job->item_frames == 1 &&
                    longest <= LONGEST_FINE_SPAN;
    if (it->has_lanes)
        turn_to_lanes(&it->scratch->lanes, it->rows, it->scratch->receivers, it->n_receivers,
                      sono_tile_slots(t, it->tile));
    return true;
}

static size_t scratch_bytes(const sono_adjoint_tables *t);

static void scatter_traces(void *context, size_t item, size_t worker)
{
    const scatter_job *job = context;
    const sono_adjoint_tables *t = job->call->tables;
    const size_t first = item / job->n_bundles % job->n_ranges * job->range_transmits;
    const size_t end = SONO_MIN(first + job->range_transmits, t->sides[0].n_legs);
    const size_t frame = item / job->n_bundles / job->n_ranges * job->item_frames;
    scatter_item it = {.job = job,
                       .scratch =
                           (scatter_scratch *)(job->call->scratch + worker * scratch_bytes(t)),
                       .frame = job->first_frame + frame,
                       .n_frames = SONO_MIN(job->item_frames, job->n_frames - frame),
                       .first_receiver = item % job->n_bundles * ROWS};
    it.n_receivers = SONO_MIN((size_t)ROWS, t->sides[1].n_legs - it.first_receiver);
    for (; it.tile < t->n_tiles; it.tile++) {
        if (!open_tile(&it))
            continue;
        for (size_t transmit = first; transmit < end; transmit++)
            if (t->n_taps == 2)
                scatter_transmit(&it, transmit, 2);
            else
                scatter_transmit(&it, transmit, 4);
    }
}

/* Transmits are divided only as far as it takes to keep the threads evenly busy. */
static void run_job(scatter_job job)
{
    const sono_adjoint_tables *t = job.call->tables;
    sono_threads *threads = job.call->target->threads;
    if (!job.n_frames)
        return;
    job.n_bundles = sono_ceil_div(t->sides[1].n_legs, ROWS);
    const size_t n_whole = job.n_bundles * sono_ceil_div(job.n_frames, job.item_frames);
    job.range_transmits =
        sono_ceil_div(t->sides[0].n_legs, sono_ceil_div(2 * sono_threads_count(threads), n_whole));
    job.n_ranges = sono_ceil_div(t->sides[0].n_legs, job.range_transmits);
    sono_threads_for(threads, n_whole * job.n_ranges, scatter_traces, &job);
    job.adds_repeats = true;
    if (job.call->is_repeated)
        sono_threads_for(threads, n_whole * job.n_ranges, scatter_traces, &job);
}

/* A vector of frames costs about as much as five frames one at a time. */
static sono_status run_adjoint(const sono_adjoint_call *call, sono_error *err)
{
    const size_t n = call->n_frames, n_over = n % LANES < 5 ? n % LANES : 0;
    const size_t n_in_vectors = call->tables->kept == SONO_KEPT_NONE ? n - n_over : 0;
    (void)err;
    run_job((scatter_job){.call = call, .n_frames = n_in_vectors, .item_frames = LANES});
    run_job((scatter_job){
        .call = call, .first_frame = n_in_vectors, .n_frames = n - n_in_vectors, .item_frames = 1});
    return SONO_OK;
}

#endif
