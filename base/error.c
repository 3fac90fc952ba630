#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sono_error_set(sono_error *err, sono_status status, const char *key, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
    if (key)
        sono_error_prefix(err, "%s", key);
}

void sono_error_set_errno(sono_error *err, int errnum, const char *key, const char *path)
{
    /* A long path must not push the cause out of the message. */
    char buffer[128];
    size_t n_cut = strlen(path) - strnlen(path, sizeof err->message / 2);
    while (n_cut && (path[n_cut] & 0xC0) == 0x80)
        n_cut++;
    sono_error_set(err, SONO_ERR_IO, key, "\"%s%s\": %s", n_cut ? "..." : "", path + n_cut,
                   strerror_r(errnum, buffer, sizeof buffer));
}

void sono_error_prefix(sono_error *err, const char *format, ...)
{
    char context[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);

    size_t n_context = strlen(context), shift = n_context + 2;
    size_t n_kept = SONO_MIN(strlen(err->message), sizeof err->message - 1 - shift);
    memmove(err->message + shift, err->message, n_kept);
    err->message[shift + n_kept] = '\0';
    memcpy(err->message, context, n_context);
    err->message[n_context] = ':';
    err->message[n_context + 1] = ' ';
}
