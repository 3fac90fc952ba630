/* Copies frames between a caller's memory and that from which a GPU's copies start or end. */
#ifndef SONO_STAGES_SOURCES_STAGING_H
#define SONO_STAGES_SOURCES_STAGING_H

#include "base/dtype.h"
#include "base/threads.h"

/* Copies n packed values on all the threads, and checks them in the same pass. Both arrays are
 * aligned for the dtype. Returns false if a value is not finite. With `bypasses_cache`, the copy is
 * written straight to memory, which suits one that no core will read soon. */
bool sono_staging_copy(void *to, const void *from, sono_dtype dtype, size_t n, bool bypasses_cache,
                       sono_threads *threads);

#endif
