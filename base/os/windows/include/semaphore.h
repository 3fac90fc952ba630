/* Semaphores within one process. */
#ifndef SONO_BASE_OS_WINDOWS_SEMAPHORE_H
#define SONO_BASE_OS_WINDOWS_SEMAPHORE_H

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    unsigned count;
} sem_t;

SONO_PTHREAD(sem_init, sem_t *semaphore, int is_shared, unsigned count);
SONO_PTHREAD(sem_destroy, sem_t *semaphore);
SONO_PTHREAD(sem_wait, sem_t *semaphore);
SONO_PTHREAD(sem_post, sem_t *semaphore);

#endif
