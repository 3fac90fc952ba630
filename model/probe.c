#include "model/probe.h"

#include <stdlib.h>

#include "model/format.h"
#include "model/keys.h"

typedef struct {
    const char *name; /* Its numbers have been put in its place before these keys are read. */
    size_t n_elements;
    double pitch_m, width_m, radius_m;
    const cJSON *positions_m, *normals, *dead_elements, *delay_s, *gain, *length_m, *along, *raster;
} keys;

/* Elements further apart than this were given in another unit. */
#define WIDEST_PITCH_M 0.05

const sono_option sono_probe_options[] = {
    {SONO_OPTION(keys, name),
     .help = "the name of a known probe, whose geometry the other keys may change\n"
             "It also supplies the nominal centre frequency, so give center_frequency_hz if you "
             "transmit at another. See docs/reference/stages.md#named-probes."},
    {SONO_OPTION(keys, n_elements), .min = 1, .max = SONO_MAX_ELEMENTS,
     .help = "elements of a linear or curved probe, whose middle is the origin"},
    {SONO_OPTION(keys, pitch_m), .def = NAN, .min = 1e-6, .max = WIDEST_PITCH_M,
     .help = "distance between their centres, along the arc if it is curved"},
    {SONO_OPTION(keys, radius_m), .def = NAN, .min = -5, .max = 5,
     .help = "the radius of a curved probe; negative if it is concave"},
    {SONO_OPTION(keys, width_m), .def = NAN, .min = 1e-6, .max = WIDEST_PITCH_M,
     .help = "width of an element, kept with recordings"},
    {SONO_OPTION(keys, positions_m), .json_types = "array",
     .help = "[x, y, z] of each element, instead of a pitch"},
    {SONO_OPTION(keys, raster), .json_types = "object",
     .help = "instead of a pitch, a matrix probe or a raster scan in the plane z = 0: x_m and "
             "y_m, each [first, last, count]. x runs fastest"},
    {SONO_OPTION(keys, normals), .json_types = "array",
     .help = "the way each element faces; default [0, 0, 1] on a flat probe\n"
             "A probe that is not flat needs them for an f-number."},
    {SONO_OPTION(keys, length_m), .json_types = "number array",
     .help = "the length of elements that are strips, as in a row-column probe; one for all, or "
             "one each"},
    {SONO_OPTION(keys, along), .json_types = "array",
     .help = "[x, y, z] of the way that each strip runs, or one for all"},
    {SONO_OPTION(keys, dead_elements), .json_types = "array",
     .help = "the elements whose traces are left out\n"
             "So are the transmits that they fire alone."},
    {SONO_OPTION(keys, delay_s), .json_types = "number array",
     .help = "how late each element is, in sending and again in hearing; added to flight times\n"
             "Give one number, or one for each element. A plane or point wave is delayed by its "
             "elements' mean."},
    {SONO_OPTION(keys, gain), .json_types = "number array",
     .help = "multiplies each element's weight; -1 for one that is wired the wrong way round\n"
             "It applies on transmit and again on receive. Give 2 for an element that is half as "
             "sensitive. simulate ignores it."},
    {0},
};

static sono_status check_count(const cJSON *list, size_t n, const char *key, sono_error *err)
{
    if (sono_json_length(list) != n)
        return sono_refuse(err, key, "lists %zu elements, but the probe has %zu",
                           sono_json_length(list), n);
    return SONO_OK;
}

static sono_status read_points(sono_point *out, size_t n, const cJSON *list, const char *key,
                               sono_error *err)
{
    if (list->child && sono_json_length(list->child) != 3)
        return sono_json_mismatch(err, key, "a list of 3 numbers, [x, y, z], for each element",
                                  list);
    SONO_TRY(check_count(list, n, key, err));
    for (const cJSON *item = list->child; item; item = item->next)
        SONO_TRY(sono_point_parse(out++, item, SONO_MAX_DISTANCE_M, key, err));
    return SONO_OK;
}

static sono_status read_normals(sono_probe *probe, const cJSON *list, sono_error *err)
{
    static const char key[] = "acquisition.probe.normals";
    SONO_TRY(read_points(probe->normals, probe->n_elements, list, key, err));
    for (size_t e = 0; e < probe->n_elements; e++) {
        if (sono_length(probe->normals[e]) == 0)
            return sono_refuse(err, key, "element %zu faces no way", e);
        probe->normals[e] = sono_unit_vector(probe->normals[e]);
    }
    return SONO_OK;
}

