/* The views of the total focusing method. A path is one way between an element and a pixel: direct,
 * or by a skip off the back wall, with a mode for each of its legs in the part. A view is a path
 * out and a path back. */
#ifndef SONO_MODEL_REFRACTION_VIEWS_H
#define SONO_MODEL_REFRACTION_VIEWS_H

#include "model/acquisition.h"
#include "model/refraction/layers.h"

SONO_BEGIN_C

/* Named from the element to the pixel. L is longitudinal, and T is transverse. */
typedef enum {
    SONO_PATH_L,
    SONO_PATH_T,
    SONO_PATH_LL,
    SONO_PATH_LT,
    SONO_PATH_TL,
    SONO_PATH_TT,
    SONO_N_PATHS,
} sono_path;

enum { SONO_MAX_VIEWS = SONO_N_PATHS * SONO_N_PATHS };

typedef struct {
    sono_path send, hear;
} sono_view;

typedef struct {
    size_t count;
    sono_view list[SONO_MAX_VIEWS];
} sono_view_list;

static inline bool sono_path_skips(sono_path path) { return path >= SONO_PATH_LL; }

static inline bool sono_path_starts_shear(sono_path path)
{
    return path == SONO_PATH_T || path >= SONO_PATH_TL;
}

static inline bool sono_view_list_uses(const sono_view_list *views, sono_path path)
{
    for (size_t v = 0; v < views->count; v++)
        if (views->list[v].send == path || views->list[v].hear == path)
            return true;
    return false;
}

/* Reads a config's `views`: a list of names, one name, or "all". NULL gives L-L. It refuses a view
 * that needs a speed or a back wall which the layers lack. */
sono_status sono_view_list_parse(sono_view_list *out, const struct cJSON *json,
                                 const sono_layers *layers, sono_error *err);

/* Refuses views that such transmits cannot have. */
sono_status sono_view_list_check_wave(const sono_view_list *views, sono_wave wave, bool are_given,
                                      sono_error *err);

/* Adds each view that is the reverse of one in the list. */
void sono_view_list_add_reverses(sono_view_list *views);

/* The views' names as a JSON list; NULL if memory ran out. */
struct cJSON *sono_view_list_describe(const sono_view_list *views);

/* The layers through which a path's rays go. They borrow the vertices of `layers`. */
sono_layers sono_path_layers(const sono_layers *layers, sono_path path);

/* The interfaces that are known before any frame, between two values of x, as a JSON list of lines
 * of points [x, z]. A probe in contact has the surface at z = 0. NULL if memory ran out. */
struct cJSON *sono_layers_outline(const sono_layers *layers, double first_x_m, double last_x_m);

SONO_END_C

#endif
