/* Shared libraries that are loaded only once they are needed. */
#ifndef SONO_BASE_OS_LIBRARY_H
#define SONO_BASE_OS_LIBRARY_H

#include <limits.h>

#include "base/error.h"

SONO_BEGIN_C

typedef struct {
    const char *name; /* NULL ends a list */
    void *pointer;    /* to the function pointer to fill */
} sono_symbol;

/* Whether a file of this name lies beside the program or the library that has our code, as in a
 * wheel. Gives its path if so. */
bool sono_library_find_beside(char path[PATH_MAX], const char *name);

/* Finds the symbols in the library of this file name, which then stays loaded. A wheel's own copy,
 * whose name begins with "sonopipe-", comes first. `remedy` ends the message if it is absent. The
 * host program never sees the library's names. An `isolated` one also prefers its own dependencies'
 * to the host's: MATLAB has a BLAS whose integers are wider. */
sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err);

/* Opens the library at an absolute path. Errors name no key. */
sono_status sono_library_open(void **out, const char *path, sono_error *err);

/* Returns NULL if it defines no such name. */
void *sono_library_find(void *library, const char *name);
void sono_library_close(void *library);

SONO_END_C

#endif
