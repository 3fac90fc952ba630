/* HDF5 keeps the numbers of its own records little-endian and unaligned. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_ENCODING_H
#define SONO_FORMATS_RECORDER_LAYOUT_ENCODING_H

#include "base/os/disk.h"

#define SONO_NO_ADDRESS UINT64_MAX

static inline void sono_encode(unsigned char *to, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        to[i] = (unsigned char)(value >> 8 * i);
}

static inline uint64_t sono_decode(const unsigned char *from, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)from[i] << 8 * i;
    return value;
}

/* Returns 0 or an errno value. */
static inline int sono_write_encoded(int fd, uint64_t value, size_t bytes, size_t address)
{
    unsigned char encoded[sizeof value];
    sono_encode(encoded, value, sizeof value);
    return sono_disk_write(fd, encoded, bytes, address);
}

#endif
