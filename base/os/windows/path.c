#include "base/os/path.h"

#include <stdatomic.h>

#include "base/os/file.h"
#include "base/os/windows/system.h"

static bool is_separator(char c) { return c == '/' || c == '\\'; }

static size_t drive_length(const char *path)
{
    return (unsigned)((path[0] | 0x20) - 'a') < 26 && path[1] == ':' ? 2 : 0;
}

const char *sono_path_name(const char *path)
{
    const char *name = path + drive_length(path);
    for (const char *at = name; *at; at++)
        if (is_separator(*at))
            name = at + 1;
    return name;
}

/* "\data" and "D:data" count too, since no folder can be put in front of them. */
bool sono_path_is_absolute(const char *path) { return is_separator(*path) || drive_length(path); }

/* Gives a path without the \\?\ in front, after which Windows would take no "/" or "..". */
static int narrow_path(char out[PATH_MAX], wchar_t *path, DWORD length)
{
    if (!length || length >= PATH_MAX)
        return length ? ENAMETOOLONG : sono_last_errno();
    if (wcsncmp(path, L"\\\\?\\UNC\\", 8) == 0)
        *(path += 6) = L'\\';
    else if (wcsncmp(path, L"\\\\?\\", 4) == 0)
        path += 4;
    return sono_narrow(out, PATH_MAX, path);
}

int sono_path_canonical(char out[PATH_MAX], const char *path)
{
    wchar_t full[PATH_MAX];
    HANDLE file;
    int errnum = sono_open_existing(&file, path, 0, 0);
    if (errnum)
        return errnum;
    /* Some RAM disks and virtual drives cannot tell a final path. */
    DWORD n = GetFinalPathNameByHandleW(file, full, PATH_MAX, 0);
    CloseHandle(file);
    if (!n && (errnum = sono_wide_path(full, path)))
        return errnum;
    return narrow_path(out, full, n ? n : (DWORD)wcslen(full));
}

char *sono_path_create_canonical(const char *path)
{
    char full[PATH_MAX];
    int errnum = sono_path_canonical(full, path);
    if (errnum)
        errno = errnum;
    return errnum ? NULL : strdup(full);
}

int sono_folder_of_module(char folder[PATH_MAX], HMODULE module)
{
    wchar_t wide[PATH_MAX];
    char file[PATH_MAX];
    int errnum = narrow_path(file, wide, GetModuleFileNameW(module, wide, PATH_MAX));
    if (!errnum)
        snprintf(folder, PATH_MAX, "%.*s", (int)(sono_path_name(file) - file), file);
    return errnum;
}

int sono_path_of_program(char folder[PATH_MAX]) { return sono_folder_of_module(folder, NULL); }

static int check_access(const char *path, DWORD access)
{
    HANDLE file;
    int errnum = sono_open_existing(&file, path, access, 0);
    if (!errnum)
        CloseHandle(file);
    return errnum;
}

bool sono_path_exists(const char *path)
{
    int errnum = check_access(path, 0);
    return !errnum || errnum == EACCES || errnum == EBUSY;
}

/* Asking for DELETE finds out now if another program has the file open and bars its replacement. */
int sono_path_check_writable(const char *path)
{
    sono_file_info info;
    return sono_file_inspect_path(&info, path) == 0 && info.type == SONO_FILE_FOLDER
               ? sono_folder_check_writable(path)
               : check_access(path, FILE_WRITE_DATA | DELETE);
}

int sono_folder_check_writable(const char *folder)
{
    int errnum = check_access(folder, FILE_ADD_FILE);
    return errnum == EBUSY ? 0 : errnum;
}

int sono_folder_sync(const char *folder)
{
    HANDLE handle;
    int errnum = sono_open_existing(&handle, folder, FILE_ADD_FILE, 0);
    if (!errnum) {
        FlushFileBuffers(handle);
        CloseHandle(handle);
    }
    return errnum == ENOENT ? errnum : 0;
}

