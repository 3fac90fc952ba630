/* The choice of subapertures and columns for das_sorted.cuh, from how delays change at some places.
 * A poor choice costs only time: the windows themselves are measured from the tables. */
#include <stdlib.h>

#include "kernels/das/cuda/gather/das_leg_order.cuh"
#include "kernels/das/cuda/sorted/das_sorted.cuh"

namespace das_tensor
{

constexpr int N_PLACES = 96, MOST_HALVINGS = 6;

/* Sorting takes more memory, so it must be estimated this many times faster. */
constexpr double LEAST_GAIN = 1.03;

/* The limits on the pixels in a column's cross-section. */
constexpr double FEWEST_PIXELS = 8, MOST_PIXELS = 1024;

static size_t count_legs(const sono_das_problem *p, side of)
{
    return of == TRANSMIT ? p->n_transmits : p->n_receivers;
}

static const sono_leg *legs_of(const sono_das_problem *p, side of)
{
    return of == TRANSMIT ? p->transmit_legs : p->receive_legs;
}

/* Groups are halved in multiples of this. Both sides of a folded problem need the same order. */
static size_t count_together(const sono_das_problem *p, side of)
{
    return of == RECEIVE || p->reciprocal ? BUNDLE_LEGS : 1;
}

sono_status leg_orders_create(leg_orders *out, const sono_das_problem *p, sono_error *err)
{
    for (side of : {TRANSMIT, RECEIVE})
        SONO_TRY(sono_das::order_legs(&out->of[of], legs_of(p, of), count_legs(p, of),
                                      count_together(p, of), sono_das::IN_CLUSTERS, err));
    return SONO_OK;
}

void leg_orders_destroy(leg_orders *orders)
{
    free(orders->of[TRANSMIT]);
    free(orders->of[RECEIVE]);
}

window group_of(const sono_das_problem *p, side of, unsigned n_halvings, int place)
{
    window group = {0, (int)count_legs(p, of) - 1};
    for (unsigned i = 0; i < n_halvings; i++) {
        const int middle = group.first + (int)sono_das::first_half(group.last - group.first + 1,
                                                                   count_together(p, of));
        group = place < middle ? window{group.first, middle - 1} : window{middle, group.last};
    }
    return group;
}

struct grouping {
    size_t n_groups, most_legs;
};

static grouping count_groups(const sono_das_problem *p, side of, unsigned n_halvings)
{
    grouping g = {};
    for (window group = {0, -1}; group.last + 1 < (int)count_legs(p, of); g.n_groups++) {
        group = group_of(p, of, n_halvings, group.last + 1);
        g.most_legs = SONO_MAX(g.most_legs, size_t(group.last - group.first + 1));
    }
    return g;
}

/* The slopes at a pixel, by side: of one leg, and of its group's middle after each halving. */
struct place_slopes {
    double own[2][3], middle[2][MOST_HALVINGS + 1][3];
};

static bool find_slopes(place_slopes *out, const sono_das_problem *p, const leg_orders &orders,
                        const size_t at[3], const int places[2])
{
    const auto slope_of = [&](double slope[3], side of, int place) {
        return find_slope(slope, p, legs_of(p, of) + orders.of[of][place], at);
    };
    for (side of : {TRANSMIT, RECEIVE})
        if (!slope_of(out->own[of], of, places[of]))
            return false;
    for (side of : {TRANSMIT, RECEIVE})
        for (unsigned n = 0; n <= MOST_HALVINGS; n++) {
            const window group = group_of(p, of, n, places[of]);
            double first[3], last[3];
            slope_of(first, of, group.first);
            slope_of(last, of, group.last);
            for (int axis = 0; axis < 3; axis++)
                out->middle[of][n][axis] = (first[axis] + last[axis]) / 2;
        }
    return true;
}

static int sample_places(place_slopes *out, double *live_share, const sono_das_problem *p,
                         const leg_orders &orders)
{
    uint64_t n_drawn = 0;
    const auto draw = [&](size_t limit) { return (size_t)(scatter(n_drawn++) % limit); };
    int count = 0, n_tried = 0;
    for (; n_tried < 8 * N_PLACES && count < N_PLACES; n_tried++) {
        const size_t at[3] = {draw(p->grid.x.count), draw(p->grid.y.count), draw(p->grid.z.count)};
        const int places[2] = {(int)draw(p->n_transmits), (int)draw(p->n_receivers)};
        count += find_slopes(out + count, p, orders, at, places);
    }
    *live_share = (double)count / n_tried;
    return count;
}

/* How a trace's two spans grow over pixels that have been sorted, in samples. */
struct sorted_slopes {
    double of[3];    /* for a step along x or y at the same key, and for a row of depth */
    double shear[2]; /* the rows by which such a step descends */
};

static sorted_slopes slopes_after_sorting(const place_slopes &s, const unsigned n_halvings[2])
{
    const double *sent = s.middle[TRANSMIT][n_halvings[TRANSMIT]];
    const double *heard = s.middle[RECEIVE][n_halvings[RECEIVE]];
    const double key_z = sent[2] + heard[2];
    const double transmit_z = s.own[TRANSMIT][2] - sent[2], receive_z = s.own[RECEIVE][2] + sent[2];
    sorted_slopes out = {{0, 0, fabs(transmit_z) + fabs(receive_z)}, {}};
    for (int axis = 0; axis < 2; axis++) {
        const double key = sent[axis] + heard[axis];
        const double rows = key / copysign(fmax(fabs(key_z), 0.02 * fabs(key) + 1e-9), key_z);
        out.of[axis] = fabs(s.own[TRANSMIT][axis] - sent[axis] - rows * transmit_z) +
                       fabs(s.own[RECEIVE][axis] + sent[axis] - rows * receive_z);
        out.shear[axis] = fabs(rows);
    }
    return out;
}

/* Columns of about so many pixels across, with a patch's halvings each along its longest side. */
static columns cut_columns(const sono_grid &grid, double n_pixels, const double mean[3])
{
    columns c = {
        {(unsigned)grid.x.count, (unsigned)grid.y.count, (unsigned)grid.z.count}, {}, {}, 0, {}};
    const double aspect = fmin(fmax((mean[1] + 1e-6) / (mean[0] + 1e-6), 1 / n_pixels), n_pixels);
    double wanted = fmax(sqrt(n_pixels * aspect), n_pixels / c.count[1]);
    for (int axis = 0; axis < 2; axis++) {
        const size_t n_across = (size_t)fmax(rint(c.count[axis] / fmax(wanted, 1)), 1);
        c.size[axis] = (unsigned)sono_ceil_div(c.count[axis], n_across);
        c.n_across[axis] = (unsigned)sono_ceil_div(c.count[axis], c.size[axis]);
        wanted = n_pixels / c.size[axis];
    }
    c.n_levels = (unsigned)sono_ceil_div((size_t)c.size[0] * c.size[1] * c.count[2], PATCH_PIXELS);
    double sides[3] = {mean[0] * c.size[0], mean[1] * c.size[1],
                       mean[2] * PATCH_PIXELS / (c.size[0] * c.size[1])};
    for (unsigned &axis : c.halvings) {
        axis = BY_DELAY;
        for (unsigned other = 0; other < 2; other++)
            axis = sides[other] > sides[axis] ? other : axis;
        sides[axis] /= 2;
    }
    return c;
}

static window_census estimate_windows(const columns &c, const sorted_slopes *seen, int n_seen,
                                      weighting by, const sono_das_problem *p)
{
    const double patch[3] = {(double)c.size[0], (double)c.size[1],
                             (double)PATCH_PIXELS / (c.size[0] * c.size[1])};
    double tile[3] = {patch[0], patch[1], patch[2]};
    for (unsigned axis : c.halvings)
        tile[axis] /= 2;
    window_census census = {};
    for (const sorted_slopes *s = seen; s < seen + n_seen; s++) {
        /* Curves that run out of the column's top or bottom have fewer pixels. */
        const double thinning =
            1 + 0.5 * (s->shear[0] * patch[0] + s->shear[1] * patch[1]) / c.count[2];
        const auto spread = [&](const double size[3]) {
            return s->of[0] * fmax(size[0] - 1, 0) + s->of[1] * fmax(size[1] - 1, 0) +
                   s->of[2] * size[2] * thinning;
        };
        add_to_census(&census, 1.0 / n_seen, spread(tile), spread(patch), by, p);
    }
    return census;
}

size_t sorted_bytes(const sorted_layout &l, const sono_das_problem *p)
{
    const size_t n_patches = l.n_subapertures * count_patches(l.cut);
    return tables_bytes(p, n_patches, l.most_legs[TRANSMIT], l.most_legs[RECEIVE]) +
           bundle_list_bytes(n_patches, l.most_legs[TRANSMIT], l.most_legs[RECEIVE]) +
           count_partial_items(n_patches, p->max_frames, l.has_float_images) * sizeof(uint4) +
           l.n_subapertures * (sono_grid_size(&p->grid) * sizeof(int) + sizeof(subaperture)) +
           (p->n_transmits + p->n_receivers) * sizeof(int) + 5 * ARRAY_SLACK_BYTES;
}

/* Speed may cost a few times the memory that the job needs anyway. */
static bool is_affordable(const sorted_layout &l, const sono_das_problem *p)
{
    const size_t n_pixels = sono_grid_size(&p->grid);
    const size_t own_bytes =
        p->max_frames * (sono_das::input_frame_bytes(p) + n_pixels * sizeof(float2)) +
        n_pixels * (p->n_transmits + p->n_receivers) * sizeof(entry);
    const size_t n_patches = l.n_subapertures * count_patches(l.cut);
    const size_t n_each = SONO_MAX(most_bundles(l.most_legs[TRANSMIT], l.most_legs[RECEIVE]),
                                   SONO_MAX(l.most_legs[RECEIVE] + PATCH_PIXELS, p->max_frames));
    return sorted_bytes(l, p) <= 4 * own_bytes + (256 << 20) && n_patches * n_each <= INT_MAX;
}

/* Halves have too little range for sums whose weights may all be small. */
static bool needs_float_images(const sono_das_problem *p)
{
    for (side of : {TRANSMIT, RECEIVE})
        for (const sono_leg *leg = legs_of(p, of); leg < legs_of(p, of) + count_legs(p, of); leg++)
            if (leg->is_shaded || leg->area != 0)
                return true;
    return p->exact_samples;
}

/* Reading the partial images, and writing the whole one. The other estimates count every sum, and
 * an f-number saves less of this than of those. */
static double adding_ps(const sorted_layout &l, const sono_das_problem *p)
{
    constexpr double BYTE_PS = 0.28, LAUNCH_PS = 3e6;
    const double n_values = (double)sono_grid_size(&p->grid) * (double)p->max_frames;
    const double bytes = sizeof(float2) + (double)l.n_subapertures *
                                              padding(p->max_frames, RUN_FRAMES) *
                                              (l.has_float_images ? sizeof(float2) : sizeof(half2));
    return (BYTE_PS * bytes + LAUNCH_PS / n_values) * (p->exact_samples ? 2 : 1) /
           (double(p->n_transmits * p->n_receivers) * l.live_share);
}

/* Tries the widths of column and the weightings, for the subapertures of `l`. */
static void try_columns(sorted_layout *best, sorted_layout l, const place_slopes *places,
                        int n_places, const sono_das_problem *p, const sono_gpu *gpu)
{
    sorted_slopes seen[N_PLACES];
    double mean[3] = {};
    for (int i = 0; i < n_places; i++) {
        seen[i] = slopes_after_sorting(places[i], l.n_halvings);
        for (int axis = 0; axis < 3; axis++)
            mean[axis] += seen[i].of[axis] / n_places;
    }
    const double all_pixels = double(p->grid.x.count * p->grid.y.count);
    for (double n_pixels = FEWEST_PIXELS; n_pixels <= MOST_PIXELS; n_pixels *= M_SQRT2) {
        l.cut = cut_columns(p->grid, n_pixels, mean);
        l.load.n_patches = l.n_subapertures * count_patches(l.cut);
        if (!is_affordable(l, p))
            continue;
        for (weighting by : {LINEAR, CUBIC, SPARSE}) {
            if ((by == CUBIC) != (p->interpolation == SONO_CUBIC))
                continue;
            l.load.by = by;
            l.load.windows = estimate_windows(l.cut, seen, n_places, by, p);
            l.time = time_wgmma(l.load, p, gpu);
            l.time.ps = LEAST_GAIN * (l.time.ps + adding_ps(l, p));
            if (l.time.ps < best->time.ps)
                *best = l;
        }
        if (n_pixels >= all_pixels)
            break;
    }
}

sorted_layout choose_sorted_layout(const sono_das_problem *p, const leg_orders &orders,
                                   const sono_gpu *gpu)
{
    place_slopes places[N_PLACES];
    sorted_layout best = {};
    const int n_places = sample_places(places, &best.live_share, p, orders);
    best.time = {INFINITY, nullptr};
    best.load.is_sorted = true;
    best.has_float_images = needs_float_images(p);
    grouping groups[2][MOST_HALVINGS + 1];
    for (side of : {TRANSMIT, RECEIVE})
        for (unsigned n = 0; n <= MOST_HALVINGS; n++)
            groups[of][n] = count_groups(p, of, n);
    const auto divides = [&](side of, unsigned n) {
        return n <= MOST_HALVINGS &&
               (n == 0 || groups[of][n].n_groups > groups[of][n - 1].n_groups);
    };
    for (unsigned t = 0; n_places && divides(TRANSMIT, t); t++)
        for (unsigned r = 0; divides(RECEIVE, r); r++) {
            const grouping sent = groups[TRANSMIT][t], heard = groups[RECEIVE][r];
            sorted_layout l = best;
            l.n_halvings[TRANSMIT] = t;
            l.n_halvings[RECEIVE] = r;
            l.most_legs[TRANSMIT] = sent.most_legs;
            l.most_legs[RECEIVE] = heard.most_legs;
            l.n_subapertures = sent.n_groups * heard.n_groups;
            l.load.patch_bundles =
                double(p->n_transmits * sono_ceil_div(p->n_receivers, BUNDLE_LEGS)) /
                (double)l.n_subapertures;
            if (adding_ps(l, p) < best.time.ps)
                try_columns(&best, l, places, n_places, p, gpu);
        }
    return best;
}

} // namespace das_tensor
