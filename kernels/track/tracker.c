#include "kernels/track/tracker.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/track/assignment.h"

enum {
    /* A prediction rests on earlier links, and those on earlier predictions. To end that chain,
     * every RESTART_FRAMES the predictions are made afresh from the last WARM_UP_FRAMES alone. */
    RESTART_FRAMES = 256,
    WARM_UP_FRAMES = 24,

    FILTER_POINTS = 6,        /* that a prediction mostly rests on */
    LEAST_VELOCITY_REACH = 3, /* points on each side, in the fit of a velocity */
    MOST_VELOCITY_REACH = 16,
};

/* A track's state at one of its bubbles. Velocities are in metres a frame. */
typedef struct {
    float at_m[3], velocity[3];
    uint8_t n_points; /* up to FILTER_POINTS */
    bool is_continued;
} motion;

typedef struct {
    sono_bubble bubble;
    uint64_t frame, track;
    motion motion;
    uint32_t to_previous, to_next; /* distances in the list of nodes; 0 for none */
    uint32_t length;               /* of its track up to here, and at most min_length */
    uint32_t n_boundaries;         /* of the blocks of max_length / 2, crossed under this number */
    bool is_given;
} node;

typedef struct {
    float z_m;
    uint32_t node;
} by_depth;

/* Over a chain's points before one of them: of x, y, z and the time, and of each times the time. */
typedef struct {
    double plain[4], by_time[4];
} running_sums;

struct sono_tracker {
    sono_tracking settings;
    float max_step_m;

    /* The bubbles of the latest frames. Frame f has those from starts[f] to starts[f + 1]. */
    node *nodes;
    uint32_t *starts;
    size_t n_frames;
    size_t first_open;    /* the first frame after the last break */
    uint64_t block_start; /* the number of the first frame of the latest block */

    sono_assignment *assignment;
    sono_assignment_row *rows;
    uint32_t *row_nodes;
    by_depth *depths; /* of the frame that is being linked */
    uint32_t *chain;  /* the nodes of the track that is being collected */
    running_sums *sums;
};

/* Frames that a track can span while it is too short. */
static size_t count_waiting_frames(const sono_tracking *t)
{
    return (t->min_length - 1) * (t->max_gap + 1);
}

static size_t count_kept_frames(const sono_tracking *t)
{
    return SONO_MAX(count_waiting_frames(t), WARM_UP_FRAMES + t->max_gap + 1);
}

static size_t count_frames(const sono_tracking *t) { return count_kept_frames(t) + t->max_frames; }
static size_t count_rows(const sono_tracking *t) { return (t->max_gap + 1) * t->max_bubbles; }

size_t sono_tracker_bytes(const sono_tracking *t)
{
    return count_frames(t) * t->max_bubbles * sizeof(node) +
           count_rows(t) * sizeof(sono_assignment_row);
}

size_t sono_tracker_max_points(const sono_tracking *t)
{
    return (t->max_frames + count_waiting_frames(t)) * t->max_bubbles;
}

size_t sono_tracker_lead_in(const sono_tracking *t)
{
    return t->max_length + RESTART_FRAMES + 3 * count_kept_frames(t);
}

sono_status sono_tracker_create(sono_tracker **out, const sono_tracking *settings, sono_error *err)
{
    sono_tracker *t = *out = calloc(1, sizeof *t);
    if (!t)
        return sono_fail_memory(err);
    t->settings = *settings;
    t->max_step_m = (float)(settings->max_speed_m_per_s / settings->frame_rate_hz);
    t->nodes = calloc(count_frames(settings) * settings->max_bubbles, sizeof *t->nodes);
    t->starts = calloc(count_frames(settings) + 1, sizeof *t->starts);
    t->chain = calloc(count_frames(settings), sizeof *t->chain);
    t->sums = calloc(count_frames(settings) + 1, sizeof *t->sums);
    t->rows = calloc(count_rows(settings), sizeof *t->rows);
    t->row_nodes = calloc(count_rows(settings), sizeof *t->row_nodes);
    t->depths = calloc(settings->max_bubbles, sizeof *t->depths);
    if (!t->nodes || !t->starts || !t->chain || !t->sums || !t->rows || !t->row_nodes || !t->depths)
        return sono_fail_memory(err);
    return sono_assignment_create(&t->assignment, settings->max_bubbles, err);
}

