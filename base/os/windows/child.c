/* The connection is two pipes. */
#include "base/os/child.h"

#include "base/os/windows/pipe.h"

enum { COMMAND_LENGTH = 32767, PIPE_BYTES = 1 << 20 };

typedef struct {
    HANDLE process, to_child, from_child;
    bool is_installed;
} connection;

/* There is no keeper here, so its room is free. */
static connection *connection_of(sono_child *child) { return (void *)child->keeper_stack; }

void sono_children_need_no_keeper(void) {}

bool sono_child_is_ours(const sono_child *child)
{
    (void)child;
    return true;
}

static void close_handle(HANDLE *handle)
{
    if (*handle && *handle != INVALID_HANDLE_VALUE)
        CloseHandle(*handle);
    *handle = NULL;
}

/* In quotes, as the C runtime will split it: backslashes are doubled only in front of a quote. */
static char *append_word(char *to, const char *word)
{
    *to++ = '"';
    for (size_t n_backslashes = 0;; n_backslashes = *word++ == '\\' ? n_backslashes + 1 : 0) {
        size_t n_more = *word == '"' ? n_backslashes + 1 : *word ? 0 : n_backslashes;
        to = (char *)memset(to, '\\', n_more) + n_more;
        if (!*word)
            return stpcpy(to, "\" ");
        *to++ = *word;
    }
}

/* The caller frees *out, after a failure too. */
static int create_command(wchar_t **out, const char *const *words)
{
    size_t size = 1;
    for (size_t i = 0; words[i]; i++)
        size += 2 * strlen(words[i]) + sizeof "\"\" ";
    char *text = calloc(size, 1), *end = text;
    *out = calloc(size, sizeof **out);
    for (size_t i = 0; text && words[i]; i++)
        end = append_word(end, words[i]);
    int errnum = text && *out ? sono_widen(*out, size, text) : ENOMEM;
    free(text);
    return errnum;
}

/* The child inherits these two handles alone. It has no console, so Ctrl-C does not reach it. */
static int spawn(connection *c, const wchar_t *program, wchar_t *command, HANDLE ends[2])
{
    _Alignas(void *) char attributes[256];
    STARTUPINFOEXW start = {.StartupInfo = {.cb = sizeof start,
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = ends[0],
                                            .hStdOutput = c->is_installed ? NULL : ends[1],
                                            .hStdError = c->is_installed ? ends[1] : NULL},
                            .lpAttributeList = (void *)attributes};
    PROCESS_INFORMATION started;
    if (!InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0,
                                           &(SIZE_T){sizeof attributes}))
        return sono_last_errno();
    int errnum = sono_errno_unless(
        SetHandleInformation(ends[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        SetHandleInformation(ends[1], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, ends,
                                  2 * sizeof *ends, NULL, NULL) &&
        CreateProcessW(program, command, NULL, NULL, TRUE,
                       DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT, NULL, NULL,
                       &start.StartupInfo, &started));
    DeleteProcThreadAttributeList(start.lpAttributeList);
    if (errnum)
        return errnum;
    CloseHandle(started.hThread);
    c->process = started.hProcess;
    return 0;
}

/* On PATH alone, and only an .exe: a batch file would read its arguments as commands. */
static int find_installed(wchar_t out[PATH_MAX], const char *program)
{
    wchar_t name[MAX_PATH], *folders = calloc(COMMAND_LENGTH, sizeof *folders);
    int errnum = folders ? sono_widen(name, MAX_PATH, program) : ENOMEM;
    if (!errnum) {
        DWORD n = GetEnvironmentVariableW(L"PATH", folders, COMMAND_LENGTH)
                      ? SearchPathW(folders, name, L".exe", PATH_MAX, out, NULL)
                      : 0;
        errnum = n && n < PATH_MAX ? 0 : ENOENT;
    }
    free(folders);
    return errnum;
}

static int start_named(sono_child *child, const char *const *words, bool is_installed)
{
    connection *c = connection_of(child);
    wchar_t program[PATH_MAX], *command = NULL;
    HANDLE ends[2] = {0};
    *c = (connection){.is_installed = is_installed};
    int errnum = is_installed ? find_installed(program, *words) : sono_wide_path(program, *words);
    if (!errnum)
        errnum = create_command(&command, words);
    if (!errnum)
        errnum = sono_errno_unless(CreatePipe(&ends[0], &c->to_child, NULL, PIPE_BYTES) &&
                                   CreatePipe(&c->from_child, &ends[1], NULL, PIPE_BYTES));
    if (!errnum)
        errnum = spawn(c, program, command, ends);
    close_handle(&ends[0]);
    close_handle(&ends[1]);
    free(command);
    return errnum;
}

/* Windows starts programs only from files, so ours lie beside the library. */
int sono_child_start(sono_child *child, const char *name, sono_bytes program)
{
    (void)name, (void)program;
    *connection_of(child) = (connection){0};
    return ENOENT;
}

int sono_child_start_file(sono_child *child, const char *const *words)
{
    return start_named(child, words, false);
}

int sono_child_start_installed(sono_child *child, const char *const *words)
{
    return start_named(child, words, true);
}

void sono_child_end(sono_child *child)
{
    connection *c = connection_of(child);
    DWORD status = 1;
    close_handle(&c->to_child);
    close_handle(&c->from_child);
    if (c->process && WaitForSingleObject(c->process, INFINITE) == WAIT_OBJECT_0)
        GetExitCodeProcess(c->process, &status);
    close_handle(&c->process);
    child->status = (int)status;
}

bool sono_child_finish(sono_child *child, char *errors, size_t size)
{
    connection *c = connection_of(child);
    char piece[256];
    size_t n = 0;
    close_handle(&c->to_child);
    for (DWORD more; ReadFile(c->from_child, piece, sizeof piece, &more, NULL);)
        for (DWORD i = 0; i < more && n + 1 < size; i++)
            if (piece[i] != '\r')
                errors[n++] = piece[i];
    errors[n] = '\0';
    sono_child_end(child);
    return child->status == 0;
}

/* Each send to a program of ours starts with the file's descriptor there, or -1. The file is opened
 * anew, because the child's C library cannot use an overlapped handle. */
static bool pass_file(const connection *c, int passed_fd)
{
    int number = -1;
    HANDLE theirs,
        again = passed_fd < 0 ? INVALID_HANDLE_VALUE
                              : ReOpenFile(sono_handle(passed_fd), GENERIC_READ, SONO_SHARE_ALL, 0);
    if (again != INVALID_HANDLE_VALUE &&
        DuplicateHandle(GetCurrentProcess(), again, c->process, &theirs, 0, FALSE,
                        DUPLICATE_SAME_ACCESS | DUPLICATE_CLOSE_SOURCE))
        number = sono_descriptor(theirs);
    return sono_pipe_write(c->to_child, &number, sizeof number);
}

bool sono_child_send(sono_child *child, const sono_bytes *parts, size_t n_parts, int passed_fd)
{
    connection *c = connection_of(child);
    bool is_sent = c->is_installed || pass_file(c, passed_fd);
    for (size_t i = 0; is_sent && i < n_parts; i++)
        is_sent = sono_pipe_write(c->to_child, parts[i].data, parts[i].bytes);
    if (!is_sent)
        close_handle(&c->to_child);
    return is_sent;
}

bool sono_child_receive(sono_child *child, void *to, size_t bytes)
{
    return sono_pipe_read(connection_of(child)->from_child, to, bytes);
}
