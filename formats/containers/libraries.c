#include "formats/containers/libraries.h"

#include <hdf5.h>
#include <matio.h>
#include <pthread.h>
#include <stdio.h>

enum { CAUSE_BYTES = 200 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static size_t depth;
static char matio_complaint[CAUSE_BYTES];

/* The host's own handler of HDF5's errors, if it shares the library with us. */
static H5E_auto2_t hosts_handler;
static void *hosts_context;

/* A fork waits for the call in progress, so that the child finds both libraries whole. The child's
 * thread is another, which may not unlock. */
static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) { lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; }

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

static void keep_complaint(int level, char *message)
{
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !*matio_complaint)
        snprintf(matio_complaint, sizeof matio_complaint, "%s", message);
}

void sono_libraries_lock(void)
{
    pthread_mutex_lock(&lock);
    if (depth++)
        return;
    /* HDF5's exit handler prints if a damaged file has left anything behind. */
    H5dont_atexit();
    hosts_handler = NULL;
    H5Eget_auto2(H5E_DEFAULT, &hosts_handler, &hosts_context);
    Mat_LogInitFunc("sonopipe", (void *)keep_complaint); /* whose message later became const */
    /* After matio, whose own handler would take HDF5's errors away. A thread-safe HDF5 keeps this
     * setting for each thread. */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    *matio_complaint = '\0';
}

void sono_libraries_unlock(void)
{
    /* A thread that ends with errors on its stack leaks them. */
    if (--depth == 0) {
        H5Eclear2(H5E_DEFAULT);
        H5Eset_auto2(H5E_DEFAULT, hosts_handler, hosts_context);
    }
    pthread_mutex_unlock(&lock);
}

sono_status sono_matio_check(sono_error *err)
{
    return *matio_complaint ? sono_refuse(err, NULL, "the file is damaged: %s", matio_complaint)
                            : SONO_OK;
}
