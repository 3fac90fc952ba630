#include "analysis/focus/map_writer.h"
#include "library/catalog.h"
#include "library/map.h"
#include "library/measure.h"
#include "stages/list.h"

const sono_catalog *const sono_builtin_catalog = &sono_io_catalog;

sono_status sono_builtin_measure_file(cJSON **out, const char *path,
                                      const sono_measure_request *request, sono_error *err)
{
    return sono_measure_saved(out, path, request, err);
}

sono_status sono_builtin_write_map(const char *path, bool overwrite, const cJSON *estimate,
                                   sono_error *err)
{
    return estimate ? sono_map_writer_write(path, overwrite, estimate, err)
                    : sono_map_writer_check(path, overwrite, err);
}
