/* The shots of each kind are read on their own. If they are one pattern over and over, only that
 * pattern is looked at. It is cut into runs, which repeat, and the shots between runs, which do
 * not. Each of those is a subsequence, except that runs of one wave each, equally long, are
 * packets. */
#include "formats/repeats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NONE SIZE_MAX

uint64_t sono_digest_key(uint64_t key, uint64_t other)
{
    key = (key ^ other ^ (other >> 31)) * 0x9e3779b97f4a7c15u + 1;
    return key ^ (key >> 29);
}

uint64_t sono_digest(uint64_t key, const double *values, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        uint64_t bits = isnan(values[i]);
        if (!isnan(values[i]) && values[i] != 0)
            memcpy(&bits, &values[i], sizeof bits);
        key = sono_digest_key(key, bits);
    }
    return key;
}

typedef struct {
    uint64_t key;
    size_t index;
} keyed;

static int by_key(const void *a, const void *b)
{
    const keyed *p = a, *q = b;
    return p->key != q->key ? (p->key > q->key) - (p->key < q->key)
                            : (p->index > q->index) - (p->index < q->index);
}

sono_status sono_order_by_key(size_t *order, const uint64_t *keys, size_t n, sono_error *err)
{
    keyed *list = calloc(SONO_MAX(n, 1), sizeof *list);
    if (!list)
        return sono_fail_memory(err);
    for (size_t i = 0; i < n; i++)
        list[i] = (keyed){keys[i], i};
    qsort(list, n, sizeof *list, by_key);
    for (size_t i = 0; i < n; i++)
        order[i] = list[i].index;
    free(list);
    return SONO_OK;
}

/* Positions count the shots once they are sorted by kind. */
typedef struct {
    const sono_shot *shots;
    size_t *labels, *n_repeats, n_labels;
    size_t *index;    /* [position]: the shot there */
    size_t *next;     /* [position]: where its wave is next fired, or NONE */
    size_t *previous; /* [position]: where it was last fired, or NONE */
    size_t *borders;  /* room for finding a period */
    sono_error *err;
} finder;

static const sono_shot *at(const finder *f, size_t position)
{
    return &f->shots[f->index[position]];
}

static bool are_alike(const finder *f, size_t a, size_t b)
{
    return at(f, a)->wave == at(f, b)->wave;
}

static sono_status refuse(const finder *f, size_t position, const char *readings)
{
    return sono_refuse(f->err, NULL, "the transmits from %zu on can be read in two ways: %s",
                       f->index[position], readings);
}

/* The length of the shortest pattern that fills these positions whole, by Knuth, Morris and Pratt's
 * table of borders. */
static size_t find_period(const finder *f, size_t first, size_t n)
{
    size_t *borders = f->borders;
    borders[0] = 0;
    for (size_t i = 1, k = 0; i < n; i++) {
        while (k && !are_alike(f, first + i, first + k))
            k = borders[k - 1];
        borders[i] = k += are_alike(f, first + i, first + k);
    }
    size_t period = n - borders[n - 1];
    return n % period ? n : period;
}

typedef struct {
    size_t first, period, n_repeats;
    size_t n_over; /* shots of one more repeat, which is not whole */
} run;

static size_t end_of(run r) { return r.first + r.period * r.n_repeats; }

/* The longest run that starts here. It has one repeat if there is none. */
static run find_run(const finder *f, size_t first, size_t end)
{
    enum { MOST_PERIODS_TRIED = 64 };
    run best = {first, 1, 1, 0};
    size_t n_tried = 0;
    for (size_t again = f->next[first];
         again != NONE && 2 * (again - first) <= end - first && n_tried < MOST_PERIODS_TRIED;
         again = f->next[again]) {
        /* A pattern that fits within the best run cannot go on beyond it. */
        if (again + best.period <= end_of(best))
            continue;
        size_t period = SONO_MAX(again - first, 1), n = period;
        while (first + n < end && are_alike(f, first + n, first + n - period))
            n++;
        run found = {first, period, n / period, n % period};
        if (found.n_repeats > 1 && end_of(found) > end_of(best))
            best = found;
        n_tried++;
    }
    return best;
}

