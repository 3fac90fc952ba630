/* Bends an acquisition's legs through layers. */
#ifndef SONO_MODEL_REFRACTION_REFRACTION_H
#define SONO_MODEL_REFRACTION_REFRACTION_H

#include "base/threads.h"
#include "model/aperture.h"
#include "model/refraction/wavefront.h"

/* The legs then point to *out, which stays NULL if the layers change no ray and no
 * delays converge without fitting a point. Points will be asked
 * for between the two y. The layers outlive it. Destroy it after a failure too. */
sono_status sono_refraction_create(sono_refraction **out, sono_legs *legs,
                                   const sono_layers *layers, const sono_acquisition *a,
                                   double least_y_m, double most_y_m, sono_error *err);
void sono_refraction_destroy(sono_refraction **refraction);

/* Of the times, and then any weights. */
size_t sono_refraction_table_bytes(const sono_refraction *r, size_t n_pixels);

/* Of the contours, which a host touches only for the elements that it solves rays from. */
size_t sono_refraction_contour_bytes(const sono_refraction *r);

/* Lays the tables out in the caller's memory. */
void sono_refraction_use_tables(sono_refraction *r, void *memory, size_t n_pixels);

/* Solves every ray to a grid, into tables on the host. */
void sono_refraction_tabulate(const sono_refraction *r, const sono_grid *grid,
                              sono_threads *threads);

/* Has the refracted legs look their terms up in these tables. */
void sono_refraction_lend(const sono_refraction *tables, bool on_device, sono_leg *legs,
                          size_t n_legs);

#endif
