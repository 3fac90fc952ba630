/* Keeps the code under test within the scratch folder. The linker sends its calls here. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

void fuzz_write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wbe");
    FUZZ_NEED(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static bool is_plain_name(const char *name) { return *name != '.' && !strchr(name, '/'); }

static bool is_scratch_socket(const char *endpoint)
{
    static const char start[] = "ipc://" FUZZ_SCRATCH "/";
    return strncmp(endpoint, start, strlen(start)) == 0 && is_plain_name(endpoint + strlen(start));
}

static bool is_in_process(const char *endpoint)
{
    return strncmp(endpoint, "inproc://", strlen("inproc://")) == 0;
}

static char *ring_path(char out[PATH_MAX], const char *name)
{
    FUZZ_NEED(*name == '/' && is_plain_name(name + 1));
    snprintf(out, PATH_MAX, FUZZ_SCRATCH "%s", name);
    return out;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
sono_status __real_sono_stage_resolve(const sono_stage *stage, char out[PATH_MAX], const char *path,
                                      sono_error *err);
int __real_zmq_bind(void *socket, const char *endpoint);
int __real_zmq_connect(void *socket, const char *endpoint);

/* Every path in a config comes this way. */
sono_status __wrap_sono_stage_resolve(const sono_stage *stage, char out[PATH_MAX], const char *path,
                                      sono_error *err)
{
    return stage && is_plain_name(path) ? __real_sono_stage_resolve(stage, out, path, err)
                                        : sono_refuse(err, "path", "is outside the scratch folder");
}

int __wrap_zmq_bind(void *socket, const char *endpoint)
{
    FUZZ_NEED(is_scratch_socket(endpoint) || is_in_process(endpoint));
    return __real_zmq_bind(socket, endpoint);
}

int __wrap_zmq_connect(void *socket, const char *endpoint)
{
    FUZZ_NEED(is_scratch_socket(endpoint) || is_in_process(endpoint));
    return __real_zmq_connect(socket, endpoint);
}

int __wrap_shm_open(const char *name, int flags, mode_t mode)
{
    char path[PATH_MAX];
    return open(ring_path(path, name), flags | O_CLOEXEC, mode);
}

int __wrap_shm_unlink(const char *name)
{
    char path[PATH_MAX];
    return unlink(ring_path(path, name));
}

/* A small machine, so that what is allocated without asking stands out. */
size_t __wrap_sono_host_free_bytes(void) { return (size_t)48 << 20; }
// NOLINTEND(bugprone-reserved-identifier)
