#include "stages/io/listener.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/path.h"
#include "base/os/process.h"
#include "base/os/socket.h"

enum { SCHEME_LENGTH = sizeof "tcp://" - 1 };

static bool has_scheme(const char *endpoint, const char *scheme)
{
    return strncmp(endpoint, scheme, SCHEME_LENGTH) == 0;
}

/* ZeroMQ binds no host name, and reads a port of 70000 as 4464. */
static bool configure_tcp(sono_listener *l, const char *host)
{
    const char *colon = strrchr(host, ':');
    if (!colon || colon == host || colon[1 + strspn(colon + 1, "0123456789")])
        return false;
    long port = strtol(colon + 1, NULL, 10);
    if (strncmp(host, "localhost:", strlen("localhost:")) == 0)
        snprintf(l->address, sizeof l->address, "tcp://127.0.0.1:%ld", port);
    else
        snprintf(l->address, sizeof l->address, "tcp://%s", host);
    return port >= 1 && port <= UINT16_MAX;
}

sono_status sono_listener_configure(sono_listener *l, sono_stage *stage, const char *endpoint,
                                    const char *others, sono_error *err)
{
    l->stage = stage;
    if (has_scheme(endpoint, "tcp://") && configure_tcp(l, endpoint + SCHEME_LENGTH))
        return SONO_OK;
    if (!sono_socket_can_be_file)
        return sono_refuse(err, "endpoint", "need tcp://ADDRESS:PORT%s on this system, got \"%s\"",
                           others, endpoint);
    /* To ZeroMQ, a leading '*' or '@' is not a file's name. */
    if (!has_scheme(endpoint, "ipc://") || strchr("*@", endpoint[SCHEME_LENGTH]))
        return sono_refuse(err, "endpoint", "need tcp://ADDRESS:PORT or ipc://PATH%s, got \"%s\"",
                           others, endpoint);
    char path[PATH_MAX];
    SONO_TRY(sono_stage_resolve(stage, path, endpoint + SCHEME_LENGTH, err));
    if (strlen(path) >= SONO_SOCKET_PATH_BYTES)
        return sono_refuse(err, "endpoint", "\"%s\": a socket's path has %d bytes at most", path,
                           SONO_SOCKET_PATH_BYTES - 1);
    snprintf(l->address, sizeof l->address, "ipc://%s", path);
    return SONO_OK;
}

sono_status sono_listener_allow(sono_listener *l, const char *users, const char *key,
                                sono_error *err)
{
    l->users_key = key;
    sono_status status = users ? sono_users_parse(&l->users, users, err) : SONO_OK;
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", key);
    return status;
}

sono_status sono_listener_fail(const sono_listener *l, sono_error *err)
{
    const char *cause = errno == EADDRINUSE ? "it is already in use"
                        : errno == ENODEV   ? "this machine has no such address"
                                            : zmq_strerror(errno);
    return sono_fail(err, SONO_ERR_IO, "endpoint", "\"%s\": %s", l->address, cause);
}

sono_status sono_listener_set(sono_listener *l, int option, int value, sono_error *err)
{
    return zmq_setsockopt(l->socket, option, &value, sizeof value) == 0
               ? SONO_OK
               : sono_listener_fail(l, err);
}

sono_status sono_listener_open(sono_listener *l, int type, size_t max_part_bytes, sono_error *err)
{
    int64_t limit = (int64_t)max_part_bytes;
    l->context = zmq_ctx_new();
    l->socket = l->context ? zmq_socket(l->context, type) : NULL;
    if (!l->socket || zmq_setsockopt(l->socket, ZMQ_MAXMSGSIZE, &limit, sizeof limit) != 0)
        return sono_listener_fail(l, err);
    SONO_TRY(sono_listener_set(l, ZMQ_IPV6, l->address[SCHEME_LENGTH] == '[', err));
    return sono_listener_set(l, ZMQ_LINGER, 0, err);
}

void *sono_listener_watch(sono_listener *l)
{
    static const char address[] = "inproc://peers";
    const int zero = 0;
    bool is_made = (l->event_sender = zmq_socket(l->context, ZMQ_PAIR)) &&
                   (l->event_receiver = zmq_socket(l->context, ZMQ_PAIR)) &&
                   zmq_setsockopt(l->event_sender, ZMQ_SNDHWM, &zero, sizeof zero) == 0 &&
                   zmq_setsockopt(l->event_sender, ZMQ_LINGER, &zero, sizeof zero) == 0 &&
                   SONO_RETRY_INTERRUPTED(zmq_bind(l->event_receiver, address)) == 0 &&
                   SONO_RETRY_INTERRUPTED(zmq_connect(l->event_sender, address)) == 0;
    return is_made ? l->event_receiver : NULL;
}

