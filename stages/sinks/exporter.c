#include "stages/sinks/exporter.h"

#include "base/os/clock.h"
#include "pipeline/job.h"
#include "pipeline/upstream.h"
#include "stages/sinks/earlier.h"

static void warn(void *stage, const char *message) { sono_stage_warn(stage, "%s", message); }

static sono_status declare_sidecar(sono_exporter *x, sono_stage *stage, sono_error *err)
{
    char path[PATH_MAX];
    x->request.file_format->name_sidecar(path, x->path);
    if (sono_stage_declare_file(stage, path, err) == SONO_OK)
        return SONO_OK;
    sono_error_prefix(err, "the sidecar of \"%s\"", x->path);
    return err->status;
}

sono_status sono_exporter_configure(sono_exporter *x, sono_stage *stage, const char *path,
                                    const sono_format *in, sono_error *err)
{
    sono_export_request *r = &x->request;
    if (sono_stage_is_live(stage))
        return sono_refuse(err, "path",
                           "\"%s\": a %s file is complete only when its run ends, so a crash would "
                           "lose a live scan; save to .h5, and convert that with \"sonopipe replay "
                           "FILE.h5 -o %s\"",
                           path, r->file_format->name, sono_path_name(path));
    sono_stage_need_whole_stream(stage,
                                 "path: this kind of file is written by one run from start to end; "
                                 "save to .h5, and convert that with \"sonopipe replay\"");
    SONO_TRY(sono_stage_resolve(stage, x->path, path, err));
    SONO_TRY(sono_stage_declare_file(stage, x->path, err));
    if (r->file_format->name_sidecar)
        SONO_TRY(declare_sidecar(x, stage, err));
    r->path = x->path;
    r->format = in;
    r->config = sono_stage_config(stage);
    r->warn = warn;
    r->context = stage;
    /* A file that exists is refused at the start: it is no fault of the config's. */
    r->overwrite = true;
    return sono_stage_is_muted(stage) ? SONO_OK : sono_export_check(r, err);
}

void sono_exporter_complete_request(sono_exporter *x, sono_stage *stage, bool overwrite)
{
    size_t n_frames = sono_stage_plan(stage)->n_frames;
    x->request.n_frames = n_frames == SIZE_MAX || sono_stage_is_sparse(stage) ? 0 : n_frames;
    x->request.window_frames = sono_stage_input_window(stage);
    x->request.began_unix_s = sono_unix_time_s();
    x->request.overwrite = overwrite || sono_stage_may_overwrite(stage);
}

sono_status sono_exporter_process(sono_exporter *x, sono_work *work, sono_error *err)
{
    size_t n_before = x->file->n_frames;
    work->n_dropped = work->in.n_frames;
    if (x->is_outdated)
        SONO_TRY(sono_export_restate(x->file, work->in.format, err));
    x->is_outdated = false;
    sono_status status = sono_export_append(x->file, &work->in, err);
    work->n_dropped -= x->file->n_frames - n_before;
    return status;
}

sono_status sono_exporter_finish(sono_exporter *x, sono_stage *stage, sono_error *err)
{
    sono_export *file = x->file;
    if (!file->n_frames && sono_path_exists(x->path))
        return sono_stage_leave_earlier(stage, x->path, err);
    if (!file->n_frames) {
        sono_error_set(err, SONO_ERR_IO, "path", "\"%s\": no frame came, so it was not written",
                       x->path);
        if (!sono_stage_is_stopping(stage))
            return SONO_ERR_IO;
        sono_stage_warn(stage, "%s", err->message);
        return SONO_OK;
    }
    sono_status status = file->is_lost ? SONO_OK : sono_export_finish(file, err);
    if (file->lock.is_published)
        sono_stage_count_committed(stage, (int64_t)file->n_frames);
    else
        sono_stage_count_dropped(stage, file->n_frames);
    return status;
}