static bool has_one_shape(const finder *f, run r)
{
    for (size_t i = 1; i < r.period; i++)
        if (at(f, r.first + i)->shape != at(f, r.first)->shape)
            return false;
    return true;
}

/* Whether only polarity or amplitude sets a run apart from a shot beside it that is not a packet
 * like it. Amplitude modulation fires such runs. */
static bool is_part_of_a_train(const finder *f, run r, bool follows_others, size_t end)
{
    uint64_t shape = at(f, r.first)->shape;
    if (r.period > 1)
        return false;
    return (follows_others && at(f, r.first - 1)->shape == shape) ||
           (end_of(r) < end && at(f, end_of(r))->shape == shape &&
            find_run(f, end_of(r), end).n_repeats != r.n_repeats);
}

static double find_spacing_s(const finder *f, run r, size_t repeat)
{
    size_t position = r.first + repeat * r.period;
    return at(f, position + r.period)->time_s - at(f, position)->time_s;
}

/* Whether a run is evenly spaced but for its first repeat. */
static bool starts_off_beat(const finder *f, run r)
{
    if (r.n_repeats < 4)
        return false;
    double spacing_s = find_spacing_s(f, r, 1);
    for (size_t i = 2; i + 1 < r.n_repeats; i++)
        if (!(fabs(find_spacing_s(f, r, i) - spacing_s) <= 1e-6 * spacing_s))
            return false;
    return fabs(find_spacing_s(f, r, 0) - spacing_s) > 1e-6 * spacing_s;
}

/* The last of the shots before a run may be just like those in it. Moves the run's start past them.
 */
static sono_status settle_start(const finder *f, run *r, bool follows_others, size_t end)
{
    bool is_last = end_of(*r) + r->n_over == end;
    if (r->n_over && follows_others == is_last) {
        r->first += is_last ? r->n_over : 0;
        return SONO_OK;
    }
    if (r->n_over)
        return refuse(f, r->first,
                      "a pattern does not repeat a whole number of times, so its frames may begin "
                      "at more than one place");
    if (!follows_others || r->n_repeats < 3)
        return SONO_OK;
    size_t entry = at(f, r->first + r->period)->entry;
    if (at(f, r->first)->entry != entry && at(f, r->first + 2 * r->period)->entry == entry)
        *r = (run){r->first + r->period, r->period, r->n_repeats - 1, 0};
    else if (starts_off_beat(f, *r))
        return refuse(f, r->first,
                      "the first of a run of repeats is timed unlike the rest, so it may belong "
                      "with the transmits before it");
    return SONO_OK;
}

static void put_label(finder *f, size_t first, size_t end, size_t label)
{
    for (size_t i = first; i < end; i++)
        f->labels[f->index[i]] = label;
}

static void add_subsequence(finder *f, size_t first, size_t end)
{
    if (first == end)
        return;
    f->n_repeats[f->n_labels] = 1;
    put_label(f, first, end, f->n_labels++);
}

static sono_status cut(finder *f, size_t first, size_t end);

/* Every repeat holds the subsequences that the first does. */
static sono_status add_run(finder *f, run r)
{
    size_t first_label = f->n_labels;
    SONO_TRY(cut(f, r.first, r.first + r.period));
    for (size_t label = first_label; label < f->n_labels; label++) {
        if (r.n_repeats > 1 && f->n_labels > first_label + 1 && f->n_repeats[label] == 2)
            return refuse(f, r.first,
                          "a pattern that repeats has a wave twice in a row, which may be part of "
                          "one frame or two frames of its own");
        f->n_repeats[label] *= r.n_repeats;
    }
    for (size_t i = r.first + r.period; i < end_of(r); i++)
        f->labels[f->index[i]] = f->labels[f->index[i - r.period]];
    return SONO_OK;
}