static void warn_of_refusal(void *owner, const sono_peer *peer)
{
    const sono_listener *l = owner;
    const char *key = l->users_key ? l->users_key : "allow_users";
    char user[SONO_USER_NAME_BYTES], message[1024];
    if (peer->user == SONO_UNKNOWN_USER) {
        snprintf(message, sizeof message,
                 "%.200s refused %s, whose user %s; %sset %s to \"*\" to let everyone in",
                 l->address, peer->name, sono_unknown_user_cause,
                 sono_socket_can_be_file ? "use ipc://, or " : "", key);
    } else {
        sono_user_name(user, sizeof user, peer->user);
        snprintf(message, sizeof message,
                 "%.200s refused the user %s (%s); name them in %s to let them in", l->address,
                 user, peer->name, key);
    }
    if (l->stage)
        sono_stage_warn(l->stage, "%s", message);
    else if (l->warn)
        l->warn(NULL, message);
}

/* ZeroMQ unlinks whatever has the path, which is right only for a socket that nobody holds. */
static sono_status check_path(const sono_listener *l, const char *path, sono_error *err)
{
    sono_file_info entry;
    if (sono_file_inspect_link(&entry, path) != 0)
        return SONO_OK;
    if (entry.type != SONO_FILE_SOCKET)
        return sono_refuse(err, "endpoint", "\"%s\" exists and is not a socket", path);
    int cause = sono_socket_check_abandoned(path);
    if (entry.owner != sono_process_user()) {
        /* ZeroMQ would report a file that it may not unlink as an address in use. */
        int unremoved = cause ? 0 : sono_path_remove(path);
        if (cause == EACCES || (unremoved && unremoved != ENOENT))
            return sono_refuse_foreign_file(err, path, entry.owner);
    }
    errno = cause;
    return cause ? sono_listener_fail(l, err) : SONO_OK;
}

sono_status sono_listener_bind(sono_listener *l, sono_error *err)
{
    bool is_file = has_scheme(l->address, "ipc://");
    if (is_file)
        SONO_TRY(check_path(l, l->address + SCHEME_LENGTH, err));
    sono_gate_options gate = {l->context, l->socket, l->event_sender, l->users, warn_of_refusal, l};
    SONO_TRY(sono_gate_create(&l->gate, &gate, err));
    /* On the host's thread, a signal fails even those of ZeroMQ's calls that never wait. */
    if (SONO_RETRY_INTERRUPTED(zmq_bind(l->socket, l->address)) != 0)
        return sono_listener_fail(l, err);
    l->owns_file = is_file;
    /* The gate decides who comes in, so the umask must not keep an allowed user out. */
    bool admits_others = l->users.n || l->users.has_everyone;
    if (is_file && (errno = sono_socket_set_access(l->address + SCHEME_LENGTH, admits_others)))
        return sono_listener_fail(l, err);
    return SONO_OK;
}

size_t sono_listener_receive(const sono_listener *l, zmq_msg_t *parts, size_t capacity)
{
    for (size_t n = 0;;) {
        zmq_msg_t *part = &parts[SONO_MIN(n, capacity - 1)];
        if (zmq_msg_recv(part, l->socket, 0) < 0) {
            if (!n || errno != EINTR)
                return n;
        } else if (n++, !zmq_msg_more(part)) {
            return n;
        }
    }
}

void sono_listener_close(sono_listener *l)
{
    if (l->owns_file)
        sono_path_remove(l->address + SCHEME_LENGTH);
    if (l->gate)
        sono_gate_destroy(&l->gate);
    else if (l->socket)
        zmq_close(l->socket);
    if (l->event_sender)
        zmq_close(l->event_sender);
    if (l->event_receiver)
        zmq_close(l->event_receiver);
    while (l->context && zmq_ctx_term(l->context) != 0 && errno == EINTR)
        continue;
    l->owns_file = false;
    l->context = l->socket = l->event_sender = l->event_receiver = NULL;
}
