/* Who may use a file, so that its replacement is open to nobody else. */
#ifndef SONO_BASE_OS_PERMISSIONS_H
#define SONO_BASE_OS_PERMISSIONS_H

#include <sys/types.h>

#include "base/common.h"

/* Zeroed, it stands for those that any new file gets. */
typedef struct {
    bool are_known;
    mode_t mode;
    uid_t owner;
    gid_t group;
    size_t acl_bytes;
    char acl[1024];
} sono_permissions;

/* Zeroed if there is no such file. */
sono_permissions sono_permissions_of(const char *path);

/* The mode with which to create a file that is then to be given them. */
static inline mode_t sono_permissions_first_mode(const sono_permissions *p)
{
    return p->are_known ? 0600 : 0666;
}

/* Whatever the user or the disk cannot grant is withheld. */
void sono_permissions_give(const sono_permissions *p, int fd);

#endif
