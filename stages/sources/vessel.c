#include "stages/sources/vessel.h"

#include <stdlib.h>

#include "model/keys.h"
#include "stages/sources/draw.h"

enum { MOST_BRANCHINGS = 10, MOST_BUBBLES = 1000000 };

/* By Murray's law, two equal branches have this share of their parent's width and speed. */
static const double branch_share = 0.7937;

/* Bubbles keep within this share of the radius, so none takes for ever. */
static const double outermost = 0.9;

/* Its centre line is a quadratic Bezier curve, which sets off in its parent's direction. */
typedef struct {
    sono_point from_m, control_m, to_m;
    sono_point across[2]; /* at its two ends: a unit vector in its plane, at right angles to it */
    double radius_m[2];
    double duration_s; /* along the centre line */
} segment;

struct sono_vessel {
    const cJSON *from_m, *to_m;
    double width_m, flow_m_per_s, bubbles_per_s, amplitude, spread_rad;
    size_t n_branchings;

    segment *segments; /* segment i branches into 2 i + 1 and 2 i + 2 */
    uint64_t key;
    bool is_round;
    size_t n_bubbles;
};

const sono_option sono_vessel_options[] = {
    {SONO_OPTION(sono_vessel, from_m), .required = true, .json_types = "array",
     .help = "[x, y, z]: where its trunk begins"},
    {SONO_OPTION(sono_vessel, to_m), .required = true, .json_types = "array",
     .help = "where the trunk ends, and first branches"},
    {SONO_OPTION(sono_vessel, width_m), .max = SONO_MAX_DISTANCE_M,
     .help = "the width of the trunk. It is flat in y unless the probe's elements spread in y"},
    {SONO_OPTION(sono_vessel, flow_m_per_s), .required = true, .min = -1e4, .max = 1e4,
     .help = "the speed on the trunk's centre line, falling as a parabola towards the wall; "
             "negative flows from the branches into the trunk"},
    {SONO_OPTION(sono_vessel, bubbles_per_s), .required = true, .min = 1e-3, .max = 1e9,
     .help = "the bubbles that pass through the trunk each second"},
    {SONO_OPTION(sono_vessel, amplitude), .def = 1, .min = -1e20, .max = 1e20,
     .help = "the amplitude of each bubble"},
    {SONO_OPTION(sono_vessel, n_branchings), .max = MOST_BRANCHINGS,
     .help = "how many times it forks in two, into shorter, narrower and slower branches\n"
             "A branch has 0.79 of its parent's width and speed. Under a matrix probe it leaves "
             "the plane."},
    {SONO_OPTION(sono_vessel, spread_rad), .def = 0.5, .max = 1.5,
     .help = "the angle by which a branch turns from its parent, on average"},
    {0},
};

static sono_point heading_at_end(const segment *s)
{
    return sono_unit_vector(sono_step(s->to_m, -1, s->control_m));
}

/* The part of v that is at right angles to the heading, as a unit vector. */
static sono_point square_to(sono_point v, sono_point heading)
{
    return sono_unit_vector(sono_step(v, -sono_dot(v, heading), heading));
}

static void grow_trunk(sono_vessel *v, sono_point from_m, sono_point to_m)
{
    const sono_point along_m = sono_step(to_m, -1, from_m), heading = sono_unit_vector(along_m);
    sono_point across = {heading.z, 0, -heading.x};
    across = sono_length(across) > 1e-6 ? sono_unit_vector(across) : (sono_point){1, 0, 0};
    v->segments[0] = (segment){.from_m = from_m,
                               .control_m = sono_step(from_m, 0.5, along_m),
                               .to_m = to_m,
                               .across = {across, across},
                               .radius_m = {v->width_m / 2, v->width_m / 2},
                               .duration_s = sono_length(along_m) / fabs(v->flow_m_per_s)};
}

