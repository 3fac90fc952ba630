/* The command's stage types: the built-in ones, and those of --plugin. */
#ifndef SONO_TOOLS_PLUGINS_H
#define SONO_TOOLS_PLUGINS_H

#include "pipeline/stage.h"
#include "tools/arguments.h"

sono_status plugins_load(const arguments *args, sono_error *err);
const sono_catalog *plugins_catalog(void);

#endif
