/* A frame of up to 2^20 values is compared whole, and a larger one at about as many spots, which
 * always hold its two ends and the brightest place's neighbours. An image is compared with channel
 * data at as many pixels as 2^22 sums pay for, and at least 32. Fused images of single transmits,
 * over 128 MiB a batch, are made in a window round the brightest pixel, with the same spacing.
 *
 * For log_compress alone, each pixel's error counts as a share of that pixel's amplitude, and the
 * reference level is checked too. In the plan, decibels are turned back into amplitudes first. An
 * overlay's planes count as shares of their ranges, and a pixel that only one side shows counts as
 * more than that. */
#include "analysis/verify/compare.h"

#include <stdlib.h>

#include "analysis/verify/sample_points.h"
#include "kernels/sample_points.h"
#include "model/table.h"

/* Values to compare on an edge whose reference is quick; and of channel data, to work out whole. */
enum { MOST_VALUES = 1 << 20, MOST_WHOLE_VALUES = 1 << 24 };

/* What the references say of a frame, at some spots or everywhere. */
typedef struct sono_exact {
    double (*values)[2]; /* [transmit][spot] */
    size_t n_values;
    sono_format format;
    double tolerance_db, level;
    double term_power, cancelled_db;
    bool is_rounding;
    const sono_inspected *from;
} exact;

/* Rounding goes with the size of a sum's terms, so an image of side lobes alone has more of it
 * beside its own power. The limit keeps gross faults in sight. */
static double find_cancelled_db(const exact *e)
{
    const double most_db = 30;
    double power = 0;
    for (size_t i = 0; i < e->n_values; i++)
        power += pow(e->values[i][0], 2) + pow(e->values[i][1], 2);
    return e->term_power > power ? fmin(floor(10 * log10(e->term_power / power)), most_db) : 0;
}

static sono_frames find_earlier(const sono_inspected *s, const sono_frames *in)
{
    sono_frames earlier = s->input->history;
    while (earlier.n_frames && earlier.stamps && in->stamps &&
           earlier.stamps[earlier.n_frames - 1].sequence >= in->stamps->sequence)
        earlier.n_frames--;
    return earlier;
}

/* `in` has a join's other inputs after it. With no spots, for every value. out->level is the
 * earlier frame's. The caller frees out->values, after a failure too. */
static sono_status ask(exact *out, const sono_inspected *s, const sono_frames *in,
                       const sono_sample_points *spots, size_t n_places, sono_error *err)
{
    size_t n = s->out->n_transmits * (spots ? spots->n : n_places);
    size_t *indices = spots ? calloc(n, sizeof *indices) : NULL;
    out->values = calloc(n, sizeof *out->values);
    out->n_values = n;
    out->format = *s->out;
    for (size_t i = 0; indices && i < n; i++)
        indices[i] = i / spots->n * n_places + spots->places[i % spots->n];
    sono_query q = {.in = *in,
                    .others = in + 1,
                    .indices = indices,
                    .n_values = n,
                    .values = out->values,
                    .tolerance_db = sono_tolerance_db(SONO_PRECISION_FLOAT32),
                    .level = out->level};
    if (s->type->reference_reads_earlier)
        q.earlier = find_earlier(s, in);
    sono_status status = out->values && (indices || !spots)
                             ? s->type->reference(s->stage, s->state, &q, err)
                             : sono_fail_memory(err);
    free(indices);
    out->tolerance_db = fmax(out->tolerance_db, q.tolerance_db);
    out->level = q.level;
    out->is_rounding |= q.is_rounding;
    out->term_power = q.term_power ? q.term_power : out->term_power;
    if (status == SONO_OK && sono_format_holds(s->out, SONO_SIGNAL))
        out->cancelled_db = find_cancelled_db(out);
    if (status != SONO_OK)
        sono_error_prefix(err, "stage \"%s\"", s->name);
    return status;
}

static sono_status ask_at(exact *out, const sono_inspected *s, const sono_frames *in,
                          const sono_sample_points *spots, sono_error *err)
{
    return ask(out, s, in, spots, sono_format_transmit_size(s->out), err);
}

/* Turns an answer into the input of the next reference. */
static void pack(exact *e)
{
    bool is_complex = sono_dtype_is_complex(e->format.dtype);
    double *reals = (double *)e->values;
    for (size_t i = 0; i < e->n_values && !is_complex; i++)
        reals[i] = reals[2 * i];
    e->format.dtype = is_complex ? SONO_C128 : SONO_F64;
}

static sono_frames as_input(const exact *e, const sono_suspect *s, size_t frame)
{
    return (sono_frames){.format = &e->format,
                         .n_frames = 1,
                         .data = e->values,
                         .stamps = s->alone->frames.stamps + frame};
}