/* One number for all the elements, or one for each. */
static sono_status read_each(double *out, size_t n, const cJSON *json, double absent, double limit,
                             const char *key, sono_error *err)
{
    double all = absent;
    if (cJSON_IsArray(json)) {
        SONO_TRY(check_count(json, n, key, err));
        return sono_json_numbers(out, n, json, limit, key, err);
    }
    if (json)
        SONO_TRY(sono_json_number(&all, json, -limit, limit, key, err));
    for (size_t e = 0; e < n; e++)
        out[e] = all;
    return SONO_OK;
}

/* One length and one direction for all the strips, or one for each. */
static sono_status read_strips(sono_probe *probe, const keys *k, sono_error *err)
{
    static const char length_key[] = "acquisition.probe.length_m",
                      along_key[] = "acquisition.probe.along";
    const double shortest_m = 1e-6, longest_m = 1;
    if (!k->length_m && !k->along)
        return SONO_OK;
    if (!k->length_m || !k->along)
        return sono_refuse(err, k->along ? length_key : along_key,
                           "missing (strips need both length_m and along)");
    bool lists_lengths = cJSON_IsArray(k->length_m), lists_ways = cJSON_IsArray(k->along->child);
    if (lists_lengths)
        SONO_TRY(check_count(k->length_m, probe->n_elements, length_key, err));
    if (lists_ways)
        SONO_TRY(check_count(k->along, probe->n_elements, along_key, err));
    const cJSON *length = lists_lengths ? k->length_m->child : k->length_m;
    const cJSON *way = lists_ways ? k->along->child : k->along;
    for (size_t e = 0; e < probe->n_elements; e++) {
        double length_m;
        sono_point along;
        SONO_TRY(sono_json_number(&length_m, length, shortest_m, longest_m, length_key, err));
        SONO_TRY(sono_point_parse(&along, way, SONO_MAX_DISTANCE_M, along_key, err));
        if (sono_length(along) == 0)
            return sono_refuse(err, along_key, "strip %zu has no direction", e);
        probe->strips[e] = (sono_segment){sono_unit_vector(along), 0.5 * length_m};
        length = lists_lengths ? length->next : length;
        way = lists_ways ? way->next : way;
    }
    probe->has_strips = true;
    return SONO_OK;
}

static sono_status lay_out(sono_probe *probe, const keys *k, sono_error *err)
{
    double radius_m = k->radius_m, length_m = k->pitch_m * (double)(probe->n_elements - 1);
    if (length_m >= 2 * SONO_PI * fabs(radius_m))
        return sono_refuse(err, "acquisition.probe.radius_m",
                           "is too small for %g m of elements; leave it out for a flat probe",
                           length_m);
    for (size_t e = 0; e < probe->n_elements; e++) {
        double arc_m = ((double)e - 0.5 * (double)(probe->n_elements - 1)) * k->pitch_m;
        double angle_rad = isnan(radius_m) ? 0 : arc_m / radius_m;
        sono_point normal = {sin(angle_rad), 0, cos(angle_rad)};
        probe->normals[e] = normal;
        probe->positions_m[e] = isnan(radius_m)
                                    ? (sono_point){arc_m, 0, 0}
                                    : sono_step((sono_point){0, 0, -radius_m}, radius_m, normal);
    }
    return SONO_OK;
}

/* The least distance from some of the elements to any other, whatever their order. Strips that
 * cross are no neighbours. */
static double find_pitch_m(const sono_probe *probe)
{
    enum { N_TRIED = 16 };
    double pitch_m = INFINITY;
    for (size_t i = 0; i < probe->n_elements; i += sono_ceil_div(probe->n_elements, N_TRIED))
        for (size_t e = 0; e < probe->n_elements; e++) {
            double distance_m = sono_distance(probe->positions_m[i], probe->positions_m[e]);
            if (distance_m > 0 && distance_m < pitch_m &&
                sono_strips_are_parallel(&probe->strips[i], &probe->strips[e]))
                pitch_m = distance_m;
        }
    return isinf(pitch_m) ? 0 : pitch_m;
}

void sono_probe_measure(sono_probe *probe)
{
    probe->box = sono_box_empty();
    for (size_t e = 0; e < probe->n_elements; e++)
        sono_box_add(&probe->box, probe->positions_m[e]);
    probe->pitch_m = find_pitch_m(probe);
}

static sono_status read_raster(sono_grid *out, const cJSON *json, sono_error *err)
{
    const sono_axis origin = {0, 0, 1};
    const sono_grid point = {.x = origin, .y = origin, .z = origin};
    for (const cJSON *key = json->child; key; key = key->next)
        if (strcmp(key->string, "x_m") != 0 && strcmp(key->string, "y_m") != 0)
            return sono_refuse(err, "acquisition.probe.raster", "takes x_m and y_m, not \"%.64s\"",
                               key->string);
    sono_status status = sono_grid_parse_over(out, json, &point, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "acquisition.probe.raster");
    return status;
}

