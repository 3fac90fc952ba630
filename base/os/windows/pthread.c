#include <errno.h>
#include <process.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/os/windows/system.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* As on Linux. The default is the host program's, and may be as little as 1 MB. */
enum { STACK_BYTES = 8 << 20 };

struct sono_windows_thread {
    HANDLE handle;
    void *(*run)(void *);
    void *context, *result;
};

static unsigned run_thread(void *context)
{
    pthread_t thread = context;
    thread->result = thread->run(thread->context);
    return 0;
}

int pthread_create(pthread_t *out, const void *attributes, void *(*run)(void *), void *context)
{
    pthread_t thread = malloc(sizeof *thread);
    if (!thread)
        return EAGAIN;
    *thread = (struct sono_windows_thread){.run = run, .context = context};
    thread->handle =
        (HANDLE)_beginthreadex(NULL, STACK_BYTES, run_thread, thread,
                               CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread->handle) {
        free(thread);
        return EAGAIN;
    }
    *out = thread;
    ResumeThread(thread->handle);
    return 0;
}

int pthread_join(pthread_t thread, void **result)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    if (result)
        *result = thread->result;
    free(thread);
    return 0;
}

int pthread_once(pthread_once_t *once, void (*run)(void))
{
    BOOL is_first = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        run();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
    return 0;
}

/* Windows has no fork. */
int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return 0;
}

int pthread_mutex_init(pthread_mutex_t *mutex, const void *attributes)
{
    *mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (!mutex->is_recursive || mutex->owner != GetCurrentThreadId())
        AcquireSRWLockExclusive((SRWLOCK *)&mutex->lock);
    if (mutex->is_recursive && mutex->depth++ == 0)
        mutex->owner = GetCurrentThreadId();
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (mutex->is_recursive) {
        if (--mutex->depth)
            return 0;
        mutex->owner = 0;
    }
    ReleaseSRWLockExclusive((SRWLOCK *)&mutex->lock);
    return 0;
}

int pthread_rwlock_init(pthread_rwlock_t *lock, const void *attributes)
{
    *lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    return 0;
}

int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    AcquireSRWLockShared((SRWLOCK *)&lock->lock);
    return 0;
}

int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    AcquireSRWLockExclusive((SRWLOCK *)&lock->lock);
    lock->has_writer = true;
    return 0;
}

int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    if (lock->has_writer) {
        lock->has_writer = false;
        ReleaseSRWLockExclusive((SRWLOCK *)&lock->lock);
    } else {
        ReleaseSRWLockShared((SRWLOCK *)&lock->lock);
    }
    return 0;
}

int pthread_cond_init(pthread_cond_t *cond, const void *attributes)
{
    *cond = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    return 0;
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)&mutex->lock, INFINITE, 0);
    return 0;
}

int pthread_cond_signal(pthread_cond_t *cond)
{
    WakeConditionVariable((CONDITION_VARIABLE *)cond);
    return 0;
}

int pthread_cond_broadcast(pthread_cond_t *cond)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)cond);
    return 0;
}

int sem_init(sem_t *semaphore, int is_shared, unsigned count)
{
    *semaphore = (sem_t){.count = count};
    return 0;
}

int sem_wait(sem_t *semaphore)
{
    pthread_mutex_lock(&semaphore->lock);
    while (!semaphore->count)
        pthread_cond_wait(&semaphore->posted, &semaphore->lock);
    semaphore->count--;
    return pthread_mutex_unlock(&semaphore->lock);
}

int sem_post(sem_t *semaphore)
{
    pthread_mutex_lock(&semaphore->lock);
    semaphore->count++;
    pthread_cond_signal(&semaphore->posted);
    return pthread_mutex_unlock(&semaphore->lock);
}

/* None of these holds anything of the system's. */
int pthread_mutex_destroy(pthread_mutex_t *mutex) { return 0; }
int pthread_rwlock_destroy(pthread_rwlock_t *lock) { return 0; }
int pthread_cond_destroy(pthread_cond_t *cond) { return 0; }
int sem_destroy(sem_t *semaphore) { return 0; }
