#include "formats/recorder/writer.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/path.h"
#include "formats/recorder/change_queue.h"
#include "formats/recorder/differences.h"
#include "formats/recorder/inventory.h"
#include "formats/recorder/layout/syncer.h"
#include "formats/recorder/part_watch.h"
#include "formats/recorder/rows.h"
#include "formats/recorder/uff_layout.h"

struct sono_writer {
    sono_write_request request; /* less its format */
    char run_id[SONO_RUN_ID_BYTES];
    sono_structure structure;
    sono_snapshot snapshots[2];
    sono_rows rows;

    sono_change_queue changes;
    sono_held_format *held;
    char *config;      /* the request's, once that has been restated */
    bool is_outdated;  /* the structure is from before the last restatement */
    cJSON *stated;     /* the flat description that the part gives its next frame; NULL: its own */
    char *differences; /* the row of /formats that the next frame needs, or NULL */

    /* The first part stays locked to the end, since that keeps other runs off all of them. */
    sono_output_lock first, later[2];
    size_t part_index;
    sono_growing_file file, previous;
    bool is_open; /* the file has its name, and has yet to be closed */
    bool has_failed;

    sono_inventory earlier; /* what was there at the start, if it may be overwritten */
    sono_part_watch watch;
    sono_syncer *syncer;
    size_t n_written, n_in_earlier_parts;
    atomic_size_t n_committed; /* of this part */
};

static sono_output_lock *lock_of(sono_writer *w, size_t part_index)
{
    return part_index ? &w->later[part_index % 2] : &w->first;
}

/* Passes on 0, or fails for the part being written. */
static sono_status check_disk(sono_writer *w, int errnum, sono_error *err)
{
    const char *path = lock_of(w, w->part_index)->path;
    if (errnum == ESTALE)
        return sono_fail(
            err, SONO_ERR_IO, "path",
            "\"%s\": was removed, replaced or truncated by another program while it was "
            "being written",
            path);
    return errnum ? sono_fail_errno(err, errnum, "path", path) : SONO_OK;
}

static void report_failure(void *writer, int errnum)
{
    sono_writer *w = writer;
    sono_error err;
    if (w->request.fail && check_disk(w, errnum, &err) != SONO_OK)
        w->request.fail(w->request.context, &err);
}

static void count_committed(void *writer, size_t n_frames)
{
    sono_writer *w = writer;
    if (w->request.count)
        w->request.count(w->request.context, (int64_t)n_frames - (int64_t)w->n_committed);
    w->n_committed = n_frames;
}

/* Whether the run may go on in a second part. A guess that is wrong harms no file: no part ever
 * replaces one. */
static bool may_have_parts(const sono_writer *w)
{
    const sono_write_request *r = &w->request;
    double bytes = (double)w->structure.bytes +
                   1.25 * (double)r->n_frames * (double)sono_format_bytes(&w->held->format);
    return (r->layout == SONO_FILE_UFF && r->may_change) ||
           (r->max_file_bytes && (!r->n_frames || bytes > (double)r->max_file_bytes));
}

typedef struct {
    const char *first;
    bool has_parts;
} new_output;

/* Only those that the run would write are in its way, and those that would pass for its own. */
static sono_status check_name_is_free(void *context, const char *path, sono_error *err)
{
    const new_output *o = context;
    bool is_shard =
        sono_part_kind_of(sono_path_name(path), sono_path_name(o->first)) == SONO_PART_OF_SHARD;
    return o->has_parts || is_shard ? sono_output_lock_check(path, false, err) : SONO_OK;
}

static sono_status check_other_files(sono_writer *w, sono_error *err)
{
    char path[PATH_MAX];
    SONO_TRY(sono_path_resolve(path, w->request.path, err));
    new_output output = {path, may_have_parts(w)};
    if (!w->request.overwrite)
        return sono_parts_visit(path, check_name_is_free, &output, err);
    SONO_TRY(sono_inventory_take(&w->earlier, path, err));
    return sono_inventory_check_replaceable(&w->earlier, output.has_parts, err);
}

