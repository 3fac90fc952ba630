#ifndef SONO_FORMATS_HDF5_ARRAY_H
#define SONO_FORMATS_HDF5_ARRAY_H

#include <hdf5.h>

#include "formats/store.h"

/* Both under the libraries' lock. */

/* Fails for a dataset whose values lie in other files. Ask before anything else of it, since even
 * its shape can make HDF5 open them. */
sono_status sono_hdf5_check_local(hid_t dataset, sono_error *err);

/* A dataset of numbers. The array keeps its own reference to it. */
sono_status sono_hdf5_array_create(sono_lazy_array **out, const sono_store *store, hid_t dataset,
                                   sono_error *err);

#endif
