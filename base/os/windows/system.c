#include "base/os/windows/system.h"

#include <math.h>

int sono_errno_of(DWORD code)
{
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_DELETE_PENDING: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER: return ENAMETOOLONG;
    case ERROR_HANDLE_EOF: return ENODATA;
    case ERROR_DIRECTORY: return ENOTDIR;
    default: return SONO_SYSTEM_ERRORS + (int)(code & 0xffff);
    }
}

DWORD sono_milliseconds(double duration_s)
{
    return (DWORD)fmin(ceil(1e3 * fmax(duration_s, 0)), INFINITE - 1);
}

int sono_widen(wchar_t *out, size_t count, const char *text)
{
    return sono_errno_unless(
        MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, out, (int)count));
}

int sono_narrow(char *out, size_t size, const wchar_t *text)
{
    return sono_errno_unless(WideCharToMultiByte(CP_UTF8, 0, text, -1, out, (int)size, NULL, NULL));
}

int sono_wide_path(wchar_t out[PATH_MAX], const char *path)
{
    enum { LONGEST_PLAIN = MAX_PATH - 13, PREFIX_LENGTH = 8 };
    wchar_t full[PATH_MAX - PREFIX_LENGTH];
    int errnum = *path ? sono_widen(out, PATH_MAX, path) : ENOENT;
    if (errnum)
        return errnum;
    DWORD n = GetFullPathNameW(out, SONO_COUNT(full), full, NULL);
    if (!n || n >= SONO_COUNT(full))
        return n ? ENAMETOOLONG : sono_last_errno();
    bool is_remote = full[0] == L'\\';
    bool is_plain = n <= LONGEST_PLAIN || (is_remote && (full[2] == L'?' || full[2] == L'.'));
    wcscpy(out, is_plain ? L"" : is_remote ? L"\\\\?\\UNC" : L"\\\\?\\");
    wcscat(out, full + (!is_plain && is_remote));
    return 0;
}

int sono_open_existing(HANDLE *out, const char *path, DWORD access, DWORD flags)
{
    wchar_t name[PATH_MAX];
    int errnum = sono_wide_path(name, path);
    *out = errnum ? INVALID_HANDLE_VALUE
                  : CreateFileW(name, access, SONO_SHARE_ALL, NULL, OPEN_EXISTING,
                                flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return errnum ? errnum : sono_errno_unless(*out != INVALID_HANDLE_VALUE);
}
