#include "include/sonopipe_python.h"
#include "library/catalog.h"
#include "library/map.h"
#include "library/measure.h"
#include "stages/list.h"

const sono_catalog *const sono_builtin_catalog = &sono_core_catalog;

sono_status sono_builtin_measure_file(cJSON **out, const char *path,
                                      const sono_measure_request *request, sono_error *err)
{
    (void)out, (void)request;
    return sono_refuse(err, NULL, "%s: this library reads no files; give the image as an array",
                       path);
}

sono_status sono_pipeline_view(sono_pipeline *p, const char **json, const char *listen,
                               const char *token, sono_error *err)
{
    (void)p, (void)json, (void)listen, (void)token;
    return sono_refuse(err, NULL, "this library opens no sockets, so it has no viewer");
}

sono_status sono_builtin_write_map(const char *path, bool overwrite, const cJSON *estimate,
                                   sono_error *err)
{
    (void)overwrite, (void)estimate;
    return sono_refuse(err, "map_path",
                       "%s: this library writes no files; give map, and take it from the result",
                       path);
}
