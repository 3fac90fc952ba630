#include "base/os/peer.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char sono_unknown_user_cause[] = "is not listed in /proc/net/tcp";

enum { PASSWD_BYTES = 8192, IPV4_WORD = 3 };

/* An IPv4 address is held in its mapped form, ::ffff:a.b.c.d. */
typedef struct {
    struct in6_addr host;
    unsigned port;
} tcp_address;

static tcp_address map_ipv4(uint32_t host, unsigned port)
{
    return (tcp_address){{.s6_addr32 = {0, 0, htonl(UINT16_MAX), htonl(host)}}, port};
}

static tcp_address read_address(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
        return (tcp_address){v6->sin6_addr, ntohs(v6->sin6_port)};
    }
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    return map_ipv4(ntohl(v4->sin_addr.s_addr), ntohs(v4->sin_port));
}

static bool is_ipv4(const tcp_address *a) { return IN6_IS_ADDR_V4MAPPED(&a->host); }

static bool is_loopback(const tcp_address *a)
{
    return is_ipv4(a) ? ntohl(a->host.s6_addr32[IPV4_WORD]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                      : IN6_IS_ADDR_LOOPBACK(&a->host);
}

/* As the kernel's tables of sockets write it, after a space. Returns the end of the text. */
static char *write_address(char *text, const tcp_address *a, size_t first_word)
{
    *text++ = ' ';
    for (size_t i = first_word; i < SONO_COUNT(a->host.s6_addr32); i++)
        text += snprintf(text, sizeof "FFFFFFFF", "%08" PRIX32, a->host.s6_addr32[i]);
    return text + snprintf(text, sizeof ":FFFF", ":%04X", a->port);
}

/* After its two addresses a row has the state, queues, timer, retransmits, user, timeout and inode.
 * A socket that its process has closed has inode 0, and may be listed as root's. */
static sono_user read_owner(char *row)
{
    enum { USER_COLUMN = 4, INODE_COLUMN = 6 };
    const char *columns[INODE_COLUMN + 1];
    for (size_t i = 0; i < SONO_COUNT(columns); i++) {
        columns[i] = row += strspn(row, " ");
        row += strcspn(row, " ");
    }
    return strtoull(columns[INODE_COLUMN], NULL, 10)
               ? (sono_user)strtoul(columns[USER_COLUMN], NULL, 10)
               : SONO_UNKNOWN_USER;
}

static sono_user search_table(const char *path, size_t first_word, const tcp_address *from,
                              const tcp_address *to)
{
    char wanted[96], line[512];
    write_address(write_address(wanted, from, first_word), to, first_word);
    FILE *table = fopen(path, "re");
    if (!table)
        return SONO_UNKNOWN_USER;
    sono_user owner = SONO_UNKNOWN_USER;
    while (owner == SONO_UNKNOWN_USER && fgets(line, sizeof line, table)) {
        char *found = strstr(line, wanted);
        if (found)
            owner = read_owner(found + strlen(wanted));
    }
    fclose(table);
    return owner;
}

static sono_user find_owner(tcp_address from, tcp_address to)
{
    /* A table is read in pieces, and a row can be missed while other sockets come and go. */
    enum { N_TRIES = 3 };
    sono_user owner = SONO_UNKNOWN_USER;
    for (int i = 0; i < N_TRIES && owner == SONO_UNKNOWN_USER; i++) {
        if (is_ipv4(&from))
            owner = search_table("/proc/net/tcp", IPV4_WORD, &from, &to);
        /* An IPv6 socket can connect to an IPv4 address too. */
        if (owner == SONO_UNKNOWN_USER)
            owner = search_table("/proc/net/tcp6", 0, &from, &to);
    }
    return owner;
}

sono_user sono_peer_tcp_owner(uint32_t from, int from_port, uint32_t to, int to_port)
{
    return find_owner(map_ipv4(from, (unsigned)from_port), map_ipv4(to, (unsigned)to_port));
}

static void name_address(char name[SONO_PEER_NAME_BYTES], const tcp_address *a)
{
    char host[INET6_ADDRSTRLEN] = "";
    if (is_ipv4(a))
        inet_ntop(AF_INET, &a->host.s6_addr32[IPV4_WORD], host, sizeof host);
    else
        inet_ntop(AF_INET6, &a->host, host, sizeof host);
    snprintf(name, SONO_PEER_NAME_BYTES, is_ipv4(a) ? "%s:%u" : "[%s]:%u", host, a->port);
}

sono_peer sono_peer_identify(int fd)
{
    sono_peer peer = {.is_local = true, .user = SONO_UNKNOWN_USER, .name = "a peer that has left"};
    union {
        struct sockaddr any;
        struct sockaddr_storage largest;
    } ours = {0}, theirs = {0};
    struct ucred process;
    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) != 0)
        return peer;
    if (ours.any.sa_family == AF_UNIX) {
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process}) == 0) {
            peer.user = process.uid;
            snprintf(peer.name, sizeof peer.name, "process %d", (int)process.pid);
        }
    } else if (getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) == 0) {
        tcp_address from = read_address(&theirs.any), to = read_address(&ours.any);
        name_address(peer.name, &from);
        peer.is_local = is_loopback(&to);
        if (peer.is_local)
            peer.user = find_owner(from, to);
    }
    return peer;
}

sono_user sono_user_find(const char *name)
{
    char buffer[PASSWD_BYTES];
    struct passwd entry, *found = NULL;
    unsigned long long number = strtoull(name, NULL, 10);
    if (*name && !name[strspn(name, "0123456789")] && number < SONO_UNKNOWN_USER)
        return (sono_user)number;
    return getpwnam_r(name, &entry, buffer, sizeof buffer, &found) == 0 && found
               ? found->pw_uid
               : SONO_UNKNOWN_USER;
}

void sono_user_name(char *name, size_t size, sono_user user)
{
    char buffer[PASSWD_BYTES];
    struct passwd entry, *found = NULL;
    if (getpwuid_r(user, &entry, buffer, sizeof buffer, &found) == 0 && found)
        snprintf(name, size, "%s", found->pw_name);
    else
        snprintf(name, size, "%u", (unsigned)user);
}
