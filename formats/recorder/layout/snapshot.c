/* The layouts are those of the HDF5 file format specification: version 1 object headers with
 * version 1 dataspace, version 3 data layout, version 1 link and version 1 attribute messages. */
#include "formats/recorder/layout/snapshot.h"

#include <string.h>

#include "formats/recorder/layout/encoding.h"
#include "formats/recorder/parts.h"

enum { HEADER_PREFIX_BYTES = 16, HEADER_N_MESSAGES_AT = 2, HEADER_SIZE_AT = 8 };
enum { MESSAGE_PREFIX_BYTES = 8, MESSAGE_SIZE_AT = 2 };
enum { NIL = 0, DATASPACE = 1, LINK = 6, DATA_LAYOUT = 8, ATTRIBUTE = 12, CONTINUATION = 16 };
enum { DATASPACE_SHAPE_AT = 8, DATA_LAYOUT_INDEX_AT = 3 };
enum { SCALE_BYTES = 16, SCALE_HEAP_AT = 4, SCALE_INDEX_AT = 12 }; /* after a count of 4 bytes */

typedef enum { ALL, ATTRIBUTES, ALL_BUT_ATTRIBUTES } selection;

typedef struct {
    sono_snapshot *snapshot;
    const sono_structure *structure;
    size_t n_objects;
    struct {
        size_t address, at;
    } objects[SONO_SNAPSHOT_MAX_OBJECTS];   /* copied so far */
    size_t n_messages, n_rows_at, index_at; /* of the header being copied */
    size_t n_skipped, scales_at, scales_rank;
    selection wanted;
} copier;

static bool append(sono_snapshot *s, const unsigned char *from, size_t bytes)
{
    if (bytes > sizeof s->image - s->bytes)
        return false;
    memcpy(s->image + s->bytes, from, bytes);
    s->bytes += bytes;
    return true;
}

/* Where the name lies in a link message whose body is at `at`. Its target's address follows it. */
static size_t find_link_name(size_t *length, const sono_snapshot *s, size_t at)
{
    enum { LENGTH_SIZE = 3, HAS_ORDER = 4, HAS_TYPE = 8, HAS_CHARACTER_SET = 16 };
    unsigned flags = s->image[at + 1];
    size_t length_bytes = (size_t)1 << (flags & LENGTH_SIZE);
    at += 2 + (flags & HAS_TYPE ? 1 : 0) + (flags & HAS_ORDER ? 8 : 0) +
          (flags & HAS_CHARACTER_SET ? 1 : 0);
    *length = sono_decode(s->image + at, length_bytes);
    return at + length_bytes;
}

static void note_link(copier *c, size_t body_at)
{
    sono_snapshot *s = c->snapshot;
    size_t length, at = find_link_name(&length, s, body_at);
    at += length;
    for (size_t i = 0; i < c->n_objects; i++)
        if (c->objects[i].address == sono_decode(s->image + at, 8)) {
            s->links[s->n_links].at = at;
            s->links[s->n_links++].target = c->objects[i].at;
        }
}

/* An attribute has a name, a type, a shape and then its values. Each is padded to 8 bytes. */
static void note_attribute(copier *c, size_t body_at)
{
    enum { SIZES_AT = 2, NAME_AT = 8 };
    const unsigned char *body = c->snapshot->image + body_at;
    size_t at[4] = {NAME_AT};
    if (strcmp((const char *)body + NAME_AT, SONO_NAME_SCALES) != 0)
        return;
    for (size_t i = 0; i < 3; i++)
        at[i + 1] = at[i] + sono_round_up(sono_decode(body + SIZES_AT + 2 * i, 2), 8);
    c->scales_at = body_at + at[3];
    c->scales_rank = sono_decode(body + at[2] + DATASPACE_SHAPE_AT, 8);
}

