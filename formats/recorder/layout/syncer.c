#include "formats/recorder/layout/syncer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/spawn.h"

/* From the start of one sync to the next. A kill loses the frames that wait for one, so it is
 * short; a busy disk spaces them further by itself. */
static const double least_interval_s = 0.02;

/* A head reaches the disk with the sync for the next. If none comes this soon, it gets its own,
 * and from then on the file is only looked at this often. */
static const double most_idle_s = 0.25;

struct sono_syncer {
    sono_sync_listener listener;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    sono_file_head head;
    bool is_posted;   /* the head has yet to be written */
    bool is_unsynced; /* the last one that was written may not be on the disk */
    bool has_file, is_busy, is_ending;
    size_t n_committed;
    int errnum;
};

static bool is_destroyed(const sono_file_head *head)
{
    sono_file_info info;
    return sono_file_inspect(&info, head->fd) || !info.n_names || info.bytes < head->stated_end;
}

/* Called with the lock held, which it lets go meanwhile. */
static void take_turn(sono_syncer *s)
{
    const sono_file_head head = s->head;
    bool commits = s->is_posted, syncs = commits || s->is_unsynced;
    s->is_posted = false;
    s->is_unsynced = commits;
    s->is_busy = true;
    pthread_mutex_unlock(&s->lock);

    int errnum = syncs ? sono_file_sync(head.fd) : 0;
    if (!errnum && is_destroyed(&head))
        errnum = ESTALE;
    if (!errnum && commits && !(errnum = sono_file_head_write(&head)))
        s->listener.committed(s->listener.context, head.n_frames);
    if (errnum)
        s->listener.failed(s->listener.context, errnum);

    pthread_mutex_lock(&s->lock);
    s->errnum = errnum;
    s->is_busy = false;
    if (commits)
        s->n_committed = head.n_frames;
    pthread_cond_broadcast(&s->changed);
}

static void *run(void *syncer)
{
    sono_syncer *s = syncer;
    pthread_mutex_lock(&s->lock);
    for (double last_s = -INFINITY; !s->is_ending && !s->errnum;) {
        double due_s = s->is_posted  ? last_s + least_interval_s
                       : s->has_file ? last_s + most_idle_s
                                     : INFINITY;
        double now_s = sono_now_s();
        if (now_s < due_s) {
            sono_cond_wait_until(&s->changed, &s->lock, due_s);
            continue;
        }
        last_s = now_s;
        take_turn(s);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void free_syncer(sono_syncer **syncer)
{
    pthread_cond_destroy(&(*syncer)->changed);
    pthread_mutex_destroy(&(*syncer)->lock);
    free(*syncer);
    *syncer = NULL;
}

sono_status sono_syncer_create(sono_syncer **out, sono_sync_listener listener, sono_error *err)
{
    sono_syncer *s = *out = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    s->listener = listener;
    pthread_mutex_init(&s->lock, NULL);
    sono_cond_init(&s->changed);
    sono_status status = sono_spawn(&s->thread, run, s, err);
    if (status != SONO_OK)
        free_syncer(out);
    return status;
}

void sono_syncer_destroy(sono_syncer **syncer)
{
    sono_syncer *s = *syncer;
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->is_ending = true;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    free_syncer(syncer);
}

void sono_syncer_watch(sono_syncer *syncer, const sono_file_head *head)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->head = *head;
    syncer->n_committed = head->n_frames;
    syncer->has_file = true;
    pthread_cond_broadcast(&syncer->changed);
    pthread_mutex_unlock(&syncer->lock);
}

int sono_syncer_post(sono_syncer *syncer, const sono_file_head *head)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->head = *head;
    if (!syncer->is_posted)
        pthread_cond_broadcast(&syncer->changed);
    syncer->is_posted = true;
    int errnum = syncer->errnum;
    pthread_mutex_unlock(&syncer->lock);
    return errnum;
}

int sono_syncer_wait(sono_syncer *syncer, size_t n_frames)
{
    pthread_mutex_lock(&syncer->lock);
    while (syncer->n_committed < n_frames && !syncer->errnum)
        pthread_cond_wait(&syncer->changed, &syncer->lock);
    int errnum = syncer->errnum;
    pthread_mutex_unlock(&syncer->lock);
    return errnum;
}

int sono_syncer_withdraw(sono_syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->has_file = syncer->is_posted = syncer->is_unsynced = false;
    while (syncer->is_busy)
        pthread_cond_wait(&syncer->changed, &syncer->lock);
    int errnum = syncer->errnum;
    pthread_mutex_unlock(&syncer->lock);
    return errnum;
}
