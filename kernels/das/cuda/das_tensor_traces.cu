/* Which traces the tensor-core variants pack: one for each pair of legs that was recorded, or for
 * two such pairs that are reciprocal. */
#include <stdlib.h>

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

/* RF can be added before it is demodulated only if both traces are mixed with the same phase. */
trace_source source_of(const sono_das_problem *p, size_t t, size_t r, bool yields)
{
    const int32_t own = p->trace_of[t * p->n_receivers + r];
    if (!p->reciprocal || t == r)
        return {own, -1};
    const int32_t twin = p->trace_of[r * p->n_receivers + t];
    if (p->demodulation && own >= 0 && twin >= 0 &&
        p->demodulation->phase_rad[own] != p->demodulation->phase_rad[twin])
        return {own, -1};
    return yields ? trace_source{-1, -1} : trace_source{SONO_MAX(own, twin), SONO_MIN(own, twin)};
}

size_t count_traces(const sono_das_problem *problem)
{
    size_t count = 0;
    for (size_t t = 0; t < problem->n_transmits; t++)
        for (size_t r = 0; r < problem->n_receivers; r++)
            count += source_of(problem, t, r, r > t).trace >= 0;
    return SONO_MAX(count, 1);
}

sono_status trace_list_create(trace_list *out, const sono_das_problem *problem, const int *order,
                              sono_error *err)
{
    out->count = count_traces(problem);
    out->sources = (trace_source *)calloc(out->count, sizeof *out->sources);
    out->trace_of =
        (int32_t *)calloc(problem->n_transmits * problem->n_receivers, sizeof *out->trace_of);
    if (!out->sources || !out->trace_of)
        return sono_fail_memory(err);
    out->sources[0] = {0, -1};
    int32_t n_listed = 0;
    const bool is_ordered = order && problem->reciprocal;
    for (size_t i = 0; i < problem->n_transmits; i++)
        for (size_t k = 0; k < problem->n_receivers; k++) {
            const size_t t = is_ordered ? order[i] : i, r = is_ordered ? order[k] : k;
            const trace_source source = source_of(problem, t, r, k > i);
            out->trace_of[t * problem->n_receivers + r] = source.trace < 0 ? -1 : n_listed;
            if (source.trace >= 0)
                out->sources[n_listed++] = source;
        }
    return SONO_OK;
}

void trace_list_destroy(trace_list *traces)
{
    free(traces->sources);
    free(traces->trace_of);
}

} // namespace das_tensor
