/* A check to make before an allocation whose size an input chose. Linux grants memory that it does
 * not have, and kills the process that then uses it. */
#ifndef SONO_BASE_FREE_BYTES_H
#define SONO_BASE_FREE_BYTES_H

#include "base/error.h"

/* Refuses n things of this size if they would not fit in the memory that is free. */
sono_status sono_host_check_free_bytes(size_t n, size_t bytes_each, const char *key,
                                       const char *things, sono_error *err);

#endif
