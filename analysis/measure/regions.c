/* Contrast, CNR and gCNR between regions of an image.
 *
 * All pixels weigh the same. On Rayleigh speckle of 18,000 independent pixels, CNR and gCNR are
 * within 0.02 of their closed forms. */
#include <stdlib.h>
#include <string.h>

#include "analysis/measure/figures.h"
#include "base/json_build.h"

/* Too few to tell a distribution. */
enum { LEAST_PIXELS = 16 };

/* The places that are both in the box and between the two radii. */
typedef struct {
    sono_box box;
    sono_point centre_m;
    double inner_m, outer_m;
} shape;

typedef struct {
    const char *name;
    float *values; /* rising */
    size_t n;
    double mean, variance;
} region;

static sono_status read_shape(shape *s, const sono_measure_place *place,
                              const envelope_image *image, sono_error *err)
{
    const char *kind = place->shape;
    const double *v = place->numbers, y_m = sono_measure_plane_y_m(&image->grid);
    size_t n = *place->name ? place->n_numbers : 0;
    size_t n_radii = strcmp(kind, "disk") == 0 ? 1 : strcmp(kind, "ring") == 0 ? 2 : 0;
    *s = (shape){.box = {{-INFINITY, -INFINITY, -INFINITY}, {INFINITY, INFINITY, INFINITY}},
                 .outer_m = INFINITY};
    if (n_radii && (n == 3 + n_radii || (n == 2 + n_radii && !isnan(y_m)))) {
        s->centre_m = (sono_point){v[0], n == 3 + n_radii ? v[1] : y_m, v[n - n_radii - 1]};
        s->inner_m = n_radii == 2 ? v[n - 2] : 0;
        s->outer_m = v[n - 1];
        return s->inner_m >= 0 && s->outer_m > s->inner_m
                   ? SONO_OK
                   : sono_refuse(err, NULL, "%s",
                                 n_radii == 2 ? "the radii must rise from 0 or more"
                                              : "the radius must be above 0");
    }
    if (strcmp(kind, "box") == 0 && n && !sono_measure_read_box(&s->box, place, &image->grid, err))
        return SONO_OK;
    return sono_refuse(err, NULL, "need %s and then, in metres, %s",
                       *image->dashes ? "NAME=" : "a name",
                       isnan(y_m) ? "disk:X,Y,Z,R or ring:X,Y,Z,R1,R2 or box:X1,X2,Y1,Y2,Z1,Z2"
                                  : "disk:X,Z,R or ring:X,Z,R1,R2 or box:X1,X2,Z1,Z2");
}

