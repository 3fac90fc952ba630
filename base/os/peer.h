/* Which user holds the other end of a connection, and which users are welcome. */
#ifndef SONO_BASE_OS_PEER_H
#define SONO_BASE_OS_PEER_H

#include "base/error.h"
#include "base/os/process.h"

enum { SONO_PEER_NAME_BYTES = 96, SONO_USER_NAME_BYTES = 256, SONO_MAX_USERS = 32 };

typedef struct {
    bool is_local;  /* It came by a Unix socket, or to a loopback address. */
    sono_user user; /* Unknown if the peer is not local, or has closed its socket. */
    char name[SONO_PEER_NAME_BYTES]; /* "127.0.0.1:40312" or "process 123" */
} sono_peer;

/* The peer of an accepted socket. */
sono_peer sono_peer_identify(int fd);

/* The owner of this machine's TCP socket that is connected from one IPv4 address and port to
 * another. They are in the host's byte order. */
sono_user sono_peer_tcp_owner(uint32_t from, int from_port, uint32_t to, int to_port);

/* The users who are allowed beside the process's own. Zeroed, it allows none. */
typedef struct {
    bool has_everyone;
    size_t n;
    sono_user ids[SONO_MAX_USERS];
} sono_users;

/* Reads names or numbers with commas between them, or "*". Errors name no key. */
sono_status sono_users_parse(sono_users *out, const char *text, sono_error *err);

bool sono_users_allow(const sono_users *users, sono_user user);

/* The user with this name, or on Linux this number. Unknown if there is none. */
sono_user sono_user_find(const char *name);

/* Why a local peer's user may be unknown, as the end of "whose user ...". */
extern const char sono_unknown_user_cause[];

/* The login name, or the number if there is none. */
void sono_user_name(char *name, size_t size, sono_user user);

/* For an endpoint whose file is another user's, which a killed run of theirs may have left. */
sono_status sono_refuse_foreign_file(sono_error *err, const char *path, sono_user owner);

#endif
