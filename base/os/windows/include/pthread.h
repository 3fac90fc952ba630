/* The part of pthreads that we use, on Windows's own locks. MinGW's library would enter the kernel
 * at every signal, and has no deadlines on a steady clock. */
#ifndef SONO_BASE_OS_WINDOWS_PTHREAD_H
#define SONO_BASE_OS_WINDOWS_PTHREAD_H

#include <stdbool.h>

typedef struct sono_windows_thread *pthread_t;

typedef struct {
    void *lock;
    bool is_recursive;
    _Atomic unsigned long owner;
    unsigned depth;
} pthread_mutex_t;

typedef struct {
    void *lock;
    bool has_writer;
} pthread_rwlock_t;

typedef struct {
    void *waiters;
} pthread_cond_t;

typedef void *pthread_once_t;

// clang-format off
#define PTHREAD_MUTEX_INITIALIZER {0}
#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP {.is_recursive = true}
#define PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP {0}
#define PTHREAD_RWLOCK_INITIALIZER {0}
#define PTHREAD_COND_INITIALIZER {0}
#define PTHREAD_ONCE_INIT 0
// clang-format on

/* Each has a name of ours for the linker, since a MEX file may be linked with MinGW's library too.
 * Attributes must be NULL. */
#define SONO_PTHREAD(name, ...) int name(__VA_ARGS__) __asm__("sono_" #name)

SONO_PTHREAD(pthread_create, pthread_t *out, const void *attributes, void *(*run)(void *),
             void *context);
SONO_PTHREAD(pthread_join, pthread_t thread, void **result);
SONO_PTHREAD(pthread_once, pthread_once_t *once, void (*run)(void));
SONO_PTHREAD(pthread_atfork, void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

SONO_PTHREAD(pthread_mutex_init, pthread_mutex_t *mutex, const void *attributes);
SONO_PTHREAD(pthread_mutex_destroy, pthread_mutex_t *mutex);
SONO_PTHREAD(pthread_mutex_lock, pthread_mutex_t *mutex);
SONO_PTHREAD(pthread_mutex_unlock, pthread_mutex_t *mutex);

SONO_PTHREAD(pthread_rwlock_init, pthread_rwlock_t *lock, const void *attributes);
SONO_PTHREAD(pthread_rwlock_destroy, pthread_rwlock_t *lock);
SONO_PTHREAD(pthread_rwlock_rdlock, pthread_rwlock_t *lock);
SONO_PTHREAD(pthread_rwlock_wrlock, pthread_rwlock_t *lock);
SONO_PTHREAD(pthread_rwlock_unlock, pthread_rwlock_t *lock);

SONO_PTHREAD(pthread_cond_init, pthread_cond_t *cond, const void *attributes);
SONO_PTHREAD(pthread_cond_destroy, pthread_cond_t *cond);
SONO_PTHREAD(pthread_cond_wait, pthread_cond_t *cond, pthread_mutex_t *mutex);
SONO_PTHREAD(pthread_cond_signal, pthread_cond_t *cond);
SONO_PTHREAD(pthread_cond_broadcast, pthread_cond_t *cond);

#endif