void sono_tracker_destroy(sono_tracker **tracker)
{
    sono_tracker *t = *tracker;
    if (!t)
        return;
    sono_assignment_destroy(&t->assignment);
    free(t->nodes);
    free(t->starts);
    free(t->chain);
    free(t->sums);
    free(t->rows);
    free(t->row_nodes);
    free(t->depths);
    free(t);
    *tracker = NULL;
}

/* ---- Linking ---- */

static float distance2(const float a[3], const sono_bubble *b)
{
    float x = a[0] - b->x_m, y = a[1] - b->y_m, z = a[2] - b->z_m;
    return x * x + y * y + z * z;
}

/* Shell's sort, which is quick on the nearly sorted lists that a raster gives. */
static void sort_by_depth(by_depth *list, size_t n)
{
    size_t gap = 1;
    while (gap < n / 9)
        gap = 3 * gap + 1;
    for (; gap; gap /= 3)
        for (size_t i = gap, j; i < n; i++) {
            by_depth item = list[i];
            for (j = i; j >= gap && list[j - gap].z_m > item.z_m; j -= gap)
                list[j] = list[j - gap];
            list[j] = item;
        }
}

/* How far from its prediction a track's bubble may be. A line through few points predicts poorly, a
 * fast bubble is soon far round a bend, and both errors grow over a gap. */