static sono_growing_file plan_file(sono_writer *w)
{
    return sono_growing_file_plan(&w->structure, w->snapshots, w->request.max_file_bytes);
}

static sono_status build_structure(sono_writer *w, sono_error *err)
{
    sono_structure_free(&w->structure);
    if (sono_structure_build(&w->structure, &w->request, w->held, w->run_id, err) == SONO_OK &&
        sono_snapshot_init(&w->snapshots[0], &w->structure, false, err) == SONO_OK &&
        sono_snapshot_init(&w->snapshots[1], &w->structure, true, err) == SONO_OK)
        return SONO_OK;
    sono_error_prefix(err, "path: \"%s\"", w->request.path);
    return err->status;
}

/* Does all that needs no change to the disk. */
static sono_status prepare(sono_writer *w, const sono_format *format, sono_error *err)
{
    sono_write_request *request = &w->request;
    if (request->layout == SONO_FILE_UFF)
        SONO_TRY(sono_uff_check(format, err));
    SONO_TRY(sono_output_lock_check(request->path, request->overwrite, err));
    SONO_TRY(sono_run_id_create(w->run_id, err));
    SONO_TRY(sono_held_format_create(&w->held, format, request->layout, err));
    SONO_TRY(build_structure(w, err));
    const sono_commit frame = {.n_frames = 1, .n_data_rows = format->capacity};
    sono_growing_file file = plan_file(w);
    if (!sono_growing_file_fits(&file, &frame))
        return sono_refuse(err, "max_file_bytes", "%zu is too small: a file of one frame takes %zu",
                           request->max_file_bytes, sono_growing_file_next_end(&file, &frame));
    if (!request->is_for_job && !request->is_only_checked)
        SONO_TRY(check_other_files(w, err));
    return sono_rows_init(&w->rows, &w->structure, &w->held->uff, err);
}

static sono_status write_structure(sono_writer *w, sono_error *err)
{
    int fd = lock_of(w, w->part_index)->fd;
    w->file = plan_file(w);
    return check_disk(w, sono_growing_file_start(&w->file, fd, (uint32_t)w->part_index), err);
}

static sono_status start_part(sono_writer *w, const char *path, const sono_permissions *permissions,
                              sono_error *err)
{
    bool overwrite = w->request.overwrite && !w->part_index;
    w->file = plan_file(w);
    SONO_TRY(
        sono_output_lock_take_with(lock_of(w, w->part_index), path, overwrite, permissions, err));
    return write_structure(w, err);
}

static sono_status create_prepared(sono_writer **out, const sono_write_request *request,
                                   sono_error *err)
{
    if (!(*out = calloc(1, sizeof **out)))
        return sono_fail_memory(err);
    (*out)->request = *request;
    (*out)->request.format = NULL;
    return prepare(*out, request->format, err);
}

sono_status sono_writer_check(const sono_write_request *request, sono_error *err)
{
    sono_writer *w = NULL;
    sono_status status = create_prepared(&w, request, err);
    sono_writer_destroy(&w);
    return status;
}

sono_status sono_writer_create(sono_writer **out, const sono_write_request *request,
                               sono_error *err)
{
    sono_status status = create_prepared(out, request, err);
    sono_permissions permissions =
        sono_permissions_of(request->permissions_path ? request->permissions_path : request->path);
    if (status == SONO_OK)
        status = sono_syncer_create(
            &(*out)->syncer, (sono_sync_listener){count_committed, report_failure, *out}, err);
    if (status == SONO_OK)
        status = start_part(*out, request->path, &permissions, err);
    if (status != SONO_OK)
        sono_writer_destroy(out);
    return status;
}

static sono_status remove_earlier_parts(sono_writer *w, sono_error *err)
{
    bool has_removed = false;
    for (size_t i = 0; i < w->earlier.count; i++) {
        const sono_stored_file *f = &w->earlier.files[i];
        if (f->is_of_output && f->kind != SONO_NO_PART) {
            SONO_TRY(sono_stored_file_remove(f, err));
            has_removed = true;
        }
    }
    return has_removed ? sono_path_sync_folder(w->first.path, err) : SONO_OK;
}

