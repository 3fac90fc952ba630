/* A reader learns the file's length, the end that its superblock states, its root and then the
 * headers, each once and at its own time, and fails if one lies beyond the one before. So each of
 * the first two runs well ahead of the next, and when space is given out the headers are written
 * anew elsewhere, which leaves an earlier reader's view as it was.
 *
 * Between heads, the only bytes that change in what a head shows are entries of the chunk indices
 * and texts and references beyond its rows, which no reader of those rows follows. */
#include "formats/recorder/layout/growing_file.h"

#include <errno.h>
#include <string.h>

#include "base/os/file.h"
#include "formats/recorder/layout/encoding.h"

enum { SUPERBLOCK_END_AT = 40, SUPERBLOCK_ROOT_AT = 64 };
enum { ALIGNMENT = 64, LEAD_BYTES = 1 << 25 };

/* Small commits update the last snapshot where it lies, to keep snapshots a small share of the
 * file. */
enum { ROW_BYTES_PER_SNAPSHOT_BYTE = 8 };

/* Where the next commit puts what it adds; 0 for what it does not. */
typedef struct {
    size_t nodes_at[SONO_N_COLUMNS], chunk_at[SONO_N_COLUMNS], texts_at;
    size_t references_at, snapshot_at, end;
} placement;

sono_growing_file sono_growing_file_plan(const sono_structure *structure,
                                         sono_snapshot snapshots[2], size_t max_bytes)
{
    return (sono_growing_file){.fd = -1,
                               .structure = structure,
                               .snapshots = snapshots,
                               .has_next_at = structure->has_next_at,
                               .max_bytes = max_bytes ? max_bytes : SIZE_MAX,
                               .end = structure->bytes,
                               .stated_end = structure->bytes,
                               .length = structure->bytes};
}

int sono_growing_file_start(sono_growing_file *file, int fd, uint32_t part_index)
{
    const sono_structure *s = file->structure;
    file->fd = file->head.fd = fd;
    if (s->bytes > sono_disk_size_limit())
        return EFBIG;
    int errnum = sono_disk_write(fd, s->image, s->bytes, 0);
    return errnum ? errnum : sono_disk_write(fd, &part_index, sizeof part_index, s->part_index_at);
}

/* A kill can come between the pages of a write, so the columns' headers share one. */
static void place_snapshot(placement *p, const sono_growing_file *f, const sono_snapshot *snapshot)
{
    if (snapshot->has_scales && sono_reference_heap_is_full(&f->references)) {
        p->references_at = sono_round_up(p->end, ALIGNMENT);
        p->end = p->references_at + SONO_REFERENCE_HEAP_BYTES;
    }
    size_t at = sono_round_up(p->end, ALIGNMENT);
    if (at % SONO_SNAPSHOT_PAGE_BYTES + snapshot->columns_bytes > SONO_SNAPSHOT_PAGE_BYTES)
        at = sono_round_up(at, SONO_SNAPSHOT_PAGE_BYTES);
    p->snapshot_at = at;
    p->end = at + snapshot->bytes;
}

/* The first note needs a chunk, so the larger snapshot is never written over the smaller. */
static sono_snapshot *snapshot_for(const sono_growing_file *f, const sono_commit *commit)
{
    return &f->snapshots[commit->note || f->n_rows[SONO_TABLE_CHANGES] ||
                         f->n_rows[SONO_TABLE_FORMATS]];
}

static bool lists_table_rows(const sono_growing_file *f, size_t id)
{
    return id == SONO_COLUMN_DATA && f->structure->columns[SONO_COLUMN_N_ROWS].row_bytes;
}

/* The rows that a column's last chunk can still take. */
static size_t count_free_rows(const sono_growing_file *f, size_t id)
{
    return sono_round_up(f->n_rows[id], f->structure->columns[id].rows_per_chunk) - f->n_rows[id];
}

static size_t count_new_rows(const sono_growing_file *f, const sono_commit *commit, size_t id)
{
    if (id >= SONO_FIRST_TABLE)
        return commit->note && commit->table == id;
    if (lists_table_rows(f, id))
        return commit->n_data_rows;
    return f->structure->columns[id].row_bytes ? commit->n_frames : 0;
}

