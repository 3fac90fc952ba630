/* The files that stages name: where they are, and that none is written while another uses it. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/graph.h"

sono_status sono_stage_resolve(const sono_stage *stage, char out[PATH_MAX], const char *path,
                               sono_error *err)
{
    const char *folder = path[0] == '/' ? NULL : stage->graph->options.folder;
    if (snprintf(out, PATH_MAX, "%s%s%s", folder ? folder : "", folder ? "/" : "", path) >=
        PATH_MAX)
        return sono_refuse(err, "path", "longer than %d bytes", PATH_MAX - 1);
    return SONO_OK;
}

static bool is_same_entry(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool sono_is_same_file(const char *a, const char *b)
{
    char names[4][PATH_MAX];
    for (size_t i = 0; i < 4; i++)
        snprintf(names[i], PATH_MAX, "%s", i % 2 ? b : a);
    return is_same_entry(a, b) || (strcmp(basename(names[0]), basename(names[1])) == 0 &&
                                   is_same_entry(dirname(names[2]), dirname(names[3])));
}

static sono_status check_claims(const sono_graph *graph, const char *path, bool writes,
                                const char *key, sono_error *err)
{
    SONO_EACH_STAGE (s, graph) {
        bool it_writes = s->type->role == SONO_SINK;
        if (s->path && (writes || it_writes) && sono_is_same_file(s->path, path))
            return sono_refuse(err, key, "\"%s\" is also %s by stage \"%s\"", path,
                               it_writes ? "written" : "read", s->name);
    }
    return SONO_OK;
}

sono_status sono_graph_check_output(const sono_graph *graph, const char *path, sono_error *err)
{
    return check_claims(graph, path, true, NULL, err);
}

sono_status sono_stage_claim(sono_stage *stage, const char *path, sono_error *err)
{
    SONO_TRY(check_claims(stage->graph, path, stage->type->role == SONO_SINK, "path", err));
    free(stage->path);
    stage->path = strdup(path);
    return stage->path ? SONO_OK : sono_fail_memory(err);
}
