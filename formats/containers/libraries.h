/* The way in to HDF5 and matio, which is itself built on HDF5. Neither may be assumed thread-safe,
 * and both print unless told not to. */
#ifndef SONO_FORMATS_CONTAINERS_LIBRARIES_H
#define SONO_FORMATS_CONTAINERS_LIBRARIES_H

#include "base/error.h"

/* Around every use of either library. A thread may take the lock again while it holds it. */
void sono_libraries_lock(void);
void sono_libraries_unlock(void);

/* Under the lock, straight after a failed HDF5 call: "<what>: <the library's cause>". */
void sono_hdf5_set_error(sono_error *err, const char *what);
#define sono_hdf5_fail(err, what) (sono_hdf5_set_error(err, what), SONO_ERR_INPUT)

/* Under the lock: fails if matio has complained since the lock was taken. Its calls often succeed
 * all the same. */
sono_status sono_matio_check(sono_error *err);

#endif
