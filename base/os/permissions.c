#include "base/os/permissions.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char acl_name[] = "system.posix_acl_access";

/* In a file with an access control list, the mode's group bits are the list's mask. So wherever the
 * list or the group is not kept, those bits are cleared. */
sono_permissions sono_permissions_of(const char *path)
{
    struct stat info;
    if (stat(path, &info))
        return (sono_permissions){0};
    sono_permissions p = {
        .are_known = true, .mode = info.st_mode & 0777, .owner = info.st_uid, .group = info.st_gid};
    ssize_t bytes = getxattr(path, acl_name, p.acl, sizeof p.acl);
    if (bytes > 0)
        p.acl_bytes = (size_t)bytes;
    else if (bytes < 0 && errno == ERANGE)
        p.mode &= ~(mode_t)S_IRWXG;
    return p;
}

void sono_permissions_give(const sono_permissions *p, int fd)
{
    if (!p->are_known)
        return;
    bool keeps_group = fchown(fd, p->owner, p->group) == 0 || fchown(fd, (uid_t)-1, p->group) == 0;
    fremovexattr(fd, acl_name);
    if (keeps_group && p->acl_bytes)
        keeps_group = fsetxattr(fd, acl_name, p->acl, p->acl_bytes, 0) == 0;
    fchmod(fd, keeps_group ? p->mode : p->mode & ~(mode_t)S_IRWXG);
}
