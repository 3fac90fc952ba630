/* Refracts an acquisition's legs through layers. */
#ifndef SONO_MODEL_REFRACTION_REFRACTION_H
#define SONO_MODEL_REFRACTION_REFRACTION_H

#include "base/threads.h"
#include "model/aperture.h"
#include "model/refraction/wavefront.h"

/* Afterwards the legs point to *out. It stays NULL if it is not needed, which is when the layers
 * bend no ray and no transmit converges without having a point focus. All pixels must lie between
 * the two values of y. The layers must outlive it. Destroy it after a failure too. */
sono_status sono_refraction_create(sono_refraction **out, sono_legs *legs,
                                   const sono_layers *layers, const sono_acquisition *a,
                                   double least_y_m, double most_y_m, sono_error *err);
void sono_refraction_destroy(sono_refraction **refraction);

/* The size of the table of times, and of any table of weights that follows it. */
size_t sono_refraction_table_bytes(const sono_refraction *r, size_t n_pixels);

/* The size of the contours. On the host, only those of elements that rays are solved from take
 * memory. */
size_t sono_refraction_contour_bytes(const sono_refraction *r);

/* Lays the tables out in the caller's memory. */
void sono_refraction_use_tables(sono_refraction *r, void *memory, size_t n_pixels);

/* Solves every ray to a grid, into tables on the host. If an interface is found in each frame it
 * does nothing: the caller fills the elements' rows, and then gathers the wavefronts' from them. */
void sono_refraction_tabulate(const sono_refraction *r, const sono_grid *grid,
                              sono_threads *threads);
void sono_refraction_gather(const sono_refraction *r, const sono_grid *grid, sono_threads *threads);

/* Makes the refracted legs look up their terms in these tables. */
void sono_refraction_lend(const sono_refraction *tables, bool on_device, sono_leg *legs,
                          size_t n_legs);

#endif
