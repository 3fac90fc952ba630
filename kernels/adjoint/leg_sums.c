#include "kernels/adjoint/leg_sums.h"

#include "kernels/adjoint/adjoint_unit.h"

typedef struct {
    sono_adjoint_tables tables;
    const sono_leg_sums *sums;
} job;

static void sum_leg(void *context, size_t item, size_t worker)
{
    const job *j = context;
    const sono_adjoint_tables *t = &j->tables;
    const int side = item >= t->sides[0].n_legs;
    sono_leg leg = t->legs[item];
    sono_leg_sum sum = {0};
    (void)worker;
    for (const sono_slot *slot = t->slots; slot < t->slots + t->n_tiles * SONO_TILE_SLOTS; slot++)
        if (slot->place >= 0)
            sono_add_leg_sum(&sum, t, j->sums, side, item - t->sides[side].first_leg, &leg, *slot);
    for (int k = 0; j->sums->legs && k < SONO_N_LEG_NUMBERS; k++)
        j->sums->legs[item].by[k] += sum.by[k];
}

sono_status sono_adjoint_sum_legs(const sono_adjoint *plan, const sono_leg_sums *sums,
                                  const sono_target *target, sono_stream stream, sono_error *err)
{
    job j = {sono_adjoint_geometry(plan), sums};
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_sum_legs_cuda(&j.tables, sums, stream, err);
#endif
    (void)stream, (void)err;
    sono_threads_for(target->threads, j.tables.sides[0].n_legs + j.tables.sides[1].n_legs, sum_leg,
                     &j);
    return SONO_OK;
}
