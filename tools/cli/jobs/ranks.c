#include "tools/cli/jobs/ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/library.h"
#include "tools/cli/commands.h"

static size_t own_rank;

size_t ranks_own(void) { return own_rank; }

/* The innermost launcher comes first. Slurm's other counts are set in a batch script too. */
size_t ranks_count(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    const char *wanted = getenv("SONOPIPE_MPI");
    for (size_t i = 0; i < SONO_COUNT(names) && !(wanted && strcmp(wanted, "0") == 0); i++) {
        const char *count = getenv(names[i]);
        if (count)
            return SONO_MAX(strtoul(count, NULL, 10), 1);
    }
    return 1;
}

static sono_status refuse_copies(const char *cause, sono_error *err)
{
    return sono_refuse(err, NULL,
                       "%zu copies were started, which would all write the same files, since %s. "
                       "If each has a run of its own, set SONOPIPE_MPI=0",
                       ranks_count(), cause);
}

static _Noreturn void give_up(const char *cause);

static void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        give_up("out of memory");
    return memory;
}

static ranks_bytes gather_alone(const void *own, size_t count)
{
    ranks_bytes all = {allocate(count), count};
    if (count)
        memcpy(all.bytes, own, count);
    return all;
}

#if SONO_HAVE_MPI

#include <mpi.h>

#include "base/os/clock.h"

#define EACH_CALL(X)                                                                               \
    X(Init_thread)                                                                                 \
    X(Finalize)                                                                                    \
    X(Abort)                                                                                       \
    X(Comm_rank)                                                                                   \
    X(Comm_size)                                                                                   \
    X(Comm_set_errhandler) X(Error_string) X(Iallgather) X(Iallgatherv) X(Iallreduce) X(Test)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it names a member
#define DECLARE(name) __typeof__(MPI_##name) *name;
#define FIND(name) {"MPI_" #name, (void *)&mpi.name},

/* Open MPI's constants are the addresses of objects in its library. */
static struct {
    EACH_CALL(DECLARE)
    MPI_Comm world;
    MPI_Datatype byte, integer;
    MPI_Op sum;
    MPI_Errhandler errors_return;
} mpi;

static bool has_joined;

static void give_up(const char *cause)
{
    print_message(has_joined ? "MPI: " : "", cause);
    if (has_joined)
        mpi.Abort(mpi.world, EXIT_FAILED);
    _Exit(EXIT_FAILED);
}

static void check(int code)
{
    char cause[MPI_MAX_ERROR_STRING] = "";
    if (code == MPI_SUCCESS)
        return;
    mpi.Error_string(code, cause, &(int){0});
    give_up(cause);
}

/* A blocking call would spin, on a core that another rank may be working on. */
static void await(MPI_Request *request)
{
    const long longest_ns = 2000000;
    int is_done = 0;
    for (long ns = 20000;; ns = SONO_MIN(ns + ns / 4, longest_ns)) {
        check(mpi.Test(request, &is_done, MPI_STATUS_IGNORE));
        if (is_done)
            return;
        sono_sleep(1e-9 * (double)ns);
    }
}

sono_status ranks_join(sono_error *err)
{
    const sono_symbol symbols[] = {
        EACH_CALL(FIND){"ompi_mpi_comm_world", (void *)&mpi.world},
        {"ompi_mpi_byte", (void *)&mpi.byte},
        {"ompi_mpi_int", (void *)&mpi.integer},
        {"ompi_mpi_op_sum", (void *)&mpi.sum},
        {"ompi_mpi_errors_return", (void *)&mpi.errors_return},
        {0},
    };
    int level = 0, rank = 0, size = 0;
    if (ranks_count() == 1)
        return SONO_OK;
    sono_error cause;
    if (sono_library_load("libmpi.so.40", false, symbols, "install Open MPI", &cause) != SONO_OK)
        return refuse_copies(cause.message, err);
    if (mpi.Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) != MPI_SUCCESS)
        return refuse_copies("MPI does not start", err);
    has_joined = true;
    check(mpi.Comm_set_errhandler(mpi.world, mpi.errors_return));
    check(mpi.Comm_rank(mpi.world, &rank));
    check(mpi.Comm_size(mpi.world, &size));
    own_rank = (size_t)rank;
    if ((size_t)size != ranks_count())
        return refuse_copies("their launcher does not connect them for Open MPI; use its mpirun, "
                             "or srun --mpi=pmix",
                             err);
    return level < MPI_THREAD_FUNNELED ? refuse_copies("this MPI allows no threads", err) : SONO_OK;
}

void ranks_leave(void)
{
    if (has_joined)
        mpi.Finalize();
    has_joined = false;
}

ranks_bytes ranks_gather(const void *own, size_t count)
{
    if (!has_joined)
        return gather_alone(own, count);
    size_t n_ranks = ranks_count(), total = 0;
    int *counts = allocate(2 * n_ranks * sizeof *counts), *starts = counts + n_ranks;
    int own_count = (int)SONO_MIN(count, (size_t)INT_MAX);
    MPI_Request request;
    check(mpi.Iallgather(&own_count, 1, mpi.integer, counts, 1, mpi.integer, mpi.world, &request));
    await(&request);
    for (size_t i = 0; i < n_ranks; total += (size_t)counts[i++])
        starts[i] = (int)SONO_MIN(total, (size_t)INT_MAX);
    if (total >= INT_MAX)
        give_up("the ranks have more than 2 GB to tell each other");
    ranks_bytes all = {allocate(total), total};
    check(mpi.Iallgatherv(own_count ? own : "", own_count, mpi.byte, all.bytes, counts, starts,
                          mpi.byte, mpi.world, &request));
    await(&request);
    free(counts);
    return all;
}

void ranks_sum(int *numbers, size_t count)
{
    MPI_Request request;
    if (!has_joined)
        return;
    check(mpi.Iallreduce(MPI_IN_PLACE, numbers, (int)count, mpi.integer, mpi.sum, mpi.world,
                         &request));
    await(&request);
}

#else

static void give_up(const char *cause)
{
    print_message("", cause);
    _Exit(EXIT_FAILED);
}

sono_status ranks_join(sono_error *err)
{
    return ranks_count() == 1 ? SONO_OK
                              : refuse_copies("this sonopipe was built without MPI; install "
                                              "libopenmpi-dev and build it again",
                                              err);
}

void ranks_leave(void) {}
ranks_bytes ranks_gather(const void *own, size_t count) { return gather_alone(own, count); }
void ranks_sum(int *numbers, size_t count) { (void)numbers, (void)count; }

#endif
