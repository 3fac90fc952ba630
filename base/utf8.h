#ifndef SONO_BASE_UTF8_H
#define SONO_BASE_UTF8_H

#include "base/common.h"

/* Gives the character at *at, which is not the text's end, and moves past it. Bytes that are not
 * UTF-8 give the replacement character. */
static inline uint32_t sono_utf8_next(const char **at)
{
    enum { REPLACEMENT = 0xfffd, LAST = 0x10ffff };
    uint32_t first = (unsigned char)*(*at)++;
    if (first < 0x80)
        return first;
    int n_more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
    uint32_t code = first & 0x3fU >> n_more;
    for (; first >= 0xc0 && n_more && (**at & 0xc0) == 0x80; n_more--)
        code = code << 6 | (uint32_t)(*(*at)++ & 0x3f);
    return n_more || code > LAST ? REPLACEMENT : code;
}

#endif