/* A virus scanner or the indexer may hold a file for a moment, above all a new one. */
static int open_to_unlink(HANDLE *out, const char *path)
{
    enum { N_TRIES = 20, PAUSE_MS = 25 };
    int errnum;
    for (int i = 0;
         (errnum = sono_open_existing(out, path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT)) == EBUSY &&
         i < N_TRIES;
         i++)
        Sleep(PAUSE_MS);
    return errnum;
}

/* NTFS can replace and remove open files as POSIX does. MinGW's headers lack these names. */
#define DISPOSITION_INFO_EX ((FILE_INFO_BY_HANDLE_CLASS)21)
#define RENAME_INFO_EX ((FILE_INFO_BY_HANDLE_CLASS)22)
enum { DO_IT = 1, AS_POSIX_DOES = 2 };

static int give_name(HANDLE file, const char *path, DWORD flags)
{
    struct {
        DWORD flags;
        HANDLE folder;
        DWORD name_bytes;
        wchar_t name[PATH_MAX];
    } info = {.flags = flags};
    int errnum = sono_wide_path(info.name, path);
    if (errnum)
        return errnum;
    info.name_bytes = (DWORD)(wcslen(info.name) * sizeof(wchar_t));
    return sono_errno_unless(SetFileInformationByHandle(
        file, flags & AS_POSIX_DOES ? RENAME_INFO_EX : FileRenameInfo, &info, sizeof info));
}

/* On other disks an open file keeps its name until it is closed, unless it is given another. */
static int move_aside(HANDLE file, const char *path)
{
    static atomic_uint count;
    char aside[PATH_MAX];
    const char *name = sono_path_name(path);
    return snprintf(aside, sizeof aside, "%.*s.%.200s.%lu-%u.old", (int)(name - path), path,
                    strlen(name) <= 200 ? name : "", GetCurrentProcessId(), count++) < PATH_MAX
               ? give_name(file, aside, 0)
               : ENAMETOOLONG;
}

static int remove_at_close(HANDLE file)
{
    FILE_DISPOSITION_INFO info = {TRUE};
    return sono_errno_unless(
        SetFileInformationByHandle(file, FileDispositionInfo, &info, sizeof info));
}

static bool is_folder(HANDLE file)
{
    FILE_STANDARD_INFO info;
    return GetFileInformationByHandleEx(file, FileStandardInfo, &info, sizeof info) &&
           info.Directory;
}

/* A kill between the two steps leaves both files whole, under their other names. */
static int replace_in_two_steps(HANDLE file, const char *to)
{
    HANDLE old;
    int errnum = open_to_unlink(&old, to);
    if (errnum)
        return errnum == ENOENT ? give_name(file, to, 0) : errnum;
    if (!(errnum = is_folder(old) ? EISDIR : move_aside(old, to))) {
        if ((errnum = give_name(file, to, 0)))
            give_name(old, to, 0);
        else
            remove_at_close(old);
    }
    CloseHandle(old);
    return errnum;
}

int sono_path_rename(const char *from, const char *to)
{
    HANDLE file;
    int errnum = open_to_unlink(&file, from);
    if (errnum)
        return errnum;
    if (give_name(file, to, DO_IT | AS_POSIX_DOES) && give_name(file, to, DO_IT))
        errnum = replace_in_two_steps(file, to);
    CloseHandle(file);
    return errnum;
}

int sono_path_remove(const char *path)
{
    HANDLE file;
    DWORD flags = DO_IT | AS_POSIX_DOES;
    int errnum = open_to_unlink(&file, path);
    if (errnum)
        return errnum;
    if (is_folder(file)) {
        errnum = EISDIR;
    } else if (!SetFileInformationByHandle(file, DISPOSITION_INFO_EX, &flags, sizeof flags)) {
        bool is_aside = move_aside(file, path) == 0;
        if ((errnum = remove_at_close(file)) && is_aside)
            give_name(file, path, 0);
    }
    CloseHandle(file);
    return errnum;
}

int sono_path_empty_file(const char *path)
{
    HANDLE file;
    int errnum = sono_open_existing(&file, path, GENERIC_WRITE, 0);
    if (errnum)
        return errnum;
    errnum = sono_errno_unless(SetEndOfFile(file));
    CloseHandle(file);
    return errnum;
}
