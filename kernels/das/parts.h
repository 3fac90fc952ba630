/* Delay and sum through layers, for a grid whose rays are too many to keep. The grid is cut into
 * parts. For each frame or batch, each part in turn has its rays solved, and is summed by another
 * variant. */
#ifndef SONO_KERNELS_DAS_PARTS_H
#define SONO_KERNELS_DAS_PARTS_H

#include "kernels/das/das.h"

/* It takes refracted legs that have no tables. Unlike the others, its `run` allocates, and on a GPU
 * waits for its work. It is not in sono_das_variants. */
extern const sono_das_variant sono_das_parts;

/* The part's pixels are those of the whole from first_pixel on. Its legs have tables. */
typedef sono_status sono_part_visitor(void *context, const sono_das_problem *part,
                                      size_t first_pixel, sono_error *err);

/* A visitor's work on a GPU must be complete when it returns. */
sono_status sono_das_visit_parts(const sono_das_problem *whole, const sono_target *target,
                                 sono_part_visitor *visit, void *context, sono_error *err);

#endif
