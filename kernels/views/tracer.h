/* Solves the rays of some paths anew for each frame, by the method of kernels/views/fronts.h. */
#ifndef SONO_KERNELS_VIEWS_TRACER_H
#define SONO_KERNELS_VIEWS_TRACER_H

#include "base/target.h"
#include "kernels/views/fronts.h"
#include "model/refraction/wavefront.h"

SONO_BEGIN_C

typedef struct {
    sono_path path;
    const sono_refraction *refraction; /* on the host */
    void *tables;                      /* in the target's space, as that lays them out; or NULL */
    void *packed;                      /* on a GPU: see sono_view_sums_legs; or NULL */
} sono_traced_path;

/* Everything that it points to outlives the tracer. */
typedef struct {
    const sono_layers *layers;
    const sono_grid *grid; /* with its points in the target's space */
    size_t n_paths;
    sono_traced_path paths[SONO_N_PATHS];
    double sample_rate_hz, radians_per_sample; /* for packed legs */
} sono_tracer_job;

typedef struct {
    sono_tracer_job job;
    const sono_target *target;
    sono_fronts fronts;
    void *memory;
    sono_node_place *staged; /* the nodes on the host */

    /* On a GPU, for each path that has wavefronts. */
    sono_refraction placed[SONO_N_PATHS];
    char *blocks[SONO_N_PATHS];
} sono_tracer;

size_t sono_tracer_bytes(const sono_tracer_job *job);

/* Destroy it after a failure too. */
sono_status sono_tracer_create(sono_tracer *out, const sono_tracer_job *job,
                               const sono_target *target, sono_error *err);
void sono_tracer_destroy(sono_tracer *tracer);

/* `nodes` is [interface][node] on the host, with 3 to SONO_MOST_NODES for each. On a GPU the work
 * is queued, and that of the call before must have begun. */
sono_status sono_tracer_run(sono_tracer *tracer, const sono_vertex *nodes, size_t n_nodes,
                            sono_stream stream, sono_error *err);

sono_status sono_tracer_run_cuda(const sono_tracer *tracer, sono_stream stream, sono_error *err);

SONO_END_C

#endif