static sono_status check_intact(sono_writer *w, sono_error *err)
{
    if (sono_growing_file_is_intact(&w->file))
        return SONO_OK;
    sono_syncer_withdraw(w->syncer);
    count_committed(w, 0);
    w->is_open = false;
    return check_disk(w, ESTALE, err);
}

/* Gives the part its name once it holds a frame or is full, and only then lets go of the one
 * before. Nobody reads a draft, so its head need not wait for the disk. */
static sono_status publish_part(sono_writer *w, sono_error *err)
{
    sono_output_lock *lock = lock_of(w, w->part_index);
    if (lock->is_published)
        return SONO_OK;
    SONO_TRY(sono_part_watch_add(&w->watch, lock->fd, err));
    SONO_TRY(check_disk(w, sono_file_head_write(&w->file.head), err));
    if (w->part_index == 0 && sono_inventory_has_moved(&w->earlier))
        sono_inventory_free(&w->earlier);
    sono_status status = sono_output_lock_publish(lock, err);
    if ((w->is_open = lock->is_published)) {
        count_committed(w, w->file.head.n_frames);
        sono_syncer_watch(w->syncer, &w->file.head);
    }
    SONO_TRY(status);
    if (w->part_index == 0)
        return remove_earlier_parts(w, err);
    sono_output_lock *before = lock_of(w, w->part_index - 1);
    int errnum = sono_growing_file_mark_continued(&w->previous);
    if (errnum)
        return sono_fail_errno(err, errnum, "path", before->path);
    if (before != &w->first)
        sono_output_lock_release(before);
    return SONO_OK;
}

/* After a sync has failed the kernel may have dropped the pages, and a second would not say so. */
static sono_status close_part(sono_writer *w, sono_error *err)
{
    if (!w->is_open)
        return SONO_OK;
    SONO_TRY(check_intact(w, err));
    w->is_open = false;
    SONO_TRY(check_disk(w, sono_syncer_withdraw(w->syncer), err));
    bool is_committed = false;
    int errnum = sono_growing_file_close(&w->file, &is_committed);
    if (is_committed)
        count_committed(w, w->file.head.n_frames);
    sono_part_watch_close(&w->watch, w->file.end);
    return check_disk(w, errnum, err);
}

/* Passes on a status. After a failure the writer commits what it can, and takes no more. */
static sono_status settle(sono_writer *w, sono_status status)
{
    sono_error later;
    if ((w->has_failed = status != SONO_OK))
        close_part(w, &later);
    return status;
}

static sono_status check_usable(const sono_writer *w, sono_error *err)
{
    return w->has_failed ? sono_fail(err, SONO_ERR_IO, "path", "\"%s\": an earlier write failed",
                                     w->request.path)
                         : SONO_OK;
}

static void forget_differences(sono_writer *w)
{
    cJSON_free(w->differences);
    w->differences = NULL;
}

/* Works out whether the next frame needs a row of /formats, and what it is to say. */
static sono_status find_differences(sono_writer *w, sono_error *err)
{
    const cJSON *own = w->structure.description, *wanted = w->held->description;
    forget_differences(w);
    if (sono_json_equal(w->stated ? w->stated : own, wanted))
        return SONO_OK;
    cJSON *differences = sono_differences_find(own, wanted);
    w->differences = cJSON_PrintUnformatted(differences);
    cJSON_Delete(differences);
    return w->differences ? SONO_OK : sono_fail_memory(err);
}

static void unlink_member(sono_writer *w, size_t group, const char *name)
{
    for (size_t i = 0; i < SONO_COUNT(w->snapshots); i++) {
        sono_snapshot_unlink(&w->snapshots[i], group, name);
        sono_snapshot_detach_scales(&w->snapshots[i]);
    }
}

/* A part has the format and config of its first frame. If UFF has no words for that format, the
 * part gets the last structure less its waves and time zero, so that no reader of UFF images it. */
