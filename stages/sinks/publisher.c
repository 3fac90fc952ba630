/* A tap never changes the plan. If fusion removed the tapped output, that is computed
 * separately, for the newest frame of each batch. Nothing is copied while nobody is subscribed,
 * and one frame a second while all subscribers are stalled. Up to three can freeze without
 * affecting the rest.
 *
 * A subscriber that keeps up with a live or paced source gets every frame. To make sure of that
 * on a busy machine, the graph waits for the tap's own thread for up to 0.5 s, 256 frames or 32
 * MB of input, and then the tap drops its oldest frames. It does not wait for ensembles, or if
 * the config sets the tap's queue or the ring's n_slots. At most 4,096 frames are in transit,
 * and the last have a second to leave when the run ends. */
#include "stages/sinks/publisher.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/socket.h"
#include "base/os/spawn.h"

enum {
    /* Each subscriber may hold one share of the buffers, so all but one of this many can freeze. */
    N_SHARES = 4,
    MOST_BUFFERS = 4096,
    MAX_SUBSCRIPTION_BYTES = 4096,
    /* One refusal may have crossed with a subscriber's catching up. */
    REFUSALS_OF_A_STALL = 2,
    POLL_MS = 50,
};

static const double linger_s = 1, retry_interval_s = 1;

struct sono_publisher {
    sono_publisher_options options;
    char *memory;
    pthread_t thread;
    bool has_thread;
    atomic_bool closing;

    /* Guards the socket and `wants`, and is taken before the other lock. */
    pthread_mutex_t socket_lock;
    zmq_fd_t socket_fd;
    bool *wants; /* [length]: somebody subscribes to that much of the topic */

    /* Guards the rest. */
    pthread_mutex_t lock;
    pthread_cond_t returned;
    bool has_subscriber;
    size_t n_refusals; /* in a row, by every subscriber */
    size_t n_free;
    char *free[]; /* a stack, so that buffers which are never needed are never touched */
};

/* ZeroMQ lets go of a message within the call that sends it if no subscriber has room. */
static _Thread_local bool is_sending, was_refused;

size_t sono_publisher_n_buffers(size_t message_bytes, size_t max_bytes)
{
    return SONO_MIN(SONO_MAX(max_bytes / message_bytes, (size_t)N_SHARES), (size_t)MOST_BUFFERS);
}

static bool can_send(const sono_publisher *p)
{
    return p->has_subscriber && p->n_free && p->n_refusals < REFUSALS_OF_A_STALL;
}

static void update_and_unlock(sono_publisher *p)
{
    sono_stage_set_watched(p->options.stage, can_send(p));
    pthread_mutex_unlock(&p->lock);
}

static void take_back(void *buffer, void *context)
{
    sono_publisher *p = context;
    was_refused = is_sending;
    pthread_mutex_lock(&p->lock);
    p->free[p->n_free++] = buffer;
    p->n_refusals = is_sending ? p->n_refusals + 1 : 0;
    pthread_cond_signal(&p->returned);
    update_and_unlock(p);
}

/* Every call on the socket may use up the wake-up that its descriptor gives, so this follows
 * each. A subscription is a byte, 1 or 0, and then a prefix of the topics that it wants. */
static void read_subscriptions(sono_publisher *p)
{
    const char *topic = p->options.topic;
    size_t length = strlen(topic);
    char text[MAX_SUBSCRIPTION_BYTES];
    void *socket = p->options.listener->socket;
    for (int n; (n = zmq_recv(socket, text, sizeof text, ZMQ_DONTWAIT)) >= 0;) {
        if (n < 1 || (size_t)n - 1 > length || (text[0] != 0 && text[0] != 1) ||
            memcmp(text + 1, topic, (size_t)n - 1) != 0)
            continue;
        p->wants[n - 1] = text[0];
        pthread_mutex_lock(&p->lock);
        p->has_subscriber = memchr(p->wants, true, length + 1);
        p->n_refusals = 0;
        update_and_unlock(p);
    }
}

static void *listen_for_subscribers(void *context)
{
    sono_publisher *p = context;
    for (double retry_s = 0; !p->closing; sono_socket_wait((int)p->socket_fd, POLL_MS)) {
        pthread_mutex_lock(&p->socket_lock);
        read_subscriptions(p);
        pthread_mutex_unlock(&p->socket_lock);
        if (sono_now_s() < retry_s)
            continue;
        /* A stall is only inferred, so now and then one frame puts it to the test. */
        retry_s = sono_now_s() + retry_interval_s;
        pthread_mutex_lock(&p->lock);
        p->n_refusals = SONO_MIN(p->n_refusals, (size_t)REFUSALS_OF_A_STALL - 1);
        update_and_unlock(p);
    }
    return NULL;
}

