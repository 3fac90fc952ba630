/* Who may use a file, so that its replacement is open to nobody else. */
#ifndef SONO_BASE_OS_PERMISSIONS_H
#define SONO_BASE_OS_PERMISSIONS_H

#include "base/os/file.h"

/* Only base/os reads its members. Zeroed, it stands for the permissions of any new file. */
typedef struct {
    bool are_known;
    uint32_t mode, owner, group;
    size_t acl_bytes;
    char acl[1024];
} sono_permissions;

/* Zeroed if there is no such file. */
sono_permissions sono_permissions_of(const char *path);

/* The mode with which to create a file that is then to be given them. */
static inline sono_file_mode sono_permissions_first_mode(const sono_permissions *p)
{
    return p->are_known ? SONO_FILE_CREATE_PRIVATE : SONO_FILE_CREATE;
}

/* Whatever the user or the disk cannot grant is withheld. */
void sono_permissions_give(const sono_permissions *p, int fd);

#endif
