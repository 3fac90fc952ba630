/* Failures as values. Library code never prints or exits: it fills a sono_error and returns. */
#ifndef SONO_BASE_ERROR_H
#define SONO_BASE_ERROR_H

#include "base/common.h"
#include "include/sonopipe.h"

SONO_BEGIN_C

/* Sets the message to "key: cause", or to the cause alone when key is NULL. */
void sono_error_set(sono_error *err, sono_status status, const char *key, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Sets the message to key: "path": the system's words for errnum. */
void sono_error_set_errno(sono_error *err, int errnum, const char *key, const char *path);

/* Puts "context: " in front of the message. */
void sono_error_prefix(sono_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Each fills err and yields the status, for `return sono_fail(...)`. */
#define sono_fail(err, status, ...) (sono_error_set(err, status, __VA_ARGS__), (status))
#define sono_refuse(err, ...) sono_fail(err, SONO_ERR_INPUT, __VA_ARGS__)
#define sono_fail_memory(err) sono_fail(err, SONO_ERR_MEMORY, NULL, "out of memory")
#define sono_fail_errno(err, errnum, key, path)                                                    \
    (sono_error_set_errno(err, errnum, key, path), SONO_ERR_IO)

/* Returns from the calling function if the call fails. */
#define SONO_TRY(call)                                                                             \
    do {                                                                                           \
        sono_status try_status = (call);                                                           \
        if (try_status != SONO_OK)                                                                 \
            return try_status;                                                                     \
    } while (0)

SONO_END_C

#endif
