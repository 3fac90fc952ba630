/* Guards the calls of HDF5 and of matio, which is built on HDF5. Neither may be assumed
 * thread-safe, and both print unless told not to. */
#ifndef SONO_FORMATS_CONTAINERS_LIBRARIES_H
#define SONO_FORMATS_CONTAINERS_LIBRARIES_H

#include "base/error.h"

/* Hold the lock during every use of either library. A thread may take it again while it holds
 * it. */
void sono_libraries_lock(void);
void sono_libraries_unlock(void);

/* Call it under the lock, straight after a failed HDF5 call. The message is "<what>: <the library's
 * cause>". */
void sono_hdf5_set_error(sono_error *err, const char *what);
#define sono_hdf5_fail(err, what) (sono_hdf5_set_error(err, what), SONO_ERR_INPUT)

/* Call it under the lock. It fails if matio has logged an error since the lock was taken, because
 * matio's calls often report success regardless. */
sono_status sono_matio_check(sono_error *err);

#endif
