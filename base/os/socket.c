#include "base/os/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

_Static_assert(sizeof((struct sockaddr_un *)0)->sun_path == SONO_SOCKET_PATH_BYTES, "");

const bool sono_socket_can_be_file = true;

int sono_socket_duplicate(int fd) { return fcntl(fd, F_DUPFD_CLOEXEC, 0); }
void sono_socket_close(int fd) { close(fd); }

uint64_t sono_socket_id(int fd)
{
    struct stat entry;
    return fstat(fd, &entry) == 0 && S_ISSOCK(entry.st_mode) ? entry.st_ino : 0;
}

bool sono_socket_has_hung_up(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 1;
}

void sono_socket_hang_up(int fd) { shutdown(fd, SHUT_RDWR); }

void sono_socket_cut_off(int fd)
{
    char discarded[4096];
    sono_socket_hang_up(fd);
    while (recv(fd, discarded, sizeof discarded, MSG_DONTWAIT) > 0)
        continue;
}

void sono_socket_wait(int fd, int timeout_ms)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
}

int sono_socket_open_wakeup(void) { return eventfd(0, EFD_CLOEXEC); }
void sono_socket_wake(int fd) { eventfd_write(fd, 1); }

/* A datagram socket cannot connect to a stream socket, and its error says whether there is one. */
int sono_socket_check_abandoned(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return errno;
    int cause = connect(probe, (struct sockaddr *)&address, sizeof address) ? errno : EPROTOTYPE;
    close(probe);
    return cause == ECONNREFUSED ? 0 : cause == EPROTOTYPE ? EADDRINUSE : cause;
}

int sono_socket_set_access(const char *path, bool admits_other_users)
{
    return chmod(path, admits_other_users ? DEFFILEMODE : S_IRUSR | S_IWUSR) ? errno : 0;
}

const char *sono_ipv4_resolve(uint32_t *out, const char *host)
{
    struct addrinfo *found;
    int cause = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
    if (cause)
        return gai_strerror(cause);
    *out = ntohl(((const struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return NULL;
}
