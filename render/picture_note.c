#include "render/picture_note.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/os/disk.h"

/* A chunk is its length, type, contents and checksum. The last one is always the same. */
static const char heading[] = "tEXtsonopipe";
static const unsigned char last_chunk[] = {0, 0, 0, 0, 'I', 'E', 'N', 'D', 0xae, 0x42, 0x60, 0x82};

enum {
    WORD = 4,
    TAIL_BYTES = 2 * WORD + sizeof heading + SONO_PICTURE_NOTE_BYTES + sizeof last_chunk
};

int sono_picture_note_add(int fd, const char *note)
{
    unsigned char tail[TAIL_BYTES];
    struct stat info;
    if (fstat(fd, &info))
        return errno;
    size_t n_note = strnlen(note, SONO_PICTURE_NOTE_BYTES - 1), n_summed = sizeof heading + n_note;
    uint32_t length = htonl((uint32_t)(n_summed - WORD));
    memcpy(tail, &length, WORD);
    memcpy(tail + WORD, heading, sizeof heading);
    memcpy(tail + WORD + sizeof heading, note, n_note);
    uint32_t checksum = htonl((uint32_t)crc32_z(0, tail + WORD, n_summed));
    unsigned char *end = mempcpy(tail + WORD + n_summed, &checksum, WORD);
    end = mempcpy(end, last_chunk, sizeof last_chunk);
    return sono_disk_write(fd, tail, (size_t)(end - tail),
                           (size_t)info.st_size - sizeof last_chunk);
}

int sono_picture_note_read(char note[SONO_PICTURE_NOTE_BYTES], const char *path)
{
    char tail[TAIL_BYTES];
    struct stat info = {0};
    *note = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno;
    int errnum = fstat(fd, &info) ? errno : 0;
    size_t n = SONO_MIN(sizeof tail, (size_t)info.st_size), n_after = WORD + sizeof last_chunk;
    if (!errnum)
        errnum = sono_disk_read(fd, tail, n, (size_t)info.st_size - n, NULL);
    close(fd);
    if (errnum || n < n_after ||
        memcmp(tail + n - sizeof last_chunk, last_chunk, sizeof last_chunk) != 0)
        return errnum;
    const char *found = memmem(tail, n - n_after, heading, sizeof heading);
    size_t n_note = found ? (size_t)(tail + n - n_after - found) - sizeof heading : 0;
    if (found && n_note < SONO_PICTURE_NOTE_BYTES)
        *(char *)mempcpy(note, found + sizeof heading, n_note) = '\0';
    return 0;
}
