#include "formats/recorder/job_output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/path.h"
#include "formats/recorder/frame_copy.h"

static bool overlaps_shard(const sono_stored_file *f, const sono_inventory *all)
{
    for (const sono_stored_file *s = all->files; s < all->files + all->count; s++)
        if (s->kind == SONO_PART_OF_SHARD && s->n_frames && f->n_frames &&
            s->first_sequence <= f->last_sequence && f->first_sequence <= s->last_sequence)
            return s->origin && f->origin && strcmp(s->origin, f->origin) == 0;
    return false;
}

static sono_status move_to(sono_inventory *to, sono_stored_file *f, sono_error *err)
{
    sono_stored_file *added = sono_inventory_add(to);
    if (!added)
        return sono_fail_memory(err);
    *added = *f;
    *f = (sono_stored_file){0};
    return SONO_OK;
}

/* Generation 0 goes on from any files of an ordinary run. But one that repeats a shard's frames was
 * left by a merge that was cut short, and is made again. */
static sono_status sort_out(sono_job_output *job, sono_inventory *all, bool has_parts,
                            sono_error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        sono_stored_file *f = &all->files[i];
        if (f->generation == job->generation && f->kind != SONO_PART_OF_SHARD)
            f->is_of_output = true;
    }
    if (job->generation)
        SONO_TRY(sono_inventory_check_replaceable(all, has_parts, err));
    for (size_t i = 0; i < all->count; i++) {
        sono_stored_file *f = &all->files[i];
        if (f->kind != SONO_PART_OF_SHARD && !job->generation && overlaps_shard(f, all))
            SONO_TRY(move_to(&job->replaced, f, err));
    }
    for (size_t i = 0; i < all->count; i++) {
        sono_stored_file *f = &all->files[i];
        if (f->path && f->generation == job->generation)
            SONO_TRY(move_to(&job->kept, f, err));
        else if (f->is_of_output)
            SONO_TRY(move_to(&job->replaced, f, err));
    }
    return SONO_OK;
}

static sono_status survey(sono_job_output *job, sono_inventory *all,
                          const sono_write_request *request, bool resumes, sono_error *err)
{
    SONO_TRY(sono_inventory_take(all, job->lock.path, err));
    for (size_t i = 0; i < all->count; i++) {
        job->generation = SONO_MAX(job->generation, all->files[i].generation + !resumes);
        if (!resumes && !request->overwrite)
            SONO_TRY(sono_output_lock_check(all->files[i].path, false, err));
    }
    SONO_TRY(sort_out(job, all, request->max_file_bytes, err));
    for (size_t i = 0; i < job->kept.count; i++)
        if (job->kept.files[i].problem)
            return sono_refuse(err, "path", "\"%s\" is in the way until it is removed: %s",
                               job->kept.files[i].path, job->kept.files[i].problem);
    return SONO_OK;
}

static void forget_files(sono_job_output *job)
{
    sono_inventory_free(&job->kept);
    sono_inventory_free(&job->replaced);
    free(job->stamps);
    job->stamps = NULL;
    job->stamps_of = NULL;
}

sono_status sono_job_output_open(sono_job_output *job, const sono_write_request *request,
                                 bool resumes, sono_error *err)
{
    if (!job->lock.is_held)
        SONO_TRY(
            sono_output_lock_take(&job->lock, request->path, resumes || request->overwrite, err));
    forget_files(job);
    sono_inventory all = {0};
    sono_status status = survey(job, &all, request, resumes, err);
    sono_inventory_free(&all);
    return status;
}

void sono_job_output_close(sono_job_output *job)
{
    sono_output_lock_release(&job->lock);
    forget_files(job);
}

sono_status sono_job_output_check(const sono_job_output *job, uint64_t end_sequence,
                                  sono_error *err)
{
    for (size_t i = 0; i < job->kept.count; i++) {
        const sono_stored_file *f = &job->kept.files[i];
        if (i && f[-1].n_frames && f[-1].last_sequence >= f->first_sequence)
            return sono_refuse(err, "path", "\"%s\" and \"%s\" both hold frame %" PRIu64,
                               f[-1].path, f->path, f->first_sequence);
        if (f->n_frames && f->last_sequence >= end_sequence)
            return sono_refuse(err, "path",
                               "\"%s\": holds frame %" PRIu64 ", and this run ends at %" PRIu64,
                               f->path, f->last_sequence, end_sequence - 1);
    }
    return SONO_OK;
}

const sono_stored_file *sono_job_output_find(const sono_job_output *job, uint64_t sequence)
{
    for (size_t low = 0, high = job->kept.count; low < high;) {
        size_t middle = (low + high) / 2;
        const sono_stored_file *f = &job->kept.files[middle];
        if (!f->n_frames || f->last_sequence < sequence)
            low = middle + 1;
        else if (f->first_sequence > sequence)
            high = middle;
        else
            return f;
    }
    return NULL;
}

