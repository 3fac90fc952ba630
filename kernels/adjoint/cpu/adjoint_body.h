/* The CPU kernels of one instruction set, as the unit UNIT. */
#include "kernels/adjoint/cpu/adjoint_gather.h"
#include "kernels/adjoint/cpu/adjoint_remodulate.h"
#include "kernels/adjoint/cpu/adjoint_scatter.h"

static size_t scratch_bytes(const sono_adjoint_tables *t)
{
    const size_t n_passing = t->sides[t->kept != SONO_KEPT_RECEIVERS].n_legs;
    return SONO_MAX(sizeof(scatter_scratch), sizeof(gather_scratch) + n_passing * sizeof(leg_sums));
}

const sono_adjoint_unit UNIT = {scratch_bytes, sono_adjoint_tabulate_on_host,
                                run_forward,   run_adjoint,
                                run_gradient,  run_remodulate};
