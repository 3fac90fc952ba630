#include "model/refraction/layers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "model/keys.h"

typedef struct {
    double sound_speed_m_per_s, shear_speed_m_per_s, thickness_m;
    const cJSON *bottom_m;
    bool lens;
} keys;

const sono_option sono_layer_options[] = {
    {SONO_OPTION(keys, sound_speed_m_per_s), .required = true, .min = 50, .max = 25000,
     .help = "the speed of sound in this layer"},
    {SONO_OPTION(keys, shear_speed_m_per_s), .def = NAN, .min = 50, .max = 25000,
     .help = "the speed of shear waves in the last layer, for the legs T of beamform's views"},
    {SONO_OPTION(keys, bottom_m), .json_types = "number array string",
     .help = "the depth of its bottom; or [x, z] points, joined by straight lines and level "
             "beyond the ends; or \"auto\", to find it in each frame. That of the last layer is "
             "the back wall of views\n"
             "Points go in order of x, and the interface is the same at every y. A pixel on an "
             "interface belongs to the layer above. Only one bottom may be \"auto\", counting a "
             "wedge's, and a live change cannot add or remove it."},
    {SONO_OPTION(keys, thickness_m), .def = NAN, .min = 1e-6, .max = 10,
     .help = "instead of bottom_m: the bottom is parallel to the top, this far from it"},
    {SONO_OPTION(keys, lens),
     .help = "the first layer is the probe's lens, so lens_delay_s goes back into t0_s\n"
             "z then counts from the elements."},
    {0},
};

/* An interface further away than this was given in another unit. */
static const double furthest_m = 10;

static sono_status read_vertices(sono_vertex *v, size_t n, const cJSON *list, sono_error *err)
{
    static const char key[] = "bottom_m";
    if (n < 2 || n > SONO_MAX_INTERFACE_POINTS)
        return sono_refuse(err, key, "need a depth, or 2 to %d points [x, z], got %zu",
                           SONO_MAX_INTERFACE_POINTS, n);
    size_t i = 0;
    for (const cJSON *item = list->child; item; item = item->next, i++) {
        double xz[2];
        SONO_TRY(sono_json_numbers(xz, 2, item, furthest_m, key, err));
        v[i] = (sono_vertex){xz[0], xz[1]};
    }
    double way = v[n - 1].x < v[0].x ? -1 : 1;
    for (i = 1; i < n; i++)
        if (way * (v[i].x - v[i - 1].x) < SONO_ON_INTERFACE_M)
            return sono_refuse(err, key,
                               "x must go one way, with one depth at each, but point %zu has %g "
                               "after %g",
                               i, v[i].x, v[i - 1].x);
    for (i = 0; way < 0 && i < n / 2; i++) {
        sono_vertex last = v[n - 1 - i];
        v[n - 1 - i] = v[i];
        v[i] = last;
    }
    return SONO_OK;
}

/* Makes room for the n vertices of the next interface. */
static sono_vertex *extend(sono_layers *layers, size_t n)
{
    sono_vertex *v = realloc(layers->vertices, (layers->n_vertices + n + 1) * sizeof *v);
    if (!v)
        return NULL;
    layers->vertices = v;
    v[layers->n_vertices] = (sono_vertex){0, 0};
    return v + layers->n_vertices;
}

static void close_interface(sono_layers *layers, size_t n)
{
    const sono_vertex *v = layers->vertices + layers->n_vertices;
    sono_interface face = {layers->n_vertices, (int)n, v->z, v->z, 0};
    for (size_t i = 1; i < n; i++) {
        face.least_z_m = fmin(face.least_z_m, v[i].z);
        face.most_z_m = fmax(face.most_z_m, v[i].z);
        face.steepest = fmax(face.steepest, fabs(v[i].z - v[i - 1].z) / (v[i].x - v[i - 1].x));
    }
    layers->bottoms[layers->count] = face;
    layers->n_vertices += face.count;
}

/* The interface that stands in for one that is found lies as high as that could. */
static sono_status read_auto(double *z_m, sono_layers *layers, const cJSON *json,
                             const sono_layers_context *context, sono_error *err)
{
    const double gap_m = 1e-4;
    if (strcasecmp(json->valuestring, "auto") != 0)
        return sono_json_mismatch(err, "bottom_m", "a depth, points [x, z] or \"auto\"", json);
    if (!context->is_part)
        return sono_refuse(err, "bottom_m", "only beamform can find it; give its depth or points");
    if (layers->has_auto)
        return sono_refuse(err, "bottom_m",
                           "only one can be \"auto\"; thickness_m makes this one follow it");
    layers->has_auto = true;
    layers->auto_layer = layers->count;
    *z_m =
        gap_m + (layers->count ? layers->bottoms[layers->count - 1].most_z_m : context->probe_z_m);
    return SONO_OK;
}