/* In a volume, each fork lies in a plane of its own. */
static void grow_branch(sono_vessel *v, size_t i, size_t generation)
{
    const segment *parent = &v->segments[(i - 1) / 2];
    const uint64_t key = sono_draw_key(v->key, i);
    const sono_point heading = heading_at_end(parent), across = parent->across[1];
    const double roll_rad = v->is_round ? SONO_PI * sono_draw(v->key, (i - 1) / 2) : 0;
    const double turn_rad = (i % 2 ? 1 : -1) * v->spread_rad * (0.4 + 1.2 * sono_draw(key, 0));
    const double scale = pow(branch_share, (double)generation);
    const double length_m = sono_distance(v->segments->to_m, v->segments->from_m) * scale *
                            (0.6 + 0.7 * sono_draw(key, 1));
    segment *s = &v->segments[i];
    s->from_m = parent->to_m;
    s->control_m = sono_step(s->from_m, 0.4 * length_m, heading);
    s->to_m = sono_step(s->control_m, 0.6 * length_m * cos(turn_rad), heading);
    s->to_m = sono_step(s->to_m, 0.6 * length_m * sin(turn_rad) * cos(roll_rad), across);
    s->to_m = sono_step(s->to_m, 0.6 * length_m * sin(turn_rad) * sin(roll_rad),
                        sono_cross(heading, across));
    s->across[0] = across;
    s->across[1] = square_to(across, heading_at_end(s));
    s->radius_m[0] = parent->radius_m[1];
    s->radius_m[1] = branch_share * parent->radius_m[1];
    s->duration_s = length_m / (fabs(v->flow_m_per_s) * scale);
}

static double count_longest_s(const sono_vessel *v, size_t i, size_t generation)
{
    return v->segments[i].duration_s + (generation == v->n_branchings
                                            ? 0
                                            : fmax(count_longest_s(v, 2 * i + 1, generation + 1),
                                                   count_longest_s(v, 2 * i + 2, generation + 1)));
}

static sono_status read_vessel(sono_vessel *v, sono_vessels *all, const cJSON *json,
                               sono_error *err)
{
    sono_point from_m, to_m;
    SONO_TRY(sono_options_parse(v, sono_vessel_options, NULL, json, "", err));
    SONO_TRY(sono_point_parse(&from_m, v->from_m, SONO_MAX_DISTANCE_M, "from_m", err));
    SONO_TRY(sono_point_parse(&to_m, v->to_m, SONO_MAX_DISTANCE_M, "to_m", err));
    if (sono_distance(from_m, to_m) < 1e-9)
        return sono_refuse(err, "to_m", "is the same point as from_m");
    if (!(v->segments = calloc((size_t)2 << v->n_branchings, sizeof *v->segments)))
        return sono_fail_memory(err);
    grow_trunk(v, from_m, to_m);
    sono_box_add(&all->box_m, from_m);
    for (size_t generation = 0, i = 0; generation <= v->n_branchings; generation++)
        for (; i + 1 < (size_t)2 << generation; i++) {
            if (i)
                grow_branch(v, i, generation);
            const sono_point margin_m = {v->width_m, v->is_round ? v->width_m : 0, v->width_m};
            for (int side = -1; side <= 1; side += 2) {
                sono_box_add(&all->box_m, sono_step(v->segments[i].control_m, side, margin_m));
                sono_box_add(&all->box_m, sono_step(v->segments[i].to_m, side, margin_m));
            }
        }
    double slowest = v->width_m > 0 ? 1 - outermost * outermost : 1;
    double n_bubbles = ceil(v->bubbles_per_s * count_longest_s(v, 0, 0) / slowest) + 2;
    if (!(n_bubbles + (double)all->n_bubbles <= MOST_BUBBLES))
        return sono_refuse(err, "flow_m_per_s",
                           "is too slow for bubbles_per_s: vessels can hold %d bubbles in all",
                           MOST_BUBBLES);
    v->n_bubbles = (size_t)n_bubbles;
    all->n_bubbles += v->n_bubbles;
    return SONO_OK;
}

