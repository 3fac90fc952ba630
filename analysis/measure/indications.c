/* Indications: peaks that stand out of the noise, each sized by where it has dropped by some
 * decibels. A peak that such a contour joins to a stronger one is part of that. */
#include <stdlib.h>

#include "analysis/measure/figures.h"
#include "base/json_build.h"
#include "base/list.h"

enum { N_AXES = 3, N_NEIGHBOURS = 27, MOST_LISTED = 100, MOST_NOISE_PIXELS = 1 << 16 };

/* Noise or speckle exceeds this in one pixel of eight million. */
static const double least_snr_db = 12;

typedef struct {
    const envelope_image *image;
    double drop_db, noise; /* The second is the root mean square, or NAN. */
    uint32_t *marks;       /* [pixel]: the last search that reached it, or 0 */
    uint32_t *members;     /* the pixels of the latest one */
    size_t n_members;
    uint32_t n_searches;
    double sign, level; /* of the latest contour */
} finder;

/* The block of 3 x 3 x 3 pixels about one, with x fastest. Those off the grid are SIZE_MAX. */
typedef struct {
    size_t at[N_NEIGHBOURS];
} block;

static block block_about(const sono_grid *g, size_t pixel)
{
    const size_t line = pixel / g->x.count;
    const size_t x = pixel % g->x.count, y = line % g->y.count, z = line / g->y.count;
    block b;
    for (size_t k = 0; k < N_NEIGHBOURS; k++) {
        const size_t ix = x + k % 3 - 1, iy = y + k / 3 % 3 - 1, iz = z + k / 9 - 1;
        const bool is_inside = (ix < g->x.count) & (iy < g->y.count) & (iz < g->z.count);
        b.at[k] = is_inside ? (iz * g->y.count + iy) * g->x.count + ix : SIZE_MAX;
    }
    return b;
}

static double sign_at(const envelope_image *image, size_t pixel)
{
    return image->is_negative && image->is_negative[pixel] ? -1 : 1;
}

/* In a signed image, a lobe of the other sign lies below every contour. */
static double height(const finder *f, size_t pixel)
{
    return f->sign * sign_at(f->image, pixel) * f->image->values[pixel];
}

static bool is_searched(const envelope_image *image, size_t pixel)
{
    return !image->zone ||
           sono_measure_box_holds(image->zone, sono_grid_pixel(&image->grid, pixel));
}

/* Lists the pixels above a peak's contour. Returns false if they join those of an earlier search.
 */
static bool flood(finder *f, size_t peak, double peak_value)
{
    bool is_alone = true;
    f->sign = sign_at(f->image, peak);
    f->level = peak_value * pow(10, -f->drop_db / 20);
    f->marks[peak] = ++f->n_searches;
    f->members[0] = (uint32_t)peak;
    f->n_members = 1;
    for (size_t i = 0; i < f->n_members; i++) {
        const block around = block_about(&f->image->grid, f->members[i]);
        for (int k = 0; k < N_NEIGHBOURS; k++) {
            const size_t next = around.at[k];
            if (next == SIZE_MAX || f->marks[next] == f->n_searches || height(f, next) < f->level ||
                !is_searched(f->image, next))
                continue;
            is_alone &= !f->marks[next];
            if (f->marks[next])
                continue;
            f->marks[next] = f->n_searches;
            f->members[f->n_members++] = (uint32_t)next;
        }
    }
    return is_alone;
}

static double above_contour(const finder *f, size_t member)
{
    return fmax(height(f, f->members[member]) - f->level, 0);
}

/* The direction in which the members spread most, by the power method. It points down. */
static sono_point find_long_axis(const finder *f)
{
    const sono_grid *g = &f->image->grid;
    sono_point mean = {0, 0, 0}, moments[N_AXES] = {0}, way = {0.3, 0.1, 1};
    double total = 0;
    for (size_t i = 0; i < f->n_members; i++) {
        const double weight = above_contour(f, i) + 1e-6 * f->level;
        total += weight;
        mean =
            sono_step(mean, weight / total, sono_step(sono_grid_pixel(g, f->members[i]), -1, mean));
    }
    for (size_t i = 0; i < f->n_members; i++) {
        const sono_point d = sono_step(sono_grid_pixel(g, f->members[i]), -1, mean);
        const double share = above_contour(f, i) / total;
        moments[0] = sono_step(moments[0], share * d.x, d);
        moments[1] = sono_step(moments[1], share * d.y, d);
        moments[2] = sono_step(moments[2], share * d.z, d);
    }
    for (int round = 0; round < 200; round++)
        way = sono_unit_vector((sono_point){sono_dot(moments[0], way), sono_dot(moments[1], way),
                                            sono_dot(moments[2], way)});
    return sono_step((sono_point){0, 0, 0}, way.z < 0 ? -1 : 1, way);
}

