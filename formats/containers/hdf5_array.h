/* An HDF5 dataset as an array. The child process describes it and says where its chunks lie, and
 * this process reads the values wherever it can. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_ARRAY_H
#define SONO_FORMATS_CONTAINERS_HDF5_ARRAY_H

#include "formats/containers/hdf5_process.h"
#include "formats/containers/store.h"

typedef struct {
    const sono_store *store;
    sono_hdf5_process *process;
    uint64_t address;
    const char *member; /* of the group or compound dataset at that address, or NULL */
    bool accepts_text;  /* MATLAB's, as its character codes */
    const sono_hdf5_dataset_info *described; /* NULL, or what SONO_HDF5_DESCRIBE gave for it */
} sono_hdf5_location;

sono_status sono_hdf5_array_create(sono_lazy_array **out, const sono_hdf5_location *place,
                                   sono_error *err);

#endif
