/* Files are opened for overlapped calls. Otherwise Windows would let one thread at a time use a
 * handle, and a sync would hold up every write. */
#include "base/os/file.h"

#include "base/os/windows/overlapped.h"

static int create(HANDLE *out, const char *path, bool is_private)
{
    wchar_t name[PATH_MAX];
    sono_private_security security;
    int errnum = sono_wide_path(name, path);
    if (errnum || (is_private && (errnum = sono_private_security_init(&security))))
        return errnum;
    *out = CreateFileW(name, GENERIC_READ | GENERIC_WRITE | (is_private ? WRITE_DAC : 0),
                       SONO_SHARE_ALL, is_private ? &security.attributes : NULL, CREATE_NEW,
                       FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT, NULL);
    return sono_errno_unless(*out != INVALID_HANDLE_VALUE);
}

int sono_file_open(int *fd, const char *path, sono_file_mode mode)
{
    HANDLE file = INVALID_HANDLE_VALUE;
    int errnum;
    if (mode == SONO_FILE_READ)
        errnum = sono_open_existing(&file, path, GENERIC_READ, FILE_FLAG_OVERLAPPED);
    else if (mode == SONO_FILE_UPDATE)
        errnum = sono_open_existing(&file, path, GENERIC_READ | GENERIC_WRITE,
                                    FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT);
    else
        errnum = create(&file, path, mode == SONO_FILE_CREATE_PRIVATE);
    sono_file_info info;
    if (!errnum && mode == SONO_FILE_UPDATE &&
        sono_file_inspect(&info, sono_descriptor(file)) == 0 &&
        (info.type == SONO_FILE_LINK || info.type == SONO_FILE_FOLDER)) {
        CloseHandle(file);
        errnum = info.type == SONO_FILE_LINK ? ELOOP : EISDIR;
    }
    *fd = errnum ? -1 : sono_descriptor(file);
    return errnum;
}

int sono_file_close(int fd) { return sono_errno_unless(CloseHandle(sono_handle(fd))); }

/* Other kinds of reparse point, such as OneDrive's, are ordinary files to their users. */
static bool is_link(HANDLE file, DWORD attributes)
{
    FILE_ATTRIBUTE_TAG_INFO tag;
    return attributes & FILE_ATTRIBUTE_REPARSE_POINT &&
           GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag) &&
           IsReparseTagNameSurrogate(tag.ReparseTag);
}

int sono_file_inspect(sono_file_info *out, int fd)
{
    HANDLE file = sono_handle(fd);
    BY_HANDLE_FILE_INFORMATION entry;
    FILE_STANDARD_INFO state;
    *out = (sono_file_info){0};
    DWORD kind = fd < 0 ? FILE_TYPE_UNKNOWN : GetFileType(file);
    if (kind != FILE_TYPE_DISK)
        return kind == FILE_TYPE_UNKNOWN ? EBADF : 0;
    if (!GetFileInformationByHandle(file, &entry) ||
        !GetFileInformationByHandleEx(file, FileStandardInfo, &state, sizeof state))
        return sono_last_errno();
    out->type = is_link(file, entry.dwFileAttributes) ? SONO_FILE_LINK
                : state.Directory                     ? SONO_FILE_FOLDER
                                                      : SONO_FILE_REGULAR;
    out->bytes = (size_t)state.EndOfFile.QuadPart;
    out->volume = entry.dwVolumeSerialNumber;
    out->id = (uint64_t)entry.nFileIndexHigh << 32 | entry.nFileIndexLow;
    out->n_names = state.DeletePending ? 0 : state.NumberOfLinks;
    out->owner = sono_object_owner(file, &out->is_private);
    return 0;
}

static int inspect_named(sono_file_info *out, const char *path, DWORD flags)
{
    HANDLE file;
    *out = (sono_file_info){0};
    int errnum = sono_open_existing(&file, path, FILE_READ_ATTRIBUTES | READ_CONTROL, flags);
    if (errnum == EACCES)
        errnum = sono_open_existing(&file, path, FILE_READ_ATTRIBUTES, flags);
    if (errnum)
        return errnum;
    errnum = sono_file_inspect(out, sono_descriptor(file));
    CloseHandle(file);
    return errnum;
}

