#include "stages/sources/acquire/ring_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/gpu.h"
#include "stages/io/peer.h"

static size_t data_offset(const sono_ring_file *file)
{
    return sono_round_up(sizeof(sono_ring) + file->n_slots * sizeof(sono_ring_slot),
                         (size_t)sysconf(_SC_PAGESIZE));
}

static size_t data_bytes(const sono_ring_file *file)
{
    /* Saturates, so that the planner refuses an absurd ring. */
    return (size_t)fmin((double)file->n_slots * (double)file->frame_bytes, 0x1p60);
}

size_t sono_ring_file_bytes(const sono_ring_file *file)
{
    return data_offset(file) + data_bytes(file);
}

/* For a ring that this user cannot open, or does not own. */
static sono_status fail_to_own(const sono_ring_file *file, int errnum, sono_error *err)
{
    char path[PATH_MAX];
    struct stat entry;
    snprintf(path, sizeof path, "/dev/shm%s", file->path);
    return lstat(path, &entry) == 0 && entry.st_uid != geteuid()
               ? sono_refuse_foreign_file(err, path, entry.st_uid)
               : sono_fail_errno(err, errnum, "endpoint", file->endpoint);
}

/* Sets is_owned if fd is a new, empty object. One that a dead run left is unlinked, not reused,
 * since its producer may still be writing to it. */
static sono_status examine(sono_ring_file *file, sono_error *err)
{
    struct stat entry;
    if (fstat(file->fd, &entry) != 0 || entry.st_uid != geteuid())
        return fail_to_own(file, EACCES, err);
    if (!sono_ring_try_lock(file->fd, SONO_RING_OWNED))
        return errno == EAGAIN || errno == EACCES
                   ? sono_refuse(err, "endpoint", "\"%s\" is in use by another run", file->endpoint)
                   : sono_fail_errno(err, errno, "endpoint", file->endpoint);
    if (fstat(file->fd, &entry) != 0)
        return sono_fail_errno(err, errno, "endpoint", file->endpoint);
    if (entry.st_nlink == 0)
        return SONO_OK;
    file->is_owned = entry.st_size == 0 && !(entry.st_mode & (S_IRWXG | S_IRWXO));
    if (!file->is_owned && shm_unlink(file->path) != 0)
        return sono_fail_errno(err, errno, "endpoint", file->endpoint);
    return SONO_OK;
}

static sono_status own(sono_ring_file *file, sono_error *err)
{
    while (!file->is_owned) {
        file->fd = shm_open(file->path, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
        if (file->fd < 0)
            return fail_to_own(file, errno, err);
        sono_status status = examine(file, err);
        if (!file->is_owned)
            close(file->fd);
        SONO_TRY(status);
    }
    return SONO_OK;
}

/* Without this, a full /dev/shm would show as SIGBUS at some later frame. So would a ring that
 * shrank, which is why an old one is never reused. Files on disk are read, not mapped, for this. */
static sono_status reserve(const sono_ring_file *file, sono_error *err)
{
    size_t bytes = sono_ring_file_bytes(file);
    int cause = EINTR;
    while (cause == EINTR)
        cause = posix_fallocate(file->fd, 0, (off_t)bytes);
    if (!cause)
        return SONO_OK;
    char buffer[128];
    return sono_fail(err, SONO_ERR_MEMORY, "endpoint",
                     "\"%s\": cannot reserve %.1f MB of /dev/shm for %zu frames: %s; enlarge it or "
                     "lower n_slots",
                     file->endpoint, 1e-6 * (double)bytes, file->n_slots,
                     strerror_r(cause, buffer, sizeof buffer));
}

sono_status sono_ring_file_open(sono_ring_file *file, bool for_gpu, sono_error *err)
{
    SONO_TRY(own(file, err));
    SONO_TRY(reserve(file, err));
    void *memory = mmap(NULL, sono_ring_file_bytes(file), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_POPULATE, file->fd, 0);
    if (memory == MAP_FAILED)
        return sono_fail_errno(err, errno, "endpoint", file->endpoint);
    sono_ring *ring = file->ring = memory;
    file->frames = (char *)memory + data_offset(file);
    file->is_page_locked =
        for_gpu && sono_gpu_lock(file->frames, data_bytes(file), &file->lock_error) == SONO_OK;
    ring->magic = SONO_RING_MAGIC;
    ring->version = SONO_RING_VERSION;
    ring->n_slots = file->n_slots;
    ring->n_transmits = file->n_transmits;
    ring->frame_bytes = file->frame_bytes;
    ring->frame_type = file->frame_type;
    ring->data_offset = data_offset(file);
    return sono_ring_try_lock(file->fd, SONO_RING_READY)
               ? SONO_OK
               : sono_fail_errno(err, errno, "endpoint", file->endpoint);
}

void sono_ring_file_close(sono_ring_file *file)
{
    if (!file->is_owned)
        return;
    /* While it is still locked, so that the name cannot be the next run's. */
    shm_unlink(file->path);
    if (file->is_page_locked)
        sono_gpu_unlock(file->frames);
    if (file->ring)
        munmap(file->ring, sono_ring_file_bytes(file));
    close(file->fd);
    file->is_owned = false;
}
