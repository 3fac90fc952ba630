#include "tools/cli/jobs/affinity.h"

#include <stdlib.h>
#include <string.h>

#include "base/gpu.h"
#include "base/os/machine.h"
#include "tools/cli/jobs/ranks.h"

typedef struct {
    sono_cores cores;
    char host[sizeof((affinity *)0)->host];
} neighbour;

/* Unless told otherwise, Open MPI binds each of two ranks to one core, however many cores there
 * are. If such a default binding leaves cores idle, the rank takes all of the launcher's cores
 * instead. */
static void undo_default_binding(sono_cores *cores)
{
    static const char *const choices[] = {
        "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_rank",  "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_cpu_set",        "OMPI_MCA_orte_rankfile"};
    const char *n_here = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    for (size_t i = 0; i < SONO_COUNT(choices); i++)
        if (getenv(choices[i]))
            return;
    if (!n_here || !getenv("OMPI_MCA_orte_bound_at_launch"))
        return;
    sono_cores all = sono_cores_of_parent();
    if (sono_cores_count(cores) * strtoul(n_here, NULL, 10) < sono_cores_count(&all) &&
        sono_cores_bind(&all))
        *cores = all;
}

/* A core that n ranks may use counts as 1/n of a thread for each of them. */
static size_t count_threads(const neighbour *own, const neighbour *all)
{
    double share = 1e-6;
    for (size_t core = 0; core < SONO_MAX_CORES; core++) {
        size_t n_users = 0;
        for (size_t i = 0; sono_cores_has(&own->cores, core) && i < ranks_count(); i++)
            n_users += sono_cores_has(&all[i].cores, core) && strcmp(all[i].host, own->host) == 0;
        share += n_users ? 1 / (double)n_users : 0;
    }
    return SONO_MAX((size_t)share, 1);
}

static void choose_device(affinity *s, size_t local_rank)
{
    bool is_auto = strcmp(s->device, "auto") == 0;
    size_t n_devices = is_auto || strcmp(s->device, "cuda") == 0 ? sono_gpu_count() : 0;
    if (n_devices < 2)
        return;
    sono_gpu device;
    sono_error ignored;
    int index = (int)(local_rank % n_devices);
    if (is_auto && (sono_gpu_select(&device, index, &ignored) != SONO_OK || device.capability < 75))
        snprintf(s->device, sizeof s->device, "cpu");
    else
        snprintf(s->device, sizeof s->device, "cuda:%d", index);
}

void affinity_take(affinity *out, const arguments *args)
{
    neighbour own = {.cores = sono_cores_own()};
    *out = (affinity){.n_threads = args->threads};
    snprintf(out->device, sizeof out->device, "%s", args->device);
    sono_machine_name(own.host, sizeof own.host);
    memcpy(out->host, own.host, sizeof own.host);
    if (ranks_count() > 1)
        undo_default_binding(&own.cores);
    neighbour *all = (neighbour *)ranks_gather(&own, sizeof own).bytes;
    size_t local_rank = 0;
    for (size_t i = 0; i < ranks_own(); i++)
        local_rank += strcmp(all[i].host, own.host) == 0;
    if (!out->n_threads)
        out->n_threads = count_threads(&own, all);
    if (ranks_count() > 1)
        choose_device(out, local_rank);
    free(all);
}
