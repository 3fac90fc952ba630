#include "base/free_bytes.h"

#include "base/os/machine.h"

sono_status sono_host_check_free_bytes(size_t n, size_t bytes_each, const char *key,
                                       const char *things, sono_error *err)
{
    const double small_bytes = 16e6;
    double bytes = (double)n * (double)bytes_each;
    double free_bytes = bytes > small_bytes ? (double)sono_host_free_bytes() : bytes;
    return bytes <= free_bytes
               ? SONO_OK
               : sono_refuse(err, key, "%zu %s need %.2f GB of host memory, and %.2f GB is free", n,
                             things, 1e-9 * bytes, 1e-9 * free_bytes);
}
