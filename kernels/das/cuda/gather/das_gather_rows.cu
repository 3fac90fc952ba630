/* Which receivers and transmits ensemble_gather takes together, and the rows that they make. */
#include <stdlib.h>

#include "kernels/das/cuda/gather/das_gather.cuh"
#include "kernels/das/cuda/gather/das_leg_order.cuh"

namespace das_gather
{

using sono_das::AS_NUMBERED_IF_CLOSE, sono_das::order_legs;

/* Folded, a pair belongs to the transmit that comes later in the order of the receivers, which
 * leaves half of the rows empty. Returns whether the row has a trace. */
static bool list_sources(trace_source *out, const row_list &rows, row_legs legs,
                         const sono_das_problem *p, const int *rank)
{
    bool has_trace = false;
    for (unsigned i = 0; i < GROUP_RECEIVERS * rows.set_transmits; i++) {
        const int r = rows.receivers[legs.group * GROUP_RECEIVERS + i / rows.set_transmits];
        const int t = rows.transmits[legs.set * rows.set_transmits + i % rows.set_transmits];
        out[i] = r < 0 || t < 0 ? trace_source{-1, -1}
                                : source_of(p, t, r, p->reciprocal && rank[r] > rank[t]);
        has_trace |= out[i].trace >= 0;
    }
    return has_trace;
}

sono_status row_list_create(row_list *out, const sono_das_problem *p, unsigned set_transmits,
                            sono_error *err)
{
    out->set_transmits = set_transmits;
    out->n_groups = sono_ceil_div(p->n_receivers, GROUP_RECEIVERS);
    out->n_sets = sono_ceil_div(p->n_transmits, set_transmits);
    SONO_TRY(order_legs(&out->receivers, p->receive_legs, p->n_receivers, GROUP_RECEIVERS,
                        AS_NUMBERED_IF_CLOSE, err));
    SONO_TRY(order_legs(&out->transmits, p->transmit_legs, p->n_transmits,
                        p->reciprocal ? GROUP_RECEIVERS : set_transmits, AS_NUMBERED_IF_CLOSE,
                        err));
    const size_t most_rows = count_most_rows(p, set_transmits),
                 row_sources = GROUP_RECEIVERS * set_transmits;
    out->legs = (row_legs *)calloc(most_rows, sizeof *out->legs);
    out->sources = (trace_source *)calloc(most_rows * row_sources, sizeof *out->sources);
    int *rank = (int *)calloc(p->n_receivers, sizeof *rank);
    if (!out->legs || !out->sources || !rank) {
        free(rank);
        return sono_fail_memory(err);
    }
    for (size_t i = 0; i < p->n_receivers; i++)
        rank[out->receivers[i]] = (int)i;
    for (size_t i = 0; i < most_rows; i++) {
        const row_legs legs =
            out->legs[out->count] = {uint16_t(i / out->n_sets), uint16_t(i % out->n_sets)};
        out->count += list_sources(out->sources + out->count * row_sources, *out, legs, p, rank);
    }
    out->count = SONO_MAX(out->count, 1);
    free(rank);
    return SONO_OK;
}

void row_list_destroy(row_list *rows)
{
    free(rows->receivers);
    free(rows->transmits);
    free(rows->legs);
    free(rows->sources);
}

} // namespace das_gather
