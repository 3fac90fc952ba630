/* A dataset that the child process holds open. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_DATASET_H
#define SONO_FORMATS_CONTAINERS_HDF5_DATASET_H

#include "formats/containers/hdf5_process.h"
#include "formats/containers/store.h"

typedef struct sono_hdf5_dataset sono_hdf5_dataset;

/* Takes over the child's dataset, and closes it on failure. The store outlives it. */
sono_status sono_hdf5_dataset_create(sono_hdf5_dataset **out, sono_hdf5_process *process,
                                     const sono_hdf5_dataset_info *info, const sono_store *store,
                                     sono_error *err);
void sono_hdf5_dataset_destroy(sono_hdf5_dataset **dataset);

/* Finds the chunk that holds the value at this index. Any thread may call it. */
sono_status sono_hdf5_dataset_locate(sono_hdf5_chunk *out, sono_hdf5_dataset *dataset,
                                     const size_t *index, sono_error *err);

/* Reads packed values, in the machine's own number format. */
sono_status sono_hdf5_dataset_read(sono_hdf5_dataset *dataset, void *to, const sono_lazy_box *box,
                                   sono_threads *threads, sono_error *err);

#endif
