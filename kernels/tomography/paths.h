/* The angles under which each patch sees the legs, and the paths that each bin of angles takes
 * through the map's nodes. */
#ifndef SONO_KERNELS_TOMOGRAPHY_PATHS_H
#define SONO_KERNELS_TOMOGRAPHY_PATHS_H

#include "kernels/tomography/subimages.h"
#include "model/acquisition.h"
#include "model/map/speed_map.h"

#define SONO_BIN_RAD (5 * SONO_PI / 180)

/* The legs in one bin, with the weights that they have there. */
typedef struct {
    double weight;         /* of them all; 0 if the bin is empty */
    double mean, variance; /* of their angles, in bins */
    double length_m;
    bool has_elements;      /* and not waves */
    double curvature_per_m; /* of their fronts at the patch */

    /* The mean path's time is the sum of lengths_m times the slowness at those nodes. */
    size_t n_nodes;
    uint16_t *nodes;
    float *lengths_m;
} sono_bundle;

enum { SONO_N_BUNDLES = 2 * SONO_N_BINS };

typedef struct {
    size_t n_patches;
    float *angles;                          /* [patch][leg], as sono_subimages_make takes them */
    sono_bundle (*bundles)[SONO_N_BUNDLES]; /* [patch]: the transmit bins, then the receive bins */
} sono_paths;

/* The problem's legs must still be straight. Destroy them after a failure too. */
sono_status sono_paths_create(sono_paths *out, const sono_das_problem *problem,
                              const sono_acquisition *a, const sono_speed_map *map,
                              sono_threads *threads, sono_error *err);
void sono_paths_destroy(sono_paths *paths);

#endif