static sono_status add_interface(sono_layers *layers, const cJSON *json,
                                 const sono_layers_context *context, sono_error *err)
{
    size_t n = cJSON_IsArray(json) ? sono_json_length(json) : 1;
    sono_vertex *v = extend(layers, n);
    if (!v)
        return sono_fail_memory(err);
    SONO_TRY(cJSON_IsArray(json) ? read_vertices(v, n, json, err)
             : cJSON_IsString(json)
                 ? read_auto(&v->z, layers, json, context, err)
                 : sono_json_number(&v->z, json, -furthest_m, furthest_m, "bottom_m", err));
    close_interface(layers, n);
    return SONO_OK;
}

static sono_vertex normal_between(sono_vertex a, sono_vertex b)
{
    const double length_m = hypot(b.x - a.x, b.z - a.z);
    return length_m > 0 ? (sono_vertex){(a.z - b.z) / length_m, (b.x - a.x) / length_m}
                        : (sono_vertex){0, 1};
}

void sono_offset_line(sono_vertex *out, const sono_vertex *v, size_t n, double distance_m)
{
    for (size_t i = 0; i < n; i++) {
        const size_t before = i - (i > 0), after = i + (i + 1 < n);
        const sono_vertex a = normal_between(v[before], v[i > 0 ? i : after]);
        const sono_vertex b = normal_between(v[i + 1 < n ? i : before], v[after]);
        const double reach_m = distance_m / (1 + a.x * b.x + a.z * b.z);
        out[i] = (sono_vertex){v[i].x + reach_m * (a.x + b.x), v[i].z + reach_m * (a.z + b.z)};
    }
}

/* The top of the first layer is z = 0. */
static sono_status add_parallel(sono_layers *layers, double thickness_m, sono_error *err)
{
    const sono_interface *top = layers->count ? &layers->bottoms[layers->count - 1] : NULL;
    const size_t n = top ? (size_t)top->count : 1;
    sono_vertex *v = extend(layers, n);
    if (!v)
        return sono_fail_memory(err);
    sono_offset_line(v, top ? layers->vertices + top->first : v, n, thickness_m);
    for (size_t i = 1; i < n; i++)
        if (v[i].x - v[i - 1].x < SONO_ON_INTERFACE_M)
            return sono_refuse(err, "thickness_m",
                               "the top bends too sharply near x = %.4g mm for a parallel bottom; "
                               "give bottom_m",
                               1e3 * v[i].x);
    layers->thickness_m[layers->count] = thickness_m;
    close_interface(layers, n);
    return SONO_OK;
}

/* Two lines of straight pieces come closest at a vertex of one of them. */
static sono_status check_thickness(const sono_layers *layers, int k, sono_error *err)
{
    for (int i = layers->bottoms[k - 1].first; i < layers->n_vertices; i++) {
        double x = layers->vertices[i].x;
        double top_m = sono_interface_z(layers, k - 1, x),
               bottom_m = sono_interface_z(layers, k, x);
        if (bottom_m - top_m <= SONO_ON_INTERFACE_M)
            return sono_refuse(err, "bottom_m",
                               "crosses or touches the bottom of layers[%d]: at x = %.4g mm it is "
                               "%.4g mm deep, and that is %.4g mm; list layers from the probe down",
                               k - 1, 1e3 * x, 1e3 * bottom_m, 1e3 * top_m);
    }
    return SONO_OK;
}

static sono_status read_part(sono_layers *layers, const keys *k, const sono_layers_context *context,
                             sono_error *err)
{
    const char *key = k->bottom_m ? "bottom_m" : "thickness_m";
    const bool has_shear = !isnan(k->shear_speed_m_per_s);
    layers->has_back_wall = k->bottom_m || !isnan(k->thickness_m);
    layers->shear_slowness_s_per_m = has_shear ? 1 / k->shear_speed_m_per_s : 0;
    if (layers->has_back_wall && !has_shear && !context->is_part)
        return sono_refuse(err, key,
                           "the last layer has none; add the medium under it, or views if this is "
                           "a back wall");
    if (layers->has_back_wall && layers->count + 1 == SONO_MAX_LAYERS)
        return sono_refuse(err, key, "with a back wall there are at most %d layers",
                           SONO_MAX_LAYERS - 1);
    return SONO_OK;
}