static float find_gate_m(const sono_tracker *t, const motion *m, size_t n_steps)
{
    static const float spread[FILTER_POINTS + 1] = {0, 0, 2.2f, 1.8f, 1.6f, 1.45f, 1.35f};
    const float *v = m->velocity, speed = sqrtf(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
    float gate_m = (0.33f * (float)t->settings.wavelength_m + 0.15f * speed) * spread[m->n_points] *
                   (0.75f + 0.25f * (float)n_steps);
    return m->n_points < 2 ? t->max_step_m : SONO_MIN(gate_m, t->max_step_m * (float)n_steps);
}

/* A row keeps its best offers. */
static void add_offer(sono_assignment_row *row, sono_offer offer)
{
    sono_offer *worst = row->offers;
    if (row->n_offers < SONO_MAX_OFFERS) {
        row->offers[row->n_offers++] = offer;
        return;
    }
    for (sono_offer *o = row->offers; o < row->offers + SONO_MAX_OFFERS; o++)
        worst = o->gain < worst->gain ? o : worst;
    *worst = offer.gain > worst->gain ? offer : *worst;
}

/* A gain is the link's log likelihood, with the gate at three standard deviations. So a track that
 * predicts well has the better claim on a bubble, and one that has missed frames a weaker one. */
static void make_offers(sono_assignment_row *row, const sono_tracker *t, const node *from,
                        size_t n_steps, size_t n_columns)
{
    const motion *m = &from->motion;
    const float gate_m = find_gate_m(t, m, n_steps), per_gate2 = 1 / (gate_m * gate_m);
    const float reach_m = t->max_step_m * (float)n_steps;
    const float seen_m[3] = {from->bubble.x_m, from->bubble.y_m, from->bubble.z_m};
    const float prior = 1 + 2 * logf(SONO_MAX(t->max_step_m / gate_m, 1)) + 1 / (float)n_steps;
    float expected_m[3];
    for (int a = 0; a < 3; a++)
        expected_m[a] = m->at_m[a] + m->velocity[a] * (float)n_steps;
    size_t column = 0;
    for (size_t n = n_columns; n > 1; n -= n / 2)
        column += t->depths[column + n / 2 - 1].z_m < expected_m[2] - gate_m ? n / 2 : 0;
    row->n_offers = 0;
    for (; column < n_columns && t->depths[column].z_m <= expected_m[2] + gate_m; column++) {
        const sono_bubble *b = &t->nodes[t->depths[column].node].bubble;
        float share = distance2(expected_m, b) * per_gate2;
        if (share < 1 && distance2(seen_m, b) <= reach_m * reach_m)
            add_offer(row, (sono_offer){(int32_t)column, prior + 4.5f * (1 - share)});
    }
}

/* An alpha-beta filter whose gains are those of a least-squares line through the latest points. */
static void follow(motion *to, motion *from, float n_steps)
{
    to->n_points = (uint8_t)SONO_MIN(from->n_points + 1, FILTER_POINTS);
    const float n = to->n_points, per_pair = 1 / (n * (n + 1));
    const float alpha = 2 * (2 * n - 1) * per_pair, beta = 6 * per_pair / n_steps;
    for (int a = 0; a < 3; a++) {
        float expected_m = from->at_m[a] + from->velocity[a] * n_steps;
        float miss_m = to->at_m[a] - expected_m;
        to->at_m[a] = expected_m + alpha * miss_m;
        to->velocity[a] = from->velocity[a] + beta * miss_m;
    }
    from->is_continued = true;
}

/* A track that has lasted a whole block takes a new number at the start of the next. Where it does
 * so then follows from its recent past alone. */
static void join(const sono_tracker *t, node *to, node *from)
{
    /* After a restart, two predictions may have led from one bubble. The earlier link stands. */
    if (from->to_next)
        return;
    from->to_next = to->to_previous = (uint32_t)(to - from);
    to->length = (uint32_t)SONO_MIN(from->length + 1, t->settings.min_length);
    to->n_boundaries = from->n_boundaries + (from->frame < t->block_start);
    if (to->n_boundaries < 2)
        to->track = from->track;
    to->n_boundaries = SONO_MIN(to->n_boundaries, 1);
}

/* Links a frame to those from `first` on. A warm-up only makes the predictions. */
static void link_frame(sono_tracker *t, size_t frame, size_t first, bool is_warm_up)
{
    size_t n_columns = 0, n_rows = 0;
    for (uint32_t i = t->starts[frame]; i < t->starts[frame + 1]; i++) {
        const sono_bubble *b = &t->nodes[i].bubble;
        t->nodes[i].motion = (motion){.at_m = {b->x_m, b->y_m, b->z_m}, .n_points = 1};
        t->depths[n_columns++] = (by_depth){b->z_m, i};
    }
    sort_by_depth(t->depths, n_columns);
    for (size_t n_steps = 1; n_steps <= SONO_MIN(t->settings.max_gap + 1, frame - first); n_steps++)
        for (uint32_t i = t->starts[frame - n_steps]; i < t->starts[frame - n_steps + 1]; i++) {
            if (t->nodes[i].motion.is_continued)
                continue;
            make_offers(&t->rows[n_rows], t, &t->nodes[i], n_steps, n_columns);
            t->row_nodes[n_rows] = i;
            n_rows += t->rows[n_rows].n_offers > 0;
        }
    sono_assignment_solve(t->assignment, t->rows, n_rows, n_columns);
    for (size_t row = 0; row < n_rows; row++) {
        if (t->rows[row].column < 0)
            continue;
        node *from = &t->nodes[t->row_nodes[row]];
        node *to = &t->nodes[t->depths[t->rows[row].column].node];
        follow(&to->motion, &from->motion, (float)(to->frame - from->frame));
        if (!is_warm_up)
            join(t, to, from);
    }
}

void sono_tracker_add_frame(sono_tracker *t, uint64_t frame, const sono_bubble *bubbles,
                            size_t n_bubbles)
{
    const size_t f = t->n_frames++;
    t->block_start = frame - frame % (t->settings.max_length / 2);
    for (size_t i = 0; i < n_bubbles; i++)
        t->nodes[t->starts[f] + i] = (node){.bubble = bubbles[i],
                                            .frame = frame,
                                            .track = frame * t->settings.max_bubbles + i,
                                            .length = 1};
    t->starts[f + 1] = t->starts[f] + (uint32_t)n_bubbles;
    if (frame % RESTART_FRAMES == 0) {
        size_t first = f - SONO_MIN(f - t->first_open, WARM_UP_FRAMES + t->settings.max_gap + 1);
        for (size_t earlier = first; earlier < f; earlier++)
            link_frame(t, earlier, first, true);
    }
    link_frame(t, f, t->first_open, false);
}

void sono_tracker_break(sono_tracker *t) { t->first_open = t->n_frames; }

/* ---- Collecting ---- */

/* The points of a chain of n that lie within `reach` of point i, moved along at the chain's ends.
 */
static void choose_points(size_t *first, size_t *last, size_t i, size_t reach, size_t n)
{
    *last = SONO_MIN(SONO_MAX(i, reach) + reach, n - 1);
    *first = *last - SONO_MIN(*last, 2 * reach);
}

/* Times count from the chain's first frame. */
static void sum_chain(sono_tracker *t, size_t n)
{
    const uint64_t start = t->nodes[t->chain[0]].frame;
    for (size_t i = 0; i < n; i++) {
        const node *p = &t->nodes[t->chain[i]];
        const double time = (double)(int64_t)(p->frame - start);
        const double values[4] = {p->bubble.x_m, p->bubble.y_m, p->bubble.z_m, time};
        for (int a = 0; a < 4; a++) {
            t->sums[i + 1].plain[a] = t->sums[i].plain[a] + values[a];
            t->sums[i + 1].by_time[a] = t->sums[i].by_time[a] + time * values[a];
        }
    }
}

/* The slope of a straight line through the points round point i. They span about three wavelengths,
 * since a slow bubble moves less from frame to frame than the error of its position. */
static void fit_velocity(sono_track_point *out, const sono_tracker *t, size_t i, size_t n)
{
    size_t first, last;
    choose_points(&first, &last, i, MOST_VELOCITY_REACH, n);
    const sono_bubble *start = &t->nodes[t->chain[first]].bubble;
    float chord_m = sqrtf(distance2((const float[]){start->x_m, start->y_m, start->z_m},
                                    &t->nodes[t->chain[last]].bubble));
    float reach = 1.5f * (float)t->settings.wavelength_m * (float)(last - first) / chord_m;
    choose_points(&first, &last, i,
                  reach < MOST_VELOCITY_REACH ? (size_t)SONO_MAX(reach, LEAST_VELOCITY_REACH)
                                              : MOST_VELOCITY_REACH,
                  n);
    const running_sums *from = &t->sums[first], *to = &t->sums[last + 1];
    const double n_points = (double)(last - first + 1), sum_time = to->plain[3] - from->plain[3];
    double covariances[4];
    for (int a = 0; a < 4; a++)
        covariances[a] = n_points * (to->by_time[a] - from->by_time[a]) -
                         sum_time * (to->plain[a] - from->plain[a]);
    const double scale = t->settings.frame_rate_hz / covariances[3];
    out->vx_m_per_s = (float)(covariances[0] * scale);
    out->vy_m_per_s = (float)(covariances[1] * scale);
    out->vz_m_per_s = (float)(covariances[2] * scale);
}

static size_t collect_chain(sono_tracker *t, uint32_t head, sono_track_point *out)
{
    size_t n = 0, n_given = 0;
    for (uint32_t i = head, step = 1; step; i += step = t->nodes[i].to_next)
        t->chain[n++] = i;
    if (t->nodes[t->chain[n - 1]].length < t->settings.min_length)
        return 0;
    sum_chain(t, n);
    for (size_t i = 0; i < n; i++) {
        node *p = &t->nodes[t->chain[i]];
        if (p->is_given)
            continue;
        p->is_given = true;
        /* The row's padding goes into files, so it is cleared too. */
        sono_track_point *point = memset(&out[n_given++], 0, sizeof *out);
        point->bubble = p->bubble;
        point->track = p->track;
        fit_velocity(point, t, i, n);
    }
    return n_given;
}

static void forget_old_frames(sono_tracker *t)
{
    const size_t n_old = t->n_frames - SONO_MIN(t->n_frames, count_kept_frames(&t->settings));
    const uint32_t first = t->starts[n_old];
    memmove(t->nodes, t->nodes + first, (t->starts[t->n_frames] - first) * sizeof *t->nodes);
    t->n_frames -= n_old;
    t->first_open -= SONO_MIN(t->first_open, n_old);
    for (size_t f = 0; f <= t->n_frames; f++)
        t->starts[f] = t->starts[f + n_old] - first;
}

size_t sono_tracker_collect(sono_tracker *t, sono_track_point *out)
{
    size_t n = 0;
    for (uint32_t i = 0; i < t->starts[t->n_frames]; i++)
        if (!t->nodes[i].to_previous || t->nodes[i].to_previous > i)
            n += collect_chain(t, i, out + n);
    forget_old_frames(t);
    return n;
}
