/* Loading plugins. None is ever unloaded, so a catalog that was handed out stays whole. */
#include "library/catalog.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/os/library.h"
#include "base/os/path.h"
#include "pipeline/engine.h"
#include "stages/plugin.h"

typedef struct entry {
    sono_catalog catalog;
    const sono_stage_class *classes[2];
    sono_plugin_class type;
} entry;

/* Readers take no lock, which a forked child could find held. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const sono_catalog *) newest;

static const sono_catalog *newest_catalog(void)
{
    const sono_catalog *catalog = newest;
    return catalog ? catalog : sono_builtin_catalog;
}

/* A plugin hides a built-in stage of its name, so that a release which adds one breaks no plugin.
 * It may not hide another plugin, a source or a stage that is fused with others, since the library
 * builds its own graphs from those. */
static bool is_name_taken(const sono_catalog *catalog, const char *name)
{
    sono_error ignored;
    const sono_stage_class *type = sono_catalog_find(catalog, name, NULL, &ignored);
    if (!type)
        return false;
    bool is_taken = type != sono_catalog_find(sono_builtin_catalog, name, NULL, &ignored) ||
                    type->role == SONO_SOURCE;
    for (; catalog; catalog = catalog->more)
        for (const sono_fusion_rule *rule = catalog->fusion_rules; rule && rule->runner; rule++)
            is_taken |= rule->runner == type || rule->absorbed == type;
    return is_taken;
}

static sono_status add(const sono_plugin *plugin, sono_error *err)
{
    const sono_catalog *before = newest_catalog();
    for (const sono_catalog *c = before; c != sono_builtin_catalog; c = c->more)
        if (((const entry *)c)->type.declared == plugin)
            return SONO_OK;
    entry *e = calloc(1, sizeof *e);
    if (!e)
        return sono_fail_memory(err);
    sono_status status = sono_plugin_class_init(&e->type, plugin, err);
    if (status == SONO_OK && is_name_taken(before, plugin->name))
        status = sono_refuse(err, "name", "there is a stage type \"%s\" already", plugin->name);
    if (status != SONO_OK) {
        free(e);
        return status;
    }
    e->classes[0] = &e->type.base;
    e->catalog = (sono_catalog){.classes = e->classes, .more = before};
    newest = &e->catalog;
    return SONO_OK;
}

/* One that cannot be added is left out. Loading it as a plugin shows why. */
static void add_listed(void)
{
    sono_error ignored;
    for (size_t i = 0; sono_listed_plugins[i]; i++)
        add(sono_listed_plugins[i], &ignored);
}

const sono_catalog *sono_library_catalog(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_listed);
    return newest_catalog();
}

sono_status sono_plugin_load(const char *path, sono_error *err)
{
    /* Given a bare name, the loader would search the system's folders. */
    char full[PATH_MAX];
    void *library;
    int errnum = sono_path_canonical(full, path);
    if (errnum)
        return sono_fail_errno(err, errnum, "plugin", path);
    if (sono_library_open(&library, full, err) != SONO_OK) {
        sono_error_prefix(err, "plugin");
        return err->status;
    }
    const sono_plugin *plugin = sono_library_find(library, "sono_this_plugin");
    sono_library_catalog();
    pthread_mutex_lock(&lock);
    sono_status status =
        plugin ? add(plugin, err) : sono_refuse(err, NULL, "it does not define SONO_PLUGIN");
    pthread_mutex_unlock(&lock);
    if (status != SONO_OK) {
        sono_error_prefix(err, "plugin: \"%s\"", path);
        sono_library_close(library);
    }
    return status;
}
