#include "library/catalog.h"
#include "stages/list.h"

const sono_catalog *const sono_builtin_catalog = &sono_io_catalog;
