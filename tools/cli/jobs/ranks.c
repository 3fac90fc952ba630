#include "tools/cli/jobs/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/library.h"
#include "base/os/path.h"
#include "tools/cli/commands.h"
#include "tools/mpi/module.h"

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

static const sono_mpi_module *mpi; /* It is NULL unless this process has joined others. */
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

/* The module lies beside the program in a build tree or a wheel, and in its own folder once it is
 * installed. */
static bool find_module(char path[PATH_MAX])
{
    static const char *const folders[] = {"", SONO_MODULE_FOLDER "/"};
    char program_folder[PATH_MAX];
    if (sono_path_of_program(program_folder))
        return false;
    for (size_t i = 0; i < SONO_COUNT(folders); i++)
        if (snprintf(path, PATH_MAX, "%s%s" SONO_MPI_MODULE_FILE, program_folder, folders[i]) <
                PATH_MAX &&
            sono_path_exists(path))
            return true;
    return false;
}

bool ranks_have_mpi(void)
{
    char path[PATH_MAX];
    return find_module(path);
}

static sono_status load_module(const sono_mpi_module **out, sono_error *err)
{
    char path[PATH_MAX];
    void *library;
    sono_error cause;
    if (!find_module(path))
        return sono_refuse(err, NULL,
                           "this sonopipe was built without MPI; install libopenmpi-dev or "
                           "libmpich-dev and build it again, or build only tools/mpi and put its "
                           "%s beside the program",
                           SONO_MPI_MODULE_FILE);
    if (sono_library_open(&library, path, &cause) != SONO_OK)
        return sono_refuse(err, NULL,
                           "its MPI module does not load (%s); install the MPI that it was built "
                           "for, or build tools/mpi again",
                           cause.message);
    *out = sono_library_find(library, NAME_OF(SONO_MPI_MODULE_SYMBOL));
    return *out ? SONO_OK
                : sono_refuse(err, NULL, "\"%s\" is of another version; build tools/mpi again",
                              path);
}

static sono_status refuse_copies(const char *cause, sono_error *err)
{
    return sono_refuse(err, NULL,
                       "%zu copies were started, which would all write the same files, since %s. "
                       "If each has a run of its own, set SONOPIPE_MPI=0",
                       ranks_count(), cause);
}

sono_status ranks_join(sono_error *err)
{
    const sono_mpi_module *module = NULL;
    sono_mpi_world world;
    sono_error failure;
    if (ranks_count() == 1)
        return SONO_OK;
    if (load_module(&module, &failure) != SONO_OK)
        return refuse_copies(failure.message, err);
    const char *cause = module->join(&world);
    if (cause)
        return refuse_copies(cause, err);
    mpi = module;
    own_rank = (size_t)world.rank;
    if ((size_t)world.n_ranks != ranks_count())
        return refuse_copies(
            "their launcher does not connect them for the MPI that " SONO_MPI_MODULE_FILE
            " was built for; use that MPI's mpirun, or srun --mpi=pmix (pmi2 for MPICH)",
            err);
    return world.allows_threads ? SONO_OK : refuse_copies("this MPI allows no threads", err);
}

void ranks_leave(void)
{
    if (mpi)
        mpi->leave();
    mpi = NULL;
}

static _Noreturn void give_up(const char *cause)
{
    print_message(mpi ? "MPI: " : "", cause);
    if (mpi)
        mpi->abort(EXIT_FAILED);
    _Exit(EXIT_FAILED);
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        give_up("out of memory");
    return memory;
}

/* Takes the result of starting an exchange, and waits for its end. A blocking call would spin, on a
 * core that another rank may be working on. */
static void await(const char *failure)
{
    const double longest_s = 2e-3;
    double pause_s = 20e-6;
    for (bool is_done; !failure && !(failure = mpi->test(&is_done));) {
        if (is_done)
            return;
        sono_sleep(pause_s);
        pause_s = fmin(1.25 * pause_s, longest_s);
    }
    give_up(failure);
}

ranks_bytes ranks_gather(const void *own, size_t count)
{
    if (!count)
        own = "";
    if (!mpi)
        return (ranks_bytes){memcpy(allocate(count), own, count), count};
    size_t n_ranks = ranks_count(), total = 0;
    int *counts = allocate(2 * n_ranks * sizeof *counts), *starts = counts + n_ranks;
    int own_count = (int)SONO_MIN(count, (size_t)INT_MAX);
    await(mpi->gather_counts(counts, &own_count));
    for (size_t i = 0; i < n_ranks; total += (size_t)counts[i++])
        starts[i] = (int)SONO_MIN(total, (size_t)INT_MAX);
    if (total >= INT_MAX)
        give_up("the ranks have more than 2 GB to tell each other");
    ranks_bytes all = {allocate(total), total};
    await(mpi->gather_bytes(all.bytes, counts, starts, own, own_count));
    free(counts);
    return all;
}

void ranks_sum(int *numbers, size_t count)
{
    if (mpi)
        await(mpi->sum(numbers, (int)count));
}
