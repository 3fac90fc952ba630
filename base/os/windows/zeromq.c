/* ZeroMQ aborts the process if it finds one of its sockets shut down, and Windows offers no other
 * way to end a connection that another thread owns. So its calls to send and recv are diverted, and
 * report that as a reset by the peer. */
#include "base/os/windows/zeromq.h"

#include <winsock2.h>

#include "base/os/windows/system.h"

static int as_reset(int result)
{
    if (result == SOCKET_ERROR && WSAGetLastError() == WSAESHUTDOWN)
        WSASetLastError(WSAECONNRESET);
    return result;
}

static int diverted_send(SOCKET s, const char *from, int bytes, int flags)
{
    return as_reset(send(s, from, bytes, flags));
}

static int diverted_recv(SOCKET s, char *to, int bytes, int flags)
{
    return as_reset(recv(s, to, bytes, flags));
}

/* Replaces the function in the module's table of imports. */
static void divert(HMODULE module, const char *name, void *replacement)
{
    char *base = (char *)module;
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **imports = (void **)(base + table.VirtualAddress);
    void *original = GetProcAddress(GetModuleHandleW(L"ws2_32.dll"), name);
    DWORD protection;
    for (size_t i = 0; i < table.Size / sizeof *imports; i++)
        if (imports[i] == original &&
            VirtualProtect(&imports[i], sizeof *imports, PAGE_READWRITE, &protection)) {
            imports[i] = replacement;
            VirtualProtect(&imports[i], sizeof *imports, protection, &protection);
        }
}

void sono_zeromq_survive_shutdowns(void)
{
    HMODULE zeromq = GetModuleHandleW(L"libzmq-mt-4_3_5.dll");
    if (zeromq) {
        divert(zeromq, "send", diverted_send);
        divert(zeromq, "recv", diverted_recv);
    }
}