static bool contains(const shape *s, sono_point p)
{
    return sono_measure_box_holds(&s->box, p) &&
           sono_measure_is_between(sono_distance(p, s->centre_m), s->inner_m, s->outer_m);
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static sono_status gather(region *r, const shape *s, const envelope_image *image, sono_error *err)
{
    const sono_grid *grid = &image->grid;
    size_t n = 0;
    for (size_t i = 0; i < sono_grid_size(grid); i++)
        n += contains(s, sono_grid_pixel(grid, i));
    if (n == 0)
        return sono_measure_refuse_place(grid, "it holds no pixel", err);
    if (n < LEAST_PIXELS)
        return sono_refuse(err, NULL, "it holds %zu pixels, and needs %d", n, LEAST_PIXELS);
    if (!(r->values = calloc(n, sizeof *r->values)))
        return sono_fail_memory(err);
    for (size_t i = 0; r->n < n; i++)
        if (contains(s, sono_grid_pixel(grid, i)))
            r->mean += r->values[r->n++] = image->values[i];
    r->mean /= (double)n;
    qsort(r->values, n, sizeof *r->values, compare_floats);
    for (size_t i = 0; i < n; i++)
        r->variance += pow(r->values[i] - r->mean, 2) / (double)n;
    return SONO_OK;
}

static sono_status read_region(region *r, const region *first, const sono_measure_place *place,
                               const envelope_image *image, sono_error *err)
{
    shape s;
    r->name = place->name;
    SONO_TRY(read_shape(&s, place, image, err));
    if (strlen(r->name) > sizeof place->name - 2)
        return sono_refuse(err, NULL, "a name has at most %zu bytes", sizeof place->name - 2);
    for (const region *other = first; other < r; other++)
        if (strcmp(other->name, r->name) == 0)
            return sono_refuse(err, NULL, "another region has that name");
    return gather(r, &s, image, err);
}

/* One less the overlap of the two distributions. Bins hold equal shares of their mixture, so that
 * the answer depends on the order of the values alone, and their number grows as slowly as the best
 * for a histogram does: with many, chance alone would tell equal regions apart. */
static double generalized_cnr(const region *a, const region *b)
{
    double n_bins = 2 * ceil(cbrt((double)SONO_MIN(a->n, b->n)) / 2), overlap = 0;
    for (size_t i = 0, j = 0, bin = 1; i < a->n || j < b->n; bin++) {
        size_t first_i = i, first_j = j;
        while ((double)i / (double)a->n + (double)j / (double)b->n < 2 * (double)bin / n_bins) {
            float value =
                fminf(i < a->n ? a->values[i] : INFINITY, j < b->n ? b->values[j] : INFINITY);
            while (i < a->n && a->values[i] == value)
                i++;
            while (j < b->n && b->values[j] == value)
                j++;
        }
        overlap += fmin((double)(i - first_i) / (double)a->n, (double)(j - first_j) / (double)b->n);
    }
    return fmax(1 - overlap, 0);
}

static double mean_power(const region *r) { return r->mean * r->mean + r->variance; }

static void describe_region(cJSON *row, const region *r, const envelope_image *image)
{
    size_t n_clipped = 0;
    for (size_t i = 0; i < r->n; i++)
        n_clipped += r->values[i] <= image->floor || r->values[i] >= image->ceiling;
    sono_json_add_text(row, "name", r->name);
    sono_json_add_number(row, "n_pixels", (double)r->n);
    sono_json_add_number(row, "mean", r->mean);
    sono_json_add_number(row, "deviation", sqrt(r->variance));
    sono_json_add_number(row, "clipped_share", (double)n_clipped / (double)r->n);
}

static void describe_contrast(cJSON *row, const region *a, const region *b)
{
    sono_json_add_text(row, "region", a->name);
    sono_json_add_text(row, "against", b->name);
    sono_json_add_number(row, "contrast_db", 10 * log10(mean_power(a) / mean_power(b)));
    sono_json_add_number(row, "cnr", fabs(a->mean - b->mean) / sqrt(a->variance + b->variance));
    sono_json_add_number(row, "gcnr", generalized_cnr(a, b));
}

sono_status sono_measure_regions(cJSON *out, const envelope_image *image,
                                 const sono_measure_place *places, size_t n_places, sono_error *err)
{
    cJSON *rows = sono_json_add_list(out, "regions");
    cJSON *contrasts = sono_json_add_list(out, "contrasts");
    region *regions = calloc(n_places + 1, sizeof *regions);
    if (!regions)
        return sono_fail_memory(err);
    sono_status status = SONO_OK;
    for (size_t i = 0; i < n_places && status == SONO_OK; i++)
        if ((status = read_region(&regions[i], regions, &places[i], image, err)) != SONO_OK)
            sono_error_prefix(err, "%s", places[i].label);
    for (size_t i = 0; i < n_places && status == SONO_OK; i++) {
        describe_region(sono_json_add_object(rows, NULL), &regions[i], image);
        for (size_t j = i + 1; j < n_places; j++)
            describe_contrast(sono_json_add_object(contrasts, NULL), &regions[i], &regions[j]);
    }
    for (size_t i = 0; i < n_places; i++)
        free(regions[i].values);
    free(regions);
    return status;
}