static void follow(exact *next, const exact *before)
{
    next->from = before->from;
    next->tolerance_db = before->tolerance_db;
    next->term_power = before->term_power;
    next->cancelled_db = before->cancelled_db;
    next->is_rounding = before->is_rounding;
}

/* A level belongs to the whole frame, so no chain of references goes on from decibels. Nor does one
 * pass a window or a join, which take other frames than the one at hand. */
static bool can_chain(const sono_suspect *s)
{
    const sono_inspected *p = s->planned;
    return s->input && p->type->reference && !sono_format_holds(p->out, SONO_DECIBELS) &&
           !p->n_gathered && !p->others[0];
}

static bool chains_by_pixel(const sono_suspect *s)
{
    return s->planned->type->reference_by_pixel && can_chain(s->input) &&
           sono_format_has_grid(s->input->planned->out);
}

static bool chains_whole(const sono_suspect *s)
{
    const sono_format *f = s->planned->out;
    return can_chain(s) && sono_format_is_channels(f) && sono_format_size(f) <= MOST_WHOLE_VALUES;
}

static sono_status chain(exact *out, sono_suspect *s, size_t frame, const sono_sample_points *spots,
                         sono_error *err);

static sono_status chain_by_pixel(exact *out, sono_suspect *s, size_t frame,
                                  const sono_sample_points *spots, sono_error *err)
{
    exact before = {0};
    sono_point *points = calloc(spots->n, sizeof *points);
    sono_status status =
        points ? chain(&before, s->input, frame, spots, err) : sono_fail_memory(err);
    if (status == SONO_OK && before.values) {
        for (size_t i = 0; i < spots->n; i++)
            points[i] = sono_grid_pixel(&before.format.grid, spots->places[i]);
        before.format.grid = (sono_grid){.x.count = spots->n,
                                         .y.count = 1,
                                         .z.count = 1,
                                         .kind = SONO_GRID_POINTS,
                                         .points_m.host = points};
        pack(&before);
        follow(out, &before);
        sono_frames in = as_input(&before, s, frame);
        status = ask(out, s->planned, &in, NULL, spots->n, err);
    }
    free(points);
    free(before.values);
    return status;
}

static sono_status work_out_whole(sono_suspect *s, size_t frame, sono_error *err)
{
    if (s->whole)
        return SONO_OK;
    s->whole = calloc(1, sizeof *s->whole);
    if (!s->whole)
        return sono_fail_memory(err);
    SONO_TRY(chain(s->whole, s, frame, NULL, err));
    pack(s->whole);
    return SONO_OK;
}

/* Starts as far up as the references reach, and gives no values if the device's frame there is
 * only a window of the real one. */
static sono_status chain(exact *out, sono_suspect *s, size_t frame, const sono_sample_points *spots,
                         sono_error *err)
{
    sono_suspect *input = s->input;
    if (spots && chains_by_pixel(s))
        return chain_by_pixel(out, s, frame, spots, err);
    if (chains_whole(input))
        SONO_TRY(work_out_whole(input, frame, err));
    if (input->whole && input->whole->values) {
        follow(out, input->whole);
        sono_frames in = as_input(input->whole, s, frame);
        return ask_at(out, s->planned, &in, spots, err);
    }
    const sono_inspected *from = input->planned->frames.n_frames ? input->planned : input->alone;
    if (sono_format_size(from->out) != sono_format_size(input->planned->out))
        return SONO_OK;
    out->from = input->planned;
    out->tolerance_db = -INFINITY;
    sono_frames in[SONO_MAX_INPUTS] = {sono_frames_part(&from->frames, frame, 1)};
    if (from == input->planned)
        SONO_TRY(sono_inspected_inputs(in, s->planned, frame, err));
    return ask_at(out, s->planned, in, spots, err);
}

typedef struct {
    double error, signal;
} powers;

/* The error is estimated from the spots. The signal is the references' there and the device's
 * elsewhere, so the ratio is that of the whole frame, however few pixels hold its power. */
static powers measure(const sono_frames *got, const exact *want, const sono_sample_points *spots,
                      bool linear)
{
    const sono_format *f = got->format;
    size_t n_places = sono_format_transmit_size(f), next = 0;
    powers p = {0, 0};
    for (size_t t = 0; t < f->n_transmits; t++)
        for (size_t place = 0, spot = 0; place < n_places; place++) {
            double v[2];
            sono_frame_value(v, got, t * n_places + place, linear);
            if (spot < spots->n && spots->places[spot] == place) {
                double re = want->values[next][0], im = want->values[next][1];
                re = linear && sono_frames_levels(got) ? sono_amplitude(re, want->level) : re;
                re = sono_comparable(re, f, t);
                im = sono_dtype_is_complex(f->dtype) ? im : 0;
                p.error += spots->weights[spot] * (pow(v[0] - re, 2) + pow(v[1] - im, 2));
                v[0] = re, v[1] = im;
                spot++, next++;
            }
            p.signal += v[0] * v[0] + v[1] * v[1];
        }
    return p;
}