/* What the contour spans. */
typedef struct {
    sono_box box;
    sono_point along;
    double first_m, last_m; /* along that */
    bool is_cut;
} extent;

static void extend(extent *e, sono_point p)
{
    sono_box_add(&e->box, p);
    e->first_m = fmin(e->first_m, sono_dot(p, e->along));
    e->last_m = fmax(e->last_m, sono_dot(p, e->along));
}

/* The contour crosses between a member and a neighbour that is none, where a straight line does. */
static extent find_extent(const finder *f)
{
    static const int faces[N_AXES][2] = {{12, 14}, {10, 16}, {4, 22}};
    const sono_grid *g = &f->image->grid;
    const size_t counts[N_AXES] = {g->x.count, g->y.count, g->z.count};
    extent e = {sono_box_empty(), find_long_axis(f), INFINITY, -INFINITY, false};
    for (size_t i = 0; i < f->n_members; i++) {
        const sono_point here = sono_grid_pixel(g, f->members[i]);
        const double above = above_contour(f, i);
        const block around = block_about(g, f->members[i]);
        extend(&e, here);
        for (size_t k = 0; k < (size_t)2 * N_AXES; k++) {
            const size_t next = around.at[faces[k / 2][k % 2]];
            if (next == SIZE_MAX || height(f, next) >= f->level) {
                e.is_cut |= next == SIZE_MAX ? counts[k / 2] > 1 : !is_searched(f->image, next);
                continue;
            }
            const double share = above / (above + f->level - height(f, next));
            extend(&e, sono_step(here, share, sono_step(sono_grid_pixel(g, next), -1, here)));
        }
    }
    return e;
}

static void add_range(cJSON *row, const char *key, double first, double last)
{
    sono_json_add(row, key, cJSON_CreateDoubleArray((double[]){first, last}, 2));
}

static void describe(cJSON *row, const finder *f, sono_point place_m, double value)
{
    const envelope_image *image = f->image;
    const extent e = find_extent(f);
    const sono_point size_m = sono_box_size(&e.box);
    const bool is_volume = image->grid.y.count > 1;
    sono_json_add_number(row, "x_m", place_m.x);
    sono_json_add_number(row, "y_m", place_m.y);
    sono_json_add_number(row, "z_m", place_m.z);
    sono_json_add_number(row, "envelope", value);
    if (image->is_negative)
        sono_json_add_number(row, "sign", f->sign);
    sono_json_add_number(row, "level_db", 20 * log10(value / image->strongest));
    sono_json_add(row, "snr_db",
                  f->noise > 0 ? cJSON_CreateNumber(20 * log10(value / f->noise))
                               : cJSON_CreateNull());
    sono_json_add_number(row, "drop_db", f->drop_db);
    /* In a spot of a few pixels the long axis is uncertain. */
    sono_json_add_number(row, "size_m",
                         fmax(fmax(e.last_m - e.first_m, size_m.x), fmax(size_m.y, size_m.z)));
    sono_json_add_number(row, "angle_rad", atan2(e.along.x, e.along.z));
    sono_json_add_number(row, "x_size_m", size_m.x);
    if (is_volume)
        sono_json_add_number(row, "y_size_m", size_m.y);
    sono_json_add_number(row, "z_size_m", size_m.z);
    add_range(row, "x_range_m", e.box.low_m.x, e.box.high_m.x);
    if (is_volume)
        add_range(row, "y_range_m", e.box.low_m.y, e.box.high_m.y);
    add_range(row, "z_range_m", e.box.low_m.z, e.box.high_m.z);
    sono_json_add_flag(row, "is_cut", e.is_cut || f->level <= image->floor);
}

/* From the median, which a few strong echoes do not move. Pixels that no path reaches are left out.
 * NAN if half of the pixels were clipped. */