static sono_status read_layer(sono_layers *layers, const cJSON *json, bool is_last,
                              const sono_layers_context *context, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_layer_options, NULL, json, "", err));
    const bool has_thickness = !isnan(k.thickness_m);
    if (k.lens && layers->count)
        return sono_refuse(err, "lens", "only the first layer can be the lens");
    if (k.shear_speed_m_per_s >= k.sound_speed_m_per_s)
        return sono_refuse(err, "shear_speed_m_per_s",
                           "need less than sound_speed_m_per_s, which is the longitudinal speed");
    if (k.bottom_m && has_thickness)
        return sono_refuse(err, "thickness_m", "give it or bottom_m, not both");
    if (is_last)
        SONO_TRY(read_part(layers, &k, context, err));
    layers->has_lens |= k.lens;
    layers->slowness_s_per_m[layers->count] = 1 / k.sound_speed_m_per_s;
    if (!k.bottom_m && !has_thickness)
        return is_last ? SONO_OK
                       : sono_refuse(err, "bottom_m", "missing (only the last layer has none)");
    SONO_TRY(k.bottom_m ? add_interface(layers, k.bottom_m, context, err)
                        : add_parallel(layers, k.thickness_m, err));
    return layers->count ? check_thickness(layers, layers->count, err) : SONO_OK;
}

void sono_layers_count_level(sono_layers *layers)
{
    layers->n_level = 0;
    while (layers->n_level + 1 < layers->count && layers->bottoms[layers->n_level].steepest == 0)
        layers->n_level++;
}

/* The top of a part matters to its views, even if it bends no longitudinal wave. */
static void merge_equals(sono_layers *layers)
{
    const bool has_part = layers->has_back_wall || layers->shear_slowness_s_per_m > 0;
    const int last = layers->count - 1;
    int n = 1;
    for (int k = 1; k <= last; k++)
        if (layers->slowness_s_per_m[k] != layers->slowness_s_per_m[n - 1] ||
            (has_part && k == last)) {
            layers->bottoms[n - 1] = layers->bottoms[k - 1];
            layers->slowness_s_per_m[n++] = layers->slowness_s_per_m[k];
        }
    if (layers->has_back_wall)
        layers->bottoms[n - 1] = layers->bottoms[last];
    layers->count = n;
}

sono_status sono_layers_read(sono_layers *out, const cJSON *json,
                             const sono_layers_context *context, sono_error *err)
{
    const size_t most = SONO_MAX_LAYERS - (context->wedge != NULL);
    *out = (sono_layers){0};
    if (!json || !json->child)
        return SONO_OK;
    if (sono_json_length(json) > most)
        return sono_refuse(err, "layers", "need at most %zu, got %zu", most,
                           sono_json_length(json));
    if (context->wedge && read_layer(out, context->wedge, false, context, err) != SONO_OK) {
        sono_error_prefix(err, "acquisition.wedge");
        return err->status;
    }
    const int first = out->count = context->wedge != NULL;
    for (const cJSON *item = json->child; item; item = item->next, out->count++)
        if (read_layer(out, item, !item->next, context, err) != SONO_OK) {
            sono_error_prefix(err, "layers[%d]", out->count - first);
            return err->status;
        }
    if (!out->has_auto)
        merge_equals(out);
    sono_layers_count_level(out);
    return SONO_OK;
}

sono_status sono_layers_parse(sono_layers *out, const cJSON *json, sono_error *err)
{
    return sono_layers_read(out, json, &(sono_layers_context){0}, err);
}

void sono_layers_destroy(sono_layers *layers)
{
    free(layers->vertices);
    *layers = (sono_layers){0};
}

double sono_layers_depth_after(const sono_layers *layers, sono_point from, double time_s)
{
    int k = 0;
    for (; k + 1 < layers->count; k++) {
        double bottom_m = sono_interface_z(layers, k, from.x);
        double through_s = (bottom_m - from.z) * layers->slowness_s_per_m[k];
        if (time_s <= through_s)
            break;
        time_s -= through_s;
        from.z = bottom_m;
    }
    return from.z + time_s / layers->slowness_s_per_m[k];
}

double sono_layers_least_speed(const sono_layers *layers, double first_z_m, double last_z_m)
{
    double slowness = 0;
    for (int k = 0; k < layers->count; k++)
        if ((k == 0 || layers->bottoms[k - 1].least_z_m <= last_z_m) &&
            (k + 1 == layers->count || layers->bottoms[k].most_z_m > first_z_m))
            slowness = fmax(slowness, layers->slowness_s_per_m[k]);
    return 1 / slowness;
}
