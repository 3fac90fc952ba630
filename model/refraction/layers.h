/* Media that lie one under another. An interface is a line of straight pieces in x and z, which
 * goes on level beyond its ends and is the same at every y. */
#ifndef SONO_MODEL_REFRACTION_LAYERS_H
#define SONO_MODEL_REFRACTION_LAYERS_H

#include "base/error.h"
#include "model/grid.h"

SONO_BEGIN_C

enum { SONO_MAX_LAYERS = 16, SONO_MAX_INTERFACE_POINTS = 16384 };

/* A point that lies no further than this under an interface still belongs to the layer above. */
#define SONO_ON_INTERFACE_M 1e-9

typedef struct {
    double x, z;
} sono_vertex;

typedef struct {
    int first, count; /* of its vertices, whose x rises */
    double least_z_m, most_z_m;
    double steepest; /* the size of its greatest slope */
} sono_interface;

typedef struct sono_layers {
    int count;   /* 0 = none were given */
    int n_level; /* how many interfaces are horizontal, counting from the top until one is not */
    double slowness_s_per_m[SONO_MAX_LAYERS];
    sono_interface bottoms[SONO_MAX_LAYERS - 1];
    sono_vertex *vertices;
    int n_vertices;
    bool has_lens;
} sono_layers;

struct cJSON;

/* Reads a config's `layers`, which may be NULL or empty. Neighbours of one speed become one layer.
 * Destroy them after a failure too. */
sono_status sono_layers_parse(sono_layers *out, const struct cJSON *json, sono_error *err);
void sono_layers_destroy(sono_layers *layers);

/* The depth that sound reaches in this time, straight down from a point in the first layer. */
double sono_layers_depth_after(const sono_layers *layers, sono_point from, double time_s);

/* The least speed of the layers that lie anywhere between two depths. */
double sono_layers_least_speed(const sono_layers *layers, double first_z_m, double last_z_m);

/* How many of an interface's vertices lie at or before x. */
SONO_INLINE int sono_vertices_before(const sono_layers *layers, int interface, double x)
{
    const sono_vertex *v = layers->vertices + layers->bottoms[interface].first;
    int low = 0, high = layers->bottoms[interface].count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (v[middle].x <= x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

SONO_INLINE double sono_interface_z(const sono_layers *layers, int interface, double x)
{
    const sono_vertex *v = layers->vertices + layers->bottoms[interface].first;
    int i = sono_vertices_before(layers, interface, x);
    if (i == 0 || i == layers->bottoms[interface].count)
        return v[i ? i - 1 : 0].z;
    return v[i - 1].z + (v[i].z - v[i - 1].z) * (x - v[i - 1].x) / (v[i].x - v[i - 1].x);
}

SONO_INLINE int sono_layer_at(const sono_layers *layers, sono_point p)
{
    double z = p.z - SONO_ON_INTERFACE_M;
    int k = 0;
    while (k + 1 < layers->count && z > layers->bottoms[k].least_z_m &&
           (z > layers->bottoms[k].most_z_m || z > sono_interface_z(layers, k, p.x)))
        k++;
    return k;
}

/* Whether the line from a to b goes more than slack_m through an interface that it should stay
 * under (side 1) or over (side -1), as its ends do. */
SONO_INLINE bool sono_line_pierces(const sono_layers *layers, int interface, double side,
                                   sono_vertex a, sono_vertex b, double slack_m)
{
    const sono_interface *face = &layers->bottoms[interface];
    double dx = b.x - a.x, dz = b.z - a.z;
    if (face->steepest == 0 || fabs(dz) >= face->steepest * fabs(dx))
        return false;
    double slope = dz / dx, first_x = fmin(a.x, b.x), last_x = fmax(a.x, b.x);
    if (slope != 0) {
        double clear_x = a.x + ((side > 0 ? face->most_z_m : face->least_z_m) - a.z) / slope;
        if (side * slope > 0)
            last_x = fmin(last_x, clear_x);
        else
            first_x = fmax(first_x, clear_x);
    }
    const sono_vertex *v = layers->vertices + face->first;
    for (int i = sono_vertices_before(layers, interface, first_x);
         i < face->count && v[i].x < last_x; i++)
        if (side * (v[i].z - a.z - slope * (v[i].x - a.x)) > slack_m)
            return true;
    return false;
}

/* Whether the line between two points of a layer stays in it. */
SONO_INLINE bool sono_line_is_clear(const sono_layers *layers, int layer, sono_vertex a,
                                    sono_vertex b, double slack_m)
{
    return !(layer > 0 && sono_line_pierces(layers, layer - 1, 1, a, b, slack_m)) &&
           !(layer + 1 < layers->count && sono_line_pierces(layers, layer, -1, a, b, slack_m));
}

SONO_END_C

#endif
