/* Windows lists the process of each TCP socket. Only an administrator may ask for the user of
 * another user's process, so to anyone else such a peer is unknown. */
#include "base/os/peer.h"

#include <ws2tcpip.h>

#include "base/os/windows/system.h"

#include <iphlpapi.h>

const char sono_unknown_user_cause[] = "Windows does not reveal";

/* An IPv4 address is held in its mapped form, ::ffff:a.b.c.d. All is in the network's byte order.
 */
typedef struct {
    struct in6_addr host;
    uint16_t port;
} tcp_address;

enum { IPV4_BYTE = 12, LOOPBACK_NET = 127 };

static tcp_address from_ipv4(uint32_t host, DWORD port)
{
    tcp_address a = {.host.s6_addr = {[10] = 0xff, [11] = 0xff}, .port = (uint16_t)port};
    memcpy(a.host.s6_addr + IPV4_BYTE, &host, sizeof host);
    return a;
}

static tcp_address from_ipv6(const void *host, DWORD port)
{
    tcp_address a = {.port = (uint16_t)port};
    memcpy(&a.host, host, sizeof a.host);
    return a;
}

static tcp_address from_socket(const SOCKADDR_INET *a)
{
    return a->si_family == AF_INET6 ? from_ipv6(&a->Ipv6.sin6_addr, a->Ipv6.sin6_port)
                                    : from_ipv4(a->Ipv4.sin_addr.s_addr, a->Ipv4.sin_port);
}

static bool is_same(tcp_address a, tcp_address b) { return memcmp(&a, &b, sizeof a) == 0; }

/* The caller frees it. It can grow between two calls. */
static void *create_table(ULONG family)
{
    for (DWORD bytes = 1 << 16;; bytes *= 2) {
        void *table = malloc(bytes);
        DWORD result = table ? GetExtendedTcpTable(table, &bytes, FALSE, family,
                                                   TCP_TABLE_OWNER_PID_CONNECTIONS, 0)
                             : ERROR_NOT_ENOUGH_MEMORY;
        if (result == NO_ERROR)
            return table;
        free(table);
        if (result != ERROR_INSUFFICIENT_BUFFER)
            return NULL;
    }
}

static DWORD find_process(tcp_address from, tcp_address to)
{
    DWORD id = 0;
    MIB_TCPTABLE_OWNER_PID *v4 = create_table(AF_INET);
    for (DWORD i = 0; v4 && !id && i < v4->dwNumEntries; i++) {
        const MIB_TCPROW_OWNER_PID *row = v4->table + i;
        if (is_same(from, from_ipv4(row->dwLocalAddr, row->dwLocalPort)) &&
            is_same(to, from_ipv4(row->dwRemoteAddr, row->dwRemotePort)))
            id = row->dwOwningPid;
    }
    free(v4);
    MIB_TCP6TABLE_OWNER_PID *v6 = id ? NULL : create_table(AF_INET6);
    for (DWORD i = 0; v6 && !id && i < v6->dwNumEntries; i++) {
        const MIB_TCP6ROW_OWNER_PID *row = v6->table + i;
        if (is_same(from, from_ipv6(row->ucLocalAddr, row->dwLocalPort)) &&
            is_same(to, from_ipv6(row->ucRemoteAddr, row->dwRemotePort)))
            id = row->dwOwningPid;
    }
    free(v6);
    return id;
}

static sono_user find_owner(tcp_address from, tcp_address to)
{
    HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, find_process(from, to));
    if (!process)
        return SONO_UNKNOWN_USER;
    sono_user user = sono_user_of_process(process);
    CloseHandle(process);
    return user;
}

sono_user sono_peer_tcp_owner(uint32_t from, int from_port, uint32_t to, int to_port)
{
    return find_owner(from_ipv4(htonl(from), htons((u_short)from_port)),
                      from_ipv4(htonl(to), htons((u_short)to_port)));
}

sono_peer sono_peer_identify(int fd)
{
    sono_peer peer = {.is_local = true, .user = SONO_UNKNOWN_USER, .name = "a peer that has left"};
    SOCKADDR_INET ours, theirs;
    if (getsockname((SOCKET)fd, (struct sockaddr *)&ours, &(int){sizeof ours}) != 0 ||
        getpeername((SOCKET)fd, (struct sockaddr *)&theirs, &(int){sizeof theirs}) != 0)
        return peer;
    tcp_address from = from_socket(&theirs), to = from_socket(&ours);
    char host[INET6_ADDRSTRLEN] = "";
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&from.host);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, from.host.s6_addr + (is_ipv4 ? IPV4_BYTE : 0), host,
              sizeof host);
    snprintf(peer.name, sizeof peer.name, is_ipv4 ? "%s:%u" : "[%s]:%u", host, ntohs(from.port));
    peer.is_local =
        is_ipv4 ? to.host.s6_addr[IPV4_BYTE] == LOOPBACK_NET : IN6_IS_ADDR_LOOPBACK(&to.host);
    if (peer.is_local)
        peer.user = find_owner(from, to);
    return peer;
}

sono_user sono_user_find(const char *name)
{
    wchar_t wide[SONO_USER_NAME_BYTES], domain[SONO_USER_NAME_BYTES];
    _Alignas(SID) char sid[SECURITY_MAX_SID_SIZE];
    SID_NAME_USE kind;
    bool is_found = sono_widen(wide, SONO_COUNT(wide), name) == 0 &&
                    LookupAccountNameW(NULL, wide, sid, &(DWORD){sizeof sid}, domain,
                                       &(DWORD){SONO_COUNT(domain)}, &kind) &&
                    kind == SidTypeUser;
    return sono_user_of_sid(is_found ? sid : NULL);
}

void sono_user_name(char *name, size_t size, sono_user user)
{
    wchar_t wide[SONO_USER_NAME_BYTES], domain[SONO_USER_NAME_BYTES];
    PSID sid = sono_sid_of_user(user);
    SID_NAME_USE kind;
    if (!sid ||
        !LookupAccountSidW(NULL, sid, wide, &(DWORD){SONO_COUNT(wide)}, domain,
                           &(DWORD){SONO_COUNT(domain)}, &kind) ||
        sono_narrow(name, size, wide))
        snprintf(name, size, "unknown");
}
