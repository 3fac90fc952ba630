/* Open files, each known by a descriptor that no child process inherits. A function that returns
 * an int returns 0 or an errno value. base/os/disk.h reads and writes them. */
#ifndef SONO_BASE_OS_FILE_H
#define SONO_BASE_OS_FILE_H

#include "base/os/process.h"

typedef enum {
    SONO_FILE_READ,          /* It does not wait for the writer of a named pipe. */
    SONO_FILE_UPDATE,        /* Reads and writes a file that exists and is not a symbolic link. */
    SONO_FILE_CREATE,        /* Fails with EEXIST if the name is taken. */
    SONO_FILE_CREATE_PRIVATE /* The same, and no other user may open the file. */
} sono_file_mode;

typedef enum {
    SONO_FILE_OTHER,
    SONO_FILE_REGULAR,
    SONO_FILE_FOLDER,
    SONO_FILE_LINK,
    SONO_FILE_SOCKET
} sono_file_type;

typedef struct {
    sono_file_type type;
    size_t bytes;
    uint64_t volume, id; /* Together they identify the file, whatever its name. */
    size_t n_names;      /* This is 0 once the file has been removed. */
    sono_user owner;
    bool is_private; /* Nobody but its owner may use it. */
} sono_file_info;

/* *fd is -1 after a failure. */
int sono_file_open(int *fd, const char *path, sono_file_mode mode);
int sono_file_close(int fd);

/* Each zeroes *out on failure. The last describes a symbolic link itself, and not its target. */
int sono_file_inspect(sono_file_info *out, int fd);
int sono_file_inspect_path(sono_file_info *out, const char *path);
int sono_file_inspect_link(sono_file_info *out, const char *path);

/* Returns once the disk has everything that was written. */
int sono_file_sync(int fd);

/* Cuts or extends the file. An extension need not take any space yet. */
int sono_file_resize(int fd, size_t bytes);

/* Extends the file, and takes the space for it now. */
int sono_file_reserve(int fd, size_t bytes);

/* The space that this user can still take on the file's disk, or 0 if that is unknown. */
size_t sono_file_free_bytes(int fd);

/* A file has numbered locks, which hinder no read or write. One is held until sono_file_unlock,
 * or until the descriptor is closed, as it is when the process dies. This fails with EAGAIN if
 * another descriptor holds the lock, in this process or any other. */
int sono_file_lock(int fd, unsigned number);
bool sono_file_is_locked_by_another(int fd, unsigned number);

/* Keeps the HDF5 library from opening the file for writing, where the disk supports that. */
void sono_file_keep_writers_out(int fd);

/* Undoes both of those. Closing would leave the locks with any child that has been forked since. */
void sono_file_unlock(int fd);

#endif