int sono_file_inspect_path(sono_file_info *out, const char *path)
{
    return inspect_named(out, path, 0);
}

int sono_file_inspect_link(sono_file_info *out, const char *path)
{
    return inspect_named(out, path, FILE_FLAG_OPEN_REPARSE_POINT);
}

int sono_file_sync(int fd) { return sono_errno_unless(FlushFileBuffers(sono_handle(fd))); }

int sono_file_resize(int fd, size_t bytes)
{
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)bytes};
    return sono_errno_unless(
        SetFileInformationByHandle(sono_handle(fd), FileEndOfFileInfo, &end, sizeof end));
}

/* Windows takes the space for any extension. */
int sono_file_reserve(int fd, size_t bytes) { return sono_file_resize(fd, bytes); }

size_t sono_file_free_bytes(int fd)
{
    wchar_t path[PATH_MAX];
    ULARGE_INTEGER bytes;
    DWORD n = GetFinalPathNameByHandleW(sono_handle(fd), path, PATH_MAX, 0);
    wchar_t *separator = n && n < PATH_MAX ? wcsrchr(path, L'\\') : NULL;
    if (!separator)
        return 0;
    separator[1] = 0;
    return GetDiskFreeSpaceExW(path, &bytes, NULL, NULL) ? bytes.QuadPart : 0;
}

/* Windows's locks bar reads and writes, so ours lie beyond the end of any file. The only way to see
 * one is to try for it, and that must not make a real claim fail. So a lock is two bytes: claimants
 * compete for the first, and the winner then waits for the second, which onlookers try. */
enum { CLAIM, SIGN, BYTES_PER_LOCK, N_LOCKS = 4 };

static uint64_t lock_offset(unsigned number, unsigned byte)
{
    return (UINT64_C(1) << 62) + BYTES_PER_LOCK * number + byte;
}

static int lock_byte(int fd, uint64_t offset, DWORD flags)
{
    OVERLAPPED call;
    int errnum = sono_overlapped_begin(&call, offset);
    return errnum ? errnum
                  : sono_overlapped_end(
                        &call, fd, LockFileEx(sono_handle(fd), flags, 0, 1, 0, &call), &(DWORD){0});
}

static bool unlock_byte(int fd, uint64_t offset)
{
    return UnlockFile(sono_handle(fd), (DWORD)offset, (DWORD)(offset >> 32), 1, 0);
}

int sono_file_lock(int fd, unsigned number)
{
    const DWORD at_once = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    int errnum = number < N_LOCKS ? lock_byte(fd, lock_offset(number, CLAIM), at_once) : EINVAL;
    if (errnum)
        return errnum == EBUSY ? EAGAIN : errnum;
    for (int i = 0;
         i < 2000 && (errnum = lock_byte(fd, lock_offset(number, SIGN), at_once)) == EBUSY; i++)
        Sleep(1);
    if (errnum)
        unlock_byte(fd, lock_offset(number, CLAIM));
    return errnum == EBUSY ? EAGAIN : errnum;
}

bool sono_file_is_locked_by_another(int fd, unsigned number)
{
    int errnum = lock_byte(fd, lock_offset(number, SIGN), LOCKFILE_FAIL_IMMEDIATELY);
    if (!errnum)
        unlock_byte(fd, lock_offset(number, SIGN));
    return errnum == EBUSY;
}

/* HDF5 locks every byte that a file could have, so any lock of ours keeps it out. */
void sono_file_keep_writers_out(int fd) { (void)fd; }

void sono_file_unlock(int fd)
{
    for (unsigned number = 0; number < N_LOCKS; number++)
        if (unlock_byte(fd, lock_offset(number, SIGN)))
            unlock_byte(fd, lock_offset(number, CLAIM));
}
