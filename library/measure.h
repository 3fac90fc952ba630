/* The part of measuring that depends on which library was linked: see builtin/. */
#ifndef SONO_LIBRARY_MEASURE_H
#define SONO_LIBRARY_MEASURE_H

#include "analysis/measure/measure.h"

sono_status sono_builtin_measure_file(cJSON **out, const char *path,
                                      const sono_measure_request *request, sono_error *err);

#endif
