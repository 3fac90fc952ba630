#include "base/os/path.h"

#include <stdio.h>

const char *sono_path_split(char folder[PATH_MAX], const char *path)
{
    const char *name = sono_path_name(path);
    int n = (int)(name - path);
    snprintf(folder, PATH_MAX, "%.*s", n ? n : 2, n ? path : "./");
    return name;
}
