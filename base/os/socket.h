/* What ZeroMQ and CivetWeb do not offer for their sockets and addresses. A socket is known by its
 * descriptor, as they give it. */
#ifndef SONO_BASE_OS_SOCKET_H
#define SONO_BASE_OS_SOCKET_H

#include "base/common.h"

enum { SONO_SOCKET_PATH_BYTES = 108, SONO_IPV4_TEXT_BYTES = 16 };

/* Returns another descriptor of the socket, for the caller to close, or -1. */
int sono_socket_duplicate(int fd);
void sono_socket_close(int fd);

/* Tells a socket from a later one that has the same descriptor. It is 0 for anything else. */
uint64_t sono_socket_id(int fd);

/* Whether the peer has closed its end, even if some of its data is still unread. */
bool sono_socket_has_hung_up(int fd);

/* Ends the connection in both directions. The second also discards what the peer has sent. */
void sono_socket_hang_up(int fd);
void sono_socket_cut_off(int fd);

/* Returns when there is something to read, or after this long. */
void sono_socket_wait(int fd, int timeout_ms);

/* Returns a descriptor that zmq_poll finds readable once sono_socket_wake has been called on it, or
 * -1 with errno set. The caller closes it. */
int sono_socket_open_wakeup(void);
void sono_socket_wake(int fd);

/* Whether this system has ipc:// endpoints. */
extern const bool sono_socket_can_be_file;

/* For the file of a local socket. Each returns 0 or an errno value. The first gives EADDRINUSE if a
 * process listens there, and that process does not notice. */
int sono_socket_check_abandoned(const char *path);
int sono_socket_set_access(const char *path, bool admits_other_users);

/* An IPv4 address is a number in the host's byte order. */
#define SONO_IPV4_ANY UINT32_C(0)
#define SONO_IPV4_LOOPBACK UINT32_C(0x7f000001)
static inline bool sono_ipv4_is_loopback(uint32_t address) { return address >> 24 == 127; }

/* Reads the dotted form, and leaves *out alone if the text is anything else. */
bool sono_ipv4_parse(uint32_t *out, const char *text);
void sono_ipv4_print(char out[SONO_IPV4_TEXT_BYTES], uint32_t address);

/* Looks up a host's name or address. Returns NULL, or the cause of the failure. */
const char *sono_ipv4_resolve(uint32_t *out, const char *host);

#endif