static sono_status check_kind(const keys *k, sono_error *err)
{
    if (k->raster)
        return k->positions_m || k->n_elements || !isnan(k->pitch_m) || !isnan(k->radius_m)
                   ? sono_refuse(err, "acquisition.probe.raster",
                                 "takes the place of n_elements, pitch_m, radius_m and positions_m")
                   : SONO_OK;
    if (k->positions_m && !(isnan(k->pitch_m) && isnan(k->radius_m)))
        return sono_refuse(err, "acquisition.probe", "give %s or positions_m, not both",
                           isnan(k->pitch_m) ? "radius_m" : "pitch_m");
    if (!k->positions_m && (isnan(k->pitch_m) || !k->n_elements))
        return sono_refuse(
            err, k->n_elements ? "acquisition.probe.pitch_m" : "acquisition.probe.n_elements",
            "missing (a probe is n_elements with pitch_m, or positions_m)");
    return SONO_OK;
}

static sono_status place_elements(sono_probe *probe, const keys *k, const sono_grid *raster,
                                  sono_error *err)
{
    static const char key[] = "acquisition.probe.positions_m";
    for (size_t e = 0; e < probe->n_elements; e++)
        probe->normals[e].z = 1;
    for (size_t e = 0; e < sono_grid_size(raster); e++)
        probe->positions_m[e] = sono_grid_pixel(raster, e);
    if (!k->raster)
        SONO_TRY(k->positions_m
                     ? read_points(probe->positions_m, probe->n_elements, k->positions_m, key, err)
                     : lay_out(probe, k, err));
    sono_probe_measure(probe);
    if (probe->pitch_m > 1.001 * WIDEST_PITCH_M)
        return sono_refuse(err, key, "neighbours are %g m apart, so these are not in metres",
                           probe->pitch_m);
    probe->has_normals =
        k->normals || !k->positions_m || !sono_probe_spreads(probe, sono_box_size(&probe->box).z);
    return k->normals ? read_normals(probe, k->normals, err) : SONO_OK;
}

sono_status sono_probe_parse(sono_probe *out, const cJSON *json, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_probe_options, NULL, json, "acquisition.probe.", err));
    SONO_TRY(check_kind(&k, err));
    sono_grid raster = {0};
    if (k.raster)
        SONO_TRY(read_raster(&raster, k.raster, err));
    size_t n = k.n_elements ? k.n_elements
               : k.raster   ? sono_grid_size(&raster)
                            : sono_json_length(k.positions_m);
    if (n < 1 || n > SONO_MAX_ELEMENTS)
        return sono_refuse(err,
                           k.raster ? "acquisition.probe.raster" : "acquisition.probe.positions_m",
                           "need 1 to %d elements, got %zu", SONO_MAX_ELEMENTS, n);
    *out = (sono_probe){.n_elements = n,
                        .positions_m = calloc(n, sizeof(sono_point)),
                        .normals = calloc(n, sizeof(sono_point)),
                        .strips = calloc(n, sizeof(sono_segment)),
                        .is_dead = calloc(n, sizeof(bool)),
                        .delay_s = calloc(n, sizeof(double)),
                        .gain = calloc(n, sizeof(double)),
                        .width_m = k.width_m};
    if (!out->positions_m || !out->normals || !out->strips || !out->is_dead || !out->delay_s ||
        !out->gain)
        return sono_fail_memory(err);
    SONO_TRY(read_strips(out, &k, err));
    SONO_TRY(place_elements(out, &k, &raster, err));
    SONO_TRY(read_each(out->delay_s, n, k.delay_s, 0, 1e-3, "acquisition.probe.delay_s", err));
    SONO_TRY(read_each(out->gain, n, k.gain, 1, 1e6, "acquisition.probe.gain", err));
    for (const cJSON *item = k.dead_elements ? k.dead_elements->child : NULL; item;
         item = item->next) {
        size_t e;
        SONO_TRY(
            sono_json_count(&e, item, 0, (double)n - 1, "acquisition.probe.dead_elements", err));
        out->is_dead[e] = true;
    }
    return SONO_OK;
}

void sono_probe_destroy(sono_probe *probe)
{
    free(probe->positions_m);
    free(probe->normals);
    free(probe->strips);
    free(probe->is_dead);
    free(probe->delay_s);
    free(probe->gain);
    *probe = (sono_probe){0};
}
