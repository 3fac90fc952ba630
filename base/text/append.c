#include "base/text/append.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sono_append(char *text, size_t size, const char *format, ...)
{
    const size_t at = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + at, size - at, format, args);
    va_end(args);
}