/* Adds a run to the packets that begin at first_packet. */
static sono_status add_packet(finder *f, run r, run before, size_t first_packet)
{
    size_t previous = f->previous[r.first];
    if (!has_one_shape(f, r) || !has_one_shape(f, before) ||
        (previous != NONE && previous >= first_packet))
        return refuse(f, first_packet,
                      "runs of the same length follow one another, which may be packets of one "
                      "subsequence or a subsequence each");
    put_label(f, r.first, end_of(r), f->labels[f->index[before.first]]);
    return SONO_OK;
}

static sono_status cut(finder *f, size_t first, size_t end)
{
    enum { LONGEST_TRAIN = 3 };
    run before = {first, 0, 0, 0};
    size_t first_packet = first;
    for (size_t i = first; i < end;) {
        run r = find_run(f, i, end);
        bool follows_others = i > end_of(before);
        bool is_packet = !follows_others && r.period == before.period &&
                         r.n_repeats == before.n_repeats && r.n_repeats > 1;
        if (r.n_repeats == 1 || (!is_packet && is_part_of_a_train(f, r, follows_others, end))) {
            if (r.n_repeats > LONGEST_TRAIN)
                return refuse(f, i,
                              "a run of repeats differs from a transmit beside it only in polarity "
                              "or amplitude, so they may be one frame or several");
            i = end_of(r);
            continue;
        }
        if (follows_others && r.period == 1 && r.n_repeats == 2 && end_of(r) < end &&
            find_run(f, end_of(r), end).n_repeats == 1)
            return refuse(f, i,
                          "a wave is fired twice among others that are fired once, which may be "
                          "part of their frame or two frames of its own");
        if (is_packet) {
            SONO_TRY(add_packet(f, r, before, first_packet));
        } else {
            SONO_TRY(settle_start(f, &r, follows_others, end));
            add_subsequence(f, end_of(before), r.first);
            SONO_TRY(add_run(f, r));
            first_packet = r.first;
        }
        before = r;
        i = end_of(r);
    }
    add_subsequence(f, end_of(before), end);
    return SONO_OK;
}

static sono_status link_repeats(finder *f, uint64_t *keys, size_t n)
{
    size_t *order = f->borders;
    for (size_t i = 0; i < n; i++)
        keys[i] = f->shots[i].kind;
    SONO_TRY(sono_order_by_key(f->index, keys, n, f->err));
    for (size_t i = 0; i < n; i++)
        keys[i] = at(f, i)->wave;
    SONO_TRY(sono_order_by_key(order, keys, n, f->err));
    for (size_t i = 0; i < n; i++) {
        f->previous[order[i]] = i && are_alike(f, order[i], order[i - 1]) ? order[i - 1] : NONE;
        f->next[order[i]] = i + 1 < n && are_alike(f, order[i], order[i + 1]) ? order[i + 1] : NONE;
    }
    return SONO_OK;
}

static sono_status read_kinds(finder *f, uint64_t *keys, size_t n)
{
    SONO_TRY(link_repeats(f, keys, n));
    for (size_t first = 0, end = 0; first < n; first = end) {
        while (end < n && at(f, end)->kind == at(f, first)->kind)
            end++;
        size_t period = find_period(f, first, end - first);
        SONO_TRY(add_run(f, (run){first, period, (end - first) / period, 0}));
    }
    return SONO_OK;
}

sono_status sono_repeats_find(size_t *labels, size_t *n_repeats, const sono_shot *shots, size_t n,
                              sono_error *err)
{
    size_t *tables = calloc(SONO_MAX(n, 1), 4 * sizeof *tables);
    uint64_t *keys = calloc(SONO_MAX(n, 1), sizeof *keys);
    finder f = {.shots = shots, .labels = labels, .n_repeats = n_repeats, .err = err};
    sono_status status = tables && keys ? SONO_OK : sono_fail_memory(err);
    if (tables && keys) {
        f.index = tables;
        f.next = tables + n;
        f.previous = tables + 2 * n;
        f.borders = tables + 3 * n;
        status = read_kinds(&f, keys, n);
    }
    free(keys);
    free(tables);
    return status;
}
