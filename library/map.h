/* The part of focus that depends on which library was linked: see builtin/. */
#ifndef SONO_LIBRARY_MAP_H
#define SONO_LIBRARY_MAP_H

#include "base/json.h"

/* With no estimate, it only checks that one could be written. */
sono_status sono_builtin_write_map(const char *path, bool overwrite, const cJSON *estimate,
                                   sono_error *err);

#endif
