/* What the command needs of MPI. Only this module links an MPI library, and the command loads it
 * only under a launcher. */
#ifndef SONO_TOOLS_MPI_MODULE_H
#define SONO_TOOLS_MPI_MODULE_H

#include <stdbool.h>

#define SONO_MPI_MODULE_FILE "sonopipe_mpi.so"

/* The module's one symbol. Its number changes whenever the table below does. */
#define SONO_MPI_MODULE_SYMBOL sono_mpi_module_1

typedef struct {
    int rank, n_ranks;
    bool allows_threads;
} sono_mpi_world;

/* A function that returns text returns NULL, or the cause of its failure. */
typedef struct {
    const char *(*join)(sono_mpi_world *world);
    void (*leave)(void);
    void (*abort)(int exit_status);

    /* Each starts an exchange among all ranks, whose arguments must stay until `test` finds it
     * done. Only one may be under way. */
    const char *(*gather_counts)(int *all, const int *own);
    const char *(*gather_bytes)(void *all, const int *counts, const int *starts, const void *own,
                                int own_count);
    const char *(*sum)(int *numbers, int count);
    const char *(*test)(bool *is_done);
} sono_mpi_module;

#endif
