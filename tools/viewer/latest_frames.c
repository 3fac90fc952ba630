#include "tools/viewer/latest_frames.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"

/* Large frames are asked for less often, which leaves the memory's bandwidth to the pipeline. */
static const double most_bytes_per_s = 500e6;
static const double stale_s = 0.25, retry_s = 1;

struct view_slot {
    view_slot *next;
    size_t n_watchers;
    view_frame *newest;
    sono_error failure;
    bool again;
    double may_ask_s;
    char edge[];
};

void view_latest_frames_init(view_latest_frames *latest_frames, view_feed feed)
{
    *latest_frames = (view_latest_frames){.feed = feed, .wanted_s = -INFINITY};
    pthread_mutex_init(&latest_frames->lock, NULL);
    sono_cond_init(&latest_frames->changed);
}

void view_latest_frames_destroy(view_latest_frames *latest_frames)
{
    pthread_cond_destroy(&latest_frames->changed);
    pthread_mutex_destroy(&latest_frames->lock);
}

/* The link that holds the edge's slot, or the list's end. */
static view_slot **find(view_latest_frames *latest_frames, const char *edge)
{
    view_slot **link = &latest_frames->slots;
    while (*link && strcmp((*link)->edge, edge) != 0)
        link = &(*link)->next;
    return link;
}

sono_status view_latest_frames_watch(view_slot **out, view_latest_frames *latest_frames,
                                     const char *edge, sono_error *err)
{
    size_t name_bytes = strlen(edge) + 1;
    pthread_mutex_lock(&latest_frames->lock);
    view_slot **link = find(latest_frames, edge);
    if (!*link) {
        *link = calloc(1, sizeof **link + name_bytes);
        if (*link)
            memcpy((*link)->edge, edge, name_bytes);
    }
    *out = *link;
    if (*out) {
        (*out)->n_watchers++;
        (*out)->again = true;
    }
    pthread_mutex_unlock(&latest_frames->lock);
    return *out ? SONO_OK : sono_fail_memory(err);
}

void view_latest_frames_leave(view_latest_frames *latest_frames, view_slot **slot)
{
    view_slot *s = *slot;
    *slot = NULL;
    if (!s)
        return;
    pthread_mutex_lock(&latest_frames->lock);
    bool is_last = --s->n_watchers == 0;
    if (is_last)
        *find(latest_frames, s->edge) = s->next;
    pthread_mutex_unlock(&latest_frames->lock);
    if (is_last) {
        view_frame_release(&s->newest);
        free(s);
    }
}

const char *view_slot_edge(const view_slot *slot) { return slot->edge; }

void view_latest_frames_put(view_latest_frames *latest_frames, const char *edge, view_frame *frame,
                            const char *failure)
{
    view_frame *unwanted = frame;
    pthread_mutex_lock(&latest_frames->lock);
    view_slot *s = *find(latest_frames, edge);
    if (s) {
        unwanted = s->newest;
        s->newest = frame;
        s->failure.status = SONO_OK;
        s->may_ask_s = sono_now_s() + (frame ? (double)frame->bytes / most_bytes_per_s : retry_s);
        if (!frame)
            sono_error_set(&s->failure, SONO_ERR_INPUT, NULL, "%s", failure);
    }
    pthread_mutex_unlock(&latest_frames->lock);
    pthread_cond_broadcast(&latest_frames->changed);
    view_frame_release(&unwanted);
}

/* With the lock, which it lets go meanwhile. */
static sono_status ask(view_latest_frames *latest_frames, view_slot *s, sono_error *err)
{
    bool again = s->again;
    s->again = false;
    pthread_mutex_unlock(&latest_frames->lock);
    sono_status status = latest_frames->feed.ask(latest_frames->feed.context, s->edge, again, err);
    pthread_mutex_lock(&latest_frames->lock);
    s->again |= again && status != SONO_OK;
    return status;
}

static bool has_fresh(const view_slot *s, const view_frame *seen)
{
    return s->newest && s->newest != seen && sono_now_s() < s->newest->made_s + stale_s;
}

static sono_status await_fresh(view_latest_frames *latest_frames, view_slot *s,
                               const view_frame *seen, double deadline_s, sono_error *err)
{
    for (bool has_asked = false; !has_fresh(s, seen);) {
        if (!has_asked && sono_now_s() >= s->may_ask_s) {
            has_asked = true;
            SONO_TRY(ask(latest_frames, s, err));
        } else if (sono_now_s() < deadline_s) {
            sono_cond_wait_until(&latest_frames->changed, &latest_frames->lock,
                                 has_asked ? deadline_s : fmin(deadline_s, s->may_ask_s));
        } else {
            break;
        }
    }
    if (s->failure.status != SONO_OK)
        *err = s->failure;
    return s->failure.status;
}

sono_status view_latest_frames_next(view_frame **out, view_latest_frames *latest_frames,
                                    view_slot *slot, const view_frame *seen, double wait_s,
                                    sono_error *err)
{
    latest_frames->wanted_s = sono_now_s();
    pthread_mutex_lock(&latest_frames->lock);
    sono_status status = await_fresh(latest_frames, slot, seen, sono_now_s() + wait_s, err);
    bool is_new = status == SONO_OK && slot->newest && slot->newest != seen;
    *out = is_new ? view_frame_hold(slot->newest) : NULL;
    pthread_mutex_unlock(&latest_frames->lock);
    return status;
}
