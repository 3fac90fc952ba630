/* Windows would write the pages of a mapped file to the disk. So the file of shared memory only has
 * its name, size, owner and locks, and the pages are a section that is named after the file. */
#include "base/os/memory.h"

#include <malloc.h>

#include "base/os/aligned.h"
#include "base/os/file.h"
#include "base/os/path.h"
#include "base/os/windows/system.h"

enum { OBJECT_NAME_BYTES = 64 };

/* A section keeps its name only while a handle to it is open. */
typedef struct view {
    struct view *next;
    void *pages;
    HANDLE section;
} view;

static SRWLOCK views_lock;
static view *views;

void *sono_aligned_allocate(size_t alignment, size_t bytes)
{
    return _aligned_malloc(bytes, alignment);
}

void sono_aligned_free(void *memory) { _aligned_free(memory); }

size_t sono_page_bytes(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

void *sono_pages_allocate_for_device(size_t bytes)
{
    (void)bytes;
    return NULL;
}

void *sono_pages_allocate(size_t bytes)
{
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void sono_pages_free(void *pages, size_t bytes)
{
    (void)bytes;
    AcquireSRWLockExclusive(&views_lock);
    view **link = &views;
    while (*link && (*link)->pages != pages)
        link = &(*link)->next;
    view *found = *link;
    if (found)
        *link = found->next;
    ReleaseSRWLockExclusive(&views_lock);
    if (!found) {
        VirtualFree(pages, 0, MEM_RELEASE);
        return;
    }
    UnmapViewOfFile(pages);
    CloseHandle(found->section);
    free(found);
}

/* The user's own folder, on a local disk. TEMP may differ from one of their programs to another. */
void sono_shared_memory_path(char out[PATH_MAX], const char *name)
{
    wchar_t wide[MAX_PATH] = L"";
    char folder[3 * MAX_PATH] = "";
    GetEnvironmentVariableW(L"LOCALAPPDATA", wide, MAX_PATH);
    sono_narrow(folder, sizeof folder, wide);
    snprintf(out, PATH_MAX, "%s\\%s.ring", *folder ? folder : "%LOCALAPPDATA%", name + 1);
}

int sono_shared_memory_open(int *fd, const char *name, bool may_create)
{
    char path[PATH_MAX];
    sono_shared_memory_path(path, name);
    for (;;) {
        int errnum = sono_file_open(fd, path, SONO_FILE_UPDATE);
        if (errnum != ENOENT || !may_create ||
            (errnum = sono_file_open(fd, path, SONO_FILE_CREATE_PRIVATE)) != EEXIST)
            return errnum;
    }
}

int sono_shared_memory_remove(const char *name)
{
    char path[PATH_MAX];
    sono_shared_memory_path(path, name);
    return sono_path_remove(path);
}

static int open_section(HANDLE *out, int fd, size_t bytes)
{
    char name[OBJECT_NAME_BYTES];
    sono_file_info file;
    sono_private_security security;
    bool is_private;
    int errnum = sono_file_inspect(&file, fd);
    if (errnum || (errnum = sono_private_security_init(&security)))
        return errnum;
    snprintf(name, sizeof name, "Local\\sonopipe.ring.%llx.%llx", file.volume, file.id);
    *out = CreateFileMappingA(INVALID_HANDLE_VALUE, &security.attributes, PAGE_READWRITE,
                              (DWORD)(bytes >> 32), (DWORD)bytes, name);
    if (!*out)
        return sono_last_errno();
    return sono_object_owner(*out, &is_private) == sono_process_user() && is_private ? 0 : EACCES;
}

int sono_shared_memory_map(void **out, int fd, size_t bytes)
{
    view *v = calloc(1, sizeof *v);
    int errnum = v ? open_section(&v->section, fd, bytes) : ENOMEM;
    if (!errnum && !(v->pages = MapViewOfFile(v->section, FILE_MAP_WRITE, 0, 0, bytes)))
        errnum = sono_last_errno();
    if (errnum) {
        if (v && v->section)
            CloseHandle(v->section);
        free(v);
        return errnum;
    }
    for (size_t at = 0, step = sono_page_bytes(); at < bytes; at += step)
        (void)((const volatile char *)v->pages)[at];
    *out = v->pages;
    AcquireSRWLockExclusive(&views_lock);
    v->next = views;
    views = v;
    ReleaseSRWLockExclusive(&views_lock);
    return 0;
}

/* WaitOnAddress does not reach across processes. So has_waiter holds the id of the waiting thread,
 * which waits on an event that is named after it. */
static const char *name_event(char name[OBJECT_NAME_BYTES], uint32_t thread)
{
    snprintf(name, OBJECT_NAME_BYTES, "Local\\sonopipe.waiter.%x", thread);
    return name;
}

void sono_shared_event_signal(sono_shared_event *event)
{
    char name[OBJECT_NAME_BYTES];
    event->n_signals++;
    uint32_t waiter = event->has_waiter;
    HANDLE wakeup = waiter ? OpenEventA(EVENT_MODIFY_STATE, FALSE, name_event(name, waiter)) : NULL;
    if (wakeup) {
        SetEvent(wakeup);
        CloseHandle(wakeup);
    }
}

bool sono_shared_event_wait(sono_shared_event *event, uint32_t n_signals, double timeout_s)
{
    char name[OBJECT_NAME_BYTES];
    sono_private_security security;
    uint32_t thread = GetCurrentThreadId();
    HANDLE wakeup =
        sono_private_security_init(&security)
            ? NULL
            : CreateEventA(&security.attributes, FALSE, FALSE, name_event(name, thread));
    event->has_waiter = thread;
    if (!wakeup)
        Sleep(1);
    else if (event->n_signals == n_signals)
        WaitForSingleObject(wakeup, sono_milliseconds(timeout_s));
    event->has_waiter = 0;
    if (wakeup)
        CloseHandle(wakeup);
    return event->n_signals != n_signals;
}
