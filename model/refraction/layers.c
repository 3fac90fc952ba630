#include "model/refraction/layers.h"

#include <stdlib.h>

#include "model/keys.h"

typedef struct {
    double sound_speed_m_per_s;
    const cJSON *bottom_m;
    bool lens;
} keys;

const sono_option sono_layer_options[] = {
    {SONO_OPTION(keys, sound_speed_m_per_s), .required = true, .min = 50, .max = 25000,
     .help = "in this layer"},
    {SONO_OPTION(keys, bottom_m), .json_types = "number array",
     .help = "its depth, or [x, z] points, joined by straight lines and level beyond the ends; the "
             "last layer has none"},
    {SONO_OPTION(keys, lens),
     .help = "the first layer is the probe's lens, so lens_delay_s goes back into t0_s"},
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

static sono_status add_interface(sono_layers *layers, const cJSON *json, sono_error *err)
{
    size_t n = cJSON_IsArray(json) ? sono_json_length(json) : 1;
    sono_vertex *v = realloc(layers->vertices, (layers->n_vertices + n + 1) * sizeof *v);
    if (!v)
        return sono_fail_memory(err);
    layers->vertices = v;
    v += layers->n_vertices;
    v->x = 0;
    SONO_TRY(cJSON_IsArray(json)
                 ? read_vertices(v, n, json, err)
                 : sono_json_number(&v->z, json, -furthest_m, furthest_m, "bottom_m", err));
    sono_interface face = {layers->n_vertices, (int)n, v->z, v->z, 0};
    for (size_t i = 1; i < n; i++) {
        face.least_z_m = fmin(face.least_z_m, v[i].z);
        face.most_z_m = fmax(face.most_z_m, v[i].z);
        face.steepest = fmax(face.steepest, fabs(v[i].z - v[i - 1].z) / (v[i].x - v[i - 1].x));
    }
    layers->bottoms[layers->count] = face;
    layers->n_vertices += face.count;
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

static sono_status read_layer(sono_layers *layers, const cJSON *json, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_layer_options, NULL, json, "", err));
    if (k.lens && layers->count)
        return sono_refuse(err, "lens", "only the first layer can be the lens");
    if (k.bottom_m && !json->next)
        return sono_refuse(err, "bottom_m", "the last layer has none; add the medium under it");
    if (!k.bottom_m && json->next)
        return sono_refuse(err, "bottom_m", "missing (only the last layer has none)");
    layers->has_lens |= k.lens;
    layers->slowness_s_per_m[layers->count] = 1 / k.sound_speed_m_per_s;
    if (k.bottom_m)
        SONO_TRY(add_interface(layers, k.bottom_m, err));
    return k.bottom_m && layers->count ? check_thickness(layers, layers->count, err) : SONO_OK;
}

static void merge_equals(sono_layers *layers)
{
    int n = 1;
    for (int k = 1; k < layers->count; k++)
        if (layers->slowness_s_per_m[k] != layers->slowness_s_per_m[n - 1]) {
            layers->bottoms[n - 1] = layers->bottoms[k - 1];
            layers->slowness_s_per_m[n++] = layers->slowness_s_per_m[k];
        }
    layers->count = n;
    while (layers->n_level + 1 < n && layers->bottoms[layers->n_level].steepest == 0)
        layers->n_level++;
}

sono_status sono_layers_parse(sono_layers *out, const cJSON *json, sono_error *err)
{
    *out = (sono_layers){0};
    if (!json || !json->child)
        return SONO_OK;
    if (sono_json_length(json) > SONO_MAX_LAYERS)
        return sono_refuse(err, "layers", "need at most %d, got %zu", SONO_MAX_LAYERS,
                           sono_json_length(json));
    for (const cJSON *item = json->child; item; item = item->next, out->count++)
        if (read_layer(out, item, err) != SONO_OK) {
            sono_error_prefix(err, "layers[%d]", out->count);
            return err->status;
        }
    merge_equals(out);
    return SONO_OK;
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