static sono_status estimate_noise(double *out, const envelope_image *image, sono_error *err)
{
    const double median_over_rms = image->is_negative ? 0.6745 : sqrt(log(2));
    const size_t n_pixels = sono_grid_size(&image->grid);
    size_t n = 0, n_seen = 0;
    for (size_t i = 0; i < n_pixels; i++)
        n_seen += image->values[i] > 0 && is_searched(image, i);
    const size_t stride = sono_ceil_div(n_seen, MOST_NOISE_PIXELS) | 1;
    double *values = calloc(n_seen / stride + 1, sizeof *values);
    if (!values)
        return sono_fail_memory(err);
    for (size_t i = 0, k = 0; i < n_pixels; i++)
        if (image->values[i] > 0 && is_searched(image, i) && k++ % stride == 0)
            values[n++] = image->values[i];
    sono_sort_doubles(values, n);
    /* Where most of the image is exactly 0, the rest may be nothing but echoes. */
    const bool is_known = values[n / 2] > image->floor && (image->zone || 20 * n_seen > n_pixels);
    *out = is_known ? values[n / 2] / median_over_rms : NAN;
    free(values);
    return SONO_OK;
}

typedef struct {
    float value;
    uint32_t pixel;
} candidate;

static int by_strength(const void *a, const void *b)
{
    const candidate *p = a, *q = b;
    return p->value != q->value ? (p->value < q->value) - (p->value > q->value)
                                : (p->pixel > q->pixel) - (p->pixel < q->pixel);
}

/* The flank of something that lies outside the zone is no peak. */
static bool is_peak(const envelope_image *image, size_t pixel)
{
    const block around = block_about(&image->grid, pixel);
    for (int k = 0; k < N_NEIGHBOURS; k++) {
        const size_t next = around.at[k];
        if (next != SIZE_MAX && image->values[next] > image->values[pixel] &&
            sign_at(image, next) == sign_at(image, pixel))
            return false;
    }
    return true;
}

static sono_status list_all(cJSON *rows, size_t *n_unlisted, finder *f, double threshold_db,
                            sono_error *err)
{
    const envelope_image *image = f->image;
    const size_t n_pixels = sono_grid_size(&image->grid);
    const double least = fmax(fmax(image->strongest * pow(10, -threshold_db / 20), image->floor),
                              f->noise * pow(10, least_snr_db / 20));
    candidate *peaks = calloc(n_pixels, sizeof *peaks);
    if (!peaks)
        return sono_fail_memory(err);
    size_t n = 0, n_found = 0;
    for (size_t i = 0; i < n_pixels; i++)
        if (image->values[i] > least && is_searched(image, i) && is_peak(image, i))
            peaks[n++] = (candidate){image->values[i], (uint32_t)i};
    qsort(peaks, n, sizeof *peaks, by_strength);
    for (const candidate *c = peaks; c < peaks + n; c++) {
        sono_point place_m;
        if (f->marks[c->pixel])
            continue;
        const double value = sono_measure_summit(&place_m, image, c->pixel);
        if (flood(f, c->pixel, value) && n_found++ < MOST_LISTED)
            describe(sono_json_add_object(rows, NULL), f, place_m, value);
    }
    *n_unlisted += n_found - SONO_MIN(n_found, (size_t)MOST_LISTED);
    free(peaks);
    return SONO_OK;
}

static void list_chosen(cJSON *rows, finder *f, const size_t *peaks, size_t n_peaks)
{
    for (size_t i = 0; i < n_peaks; i++) {
        sono_point place_m;
        const double value = sono_measure_summit(&place_m, f->image, peaks[i]);
        flood(f, peaks[i], value);
        describe(sono_json_add_object(rows, NULL), f, place_m, value);
        for (size_t k = 0; k < f->n_members; k++)
            f->marks[f->members[k]] = 0;
    }
}

sono_status sono_measure_indications(cJSON *rows, size_t *n_unlisted, const envelope_image *image,
                                     const sono_measure_request *request, const size_t *peaks,
                                     size_t n_peaks, double noise, sono_error *err)
{
    const double usual_drop_db = 6, usual_threshold_db = 20;
    const size_t n_pixels = sono_grid_size(&image->grid);
    finder f = {.image = image,
                .drop_db = request->drop_db > 0 ? request->drop_db : usual_drop_db,
                .noise = noise,
                .marks = calloc(n_pixels, sizeof *f.marks),
                .members = calloc(n_pixels, sizeof *f.members)};
    sono_status status = !f.marks || !f.members ? sono_fail_memory(err)
                         : isnan(noise)         ? estimate_noise(&f.noise, image, err)
                                                : SONO_OK;
    if (status == SONO_OK && peaks)
        list_chosen(rows, &f, peaks, n_peaks);
    else if (status == SONO_OK)
        status =
            list_all(rows, n_unlisted, &f,
                     request->threshold_db > 0 ? request->threshold_db : usual_threshold_db, err);
    free(f.marks);
    free(f.members);
    return status;
}