static sono_status describe_next_frame(sono_writer *w, sono_error *err)
{
    enum { UFF_OBJECT = 1 }; /* among the structure's groups */
    sono_error ignored;
    cJSON_Delete(w->stated);
    w->stated = NULL;
    if (w->is_outdated && w->request.layout == SONO_FILE_UFF &&
        sono_uff_check(&w->held->format, &ignored) != SONO_OK) {
        unlink_member(w, UFF_OBJECT, "sequence");
        unlink_member(w, UFF_OBJECT, "initial_time");
    } else if (w->is_outdated) {
        SONO_TRY(build_structure(w, err));
    }
    w->is_outdated = false;
    return find_differences(w, err);
}

/* The page cache could take gigabytes before the first sync ends, and a short run would then have
 * next to nothing after a kill. So no more frames wait for the disk than are on it already. */
static int keep_pace_with_disk(sono_writer *w)
{
    enum { SLACK_BYTES = 1 << 22 };
    size_t most_waiting = (w->n_written + SLACK_BYTES / sono_format_bytes(&w->held->format)) / 2;
    size_t n_in_part = w->file.head.n_frames;
    return n_in_part - w->n_committed > most_waiting
               ? sono_syncer_wait(w->syncer, n_in_part - most_waiting)
               : 0;
}

static sono_status commit(sono_writer *w, const sono_commit *c, sono_error *err)
{
    if (!sono_growing_file_fits(&w->file, c))
        return sono_refuse(err, "max_file_bytes",
                           "%zu is too small: after a live change, a part takes %zu",
                           w->request.max_file_bytes, sono_growing_file_next_end(&w->file, c));
    SONO_TRY(check_intact(w, err));
    SONO_TRY(check_disk(w, sono_growing_file_add(&w->file, c), err));
    w->n_written += c->n_frames;
    if (!w->is_open)
        return SONO_OK;
    SONO_TRY(check_disk(w, sono_syncer_post(w->syncer, &w->file.head), err));
    return check_disk(w, keep_pace_with_disk(w), err);
}

static sono_status roll_over(sono_writer *w, sono_error *err)
{
    char path[PATH_MAX];
    SONO_TRY(publish_part(w, err));
    SONO_TRY(close_part(w, err));
    w->previous = w->file;
    w->n_in_earlier_parts += w->n_committed;
    w->n_committed = 0;
    SONO_TRY(describe_next_frame(w, err));
    sono_part_path(path, w->first.path, ++w->part_index);
    return start_part(w, path, &w->first.permissions, err);
}

/* Those that wait, or only as many of them as the part has room for. */
static sono_status write_changes(sono_writer *w, bool all, sono_error *err)
{
    for (; w->changes.oldest; sono_change_queue_drop(&w->changes)) {
        sono_commit c = {.note = &w->changes.oldest->note, .table = SONO_TABLE_CHANGES};
        if (!sono_growing_file_fits(&w->file, &c)) {
            if (!all)
                break;
            SONO_TRY(roll_over(w, err));
        }
        SONO_TRY(commit(w, &c, err));
    }
    return SONO_OK;
}

/* For changes that came before the first frame, while the draft holds nothing. */
static sono_status start_again(sono_writer *w, sono_error *err)
{
    SONO_TRY(describe_next_frame(w, err));
    SONO_TRY(check_disk(w, sono_file_resize(w->file.fd, 0), err));
    return write_structure(w, err);
}

static bool has_moved(const sono_writer *w, const char *owner, const char *axis)
{
    const cJSON *first = sono_json_get(sono_json_get(w->structure.description, owner), axis);
    const cJSON *next = sono_json_get(sono_json_get(w->held->description, owner), axis);
    return first ? !sono_json_equal(first, next) : next && strcmp(owner, "grid") == 0;
}

static const char *const grid_axes[] = {"x_m", "y_m", "z_m", "r_m", "angle_rad", "apex_m"};
enum { MOST_AXES = SONO_COUNT(grid_axes) + SONO_MAX_RANK };

