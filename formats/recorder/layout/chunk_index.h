/* The B-tree that tells HDF5 where a column's chunks lie. It only ever gains entries, and is valid
 * between any two of its writes. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_CHUNK_INDEX_H
#define SONO_FORMATS_RECORDER_LAYOUT_CHUNK_INDEX_H

#include "formats/recorder/layout/structure.h"

enum { SONO_INDEX_MAX_DEPTH = 11 }; /* 64 children a node */

/* Starts zeroed. */
typedef struct {
    size_t n_chunks, depth;
    size_t last_node[SONO_INDEX_MAX_DEPTH]; /* the address of each level's, leaves first */
} sono_chunk_index;

static inline size_t sono_chunk_index_root(const sono_chunk_index *index)
{
    return index->last_node[index->depth - 1];
}

/* The bytes that the next chunk needs for new nodes; usually none. */
size_t sono_chunk_index_bytes_needed(const sono_chunk_index *index, const sono_column *column);

/* Enters a chunk, putting any new nodes at `free_at`. Returns 0 or an errno value. */
int sono_chunk_index_add(sono_chunk_index *index, const sono_column *column, int fd, size_t chunk,
                         size_t free_at);

#endif
