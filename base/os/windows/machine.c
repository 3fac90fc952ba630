#include "base/os/machine.h"

#include "base/os/windows/system.h"

#include <bcrypt.h>

/* Windows promises no memory that it does not have, so the page file's room is a limit too. */
size_t sono_host_free_bytes(void)
{
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    return GlobalMemoryStatusEx(&memory) ? SONO_MIN(memory.ullAvailPhys, memory.ullAvailPageFile)
                                         : SIZE_MAX;
}

/* These are the cores of the process's group, which has at most 64. */
sono_cores sono_cores_own(void)
{
    DWORD_PTR own = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    return (sono_cores){{own}};
}

sono_cores sono_cores_of_parent(void) { return (sono_cores){0}; }

bool sono_cores_bind(const sono_cores *cores)
{
    return SetProcessAffinityMask(GetCurrentProcess(), cores->bits[0]);
}

void sono_machine_name(char *name, size_t size)
{
    wchar_t wide[256];
    char text[3 * SONO_COUNT(wide)] = "";
    if (GetComputerNameExW(ComputerNameDnsHostname, wide, &(DWORD){SONO_COUNT(wide)}))
        sono_narrow(text, sizeof text, wide);
    snprintf(name, size, "%s", text);
}

int sono_random_bytes(void *out, size_t bytes)
{
    return BCryptGenRandom(NULL, out, (ULONG)bytes, BCRYPT_USE_SYSTEM_PREFERRED_RNG) ? EIO : 0;
}