/* Gives the datasets of coordinates that do not hold for the next frame, and returns how many. */
static size_t list_moved_axes(const char *names[MOST_AXES], const sono_writer *w)
{
    const sono_format *f = &w->held->format;
    size_t n = 0;
    for (size_t i = 0; w->differences && i < SONO_COUNT(grid_axes); i++)
        if (has_moved(w, "grid", grid_axes[i]) && !sono_format_field(f, grid_axes[i]))
            names[n++] = grid_axes[i];
    for (size_t i = 0; w->differences && i < f->n_axes; i++)
        if (has_moved(w, "coordinates", f->axes[i].name))
            names[n++] = f->axes[i].name;
    return n;
}

static sono_commit commit_of_frames(const sono_writer *w, sono_note *note, size_t n_frames)
{
    const char *moved[MOST_AXES];
    *note = (sono_note){w->file.n_rows[SONO_COLUMN_SEQUENCE], 1, {w->differences}};
    return (sono_commit){.n_frames = n_frames,
                         .rows = w->rows.columns,
                         .note = w->differences ? note : NULL,
                         .table = SONO_TABLE_FORMATS,
                         .has_new_groups = list_moved_axes(moved, w) > 0,
                         .n_data_rows = w->rows.count.n_rows};
}

/* A user who set no size for parts does not expect any, and is told once. */
static sono_status begin_new_geometry(sono_writer *w, sono_error *err)
{
    char message[PATH_MAX + 128];
    SONO_TRY(roll_over(w, err));
    if (w->part_index > 1 || w->request.max_file_bytes || !w->request.warn)
        return SONO_OK;
    snprintf(message, sizeof message,
             "a UFF file has one geometry, so each change begins a new part, first \"%s\"",
             lock_of(w, w->part_index)->path);
    w->request.warn(w->request.context, message);
    return SONO_OK;
}

/* The first part takes its first frame before any changes, since they could fill it, and it would
 * then replace a file while it held no frame. */
static sono_status make_room_for_frame(sono_writer *w, sono_error *err)
{
    sono_note note;
    if (!w->first.is_published)
        return w->is_outdated ? start_again(w, err) : SONO_OK;
    if (w->request.layout == SONO_FILE_UFF && w->is_outdated && w->differences)
        SONO_TRY(begin_new_geometry(w, err));
    SONO_TRY(write_changes(w, true, err));
    sono_commit c = commit_of_frames(w, &note, 1);
    return sono_growing_file_fits(&w->file, &c) ? SONO_OK : roll_over(w, err);
}

/* An axis that no longer holds for every frame leaves the file, so that nobody goes by it. */
static sono_status commit_frames(sono_writer *w, size_t n_frames, sono_error *err)
{
    sono_note note;
    sono_commit c = commit_of_frames(w, &note, n_frames);
    if (w->differences) {
        cJSON_Delete(w->stated);
        if (!(w->stated = cJSON_Duplicate(w->held->description, true)))
            return sono_fail_memory(err);
    }
    const char *moved[MOST_AXES];
    for (size_t i = list_moved_axes(moved, w); i--;)
        unlink_member(w, 0, moved[i]);
    SONO_TRY(commit(w, &c, err));
    forget_differences(w);
    return w->first.is_published ? SONO_OK : write_changes(w, false, err);
}

static sono_status append(sono_writer *w, const sono_frames *frames, sono_threads *threads,
                          sono_error *err)
{
    for (size_t done = 0, n; done < frames->n_frames; done += n) {
        sono_frames part = sono_frames_part(frames, done, 1);
        if (sono_format_is_table(part.format))
            w->rows.count.n_rows = sono_table_n_rows(part.format, part.data);
        SONO_TRY(make_room_for_frame(w, err));
        n = SONO_MIN(frames->n_frames - done, (size_t)SONO_ROWS_AT_ONCE);
        part.n_frames = n = SONO_MIN(n, sono_growing_file_free_frames(&w->file));
        sono_rows_fill(&w->rows, w->held, &part, threads);
        SONO_TRY(commit_frames(w, n, err));
        SONO_TRY(publish_part(w, err));
    }
    sono_error loss;
    if (w->request.warn && sono_part_watch_glance(&w->watch, w->first.path, &loss) != SONO_OK)
        w->request.warn(w->request.context, loss.message);
    return SONO_OK;
}

