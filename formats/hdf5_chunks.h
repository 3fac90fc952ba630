/* An HDF5 dataset whose chunks are compressed with Blosc or gzip. HDF5 would decode them one at a
 * time, under its lock. Here it only fetches them, and all threads decode. */
#ifndef SONO_FORMATS_HDF5_CHUNKS_H
#define SONO_FORMATS_HDF5_CHUNKS_H

#include <hdf5.h>

#include "formats/store.h"

typedef enum {
    SONO_CODEC_OTHER, /* left to HDF5 */
    SONO_CODEC_BLOSC,
    SONO_CODEC_GZIP,
    SONO_CODEC_SHUFFLED_GZIP,
} sono_chunk_codec;

/* Both under the libraries' lock. */

/* From a dataset's creation properties. */
sono_chunk_codec sono_hdf5_find_codec(hid_t creation, size_t value_bytes);

/* The values must be stored in the machine's own form. The array is like `layout`, and keeps its
 * own reference to the dataset. */
sono_status sono_hdf5_chunks_create(sono_lazy_array **out, const sono_lazy_array *layout,
                                    hid_t dataset, sono_chunk_codec codec, const sono_store *store,
                                    sono_error *err);

#endif
