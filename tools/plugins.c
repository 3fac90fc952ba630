#include "tools/plugins.h"

#include "stages/list.h"

sono_status plugins_load(const arguments *args, sono_error *err)
{
    return args->n_plugins ? sono_refuse(err, "--plugin", "not available yet") : SONO_OK;
}

const sono_catalog *plugins_catalog(void) { return &sono_io_catalog; }
