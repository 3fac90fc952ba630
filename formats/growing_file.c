/* A reader learns the file's length, the end that its superblock states, its root and then the
 * headers, each once and at its own time, and fails if one lies beyond the one before. So each of
 * the first two runs well ahead of the next, and when space is given out the headers are written
 * anew elsewhere, which leaves an earlier reader's view as it was. */
#include "formats/growing_file.h"

#include <errno.h>
#include <unistd.h>

#include "formats/encoding.h"

enum { SUPERBLOCK_END_AT = 40, SUPERBLOCK_ROOT_AT = 64 };
enum { ALIGNMENT = 64, LEAD_BYTES = 1 << 25 };

/* Small commits update the last snapshot where it lies, to keep snapshots a small share of the
 * file. */
enum { ROW_BYTES_PER_SNAPSHOT_BYTE = 8 };

/* Where the next commit puts what it adds; 0 for what it does not. */
typedef struct {
    size_t nodes_at[SONO_N_COLUMNS], chunk_at[SONO_N_COLUMNS], snapshot_at, end;
} placement;

sono_growing_file sono_growing_file_plan(const sono_structure *structure, sono_snapshot *snapshot,
                                         size_t max_bytes)
{
    return (sono_growing_file){.fd = -1,
                               .structure = structure,
                               .snapshot = snapshot,
                               .max_bytes = max_bytes ? max_bytes : SIZE_MAX,
                               .end = structure->bytes,
                               .stated_end = structure->bytes,
                               .length = structure->bytes};
}

int sono_growing_file_start(sono_growing_file *file, int fd, uint32_t part_index)
{
    const sono_structure *s = file->structure;
    file->fd = fd;
    if (s->bytes > sono_disk_size_limit())
        return EFBIG;
    int errnum = sono_disk_write(fd, s->image, s->bytes, 0);
    return errnum ? errnum : sono_disk_write(fd, &part_index, sizeof part_index, s->part_index_at);
}

/* A kill can come between the pages of a write, so the columns' headers share one. */
static void place_snapshot(placement *p, const sono_snapshot *snapshot)
{
    size_t at = sono_round_up(p->end, ALIGNMENT);
    if (at % SONO_SNAPSHOT_PAGE_BYTES + snapshot->columns_bytes > SONO_SNAPSHOT_PAGE_BYTES)
        at = sono_round_up(at, SONO_SNAPSHOT_PAGE_BYTES);
    p->snapshot_at = at;
    p->end = at + snapshot->bytes;
}

static placement place_needs(const sono_growing_file *f)
{
    placement p = {.end = f->end};
    for (size_t id = 0; id < SONO_N_COLUMNS; id++) {
        const sono_column *c = &f->structure->columns[id];
        if (!c->row_bytes || f->n_rows % c->rows_per_chunk)
            continue;
        p.nodes_at[id] = p.end;
        p.chunk_at[id] =
            sono_round_up(p.end + sono_chunk_index_room(&f->indices[id], c), ALIGNMENT);
        p.end = p.chunk_at[id] + c->rows_per_chunk * c->row_bytes;
    }
    if (p.end > f->end)
        place_snapshot(&p, f->snapshot);
    return p;
}

size_t sono_growing_file_next_end(const sono_growing_file *file) { return place_needs(file).end; }

size_t sono_growing_file_room(const sono_growing_file *file)
{
    size_t n = sono_growing_file_next_end(file) <= file->max_bytes ? SIZE_MAX : 0;
    for (size_t id = 0; id < SONO_N_COLUMNS; id++) {
        const sono_column *c = &file->structure->columns[id];
        if (c->row_bytes)
            n = SONO_MIN(n, c->rows_per_chunk - file->n_rows % c->rows_per_chunk);
    }
    return n;
}

static int state_end(sono_growing_file *f, size_t stated_end)
{
    f->stated_end = stated_end;
    return sono_write_encoded(f->fd, stated_end, 8, SUPERBLOCK_END_AT);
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
    if (ftruncate(f->fd, (off_t)length) &&
        ftruncate(f->fd, (off_t)(length = SONO_MAX(end, f->length))))
        return errno;
    f->length = length;
    return state_end(f, SONO_MIN(wanted_end, length));
}

static int write_rows(sono_growing_file *f, sono_column_id id, const placement *p, const void *rows,
                      size_t n_rows)
{
    const sono_column *c = &f->structure->columns[id];
    if (p->chunk_at[id])
        f->last_chunk_at[id] = p->chunk_at[id];
    int errnum =
        sono_disk_write(f->fd, rows, n_rows * c->row_bytes,
                        f->last_chunk_at[id] + f->n_rows % c->rows_per_chunk * c->row_bytes);
    if (!errnum && p->chunk_at[id])
        errnum = sono_chunk_index_add(&f->indices[id], c, f->fd, p->chunk_at[id], p->nodes_at[id]);
    if (!errnum)
        sono_snapshot_set_column(f->snapshot, id, f->n_rows + n_rows,
                                 sono_chunk_index_root(&f->indices[id]));
    return errnum;
}

static int write_snapshot(sono_growing_file *f, const placement *p)
{
    sono_snapshot *s = f->snapshot;
    if (!p->snapshot_at)
        return sono_disk_write(f->fd, s->image, s->columns_bytes, f->snapshot_at);
    f->snapshot_at = p->snapshot_at;
    f->bytes_since_snapshot = 0;
    sono_snapshot_move(s, f->snapshot_at);
    int errnum = sono_disk_write(f->fd, s->image, s->bytes, f->snapshot_at);
    return errnum ? errnum
                  : sono_write_encoded(f->fd, f->snapshot_at + s->root_at, 8, SUPERBLOCK_ROOT_AT);
}

int sono_growing_file_commit(sono_growing_file *file, const void *const rows[SONO_N_COLUMNS],
                             size_t n_rows)
{
    const sono_column *columns = file->structure->columns;
    placement p = place_needs(file);
    file->bytes_since_snapshot +=
        n_rows * (columns[SONO_COLUMN_DATA].row_bytes + columns[SONO_COLUMN_IMAGINARY].row_bytes);
    if (!p.snapshot_at &&
        file->bytes_since_snapshot >= ROW_BYTES_PER_SNAPSHOT_BYTE * file->snapshot->bytes) {
        placement fresh = p;
        place_snapshot(&fresh, file->snapshot);
        if (fresh.end <= file->max_bytes)
            p = fresh;
    }
    int errnum = p.end > file->end ? extend(file, p.end) : 0;
    if (!errnum)
        file->end = p.end;
    for (sono_column_id id = 0; id < SONO_N_COLUMNS && !errnum; id++)
        if (columns[id].row_bytes)
            errnum = write_rows(file, id, &p, rows[id], n_rows);
    if (!errnum && !(errnum = write_snapshot(file, &p)))
        file->n_rows += n_rows;
    return errnum;
}

int sono_growing_file_trim(sono_growing_file *file)
{
    if (file->length <= file->end)
        return 0;
    int errnum = state_end(file, file->end);
    if (errnum || ftruncate(file->fd, (off_t)file->end))
        return errnum ? errnum : errno;
    file->length = file->end;
    return 0;
}

int sono_growing_file_mark_continued(const sono_growing_file *file)
{
    return sono_write_encoded(file->fd, 1, 1, file->structure->has_next_at);
}
