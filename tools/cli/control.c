#include "tools/cli/control.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/spawn.h"
#include "stages/io/listener.h"
#include "tools/cli/session.h"

enum { MAX_REQUEST_BYTES = 16 << 20, MOST_WAITING = 4, POLL_MS = 50 };

struct control {
    sono_graph *graph;
    sono_listener listener;
    pthread_t thread;
    bool has_thread;
    sem_t may_serve;
    atomic_bool closing;
};

static cJSON *answer(sono_graph *graph, zmq_msg_t *message, size_t n_parts)
{
    sono_error err;
    cJSON *request = NULL;
    sono_status status =
        n_parts > 1 ? sono_refuse(&err, NULL, "a request is one part, not %zu", n_parts)
                    : sono_json_parse(&request, zmq_msg_data(message), zmq_msg_size(message), &err);
    cJSON *reply = status == SONO_OK ? sono_graph_answer(graph, request) : sono_refusal(&err);
    cJSON_Delete(request);
    return reply;
}

static void *serve(void *context)
{
    control *c = context;
    zmq_msg_t message;
    zmq_msg_init(&message);
    sem_wait(&c->may_serve);
    while (!c->closing) {
        size_t n_parts = sono_listener_receive(&c->listener, &message, 1);
        if (!n_parts)
            continue;
        cJSON *reply = answer(c->graph, &message, n_parts);
        char *printed = cJSON_PrintUnformatted(reply);
        const char *text = printed ? printed : "{\"ok\":false,\"error\":\"out of memory\"}";
        zmq_send(c->listener.socket, text, strlen(text), ZMQ_DONTWAIT);
        cJSON_free(printed);
        cJSON_Delete(reply);
    }
    zmq_msg_close(&message);
    return NULL;
}

static sono_status bind_socket(control *c, const char *endpoint, sono_error *err)
{
    sono_listener *l = &c->listener;
    SONO_TRY(sono_listener_configure(l, NULL, endpoint, "", err));
    SONO_TRY(sono_listener_open(l, ZMQ_REP, MAX_REQUEST_BYTES, err));
    /* A client need not wait for each reply, and by default a thousand requests would be held. */
    SONO_TRY(sono_listener_set(l, ZMQ_RCVHWM, MOST_WAITING, err));
    SONO_TRY(sono_listener_set(l, ZMQ_RCVTIMEO, POLL_MS, err));
    SONO_TRY(sono_listener_set(l, ZMQ_LINGER, POLL_MS, err));
    SONO_TRY(sono_listener_bind(l, err));
    SONO_TRY(sono_spawn(&c->thread, serve, c, err));
    c->has_thread = true;
    return SONO_OK;
}

sono_status control_create(control **out, const arguments *args, sono_graph *graph, sono_error *err)
{
    *out = NULL;
    if (!args->control)
        return args->allow_users ? sono_refuse(err, "--allow-users",
                                               "needs --control; tap and acquire have the key "
                                               "allow_users, and the viewer has its token")
                                 : SONO_OK;
    control *c = *out = calloc(1, sizeof *c);
    if (!c)
        return sono_fail_memory(err);
    c->graph = graph;
    sem_init(&c->may_serve, 0, 0);
    c->listener.warn = session_warn;
    SONO_TRY(sono_listener_allow(&c->listener, args->allow_users, "--allow-users", err));
    sono_status status = bind_socket(c, args->control, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "--control");
    return status;
}

void control_serve(control *c)
{
    if (c)
        sem_post(&c->may_serve);
}

void control_destroy(control **c)
{
    if (!*c)
        return;
    (*c)->closing = true;
    control_serve(*c);
    if ((*c)->has_thread)
        pthread_join((*c)->thread, NULL);
    sono_listener_close(&(*c)->listener);
    sem_destroy(&(*c)->may_serve);
    free(*c);
    *c = NULL;
}