static double power_of(const sono_frames *frame)
{
    double power = 0;
    for (size_t i = 0; i < sono_format_size(frame->format); i++) {
        double v[2];
        sono_frame_value(v, frame, i, true);
        power += v[0] * v[0] + v[1] * v[1];
    }
    return power;
}

static void judge(sono_comparison *c, const sono_frames *got, const exact *want, powers p)
{
    /* No float64 differs by less, and JSON has no infinity. */
    const double farthest_db = 320;
    if (want->is_rounding && isfinite(p.error + p.signal))
        return;
    double error_db = p.error
                          ? fmax(fmin(10 * log10(p.error / p.signal), farthest_db), -farthest_db)
                          : -farthest_db;
    double tolerance_db = want->tolerance_db + want->cancelled_db;
    bool blank = !p.error && (!p.signal || (sono_frames_levels(got) && !want->level));
    sono_verdict verdict = !isfinite(p.error + p.signal) ? SONO_NOT_FINITE
                           : blank                       ? SONO_BLANK
                           : error_db < tolerance_db     ? SONO_PASSED
                                                         : SONO_WRONG;
    if (!c->n_values || error_db - tolerance_db > c->error_db - c->tolerance_db) {
        c->error_db = error_db;
        c->tolerance_db = tolerance_db;
    }
    c->verdict = SONO_MAX(c->verdict, verdict);
    c->n_values += want->n_values;
    c->from = want->from;
}

/* Each pixel that leads back to channel data costs a whole delay and sum. */
static size_t count_spots(const sono_format *out, const sono_format *origin)
{
    size_t n = SONO_MAX(MOST_VALUES / out->n_transmits, 32);
    const size_t n_views = sono_format_is_stack(out, SONO_VIEW) ? out->n_transmits : 1;
    return !sono_format_is_channels(out) && sono_format_is_channels(origin)
               ? SONO_MIN(n, SONO_MAX(sono_affordable_pixels(origin) / n_views, 32))
               : n;
}

/* The frame that sets the level may be none of those that are compared. */
static sono_status find_level(sono_suspect *s, size_t last_frame, sono_error *err)
{
    for (size_t frame = 0; frame <= last_frame && !s->level; frame++) {
        sono_frames in = sono_frames_part(&s->alone->input->frames, frame, 1);
        exact first = {0};
        sono_status status = ask(&first, s->alone, &in, NULL, 1, err);
        free(first.values);
        SONO_TRY(status);
        s->level = first.level;
    }
    return SONO_OK;
}

static sono_status compare_own(sono_suspect *s, const sono_sample_points *spots, exact *want,
                               size_t frame, sono_error *err)
{
    sono_frames got = sono_frames_part(&s->alone->frames, frame, 1);
    sono_frames in[SONO_MAX_INPUTS];
    SONO_TRY(sono_inspected_inputs(in, s->alone, frame, err));
    if (sono_frames_levels(&got))
        SONO_TRY(find_level(s, frame, err));
    *want = (exact){.from = s->planned->input, .tolerance_db = -INFINITY, .level = s->level};
    SONO_TRY(ask_at(want, s->alone, in, spots, err));
    powers p = measure(&got, want, spots, false);
    /* A small error in decibels is a share of that pixel's amplitude, and one in the level a share
     * of every pixel's. */
    if (sono_frames_levels(&got) && want->level) {
        p.signal = (double)sono_format_size(got.format) * pow(20 / log(10), 2);
        p.error += p.signal * pow(sono_frames_levels(&got)[0] / want->level - 1, 2);
    }
    judge(&s->own, &got, want, p);
    return SONO_OK;
}

static sono_status compare_chained(sono_suspect *s, const sono_sample_points *spots, exact *want,
                                   size_t frame, sono_error *err)
{
    sono_frames got = sono_frames_part(&s->planned->frames, frame, 1);
    want->level = s->level;
    SONO_TRY(chain(want, s, frame, spots, err));
    /* A blank frame's decibels stand for no amplitude. */
    if (!want->values || (sono_frames_levels(&got) && !want->level))
        return SONO_OK;
    /* An error that is small beside the image is many decibels in its nulls, so amplitudes are
     * compared; and peaks that are held at 0 dB still count for what they were. */
    powers p = measure(&got, want, spots, true);
    if (sono_frames_levels(&got) && s->planned->input->frames.n_frames) {
        sono_frames in = sono_frames_part(&s->planned->input->frames, frame, 1);
        p.signal = fmax(p.signal, power_of(&in));
    }
    judge(&s->chained, &got, want, p);
    return SONO_OK;
}