static placement place_needs(const sono_growing_file *f, const sono_commit *commit)
{
    placement p = {.end = f->end};
    for (size_t id = 0; id < SONO_N_COLUMNS; id++) {
        const sono_column *c = &f->structure->columns[id];
        size_t n_new = count_new_rows(f, commit, id);
        if (!n_new || n_new <= count_free_rows(f, id))
            continue;
        p.nodes_at[id] = p.end;
        p.chunk_at[id] =
            sono_round_up(p.end + sono_chunk_index_bytes_needed(&f->indices[id], c), ALIGNMENT);
        p.end = p.chunk_at[id] + c->rows_per_chunk * c->row_bytes;
    }
    size_t text_bytes =
        commit->note
            ? sono_text_heap_bytes_needed(&f->heaps[commit->table - SONO_FIRST_TABLE], commit->note)
            : 0;
    if (text_bytes) {
        p.texts_at = sono_round_up(p.end, SONO_SNAPSHOT_PAGE_BYTES);
        p.end = p.texts_at + text_bytes;
    }
    if (p.end > f->end || commit->has_new_groups)
        place_snapshot(&p, f, snapshot_for(f, commit));
    return p;
}

size_t sono_growing_file_next_end(const sono_growing_file *file, const sono_commit *commit)
{
    return place_needs(file, commit).end;
}

size_t sono_growing_file_free_frames(const sono_growing_file *file)
{
    size_t n = SIZE_MAX;
    for (size_t id = 0; id < SONO_FIRST_TABLE; id++) {
        const sono_column *c = &file->structure->columns[id];
        if (lists_table_rows(file, id))
            return 1;
        if (c->row_bytes)
            n = SONO_MIN(n, c->rows_per_chunk - file->n_rows[id] % c->rows_per_chunk);
    }
    return n;
}

static int extend(sono_growing_file *f, size_t end)
{
    size_t limit = SONO_MIN(sono_disk_size_limit(), f->max_bytes);
    size_t lead = LEAD_BYTES + (end - f->end);
    if (end > limit)
        return EFBIG;
    if (f->stated_end >= SONO_MIN(end + lead, limit))
        return 0;
    size_t wanted_end = end + lead + lead / 4;
    size_t length = SONO_MAX(SONO_MIN(wanted_end + lead, limit), f->length);
    /* The lead is a hole, except on a disk that has none and may lack the room. */
    int errnum = sono_file_resize(f->fd, length);
    if (errnum && (errnum = sono_file_resize(f->fd, length = SONO_MAX(end, f->length))))
        return errnum;
    f->length = length;
    f->stated_end = SONO_MIN(wanted_end, length);
    return 0;
}

static int write_rows(sono_growing_file *f, sono_column_id id, const placement *p, const void *rows,
                      size_t n_rows)
{
    const sono_column *c = &f->structure->columns[id];
    size_t n_first = SONO_MIN(n_rows, count_free_rows(f, id)), first_bytes = n_first * c->row_bytes;
    size_t at = f->last_chunk_at[id] + f->n_rows[id] % c->rows_per_chunk * c->row_bytes;
    int errnum = n_first ? sono_disk_write(f->fd, rows, first_bytes, at) : 0;
    if (errnum || !p->chunk_at[id])
        return errnum;
    f->last_chunk_at[id] = p->chunk_at[id];
    errnum = sono_disk_write(f->fd, (const char *)rows + first_bytes,
                             (n_rows - n_first) * c->row_bytes, p->chunk_at[id]);
    if (!errnum)
        errnum = sono_chunk_index_add(&f->indices[id], c, f->fd, p->chunk_at[id], p->nodes_at[id]);
    return errnum;
}

static int write_note(sono_growing_file *f, const sono_commit *commit, const placement *p)
{
    unsigned char row[sizeof(uint64_t) + (size_t)SONO_NOTE_MAX_TEXTS * SONO_TEXT_REFERENCE_BYTES];
    sono_encode(row, commit->note->number, sizeof(uint64_t));
    int errnum =
        sono_text_heap_add(row + sizeof(uint64_t), &f->heaps[commit->table - SONO_FIRST_TABLE],
                           commit->note, f->fd, p->texts_at);
    return errnum ? errnum : write_rows(f, commit->table, p, row, 1);
}

static int write_snapshot(sono_growing_file *f, const sono_commit *commit, const placement *p)
{
    sono_snapshot *s = snapshot_for(f, commit);
    for (sono_column_id id = 0; id < s->n_columns; id++) {
        size_t n_rows = f->n_rows[id] + count_new_rows(f, commit, id);
        if (f->structure->columns[id].row_bytes)
            sono_snapshot_set_column(
                s, id, n_rows, n_rows ? sono_chunk_index_root(&f->indices[id]) : SONO_NO_ADDRESS);
    }
    if (!p->snapshot_at)
        return 0;
    f->snapshot_at = p->snapshot_at;
    f->bytes_since_snapshot = 0;
    sono_snapshot_move(s, f->snapshot_at);
    int errnum = s->has_scales ? sono_reference_heap_add(&f->references, f->fd, p->references_at,
                                                         f->snapshot_at + s->frame_scale_at)
                               : 0;
    sono_snapshot_set_frame_scale(s, f->references.address, f->references.n_used);
    return errnum ? errnum : sono_disk_write(f->fd, s->image, s->bytes, f->snapshot_at);
}

