/* What the rest of the code expects of the C library, and Windows lacks or does differently. The
 * build includes this at the start of every file. */
#ifndef SONO_BASE_OS_WINDOWS_LIBC_H
#define SONO_BASE_OS_WINDOWS_LIBC_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In bytes of UTF-8. */
#undef PATH_MAX
#define PATH_MAX 4096
#define NAME_MAX 1023

#define ESTALE 1000

/* The path is UTF-8, the stream is binary, and no child process inherits it. */
FILE *sono_libc_fopen(const char *path, const char *mode);
#define fopen sono_libc_fopen

/* The same for zlib's header to declare. */
#define gzopen sono_libc_gzopen

/* Only for writing a text that fits, which is there at once. */
FILE *fmemopen(void *buffer, size_t size, const char *mode);

#define flockfile _lock_file
#define funlockfile _unlock_file

/* GNU's, which returns the text. */
char *strerror_r(int errnum, char *buffer, size_t size);

int sono_libc_asprintf(char **out, const char *format, ...);
#define asprintf sono_libc_asprintf

char *strndup(const char *text, size_t most);
char *stpcpy(char *to, const char *from);
void *memmem(const void *data, size_t bytes, const void *wanted, size_t wanted_bytes);
double erand48(unsigned short state[3]);
int rand_r(unsigned *state);

#endif