/* Copies a block of messages, with the blocks that it continues into. */
static bool copy_messages(copier *c, size_t address, size_t bytes)
{
    const unsigned char *message = c->structure->image + address, *end = message + bytes;
    for (size_t size; message < end; message += size) {
        const unsigned char *body = message + MESSAGE_PREFIX_BYTES;
        size_t type = sono_decode(message, 2), at = c->snapshot->bytes + MESSAGE_PREFIX_BYTES;
        size = MESSAGE_PREFIX_BYTES + sono_decode(message + MESSAGE_SIZE_AT, 2);
        if (type == CONTINUATION &&
            !copy_messages(c, sono_decode(body, 8), sono_decode(body + 8, 8)))
            return false;
        if (type == CONTINUATION || type == NIL)
            continue;
        if (c->wanted != ALL && (type == ATTRIBUTE) != (c->wanted == ATTRIBUTES)) {
            c->n_skipped++;
            continue;
        }
        if (!append(c->snapshot, message, size))
            return false;
        c->n_messages++;
        if (type == DATASPACE && body[0] == 1)
            c->n_rows_at = at + DATASPACE_SHAPE_AT;
        else if (type == DATA_LAYOUT && body[0] == 3)
            c->index_at = at + DATA_LAYOUT_INDEX_AT;
        else if (type == LINK && body[0] == 1)
            note_link(c, at);
        else if (type == ATTRIBUTE && body[0] == 1)
            note_attribute(c, at);
    }
    return true;
}

static bool copy_selected(copier *c, size_t address, selection wanted)
{
    c->n_messages = c->n_rows_at = c->index_at = c->n_skipped = c->scales_at = 0;
    c->wanted = wanted;
    return copy_messages(c, address + HEADER_PREFIX_BYTES,
                         sono_decode(c->structure->image + address + HEADER_SIZE_AT, 4));
}

/* If it leaves attributes out, the header ends with a message that will say where they are. */
static bool copy_header(copier *c, size_t address, selection wanted)
{
    static const unsigned char continuation[MESSAGE_PREFIX_BYTES + 16] = {CONTINUATION, 0, 16};
    sono_snapshot *s = c->snapshot;
    const unsigned char *header = c->structure->image + address;
    size_t at = s->bytes;
    if (header[0] != 1 || !append(s, header, HEADER_PREFIX_BYTES) ||
        !copy_selected(c, address, wanted) ||
        (c->n_skipped && !append(s, continuation, sizeof continuation)))
        return false;
    sono_encode(s->image + at + HEADER_N_MESSAGES_AT, c->n_messages + c->n_skipped + !!c->n_skipped,
                2);
    sono_encode(s->image + at + HEADER_SIZE_AT, s->bytes - at - HEADER_PREFIX_BYTES, 4);
    c->objects[c->n_objects].address = address;
    c->objects[c->n_objects++].at = at;
    return true;
}

/* They do not change with each frame, so they stay out of the page that does. The column's header
 * ends at header_end, with their address and length. */
static bool copy_attributes(copier *c, size_t id, size_t header_end)
{
    sono_snapshot *s = c->snapshot;
    size_t at = s->bytes;
    if (!copy_selected(c, c->structure->columns[id].header_at, ATTRIBUTES))
        return false;
    s->links[s->n_links].at = header_end - 16;
    s->links[s->n_links++].target = at;
    sono_encode(s->image + header_end - 8, s->bytes - at, 8);
    s->scales[id].at = c->scales_at;
    s->scales[id].rank = c->scales_at ? c->scales_rank : 0;
    s->has_scales |= c->scales_at > 0;
    return true;
}

