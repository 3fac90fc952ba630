#include "tools/mpi/module.h"

#include <mpi.h>
#include <stddef.h>

static MPI_Request request;

static const char *cause_of(int code)
{
    static char cause[MPI_MAX_ERROR_STRING];
    if (code == MPI_SUCCESS)
        return NULL;
    MPI_Error_string(code, cause, &(int){0});
    return cause;
}

static const char *join(sono_mpi_world *world)
{
    int level = MPI_THREAD_SINGLE;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) != MPI_SUCCESS)
        return "MPI does not start";
    world->allows_threads = level >= MPI_THREAD_FUNNELED;
    /* Until the last of these, MPI itself ends the job at an error. */
    MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world->n_ranks);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return NULL;
}

static void leave(void) { MPI_Finalize(); }
static void abort_job(int exit_status) { MPI_Abort(MPI_COMM_WORLD, exit_status); }

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): test() completes the request
static const char *gather_counts(int *all, const int *own)
{
    return cause_of(MPI_Iallgather(own, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD, &request));
}

static const char *gather_bytes(void *all, const int *counts, const int *starts, const void *own,
                                int own_count)
{
    return cause_of(MPI_Iallgatherv(own, own_count, MPI_BYTE, all, counts, starts, MPI_BYTE,
                                    MPI_COMM_WORLD, &request));
}

static const char *sum(int *numbers, int count)
{
    return cause_of(
        MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request));
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static const char *test(bool *is_done)
{
    int flag = 0;
    const char *cause = cause_of(MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
    *is_done = flag;
    return cause;
}

const sono_mpi_module SONO_MPI_MODULE_SYMBOL = {
    .join = join,
    .leave = leave,
    .abort = abort_job,
    .gather_counts = gather_counts,
    .gather_bytes = gather_bytes,
    .sum = sum,
    .test = test,
};
