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

struct cJSON;

typedef struct sono_layers {
    int count;   /* 0 = none were given */
    int n_level; /* how many interfaces are horizontal, counting from the top until one is not */
    double slowness_s_per_m[SONO_MAX_LAYERS];
    sono_interface bottoms[SONO_MAX_LAYERS - 1];
    sono_vertex *vertices;
    int n_vertices;
    bool has_lens;

    /* The last layer is the part that is inspected. Its back wall is bottoms[count - 1]. */
    double shear_slowness_s_per_m; /* 0 = not given */
    bool has_back_wall;

    /* These are the layers of a skip path: the last interface is a mirror, and the last "layer" is
     * the way back up from it. */
    bool reflects;

    /* The bottom of auto_layer is found in each frame, and the interface here only stands in for
     * it. A layer under it that has a thickness follows it. */
    bool has_auto;
    int auto_layer;
    double thickness_m[SONO_MAX_LAYERS]; /* 0 = the layer has a bottom_m, or no bottom */
} sono_layers;

/* What sono_layers_read takes beside a config's list. */
typedef struct {
    const struct cJSON *wedge; /* the keys of one more layer, above those of the list; or NULL */
    bool is_part;     /* A back wall needs no shear speed, and one bottom_m may be "auto". */
    double probe_z_m; /* the depth of the deepest element */
} sono_layers_context;

/* Reads a config's `layers`, which may be NULL or empty. Neighbours of one speed become one layer.
 * Destroy them after a failure too. */
sono_status sono_layers_parse(sono_layers *out, const struct cJSON *json, sono_error *err);
sono_status sono_layers_read(sono_layers *out, const struct cJSON *json,
                             const sono_layers_context *context, sono_error *err);
void sono_layers_destroy(sono_layers *layers);

/* Sets n_level. */
void sono_layers_count_level(sono_layers *layers);

/* The line that is parallel to one of n vertices, this far under it. */
void sono_offset_line(sono_vertex *out, const sono_vertex *v, size_t n, double distance_m);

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

SONO_INLINE int sono_interfaces_above(const sono_layers *layers, sono_point p)
{
    double z = p.z - SONO_ON_INTERFACE_M;
    int k = 0;
    while (k + 1 < layers->count && z > layers->bottoms[k].least_z_m &&
           (z > layers->bottoms[k].most_z_m || z > sono_interface_z(layers, k, p.x)))
        k++;
    return k;
}

/* The layer in which a ray reaches the point. */
SONO_INLINE int sono_layer_at(const sono_layers *layers, sono_point p)
{
    return layers->reflects ? layers->count - 1 : sono_interfaces_above(layers, p);
}

/* A skip path reaches only the points that lie in the part. */
SONO_INLINE bool sono_layers_reach(const sono_layers *layers, sono_point p)
{
    return !layers->reflects || sono_interfaces_above(layers, p) == layers->count - 2;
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
    layer -= layers->reflects && layer + 1 == layers->count;
    return !(layer > 0 && sono_line_pierces(layers, layer - 1, 1, a, b, slack_m)) &&
           !(layer + 1 < layers->count && sono_line_pierces(layers, layer, -1, a, b, slack_m));
}

SONO_END_C

#endif
