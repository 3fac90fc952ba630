/* The stage types of this process. */
#ifndef SONO_LIBRARY_CATALOG_H
#define SONO_LIBRARY_CATALOG_H

#include "pipeline/stage.h"

/* Those of the library that was linked: see builtin/. */
extern const sono_catalog *const sono_builtin_catalog;

/* The plugins that have been loaded so far, and then those. */
const sono_catalog *sono_library_catalog(void);

#endif
