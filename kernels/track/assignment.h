/* The assignment problem on a sparse graph: the pairs of rows and columns whose gains have the
 * greatest sum. Any row or column may stay unpaired. */
#ifndef SONO_KERNELS_TRACK_ASSIGNMENT_H
#define SONO_KERNELS_TRACK_ASSIGNMENT_H

#include "base/error.h"

typedef struct {
    int32_t column;
    float gain; /* above 0 */
} sono_offer;

/* The most offers in a row. */
enum { SONO_MAX_OFFERS = 8 };

typedef struct {
    sono_offer offers[SONO_MAX_OFFERS];
    int32_t n_offers;
    int32_t column; /* the answer, or -1 */
} sono_assignment_row;

typedef struct sono_assignment sono_assignment;

sono_status sono_assignment_create(sono_assignment **out, size_t max_columns, sono_error *err);
void sono_assignment_destroy(sono_assignment **assignment);

void sono_assignment_solve(sono_assignment *assignment, sono_assignment_row *rows, size_t n_rows,
                           size_t n_columns);

#endif
