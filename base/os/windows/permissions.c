/* `acl` holds a security descriptor with the file's access list. A list that does not fit is not
 * given, so the new file stays private. */
#include "base/os/permissions.h"

#include "base/os/windows/system.h"

sono_permissions sono_permissions_of(const char *path)
{
    sono_permissions p = {0};
    HANDLE file;
    DWORD bytes;
    int errnum = sono_open_existing(&file, path, READ_CONTROL, 0);
    p.are_known = !errnum || errnum == EACCES;
    if (errnum)
        return p;
    if (GetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, p.acl, sizeof p.acl, &bytes))
        p.acl_bytes = bytes;
    CloseHandle(file);
    return p;
}

void sono_permissions_give(const sono_permissions *p, int fd)
{
    if (p->acl_bytes)
        SetKernelObjectSecurity(sono_handle(fd), DACL_SECURITY_INFORMATION, (void *)p->acl);
}
