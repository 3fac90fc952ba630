#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdarg.h>

#include "base/os/windows/system.h"

/* The C runtime's own fopen would keep the file from being renamed or removed. */
static int open_stream(FILE **out, const char *path, const char *mode)
{
    wchar_t name[PATH_MAX];
    bool writes = *mode == 'w';
    int errnum =
        (writes || *mode == 'r') && !strchr(mode, '+') ? sono_wide_path(name, path) : EINVAL;
    if (errnum)
        return errnum;
    DWORD attributes = GetFileAttributesW(name);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY)
        return EISDIR;
    DWORD how = !writes ? OPEN_EXISTING : strchr(mode, 'x') ? CREATE_NEW : CREATE_ALWAYS;
    HANDLE file = CreateFileW(name, writes ? GENERIC_WRITE : GENERIC_READ, SONO_SHARE_ALL, NULL,
                              how, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return sono_last_errno();
    int fd = _open_osfhandle((intptr_t)file, _O_NOINHERIT);
    if (fd < 0)
        CloseHandle(file);
    else if (!(*out = _fdopen(fd, writes ? "wb" : "rb")))
        _close(fd);
    return *out ? 0 : EMFILE;
}

FILE *sono_libc_fopen(const char *path, const char *mode)
{
    FILE *file = NULL;
    int errnum = open_stream(&file, path, mode);
    if (errnum)
        errno = errnum;
    return file;
}

const char *sono_libc_long_path(char out[PATH_MAX], const char *path)
{
    wchar_t name[PATH_MAX];
    return sono_wide_path(name, path) || sono_narrow(out, PATH_MAX, name) ? path : out;
}

/* The text stays in the stream's buffer. */
FILE *fmemopen(void *buffer, size_t size, const char *mode)
{
    FILE *file = fopen("NUL", mode);
    if (file)
        setvbuf(file, buffer, _IOFBF, size);
    return file;
}

char *strerror_r(int errnum, char *buffer, size_t size)
{
    if (errnum < SONO_SYSTEM_ERRORS) {
        strerror_s(buffer, size, errnum);
        if (errnum == EBUSY)
            snprintf(buffer, size, "Another program has the file open");
        return buffer;
    }
    wchar_t wide[256];
    char text[3 * SONO_COUNT(wide)];
    DWORD code = (DWORD)(errnum - SONO_SYSTEM_ERRORS);
    DWORD n = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL, code,
                             0, wide, SONO_COUNT(wide), NULL);
    while (n && wcschr(L"\r\n. ", wide[n - 1]))
        wide[--n] = 0;
    if (n && sono_narrow(text, sizeof text, wide) == 0)
        snprintf(buffer, size, "%s", text);
    else
        snprintf(buffer, size, "Windows error %lu", code);
    return buffer;
}

int sono_libc_asprintf(char **out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int n = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (n < 0 || !(*out = malloc((size_t)n + 1)))
        return -1;
    va_start(args, format);
    vsnprintf(*out, (size_t)n + 1, format, args);
    va_end(args);
    return n;
}

char *strndup(const char *text, size_t most)
{
    size_t n = strnlen(text, most);
    char *copy = calloc(n + 1, 1);
    return copy ? memcpy(copy, text, n) : NULL;
}

char *stpcpy(char *to, const char *from)
{
    size_t n = strlen(from);
    return (char *)memcpy(to, from, n + 1) + n;
}

void *memmem(const void *data, size_t bytes, const void *wanted, size_t wanted_bytes)
{
    for (size_t at = 0; at + wanted_bytes <= bytes; at++)
        if (memcmp((const char *)data + at, wanted, wanted_bytes) == 0)
            return (char *)data + at;
    return NULL;
}

/* POSIX fixes the generator, so a seed gives the same numbers on both systems. */
double erand48(unsigned short state[3])
{
    uint64_t x = 0;
    memcpy(&x, state, 3 * sizeof *state);
    x = (x * UINT64_C(0x5deece66d) + 11) & ((UINT64_C(1) << 48) - 1);
    memcpy(state, &x, 3 * sizeof *state);
    return (double)x * 0x1p-48;
}

/* The tests draw with this, and need 31 bits. */
int rand_r(unsigned *state)
{
    *state = *state * 1664525 + 1013904223;
    uint32_t mixed = (*state ^ *state >> 16) * 0x45d9f3b;
    return (int)((mixed ^ mixed >> 16) >> 1);
}
