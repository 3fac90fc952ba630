#include "stages/sinks/earlier.h"

sono_status sono_stage_leave_earlier(sono_stage *stage, const char *path, sono_error *err)
{
    sono_error_set(err, SONO_ERR_IO, "path",
                   "\"%s\": no frame came, so it still holds an earlier run's output", path);
    if (!sono_stage_is_stopping(stage))
        return SONO_ERR_IO;
    sono_stage_warn(stage, "%s", err->message);
    return SONO_OK;
}
