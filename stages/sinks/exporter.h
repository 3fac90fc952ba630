/* What `save` and `video` do for a file that is complete only when the run ends
 * (formats/writers/export.h). */
#ifndef SONO_STAGES_SINKS_EXPORTER_H
#define SONO_STAGES_SINKS_EXPORTER_H

#include "formats/writers/export.h"
#include "pipeline/stage.h"

typedef struct {
    char path[PATH_MAX];
    sono_export_request request; /* The stage sets its file format and options. */
    sono_export *file;
    bool is_outdated; /* The stage sets this after a live change. */
} sono_exporter;

/* It refuses a live source, and a job. */
sono_status sono_exporter_configure(sono_exporter *x, sono_stage *stage, const char *path,
                                    const sono_format *in, sono_error *err);

/* At the start, after which the stage may create the file. */
void sono_exporter_complete_request(sono_exporter *x, sono_stage *stage, bool overwrite);

sono_status sono_exporter_process(sono_exporter *x, sono_work *work, sono_error *err);
sono_status sono_exporter_finish(sono_exporter *x, sono_stage *stage, sono_error *err);

#endif
