/* What passes between a store and the child process that calls the HDF5 library for it. Both are
 * built together, so the records go as they lie in memory. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_PROTOCOL_H
#define SONO_FORMATS_CONTAINERS_HDF5_PROTOCOL_H

#include "formats/containers/lazy_array.h"

enum {
    SONO_HDF5_MAX_TEXTS = 4,
    SONO_HDF5_MAX_DESCRIBED = 32,
    /* An array up to this size is sent with its description. It is enough for 256 channel
     * weights. */
    SONO_HDF5_MAX_SMALL_BYTES = 2048,
};

/* Each comment gives the request's arguments, and after the colon what the reply holds. */
typedef enum {
    SONO_HDF5_OPEN_FILE,         /* a descriptor: nothing */
    SONO_HDF5_CLOSE_FILE,        /* none: nothing */
    SONO_HDF5_FIND,              /* an object's name: a sono_hdf5_object */
    SONO_HDF5_NAMES,             /* none: every name, each with its terminator */
    SONO_HDF5_ATTRIBUTE_TEXT,    /* the object's name and its own: the text, or nothing */
    SONO_HDF5_ATTRIBUTE_NUMBERS, /* the same: doubles */
    SONO_HDF5_REFERENCES,        /* address: a uint64_t address for each entry of the cell */
    SONO_HDF5_TABLE,             /* a table's and its members' names: each row's number and texts */
    SONO_HDF5_OPEN_DATASET,      /* address, and any member's name: a sono_hdf5_dataset_info */
    SONO_HDF5_DESCRIBE,          /* count addresses: the same, until one fails or must stay open */
    SONO_HDF5_CLOSE_DATASET,     /* dataset. There is no reply. */
    SONO_HDF5_LOCATE,            /* dataset, first and count: 1 to count of sono_hdf5_chunk */
    SONO_HDF5_READ,              /* dataset and box: the values */
    SONO_HDF5_N_OPERATIONS,
} sono_hdf5_operation;

/* Its texts follow it, each with its terminator. */
typedef struct {
    uint64_t operation, text_bytes;
    uint64_t address, addresses[SONO_HDF5_MAX_DESCRIBED];
    int64_t dataset, memory_type;
    uint64_t first, count; /* Chunks are counted in C order. */
    sono_lazy_box box;
} sono_hdf5_request;

/* `bytes` follow it: the answer or, after a failure, the message. */
typedef struct {
    int32_t status;
    int32_t is_last; /* The library crashed or was stuck, and the child has exited. */
    uint64_t bytes;
} sono_hdf5_reply_header;

typedef enum {
    SONO_HDF5_ABSENT,
    SONO_HDF5_EXTERNAL_LINK,
    SONO_HDF5_COMPLEX_GROUP, /* It has the members "real" and "imag". */
    SONO_HDF5_CELL,          /* a dataset of references */
    SONO_HDF5_OTHER_OBJECT,
} sono_hdf5_kind;

typedef struct {
    uint64_t kind;
    uint64_t address;   /* 0 if it is absent or in another file */
    uint64_t is_vector; /* of a cell: it has one row or column */
} sono_hdf5_object;

typedef enum {
    SONO_CODEC_OTHER, /* The library has to read the values. */
    SONO_CODEC_NONE,
    SONO_CODEC_BLOSC,
    SONO_CODEC_GZIP,
    SONO_CODEC_SHUFFLED_GZIP,
} sono_chunk_codec;

#define SONO_HDF5_UNKNOWN UINT64_MAX

typedef struct {
    int64_t dataset, memory_type; /* 0 unless the child has kept the dataset open */
    uint64_t scalar_kind, scalar_bytes, is_complex, is_text, stored_value_bytes;
    uint64_t is_member; /* of a compound, whose whole row the stored bytes are */
    uint64_t rank, shape[SONO_LAZY_MAX_RANK], chunk[SONO_LAZY_MAX_RANK];
    uint64_t has_filters, codec, n_stored_chunks, stored_bytes;
    uint64_t offset;      /* of values that lie end to end in the machine's form, or unknown */
    uint64_t small_bytes; /* in `values` */
    char values[SONO_HDF5_MAX_SMALL_BYTES];
} sono_hdf5_dataset_info;

typedef struct {
    uint64_t offset, bytes;
    uint64_t skipped_filters; /* a bit for each, in their order */
} sono_hdf5_chunk;

#endif
