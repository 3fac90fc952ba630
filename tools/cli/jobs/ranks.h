/* The processes that a launcher started together. With no launcher there is one, and MPI is never
 * loaded. Only the main thread may call these, and every rank makes the same calls in the same
 * order. If MPI itself fails, the job ends with status 1. */
#ifndef SONO_TOOLS_CLI_JOBS_RANKS_H
#define SONO_TOOLS_CLI_JOBS_RANKS_H

#include "base/error.h"

/* Whether the MPI module is there to be loaded. */
bool ranks_have_mpi(void);

/* How many the launcher says that it started. */
size_t ranks_count(void);

/* Call ranks_leave after a failure too. */
sono_status ranks_join(sono_error *err);
void ranks_leave(void);

size_t ranks_own(void);

typedef struct {
    char *bytes; /* each rank's in turn, and a zero; the caller frees them */
    size_t count;
} ranks_bytes;

ranks_bytes ranks_gather(const void *own, size_t count);

/* Replaces each number with its sum over the ranks. */
void ranks_sum(int *numbers, size_t count);

#endif
