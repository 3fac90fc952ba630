#include "base/os/socket.h"

#include <pthread.h>
#include <ws2tcpip.h>

#include "base/os/windows/system.h"
#include "base/os/windows/zeromq.h"

const bool sono_socket_can_be_file = false;

static void start_up(void) { WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}); }

static void need_sockets(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_up);
}

int sono_socket_duplicate(int fd)
{
    WSAPROTOCOL_INFOW info;
    if (WSADuplicateSocketW((SOCKET)fd, GetCurrentProcessId(), &info) != 0)
        return -1;
    return (int)WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, &info, 0,
                           WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
}

void sono_socket_close(int fd) { closesocket((SOCKET)fd); }

/* The addresses of its two ends, which no other connection has for minutes afterwards. */
uint64_t sono_socket_id(int fd)
{
    struct sockaddr_in6 ends[2] = {0};
    if (getsockname((SOCKET)fd, (struct sockaddr *)&ends[0], &(int){sizeof *ends}) != 0 ||
        getpeername((SOCKET)fd, (struct sockaddr *)&ends[1], &(int){sizeof *ends}) != 0)
        return 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof ends; i++)
        hash = (hash + ((const unsigned char *)ends)[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash | 1;
}

static int poll_one(int fd, int timeout_ms)
{
    WSAPOLLFD item = {.fd = (SOCKET)fd, .events = POLLRDNORM};
    return WSAPoll(&item, 1, timeout_ms) == 1 ? item.revents : 0;
}

bool sono_socket_has_hung_up(int fd) { return poll_one(fd, 0) & (POLLHUP | POLLERR | POLLNVAL); }
void sono_socket_wait(int fd, int timeout_ms) { poll_one(fd, timeout_ms); }

void sono_socket_hang_up(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sono_zeromq_survive_shutdowns);
    shutdown((SOCKET)fd, SD_BOTH);
}

/* Windows lets nobody read from a socket that has been shut down. */
void sono_socket_cut_off(int fd) { sono_socket_hang_up(fd); }

/* A datagram socket that is connected to itself, and so hears from nobody else. */
int sono_socket_open_wakeup(void)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&own;
    need_sockets();
    SOCKET s = WSASocketW(AF_INET, SOCK_DGRAM, 0, NULL, 0,
                          WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (s != INVALID_SOCKET && bind(s, address, sizeof own) == 0 &&
        getsockname(s, address, &(int){sizeof own}) == 0 && connect(s, address, sizeof own) == 0) {
        /* Anything that came between binding and connecting is not ours. */
        while (poll_one((int)s, 0) & POLLRDNORM)
            recv(s, &(char){0}, 1, 0);
        return (int)s;
    }
    if (s != INVALID_SOCKET)
        closesocket(s);
    errno = EMFILE;
    return -1;
}

void sono_socket_wake(int fd) { send((SOCKET)fd, "", 1, 0); }

int sono_socket_check_abandoned(const char *path)
{
    (void)path;
    return ENOTSUP;
}

int sono_socket_set_access(const char *path, bool admits_other_users)
{
    (void)path, (void)admits_other_users;
    return ENOTSUP;
}

const char *sono_ipv4_resolve(uint32_t *out, const char *host)
{
    struct addrinfo *found;
    need_sockets();
    int cause = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
    if (cause)
        return cause == WSAHOST_NOT_FOUND ? "No such host is known"
                                          : "The name cannot be looked up";
    *out = ntohl(((const struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return NULL;
}
