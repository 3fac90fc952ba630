/* What each unit's kernels give to kernels/adjoint/adjoint.c. */
#ifndef SONO_KERNELS_ADJOINT_ADJOINT_UNIT_H
#define SONO_KERNELS_ADJOINT_ADJOINT_UNIT_H

#include "kernels/adjoint/adjoint_tables.h"
#include "kernels/adjoint/trace_adjoints.h"

SONO_BEGIN_C

/* One call's work on the tiles that the tables hold. Every kernel adds to its output. */
typedef struct {
    const sono_adjoint_tables *tables;
    const sono_target *target;
    sono_stream stream;
    float *out;
    const float *iq, *images;
    size_t n_frames;
    bool may_round;
    double usual_window; /* about how many samples of a trace a tile reads */
    sono_leg_gradient gradient;

    /* These two are for a CPU. In a half matrix two pairs share a trace. The later one is marked,
     * and is added in a pass of its own. */
    char *scratch;           /* [worker][scratch_bytes] */
    const bool *is_repeated; /* [transmit][receiver]; NULL if no pair is */
} sono_adjoint_call;

typedef sono_status sono_adjoint_kernel(const sono_adjoint_call *call, sono_error *err);

typedef struct {
    size_t (*scratch_bytes)(const sono_adjoint_tables *tables); /* of one worker; NULL on a GPU */
    sono_adjoint_kernel *tabulate, *forward, *adjoint, *gradient;
    sono_status (*remodulate)(const sono_remodulation *job, const sono_target *target,
                              sono_stream stream, sono_error *err);
} sono_adjoint_unit;

extern const sono_adjoint_unit sono_adjoint_portable, sono_adjoint_avx2, sono_adjoint_avx512,
    sono_adjoint_cuda;

const sono_adjoint_unit *sono_adjoint_unit_of(const sono_target *target);

sono_adjoint_kernel sono_adjoint_tabulate_on_host;

/* The plan's legs, slots and given tables, with every tile counted. Its own tables cannot be read
 * through this. */
sono_adjoint_tables sono_adjoint_geometry(const sono_adjoint *plan);

SONO_END_C

#endif
