/* MAT v4 has no signature, and matio trusts its sizes, so its headers are checked first. */
#ifndef SONO_FORMATS_CONTAINERS_MAT4_CHECK_H
#define SONO_FORMATS_CONTAINERS_MAT4_CHECK_H

#include "formats/containers/store.h"

/* Whether the file starts with a variable's header and name. A failed read is the file's fault. */
bool sono_mat4_is_found(sono_store *file);

/* Counts the variables, and refuses a file that is not filled by whole ones. */
sono_status sono_mat4_check(size_t *n_variables, const sono_store *file, sono_error *err);

#endif
