/* Writes the map that `focus` estimates. Only the library that has HDF5 has these. */
#ifndef SONO_ANALYSIS_FOCUS_MAP_WRITER_H
#define SONO_ANALYSIS_FOCUS_MAP_WRITER_H

#include "base/json.h"

/* Finds what would make the next call fail, and touches nothing. */
sono_status sono_map_writer_check(const char *path, bool overwrite, sono_error *err);

/* `estimate` is what sono_graph_focus gives for a map. The file is HDF5. */
sono_status sono_map_writer_write(const char *path, bool overwrite, const cJSON *estimate,
                                  sono_error *err);

#endif
