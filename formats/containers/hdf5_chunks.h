/* An HDF5 dataset whose chunks are compressed with Blosc or gzip. HDF5 would decode them one at a
 * time, in another process. Here it only locates them, and all threads decode. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_CHUNKS_H
#define SONO_FORMATS_CONTAINERS_HDF5_CHUNKS_H

#include "formats/containers/hdf5_dataset.h"

/* The values must be stored in the machine's own form. The array is like `layout`, and takes
 * the dataset if this succeeds. */
sono_status sono_hdf5_chunks_create(sono_lazy_array **out, const sono_lazy_array *layout,
                                    sono_hdf5_dataset *dataset, sono_chunk_codec codec,
                                    const sono_store *store, sono_error *err);

#endif