static void take_head(sono_growing_file *f, const sono_snapshot *s)
{
    sono_file_head *head = &f->head;
    head->n_frames = f->n_rows[SONO_COLUMN_SEQUENCE];
    head->stated_end = f->stated_end;
    head->root_at = f->snapshot_at + s->root_at;
    head->snapshot_at = f->snapshot_at;
    head->columns_bytes = s->columns_bytes;
    memcpy(head->columns, s->image, s->columns_bytes);
}

/* A snapshot is whole from the time that it is placed, so the disk may get the superblock and the
 * columns' headers in either order. */
int sono_file_head_write(const sono_file_head *head)
{
    if (!head->snapshot_at)
        return 0;
    /* The write that shows the frames must be the last, or its frames could go uncounted. */
    unsigned char root[8];
    int errnum = sono_disk_read(head->fd, root, sizeof root, SUPERBLOCK_ROOT_AT, NULL);
    if (!errnum)
        errnum = sono_write_encoded(head->fd, head->stated_end, 8, SUPERBLOCK_END_AT);
    if (!errnum)
        errnum = sono_disk_write(head->fd, head->columns, head->columns_bytes, head->snapshot_at);
    if (errnum || sono_decode(root, sizeof root) == head->root_at)
        return errnum;
    return sono_write_encoded(head->fd, head->root_at, 8, SUPERBLOCK_ROOT_AT);
}

int sono_growing_file_add(sono_growing_file *file, const sono_commit *commit)
{
    const sono_column *columns = file->structure->columns;
    const sono_snapshot *snapshot = snapshot_for(file, commit);
    placement p = place_needs(file, commit);
    file->bytes_since_snapshot +=
        count_new_rows(file, commit, SONO_COLUMN_DATA) *
        (columns[SONO_COLUMN_DATA].row_bytes + columns[SONO_COLUMN_IMAGINARY].row_bytes);
    if (!p.snapshot_at &&
        file->bytes_since_snapshot >= ROW_BYTES_PER_SNAPSHOT_BYTE * snapshot->bytes) {
        placement fresh = p;
        place_snapshot(&fresh, file, snapshot);
        if (fresh.end <= file->max_bytes)
            p = fresh;
    }
    int errnum = p.end > file->end ? extend(file, p.end) : 0;
    if (!errnum)
        file->end = p.end;
    for (sono_column_id id = 0; id < SONO_FIRST_TABLE && !errnum; id++)
        if (count_new_rows(file, commit, id))
            errnum = write_rows(file, id, &p, commit->rows[id], count_new_rows(file, commit, id));
    if (!errnum && commit->note)
        errnum = write_note(file, commit, &p);
    if (!errnum)
        errnum = write_snapshot(file, commit, &p);
    if (errnum)
        return errnum;
    for (size_t id = 0; id < SONO_N_COLUMNS; id++)
        file->n_rows[id] += count_new_rows(file, commit, id);
    take_head(file, snapshot);
    return 0;
}

bool sono_growing_file_is_intact(const sono_growing_file *file)
{
    sono_file_info info;
    return sono_file_inspect(&info, file->fd) == 0 && info.n_names && info.bytes == file->length;
}

/* The file is cut only once the disk has the superblock that states the nearer end. */
int sono_growing_file_close(sono_growing_file *file, bool *is_committed)
{
    file->head.stated_end = file->stated_end = file->end;
    int errnum = sono_file_sync(file->fd);
    if (!errnum)
        errnum = sono_file_head_write(&file->head);
    if (!(*is_committed = !errnum))
        return errnum;
    if ((errnum = sono_file_sync(file->fd)) || (errnum = sono_file_resize(file->fd, file->end)))
        return errnum;
    file->length = file->end;
    return 0;
}

int sono_growing_file_mark_continued(const sono_growing_file *file)
{
    int errnum = sono_write_encoded(file->fd, 1, 1, file->has_next_at);
    return errnum ? errnum : sono_file_sync(file->fd);
}
