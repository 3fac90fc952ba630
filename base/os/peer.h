/* Which user holds the other end of a connection, and which users are welcome. */
#ifndef SONO_BASE_OS_PEER_H
#define SONO_BASE_OS_PEER_H

#include <sys/socket.h>
#include <sys/types.h>

#include "base/error.h"

#define SONO_UNKNOWN_USER ((uid_t)-1)

enum { SONO_PEER_NAME_BYTES = 96, SONO_MAX_USERS = 32 };

typedef struct {
    bool is_local; /* It came by a Unix socket, or to a loopback address. */
    uid_t user;    /* Unknown if the peer is not local, or has closed its socket. */
    char name[SONO_PEER_NAME_BYTES]; /* "127.0.0.1:40312" or "process 123" */
} sono_peer;

/* The peer of an accepted socket. */
sono_peer sono_peer_identify(int fd);

/* The owner of this machine's TCP socket that is connected from one address to another. */
uid_t sono_peer_tcp_owner(const struct sockaddr *from, const struct sockaddr *to);

/* The users who are allowed beside the process's own. Zeroed, it allows none. */
typedef struct {
    bool has_everyone;
    size_t n;
    uid_t ids[SONO_MAX_USERS];
} sono_users;

/* Reads names or numbers with commas between them, or "*". Errors name no key. */
sono_status sono_users_parse(sono_users *out, const char *text, sono_error *err);

bool sono_users_allow(const sono_users *users, uid_t user);

/* The login name, or the number if there is none. */
void sono_user_name(char *name, size_t size, uid_t user);

/* For an endpoint whose file is another user's, which a killed run of theirs may have left. */
sono_status sono_refuse_foreign_file(sono_error *err, const char *path, uid_t owner);

#endif
