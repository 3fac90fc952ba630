/* The files of tools/viewer/page/, which cmake/viewer.cmake builds into the program. */
#ifndef SONO_TOOLS_VIEWER_ASSETS_H
#define SONO_TOOLS_VIEWER_ASSETS_H

typedef struct {
    const char *path; /* NULL ends the list */
    const char *start, *end;
} view_asset;

extern const view_asset view_assets[];

#endif
