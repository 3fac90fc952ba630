/* Shared libraries that are loaded only once a stage needs them. */
#ifndef SONO_BASE_OS_LIBRARY_H
#define SONO_BASE_OS_LIBRARY_H

#include "base/error.h"

SONO_BEGIN_C

typedef struct {
    const char *name; /* NULL ends a list */
    void *pointer;    /* to the function pointer to fill */
} sono_symbol;

/* Finds the symbols in the library of this file name, which then stays loaded. `remedy` ends the
 * message if it is absent. The host program never sees the library's names. An `isolated` one also
 * prefers its own dependencies' to the host's: MATLAB has a BLAS whose integers are wider. */
sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err);

SONO_END_C

#endif