static int compare_sequences(const void *one, const void *other)
{
    const sono_stamp *a = one, *b = other;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

sono_status sono_job_output_stamp(const sono_stamp **out, sono_job_output *job,
                                  const sono_stored_file *file, uint64_t sequence, sono_error *err)
{
    if (job->stamps_of != file) {
        free(job->stamps);
        job->stamps_of = NULL;
        if (!(job->stamps = calloc(file->n_frames, sizeof *job->stamps)))
            return sono_fail_memory(err);
        SONO_TRY(sono_frame_copy_stamps(job->stamps, file->path, file->n_frames, err));
        job->stamps_of = file;
    }
    *out = bsearch(&(sono_stamp){.sequence = sequence}, job->stamps, file->n_frames,
                   sizeof *job->stamps, compare_sequences);
    return SONO_OK;
}

/* Whether the files are all the parts of one run, so that they need at most other names. */
static bool is_one_run(const sono_inventory *parts)
{
    for (size_t i = 0; i < parts->count; i++) {
        const sono_stored_file *f = &parts->files[i];
        if (f->part_index != i || strcmp(f->run_id, parts->files->run_id) != 0 ||
            (f->has_next && i + 1 == parts->count))
            return false;
    }
    return parts->count;
}

static sono_status move_file(sono_stored_file *f, const char *path, sono_error *err)
{
    if (strcmp(f->path, path) == 0)
        return SONO_OK;
    if (sono_path_exists(path))
        return sono_fail_errno(err, EEXIST, "path", path);
    char *moved = strdup(path);
    if (!moved)
        return sono_fail_memory(err);
    int errnum = sono_path_rename(f->path, path);
    if (errnum) {
        free(moved);
        return sono_fail_errno(err, errnum, "path", path);
    }
    free(f->path);
    f->path = moved;
    return SONO_OK;
}

/* The file at the output's own path goes last, since it tells which others are the output's. */
static sono_status remove_files(const char *first, const sono_inventory *files, sono_error *err)
{
    for (int is_last_turn = 0; is_last_turn < 2 && files->count; is_last_turn++) {
        for (size_t i = 0; i < files->count; i++)
            if ((files->files[i].kind == SONO_NO_PART) == is_last_turn)
                SONO_TRY(sono_stored_file_remove(&files->files[i], err));
        SONO_TRY(sono_path_sync_folder(first, err));
    }
    return SONO_OK;
}

/* Here it comes first, for the same reason. */
static sono_status rename_run(const char *first, sono_inventory *parts, sono_error *err)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < parts->count; i++) {
        sono_part_path(path, first, i);
        SONO_TRY(move_file(&parts->files[i], path, err));
        if (i == 0 || i + 1 == parts->count)
            SONO_TRY(sono_path_sync_folder(first, err));
    }
    return SONO_OK;
}

/* The files of an ordinary run become shards, which frees their names for the merged ones. */
static sono_status move_aside(const char *first, sono_inventory *parts, sono_error *err)
{
    char path[PATH_MAX];
    for (size_t i = parts->count; i--;) {
        sono_stored_file *f = &parts->files[i];
        if (f->kind == SONO_PART_OF_SHARD)
            continue;
        sono_shard_path(path, first, f->first_sequence, 0);
        SONO_TRY(move_file(f, path, err));
    }
    return sono_path_sync_folder(first, err);
}

static sono_status copy_parts(sono_job_output *job, const sono_write_request *request,
                              const sono_inventory *parts, sono_threads *threads, sono_error *err)
{
    sono_write_request merged = *request;
    sono_writer *writer = NULL;
    merged.path = job->lock.path;
    merged.overwrite = false;
    merged.is_for_job = true;
    merged.permissions_path = parts->count ? parts->files->path : NULL;
    sono_output_lock_release(&job->lock);
    sono_status status = sono_writer_create(&writer, &merged, err);
    for (size_t i = 0; i < parts->count && status == SONO_OK; i++)
        status = sono_frame_copy(writer, parts->files[i].path, request->config, threads, err);
    if (status == SONO_OK)
        status = sono_writer_finish(writer, err);
    sono_writer_destroy(&writer);
    return status;
}

bool sono_job_output_keeps_earlier(const sono_job_output *job)
{
    return !sono_inventory_holds_anything(&job->kept) &&
           sono_inventory_holds_anything(&job->replaced);
}

sono_status sono_job_output_merge(sono_job_output *job, const sono_write_request *request,
                                  sono_threads *threads, sono_error *err)
{
    const char *first = job->lock.path;
    sono_inventory parts = job->kept, empty = {.files = job->kept.files};
    for (; parts.count && !parts.files->n_frames; parts.count--, empty.count++)
        parts.files++;
    sono_parts_sweep(first);
    if (!parts.count && empty.count)
        return SONO_OK;
    SONO_TRY(remove_files(first, &job->replaced, err));
    SONO_TRY(remove_files(first, &empty, err));
    if (is_one_run(&parts))
        return rename_run(first, &parts, err);
    SONO_TRY(move_aside(first, &parts, err));
    SONO_TRY(copy_parts(job, request, &parts, threads, err));
    return remove_files(first, &parts, err);
}