/* Children are copied before their parents, so that each link finds its target. */
static bool copy_headers(copier *c)
{
    sono_snapshot *s = c->snapshot;
    size_t header_ends[SONO_N_COLUMNS] = {0}; /* of the columns that have attributes */
    for (size_t id = 0; id < s->n_columns; id++) {
        const sono_column *column = &c->structure->columns[id];
        if (!column->row_bytes)
            continue;
        if (id == SONO_COLUMN_SEQUENCE)
            s->frame_scale_at = s->bytes;
        if (!copy_header(c, column->header_at, ALL_BUT_ATTRIBUTES) || !c->n_rows_at || !c->index_at)
            return false;
        s->n_rows_at[id] = c->n_rows_at;
        s->index_at[id] = c->index_at;
        header_ends[id] = c->n_skipped ? s->bytes : 0;
    }
    s->columns_bytes = s->bytes;
    for (size_t i = c->structure->n_groups; i--;) {
        s->root_at = s->group_at[i] = s->bytes;
        if (!copy_header(c, c->structure->group_header_at[i], ALL))
            return false;
    }
    if (s->n_links + 1 != c->n_objects || s->columns_bytes > SONO_SNAPSHOT_PAGE_BYTES)
        return false;
    for (size_t id = 0; id < s->n_columns; id++)
        if (header_ends[id] && !copy_attributes(c, id, header_ends[id]))
            return false;
    return true;
}

sono_status sono_snapshot_init(sono_snapshot *snapshot, const sono_structure *structure,
                               bool has_tables, sono_error *err)
{
    enum { SUPERBLOCK_VERSION_AT = 8 };
    copier c = {.snapshot = snapshot, .structure = structure};
    *snapshot = (sono_snapshot){.n_columns = has_tables ? SONO_N_COLUMNS : SONO_FIRST_TABLE};
    if (structure->image[SUPERBLOCK_VERSION_AT] == 0 && copy_headers(&c))
        return SONO_OK;
    if (snapshot->columns_bytes > SONO_SNAPSHOT_PAGE_BYTES)
        return sono_refuse(err, NULL,
                           "so many columns and fields cannot be committed in one write; use "
                           "fewer, or shorter names");
    return sono_fail(err, SONO_ERR_IO, NULL,
                     "this HDF5 library does not write the oldest file format when asked to");
}

void sono_snapshot_move(sono_snapshot *snapshot, size_t address)
{
    for (size_t i = 0; i < snapshot->n_links; i++)
        sono_encode(snapshot->image + snapshot->links[i].at, address + snapshot->links[i].target,
                    8);
}

void sono_snapshot_set_frame_scale(sono_snapshot *snapshot, size_t heap_address, size_t index)
{
    for (size_t id = 0; id < snapshot->n_columns; id++) {
        if (!snapshot->scales[id].rank)
            continue;
        sono_encode(snapshot->image + snapshot->scales[id].at + SCALE_HEAP_AT, heap_address, 8);
        sono_encode(snapshot->image + snapshot->scales[id].at + SCALE_INDEX_AT, index, 4);
    }
}

void sono_snapshot_detach_scales(sono_snapshot *snapshot)
{
    for (size_t i = 1; i < snapshot->scales[SONO_COLUMN_DATA].rank; i++)
        memset(snapshot->image + snapshot->scales[SONO_COLUMN_DATA].at + i * SCALE_BYTES, 0,
               SCALE_BYTES);
}

void sono_snapshot_set_column(sono_snapshot *snapshot, sono_column_id id, size_t n_rows,
                              size_t index_address)
{
    sono_encode(snapshot->image + snapshot->n_rows_at[id], n_rows, 8);
    sono_encode(snapshot->image + snapshot->index_at[id], index_address, 8);
}

void sono_snapshot_unlink(sono_snapshot *snapshot, size_t group, const char *name)
{
    unsigned char *image = snapshot->image;
    size_t at = snapshot->group_at[group] + HEADER_PREFIX_BYTES, length;
    size_t end = at + sono_decode(image + snapshot->group_at[group] + HEADER_SIZE_AT, 4);
    for (; at < end; at += MESSAGE_PREFIX_BYTES + sono_decode(image + at + MESSAGE_SIZE_AT, 2)) {
        if (sono_decode(image + at, 2) != LINK)
            continue;
        size_t name_at = find_link_name(&length, snapshot, at + MESSAGE_PREFIX_BYTES);
        if (length == strlen(name) && memcmp(image + name_at, name, length) == 0)
            sono_encode(image + at, NIL, 2);
    }
}