sono_status sono_writer_append(sono_writer *writer, size_t *n_written, const sono_frames *frames,
                               sono_threads *threads, sono_error *err)
{
    *n_written = 0;
    SONO_TRY(check_usable(writer, err));
    const sono_format *format = &writer->held->format;
    for (size_t i = 0; i < format->n_fields; i++)
        if (!sono_frames_field(frames, format->fields[i].name, 0))
            return sono_refuse(err, "input", "frames came without their %s",
                               format->fields[i].name);
    size_t n_before = writer->n_written;
    sono_status status = append(writer, frames, threads, err);
    *n_written = writer->n_written - n_before;
    return settle(writer, status);
}

/* No part is begun or filled before its first frame is at hand, which it must describe. */
sono_status sono_writer_note_change(sono_writer *writer, uint64_t sequence, const char *key,
                                    const char *value_json, sono_error *err)
{
    SONO_TRY(check_usable(writer, err));
    sono_status status = sono_change_queue_add(&writer->changes, sequence, key, value_json, err);
    if (status == SONO_OK && writer->first.is_published)
        status = write_changes(writer, false, err);
    return settle(writer, status);
}

static sono_status restate(sono_writer *w, const sono_format *format, const char *config,
                           sono_error *err)
{
    sono_held_format *next = NULL;
    if (sono_held_format_create(&next, format, w->request.layout, err) != SONO_OK ||
        sono_held_format_check(w->held, next, err) != SONO_OK) {
        sono_held_format_destroy(&next);
        sono_error_prefix(err, "path: \"%s\"", w->request.path);
        return err->status;
    }
    sono_held_format_destroy(&w->held);
    w->held = next;
    w->is_outdated = true;
    free(w->config);
    w->request.config = w->config = strdup(config);
    return w->config ? find_differences(w, err) : sono_fail_memory(err);
}

sono_status sono_writer_restate(sono_writer *writer, const sono_format *format, const char *config,
                                sono_error *err)
{
    SONO_TRY(check_usable(writer, err));
    return settle(writer, restate(writer, format, config, err));
}

bool sono_writer_keeps_earlier(const sono_writer *writer)
{
    return !writer->first.is_published && sono_inventory_holds_anything(&writer->earlier) &&
           !sono_inventory_has_moved(&writer->earlier);
}

static sono_status finish(sono_writer *w, sono_error *err)
{
    SONO_TRY(write_changes(w, w->first.is_published, err));
    SONO_TRY(publish_part(w, err));
    SONO_TRY(close_part(w, err));
    return sono_part_watch_check(&w->watch, w->first.path, err);
}

sono_status sono_writer_finish(sono_writer *writer, sono_error *err)
{
    SONO_TRY(check_usable(writer, err));
    return sono_writer_keeps_earlier(writer) ? SONO_OK : settle(writer, finish(writer, err));
}

size_t sono_writer_count_lost(const sono_writer *writer)
{
    return writer->is_open ? 0
                           : writer->n_written - writer->n_in_earlier_parts - writer->n_committed;
}

void sono_writer_destroy(sono_writer **writer)
{
    sono_writer *w = *writer;
    sono_error ignored;
    if (!w)
        return;
    close_part(w, &ignored);
    sono_syncer_destroy(&w->syncer);
    sono_part_watch_free(&w->watch);
    sono_inventory_free(&w->earlier);
    sono_output_lock_release(&w->later[0]);
    sono_output_lock_release(&w->later[1]);
    sono_output_lock_release(&w->first);
    sono_rows_free(&w->rows);
    sono_structure_free(&w->structure);
    while (w->changes.oldest)
        sono_change_queue_drop(&w->changes);
    free(w->config);
    sono_held_format_destroy(&w->held);
    cJSON_Delete(w->stated);
    cJSON_free(w->differences);
    free(w);
    *writer = NULL;
}

size_t sono_writer_free_bytes(const sono_writer *writer)
{
    return sono_file_free_bytes(writer->first.fd);
}
