#include "base/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/machine.h"
#include "base/os/spawn.h"
#include "base/threads_linger.h"

/* About what it takes to wake all the threads of a virtual machine. */
static const double linger_s = 2e-4;

typedef struct loop {
    sono_loop_body *body;
    void *context;
    size_t n_items;
    atomic_size_t next_item;
    atomic_size_t n_helping; /* changes under the lock */
    bool lingers;
    struct loop *next;
} loop;

typedef struct {
    sono_threads *owner;
    pthread_t thread;
} helper;

struct sono_threads {
    pthread_mutex_t lock;
    pthread_cond_t work_posted, helper_left;
    loop *loops;
    atomic_size_t n_posted;
    bool closing;
    size_t n_helpers;
    helper helpers[];
};

static void take_items(loop *l, size_t worker)
{
    for (size_t i; (i = atomic_fetch_add(&l->next_item, 1)) < l->n_items;)
        l->body(l->context, i, worker);
}

/* Waits awake until the count is, or is no longer, this value, but not past the deadline. It gives
 * way to any other thread that wants the core. */
static void watch(const atomic_size_t *count, size_t value, bool until_equal, double deadline_s)
{
    while ((*count == value) != until_equal && sono_now_s() < deadline_s)
        sono_yield();
}

static void await_loop(sono_threads *t, double awake_until_s)
{
    if (sono_now_s() >= awake_until_s) {
        pthread_cond_wait(&t->work_posted, &t->lock);
        return;
    }
    const size_t n_posted = t->n_posted;
    pthread_mutex_unlock(&t->lock);
    watch(&t->n_posted, n_posted, false, awake_until_s);
    pthread_mutex_lock(&t->lock);
}

static void *help(void *argument)
{
    helper *self = argument;
    sono_threads *t = self->owner;
    double awake_until_s = 0;
    pthread_mutex_lock(&t->lock);
    while (!t->closing) {
        loop *l = t->loops;
        while (l && atomic_load(&l->next_item) >= l->n_items)
            l = l->next;
        if (!l) {
            await_loop(t, awake_until_s);
            continue;
        }
        l->n_helping++;
        pthread_mutex_unlock(&t->lock);
        take_items(l, 1 + (size_t)(self - t->helpers));
        awake_until_s = l->lingers ? sono_now_s() + linger_s : 0;
        pthread_mutex_lock(&t->lock);
        if (--l->n_helping == 0)
            pthread_cond_broadcast(&t->helper_left);
    }
    pthread_mutex_unlock(&t->lock);
    return NULL;
}

sono_status sono_threads_create(sono_threads **out, size_t n_threads, sono_error *err)
{
    if (n_threads == 0) {
        sono_cores cores = sono_cores_own();
        n_threads = SONO_MAX(sono_cores_count(&cores), 1);
    }
    sono_threads *t = calloc(1, sizeof *t + n_threads * sizeof(helper));
    if (!t)
        return sono_fail_memory(err);
    /* The threads all take it at once, and briefly. This kind spins before it sleeps. */
    t->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&t->work_posted, NULL);
    pthread_cond_init(&t->helper_left, NULL);
    for (; t->n_helpers + 1 < n_threads; t->n_helpers++) {
        helper *h = &t->helpers[t->n_helpers];
        h->owner = t;
        if (sono_spawn(&h->thread, help, h, err) != SONO_OK) {
            sono_threads_destroy(&t);
            return sono_fail(err, SONO_ERR_MEMORY, NULL, "cannot start %zu threads", n_threads);
        }
    }
    *out = t;
    return SONO_OK;
}

void sono_threads_destroy(sono_threads **threads)
{
    sono_threads *t = *threads;
    if (!t)
        return;
    pthread_mutex_lock(&t->lock);
    t->closing = true;
    pthread_cond_broadcast(&t->work_posted);
    pthread_mutex_unlock(&t->lock);
    for (size_t i = 0; i < t->n_helpers; i++)
        pthread_join(t->helpers[i].thread, NULL);
    pthread_cond_destroy(&t->work_posted);
    pthread_cond_destroy(&t->helper_left);
    pthread_mutex_destroy(&t->lock);
    free(t);
    *threads = NULL;
}

size_t sono_threads_count(const sono_threads *threads)
{
    return threads ? threads->n_helpers + 1 : 1;
}

static void run_loop(sono_threads *threads, size_t n_items, sono_loop_body *body, void *context,
                     bool lingers)
{
    loop l = {.body = body, .context = context, .n_items = n_items, .lingers = lingers};
    if (n_items < 2 || sono_threads_count(threads) == 1) {
        take_items(&l, 0);
        return;
    }
    l.next_item = 1;
    pthread_mutex_lock(&threads->lock);
    l.next = threads->loops;
    threads->loops = &l;
    threads->n_posted++;
    pthread_mutex_unlock(&threads->lock);
    if (n_items > threads->n_helpers / 2)
        pthread_cond_broadcast(&threads->work_posted);
    else
        for (size_t i = 1; i < n_items; i++)
            pthread_cond_signal(&threads->work_posted);

    body(context, 0, 0);
    take_items(&l, 0);
    if (lingers)
        watch(&l.n_helping, 0, true, sono_now_s() + linger_s);

    pthread_mutex_lock(&threads->lock);
    loop **link = &threads->loops;
    while (*link != &l)
        link = &(*link)->next;
    *link = l.next;
    while (l.n_helping)
        pthread_cond_wait(&threads->helper_left, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}

void sono_threads_for(sono_threads *threads, size_t n_items, sono_loop_body *body, void *context)
{
    run_loop(threads, n_items, body, context, false);
}

void sono_threads_for_and_linger(sono_threads *threads, size_t n_items, sono_loop_body *body,
                                 void *context)
{
    run_loop(threads, n_items, body, context, true);
}

enum { COPY_PIECE_BYTES = 1 << 19 };

typedef struct {
    char *to;
    const char *from;
    size_t bytes;
} copy;

static void copy_piece(void *context, size_t item, size_t worker)
{
    const copy *c = context;
    size_t at = item * COPY_PIECE_BYTES;
    (void)worker;
    memcpy(c->to + at, c->from + at, SONO_MIN(c->bytes - at, (size_t)COPY_PIECE_BYTES));
}

void sono_threads_copy(sono_threads *threads, void *to, const void *from, size_t bytes)
{
    copy c = {to, from, bytes};
    sono_threads_for(threads, sono_ceil_div(bytes, COPY_PIECE_BYTES), copy_piece, &c);
}
