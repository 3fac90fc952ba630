#include "stages/sources/acquire/ring_file.h"

#include <errno.h>

#include "base/gpu.h"
#include "base/os/clock.h"
#include "base/os/peer.h"

static sono_status check(const sono_ring_file *file, int errnum, sono_error *err)
{
    return errnum ? sono_fail_errno(err, errnum, "endpoint", file->endpoint) : SONO_OK;
}

static size_t data_offset(const sono_ring_file *file)
{
    return sono_round_up(sizeof(sono_ring) + file->n_slots * sono_ring_slot_bytes(file->has_fields),
                         sono_page_bytes());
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
    sono_file_info entry;
    sono_shared_memory_path(path, file->path);
    return sono_file_inspect_link(&entry, path) == 0 && entry.owner != sono_process_user()
               ? sono_refuse_foreign_file(err, path, entry.owner)
               : sono_fail_errno(err, errnum, "endpoint", file->endpoint);
}

/* A killed run's lock can outlast it, by 60 to 85 ms as measured on Linux 6.18. */
static int lock_as_owner(int fd)
{
    double deadline_s = sono_now_s() + 0.5;
    int errnum;
    while ((errnum = sono_file_lock(fd, SONO_RING_OWNED)) == EAGAIN && sono_now_s() < deadline_s)
        sono_sleep(0.01);
    return errnum;
}

/* Sets is_owned if fd is a new, empty object. One that a dead run left is unlinked, not reused,
 * since its producer may still be writing to it. */
static sono_status examine(sono_ring_file *file, sono_error *err)
{
    sono_file_info entry;
    if (sono_file_inspect(&entry, file->fd) || entry.owner != sono_process_user())
        return fail_to_own(file, EACCES, err);
    int errnum = lock_as_owner(file->fd);
    if (errnum == EAGAIN)
        return sono_refuse(err, "endpoint", "\"%s\" is in use by another run", file->endpoint);
    SONO_TRY(check(file, errnum, err));
    SONO_TRY(check(file, sono_file_inspect(&entry, file->fd), err));
    if (entry.n_names == 0)
        return SONO_OK;
    file->is_owned = entry.bytes == 0 && entry.is_private;
    return file->is_owned ? SONO_OK : check(file, sono_shared_memory_remove(file->path), err);
}

static sono_status own(sono_ring_file *file, sono_error *err)
{
    while (!file->is_owned) {
        int errnum = sono_shared_memory_open(&file->fd, file->path, true);
        if (errnum)
            return fail_to_own(file, errnum, err);
        sono_status status = examine(file, err);
        if (!file->is_owned)
            sono_file_close(file->fd);
        SONO_TRY(status);
    }
    return SONO_OK;
}

/* Without this, a full /dev/shm would show as SIGBUS at some later frame. So would a ring that
 * shrank, which is why an old one is never reused. Files on disk are read, not mapped, for this. */
static sono_status reserve(const sono_ring_file *file, sono_error *err)
{
    size_t bytes = sono_ring_file_bytes(file);
    int cause = sono_file_reserve(file->fd, bytes);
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
    void *memory;
    SONO_TRY(
        check(file, sono_shared_memory_map(&memory, file->fd, sono_ring_file_bytes(file)), err));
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
    ring->has_fields = file->has_fields;
    ring->data_offset = data_offset(file);
    return check(file, sono_file_lock(file->fd, SONO_RING_READY), err);
}

void sono_ring_file_close(sono_ring_file *file)
{
    if (!file->is_owned)
        return;
    /* While it is still locked, so that the name cannot be the next run's. */
    sono_shared_memory_remove(file->path);
    if (file->is_page_locked)
        sono_gpu_unlock(file->frames);
    if (file->ring)
        sono_pages_free(file->ring, sono_ring_file_bytes(file));
    sono_file_close(file->fd);
    file->is_owned = false;
}
