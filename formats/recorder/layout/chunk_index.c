/* Version 1 B-tree nodes, as the HDF5 file format specification lays them out. Chunks come in
 * order, so every key of a node is known when it is made, and only children are filled in later. */
#include "formats/recorder/layout/chunk_index.h"

#include "formats/recorder/layout/encoding.h"

enum { N_CHILDREN = 64, CHILD_BITS = 6 };
enum { TYPE_AT = 4, LEVEL_AT = 5, N_USED_AT = 6, LEFT_AT = 8, RIGHT_AT = 16, ENTRIES_AT = 24 };
enum { TYPE_CHUNKS = 1, KEY_FIRST_ROW_AT = 8, MOST_KEY_BYTES = 8 * (SONO_MAX_RANK + 3) };

/* The chunk's size, a filter mask, an offset along each axis and one within a value. */
static size_t key_bytes(const sono_column *column) { return 8 * (column->rank + 2); }
static size_t key_at(const sono_column *c, size_t i) { return ENTRIES_AT + i * (key_bytes(c) + 8); }
static size_t child_at(const sono_column *c, size_t i) { return key_at(c, i) + key_bytes(c); }
static size_t node_bytes(const sono_column *column) { return child_at(column, N_CHILDREN); }

/* Chunks under one child of a node at this level. */
static size_t span(size_t level) { return (size_t)1 << (CHILD_BITS * level); }

/* Levels, from the leaves up, whose last node has no place for the next chunk. */
static size_t count_full_levels(const sono_chunk_index *index)
{
    size_t level = 0;
    while (level < index->depth && index->n_chunks % span(level + 1) == 0)
        level++;
    return level;
}

size_t sono_chunk_index_bytes_needed(const sono_chunk_index *index, const sono_column *column)
{
    size_t n_full = count_full_levels(index);
    return (n_full + (n_full == index->depth)) * node_bytes(column);
}

typedef struct {
    size_t level, first_chunk, left;
    size_t n_children, children[2];
} node;

static int write_node(const node *n, const sono_column *column, int fd, size_t address)
{
    unsigned char image[ENTRIES_AT + (N_CHILDREN + 1) * (MOST_KEY_BYTES + 8)] = "TREE";
    image[TYPE_AT] = TYPE_CHUNKS;
    image[LEVEL_AT] = (unsigned char)n->level;
    sono_encode(image + N_USED_AT, n->n_children, 2);
    sono_encode(image + LEFT_AT, n->left, 8);
    sono_encode(image + RIGHT_AT, SONO_NO_ADDRESS, 8);
    for (size_t i = 0; i <= N_CHILDREN; i++) {
        unsigned char *key = image + key_at(column, i);
        size_t first_row = (n->first_chunk + i * span(n->level)) * column->rows_per_chunk;
        sono_encode(key, column->rows_per_chunk * column->row_bytes, 4);
        sono_encode(key + KEY_FIRST_ROW_AT, first_row, 8);
    }
    for (size_t i = 0; i < n->n_children; i++)
        sono_encode(image + child_at(column, i), n->children[i], 8);
    return sono_disk_write(fd, image, node_bytes(column), address);
}

int sono_chunk_index_add(sono_chunk_index *index, const sono_column *column, int fd, size_t chunk,
                         size_t free_at)
{
    const sono_chunk_index old = *index;
    size_t n_full = count_full_levels(index), child = chunk;
    int errnum = 0;
    /* New nodes are written first: only they can meet a full disk. */
    for (size_t level = 0; level < n_full && !errnum; level++, free_at += node_bytes(column)) {
        node n = {level, old.n_chunks, old.last_node[level], 1, {child}};
        errnum = write_node(&n, column, fd, free_at);
        child = index->last_node[level] = free_at;
    }
    if (!errnum && n_full == old.depth) {
        node root = {old.depth, 0, SONO_NO_ADDRESS, 0, {0}};
        if (old.depth)
            root.children[root.n_children++] = sono_chunk_index_root(&old);
        root.children[root.n_children++] = child;
        errnum = write_node(&root, column, fd, free_at);
        index->last_node[index->depth++] = free_at;
    } else if (!errnum) {
        size_t parent = old.last_node[n_full], place = old.n_chunks / span(n_full) % N_CHILDREN;
        errnum = sono_write_encoded(fd, child, 8, parent + child_at(column, place));
        if (!errnum)
            errnum = sono_write_encoded(fd, place + 1, 2, parent + N_USED_AT);
    }
    for (size_t level = 0; level < n_full && !errnum; level++)
        errnum =
            sono_write_encoded(fd, index->last_node[level], 8, old.last_node[level] + RIGHT_AT);
    index->n_chunks++;
    return errnum;
}