sono_status sono_vessels_create(sono_vessels *out, const cJSON *json, uint64_t seed,
                                const sono_acquisition *a, sono_error *err)
{
    *out = (sono_vessels){.box_m = sono_box_empty()};
    if (!json)
        return SONO_OK;
    if (isnan(a->frame_rate_hz))
        return sono_refuse(err, "vessels", "need acquisition.frame_rate_hz");
    if (!(out->list = calloc(1 + sono_json_length(json), sizeof *out->list)))
        return sono_fail_memory(err);
    for (const cJSON *item = json->child; item; item = item->next) {
        sono_vessel *v = &out->list[out->n_vessels];
        v->key = sono_draw_key(seed, out->n_vessels++);
        v->is_round = sono_probe_spreads(&a->probe, sono_box_size(&a->probe.box).y);
        if (read_vessel(v, out, item, err) != SONO_OK) {
            sono_error_prefix(err, "vessels[%zu]", out->n_vessels - 1);
            return err->status;
        }
    }
    return SONO_OK;
}

void sono_vessels_destroy(sono_vessels *vessels)
{
    for (size_t i = 0; i < vessels->n_vessels; i++)
        free(vessels->list[i].segments);
    free(vessels->list);
    *vessels = (sono_vessels){0};
}

/* `along` runs from 0 to 1. `offset` is in radii: across the segment's plane, and out of it. */
static sono_point point_in(const segment *s, double along, const double offset[2])
{
    const sono_point a = sono_step(s->from_m, along, sono_step(s->control_m, -1, s->from_m));
    const sono_point b = sono_step(s->control_m, along, sono_step(s->to_m, -1, s->control_m));
    const sono_point tangent = sono_step(b, -1, a), heading = sono_unit_vector(tangent);
    const sono_point across = square_to(s->across[0], heading);
    const double radius_m = s->radius_m[0] + along * (s->radius_m[1] - s->radius_m[0]);
    sono_point at_m = sono_step(sono_step(a, along, tangent), radius_m * offset[0], across);
    return sono_step(at_m, radius_m * offset[1], sono_cross(heading, across));
}

/* Gives a bubble's place in the cross-section, and returns its share of the centre line's speed. A
 * streamline carries bubbles in proportion to its speed. */
static double draw_streamline(double offset[2], const sono_vessel *v, uint64_t key)
{
    for (uint64_t part = 0; v->width_m > 0; part += 3) {
        offset[0] = outermost * (2 * sono_draw(key, part) - 1);
        offset[1] = v->is_round ? outermost * (2 * sono_draw(key, part + 1) - 1) : 0;
        double r2 = offset[0] * offset[0] + offset[1] * offset[1];
        if (r2 <= outermost * outermost && sono_draw(key, part + 2) < 1 - r2)
            return 1 - r2;
    }
    return 1;
}

/* Bubble n passes the trunk's start at a random time in the n-th interval. Returns false if it is
 * not in the vessel. */
static bool place_bubble(sono_point *at_m, const sono_vessel *v, int64_t n, double time_s)
{
    const uint64_t key = sono_draw_key(~v->key, (uint64_t)n);
    double offset[2] = {0, 0};
    double speed_share = draw_streamline(offset, v, sono_draw_key(key, 0));
    double left_s = (time_s - ((double)n + sono_draw(key, 1)) / v->bubbles_per_s) * speed_share;
    for (size_t generation = 0, i = 0; left_s >= 0 && generation <= v->n_branchings; generation++) {
        const segment *s = &v->segments[i];
        if (left_s < s->duration_s) {
            *at_m = point_in(s, left_s / s->duration_s, offset);
            return true;
        }
        left_s -= s->duration_s;
        i = 2 * i + 1 + (sono_draw(key, 2 + generation) < 0.5);
    }
    return false;
}

void sono_vessels_place(sono_point *at_m, double *amplitudes, const sono_vessels *vessels,
                        double time_s)
{
    for (size_t k = 0; k < vessels->n_vessels; k++) {
        const sono_vessel *v = &vessels->list[k];
        /* A vein is an artery with time running backwards. */
        const double own_s = v->flow_m_per_s < 0 ? -time_s : time_s;
        const int64_t newest =
            (int64_t)fmax(fmin(floor(own_s * v->bubbles_per_s), 0x1p62), -0x1p62);
        for (size_t i = 0; i < v->n_bubbles; i++, at_m++) {
            *at_m = v->segments->from_m;
            *amplitudes++ = place_bubble(at_m, v, newest - (int64_t)i, own_s) ? v->amplitude : 0;
        }
    }
}
