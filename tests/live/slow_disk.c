/* For LD_PRELOAD: a disk that stalls while the file "stall" exists in the working folder, and takes
 * 50 ms over each write of 4 KB or more while "slow" does. It waits first and reads the caller's
 * bytes after, so a buffer that is reused too soon shows in the file. */
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    while (access("stall", F_OK) == 0)
        usleep(2000);
    if (bytes >= 4096 && access("slow", F_OK) == 0)
        usleep(50000);
    return syscall(SYS_pwrite64, fd, data, bytes, offset);
}