static sono_status bind_socket(sono_publisher *p, sono_error *err)
{
    sono_listener *l = p->options.listener;
    /* Beside its queue, a subscriber holds the message that is on its way. */
    size_t queue_length = SONO_MAX(p->options.n_buffers / N_SHARES - 1, 1);
    size_t fd_bytes = sizeof p->socket_fd;
    SONO_TRY(sono_listener_open(l, ZMQ_XPUB, MAX_SUBSCRIPTION_BYTES, err));
    SONO_TRY(sono_listener_set(l, ZMQ_SNDHWM, (int)queue_length, err));
    SONO_TRY(sono_listener_set(l, ZMQ_XPUB_VERBOSE, 1, err));
    SONO_TRY(sono_listener_set(l, ZMQ_LINGER, POLL_MS, err));
    if (zmq_getsockopt(l->socket, ZMQ_FD, &p->socket_fd, &fd_bytes) != 0)
        return sono_listener_fail(l, err);
    return sono_listener_bind(l, err);
}

sono_status sono_publisher_create(sono_publisher **out, const sono_publisher_options *options,
                                  sono_error *err)
{
    sono_publisher *p = *out = calloc(1, sizeof *p + options->n_buffers * sizeof(char *));
    if (!p)
        return sono_fail_memory(err);
    p->options = *options;
    pthread_mutex_init(&p->socket_lock, NULL);
    pthread_mutex_init(&p->lock, NULL);
    sono_cond_init(&p->returned);
    p->wants = calloc(strlen(options->topic) + 1, sizeof(bool));
    p->memory = malloc(options->n_buffers * options->frame_bytes);
    if (!p->wants || !p->memory)
        return sono_fail_memory(err);
    for (size_t i = options->n_buffers; i-- > 0;)
        p->free[p->n_free++] = p->memory + i * options->frame_bytes;
    SONO_TRY(bind_socket(p, err));
    SONO_TRY(sono_spawn(&p->thread, listen_for_subscribers, p, err));
    p->has_thread = true;
    return SONO_OK;
}

static char *take_buffer(sono_publisher *p)
{
    pthread_mutex_lock(&p->lock);
    char *buffer = can_send(p) ? p->free[--p->n_free] : NULL;
    update_and_unlock(p);
    return buffer;
}

static bool send_copy(void *socket, const char *text, size_t length)
{
    while (zmq_send(socket, text, length, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool sono_publisher_send(sono_publisher *publisher, const char *header, size_t header_bytes,
                         const void *frame, size_t frame_bytes)
{
    sono_publisher *p = publisher;
    const sono_publisher_options *o = &p->options;
    char *buffer = take_buffer(p);
    if (!buffer)
        return false;
    memcpy(buffer, frame, frame_bytes);
    zmq_msg_t samples;
    if (zmq_msg_init_data(&samples, buffer, frame_bytes, take_back, p) != 0) {
        take_back(buffer, p);
        return false;
    }
    void *socket = o->listener->socket;
    pthread_mutex_lock(&p->socket_lock);
    /* This also has the socket learn which subscribers have made room. */
    read_subscriptions(p);
    is_sending = true;
    was_refused = false;
    if (send_copy(socket, o->topic, strlen(o->topic)) && send_copy(socket, header, header_bytes))
        while (zmq_msg_send(&samples, socket, ZMQ_DONTWAIT) < 0 && errno == EINTR)
            continue;
    zmq_msg_close(&samples);
    is_sending = false;
    bool sent = !was_refused;
    read_subscriptions(p);
    pthread_mutex_unlock(&p->socket_lock);
    return sent;
}

void sono_publisher_linger(sono_publisher *publisher)
{
    sono_publisher *p = publisher;
    double deadline_s = sono_now_s() + linger_s;
    pthread_mutex_lock(&p->lock);
    while (p->n_free < p->options.n_buffers &&
           sono_cond_wait_until(&p->returned, &p->lock, deadline_s))
        continue;
    pthread_mutex_unlock(&p->lock);
}

void sono_publisher_destroy(sono_publisher **publisher)
{
    sono_publisher *p = *publisher;
    if (!p)
        return;
    p->closing = true;
    if (p->has_thread)
        pthread_join(p->thread, NULL);
    sono_listener_close(p->options.listener);
    pthread_cond_destroy(&p->returned);
    pthread_mutex_destroy(&p->lock);
    pthread_mutex_destroy(&p->socket_lock);
    free(p->memory);
    free(p->wants);
    free(p);
    *publisher = NULL;
}
