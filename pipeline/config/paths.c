/* The files that stages name: where they are, and that none is written while another uses it. */
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/path.h"
#include "pipeline/config/config.h"

static sono_status resolve_in_home(char out[PATH_MAX], const char *path, sono_error *err)
{
    const char *home = getenv("HOME");
    home = home ? home : getenv("USERPROFILE");
    if (!home || !*home)
        return sono_refuse(err, "path", "\"~/%s\": HOME is not set, so ~ names no folder", path);
    if (snprintf(out, PATH_MAX, "%s/%s", home, path) >= PATH_MAX)
        return sono_refuse(err, "path", "longer than %d bytes", PATH_MAX - 1);
    return SONO_OK;
}

sono_status sono_stage_resolve(const sono_stage *stage, char out[PATH_MAX], const char *path,
                               sono_error *err)
{
    if (strncmp(path, "~/", 2) == 0)
        return resolve_in_home(out, path + 2, err);
    /* JSON reads the backslashes of "data\new\test" as a line feed and the like. */
    if (stage && strpbrk(path, "\b\f\n\r\t"))
        return sono_refuse(
            err, "path", "\"%s\" holds a control character; folders are parted by /, not \\", path);
    const char *folder =
        sono_path_is_absolute(path) || !stage ? NULL : stage->node->graph->options.folder;
    if (snprintf(out, PATH_MAX, "%s%s%s", folder ? folder : "", folder ? "/" : "", path) >=
        PATH_MAX)
        return sono_refuse(err, "path", "longer than %d bytes", PATH_MAX - 1);
    return SONO_OK;
}

/* A file is known by its id; one that does not exist yet, by its folder's and its name. */
typedef struct sono_stage_file {
    struct sono_stage_file *next;
    uint64_t volume, id;
    char name[NAME_MAX + 1];
} stage_file;

/* False if not even its folder exists. */
static bool identify(stage_file *out, const char *path)
{
    char folder[PATH_MAX];
    sono_file_info info;
    *out = (stage_file){0};
    if (sono_file_inspect_path(&info, path)) {
        snprintf(out->name, sizeof out->name, "%s", sono_path_split(folder, path));
        if (sono_file_inspect_path(&info, folder))
            return false;
    }
    out->volume = info.volume;
    out->id = info.id;
    return true;
}

static bool is_same(const stage_file *a, const stage_file *b)
{
    return a->id == b->id && a->volume == b->volume && strcmp(a->name, b->name) == 0;
}

bool sono_is_same_file(const char *a, const char *b)
{
    stage_file x, y;
    return identify(&x, a) && identify(&y, b) && is_same(&x, &y);
}

static bool uses_file(const sono_instance *stage, const stage_file *file)
{
    for (const stage_file *f = stage->files; f; f = f->next)
        if (is_same(f, file))
            return true;
    return false;
}

/* Refuses a file that one stage would write while another uses it. With no stage, it is the graph's
 * caller that writes it. */
static sono_status check_use(const sono_graph *graph, const sono_instance *user,
                             const stage_file *file, const char *path, sono_error *err)
{
    bool writes = !user || user->node->type->role == SONO_SINK;
    stage_file config;
    if (writes && graph->options.config_path && identify(&config, graph->options.config_path) &&
        is_same(&config, file))
        return sono_refuse(err, user ? "path" : NULL, "\"%s\" is the config", path);
    SONO_EACH_NODE (s, graph) {
        bool it_writes = s->type->role == SONO_SINK;
        if (&s->first != user && (writes || it_writes) && uses_file(&s->first, file))
            return sono_refuse(err, user ? "path" : NULL, "\"%s\" is also %s by stage \"%s\"", path,
                               it_writes ? "written" : "read", s->name);
    }
    return SONO_OK;
}

sono_status sono_graph_check_output(const sono_graph *graph, const char *path, sono_error *err)
{
    stage_file file;
    return identify(&file, path) ? check_use(graph, NULL, &file, path, err) : SONO_OK;
}

sono_status sono_stage_declare_file(sono_stage *stage, const char *path, sono_error *err)
{
    stage_file file;
    if (!identify(&file, path))
        return SONO_OK;
    SONO_TRY(check_use(stage->node->graph, stage, &file, path, err));
    stage_file *kept = malloc(sizeof *kept);
    if (!kept)
        return sono_fail_memory(err);
    file.next = stage->files;
    *kept = file;
    stage->files = kept;
    return SONO_OK;
}

void sono_instance_free_files(sono_stage *stage)
{
    while (stage->files) {
        stage_file *next = stage->files->next;
        free(stage->files);
        stage->files = next;
    }
}
