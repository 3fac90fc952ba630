/* The tables of waves from those of their elements, a run of nodes at a time. */
#ifndef SONO_KERNELS_EIKONAL_MAP_WAVES_H
#define SONO_KERNELS_EIKONAL_MAP_WAVES_H

#include "base/error.h"
#include "model/refraction/wavefront.h"

SONO_BEGIN_C

typedef struct {
    sono_refraction waves; /* its times_s is [element][n_pixels], for the run at hand */
    sono_lattice nodes;
    float *tables; /* [row][node]: the elements, the waves' times, and the waves' weights */
    size_t first_node;
} sono_map_waves;

SONO_INLINE void sono_map_waves_time_element(const sono_map_waves *w, size_t element, size_t i,
                                             sono_point at_m)
{
    const sono_leg *leg = &w->waves.elements[element];
    w->waves.times_s[element * w->waves.n_pixels + i] =
        w->tables[element * sono_lattice_size(&w->nodes) + w->first_node + i] *
        sono_length(sono_way_from_strip(leg->position_m, &leg->strip, at_m));
}

SONO_INLINE void sono_map_waves_store(const sono_map_waves *w, size_t wave, size_t i,
                                      sono_point at_m)
{
    const sono_refraction *r = &w->waves;
    const sono_pixel p = {at_m, i};
    const sono_term term = sono_wavefront_term(r, &r->wavefronts[wave], p);
    const size_t n = sono_lattice_size(&w->nodes);
    float *time_s = w->tables + (r->n_elements + wave) * n + w->first_node + i;
    time_s[0] = (float)term.time_s;
    time_s[r->n_wavefronts * n] = (float)term.weight;
}

/* The length of a GPU's runs. */
static inline size_t sono_map_waves_run(size_t n_elements, size_t n_nodes)
{
    return SONO_MIN(n_nodes, SONO_MAX(((size_t)1 << 24) / n_elements, (size_t)256));
}

/* Only `tables` is on the device. Complete on return. */
sono_status sono_map_waves_cuda(const sono_map_waves *waves, sono_error *err);

SONO_END_C

#endif