/* Whether two rows stand for the same thing: integers are equal, and other values nearly so. */
static bool is_same_row(powers *p, const sono_format *f, const char *got, double (*want)[2],
                        const double *scales)
{
    const double most_share = 1e-3;
    powers row = {0, 0};
    for (size_t c = 0; c < f->n_columns; c++) {
        double error =
            sono_number_load(got + f->columns[c].offset, f->columns[c].type) - want[c][0];
        bool is_integer = f->columns[c].type < SONO_NUMBER_F32;
        if (!(fabs(error) <= (is_integer ? 0 : most_share * scales[c])))
            return false;
        row.error += error ? pow(error / scales[c], 2) : 0;
        row.signal += is_integer || !scales[c] ? 0 : pow(want[c][0] / scales[c], 2);
    }
    *p = (powers){p->error + row.error, p->signal + row.signal};
    return true;
}

/* Each column counts as a share of its own largest value. Rounding decides a row that is just at a
 * threshold, so one row in a hundred may be in only one of the tables. */
static powers measure_rows(const sono_frames *got, const sono_query *want)
{
    enum { LOOK_AHEAD = 8 };
    const sono_format *f = got->format;
    const size_t n_got = sono_table_n_rows(f, got->data);
    double scales[SONO_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < want->n_rows * f->n_columns; i++)
        scales[i % f->n_columns] = fmax(scales[i % f->n_columns], fabs(want->values[i][0]));
    powers p = {0, 0};
    size_t n_matched = 0;
    for (size_t row = 0, next = 0; row < n_got; row++)
        for (size_t k = next; k < SONO_MIN(next + LOOK_AHEAD, want->n_rows); k++)
            if (is_same_row(&p, f, (const char *)got->data + row * f->row_bytes,
                            want->values + k * f->n_columns, scales)) {
                next = k + 1;
                n_matched++;
                break;
            }
    const size_t n_all = n_got + want->n_rows, n_alone = n_all - 2 * n_matched;
    return n_alone > 1 + n_all / 200 ? (powers){(double)n_alone, (double)n_all} : p;
}

/* An empty table is no fault, and shows nothing. */
static sono_status compare_table(sono_suspect *s, size_t frame, sono_error *err)
{
    const sono_frames got = sono_frames_part(&s->alone->frames, frame, 1);
    sono_frames in[SONO_MAX_INPUTS];
    SONO_TRY(sono_inspected_inputs(in, s->alone, frame, err));
    sono_query q = {.in = *in,
                    .others = in + 1,
                    .n_values = got.format->capacity * got.format->n_columns,
                    .tolerance_db = sono_tolerance_db(SONO_PRECISION_FLOAT32)};
    if (!(q.values = calloc(q.n_values, sizeof *q.values)))
        return sono_fail_memory(err);
    sono_status status = s->alone->type->reference(s->alone->stage, s->alone->state, &q, err);
    const exact want = {.n_values = q.n_rows * got.format->n_columns,
                        .tolerance_db = q.tolerance_db,
                        .from = s->planned->input};
    const powers p = status == SONO_OK ? measure_rows(&got, &q) : (powers){0, 0};
    if (p.signal)
        judge(&s->own, &got, &want, p);
    free(q.values);
    return status;
}

static sono_status compare(sono_suspect *s, bool chained, size_t frame, sono_error *err)
{
    const sono_inspected *subject = chained ? s->planned : s->alone;
    const sono_suspect *top = s;
    while (chained && chains_by_pixel(top))
        top = top->input;
    sono_frames got = sono_frames_part(&subject->frames, frame, 1);
    sono_sample_points spots;
    exact want = {0};
    sono_status status = sono_sample_points_create(
        &spots, &got, count_spots(subject->out, top->input->planned->out), err);
    if (status == SONO_OK && !spots.is_finite)
        (chained ? &s->chained : &s->own)->verdict = SONO_NOT_FINITE;
    else if (status == SONO_OK && subject->type->reference && !sono_format_is_table(subject->out))
        status = (chained ? compare_chained : compare_own)(s, &spots, &want, frame, err);
    free(want.values);
    sono_sample_points_destroy(&spots);
    return status;
}

sono_status sono_compare_own(sono_suspect *s, size_t frame, sono_error *err)
{
    bool has_rows = sono_format_is_table(s->alone->out) && s->alone->type->reference;
    return has_rows ? compare_table(s, frame, err) : compare(s, false, frame, err);
}

sono_status sono_compare_chained(sono_suspect *s, size_t frame, sono_error *err)
{
    return compare(s, true, frame, err);
}

void sono_suspect_forget(sono_suspect *s)
{
    if (s->whole)
        free(s->whole->values);
    free(s->whole);
    s->whole = NULL;
}
