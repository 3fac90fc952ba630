/* What the files of base/os/windows share. A function that returns an int returns 0 or an errno
 * value. */
#ifndef SONO_BASE_OS_WINDOWS_SYSTEM_H
#define SONO_BASE_OS_WINDOWS_SYSTEM_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/os/process.h"

/* A descriptor is a handle, of which Windows uses only 32 bits. */
static inline HANDLE sono_handle(int fd) { return (HANDLE)(intptr_t)fd; }
static inline int sono_descriptor(HANDLE handle) { return (int)(intptr_t)handle; }

/* A Windows error that has no errno value is added to this. strerror_r knows such sums. */
enum { SONO_SYSTEM_ERRORS = 1 << 16 };
int sono_errno_of(DWORD code);

/* Never 0, in a way that the compiler and clang-tidy can see. */
static inline int sono_last_errno(void)
{
    int errnum = sono_errno_of(GetLastError());
    return errnum ? errnum : EIO;
}

static inline int sono_errno_unless(BOOL succeeded) { return succeeded ? 0 : sono_last_errno(); }

/* A timeout, rounded up. */
DWORD sono_milliseconds(double duration_s);

/* Between UTF-8 and UTF-16. */
int sono_widen(wchar_t *out, size_t count, const char *text);
int sono_narrow(char *out, size_t size, const wchar_t *text);

/* The path in a form that Windows takes at any length. */
int sono_wide_path(wchar_t out[PATH_MAX], const char *path);

/* Opens whatever has the path, and leaves others free to read, write, rename and remove it. */
int sono_open_existing(HANDLE *out, const char *path, DWORD access, DWORD flags);
enum { SONO_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

/* With its separator. NULL stands for the program. */
int sono_folder_of_module(char folder[PATH_MAX], HMODULE module);

/* A user's number stands for a security identifier, within this process only. */
sono_user sono_user_of_sid(PSID sid);
sono_user sono_user_of_process(HANDLE process);
PSID sono_sid_of_user(sono_user user); /* NULL if the user is unknown */

/* Security for a new object that belongs to this user, and that nobody else may open. It points
 * into itself. */
typedef struct {
    SECURITY_ATTRIBUTES attributes;
    SECURITY_DESCRIPTOR descriptor;
    _Alignas(ACL) char acl[sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE];
} sono_private_security;
int sono_private_security_init(sono_private_security *out);

/* The owner of a file or another object, and whether nobody else may use it. The system and its
 * administrators do not count, just as root does not. */
sono_user sono_object_owner(HANDLE object, bool *is_private);

#endif
