/* UFF channel data from other writers: recognised, so as to say how it can be read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/input.h"

typedef struct {
    sono_store *store;
    char name[128];
} search;

static void match_channel_data(void *context, const char *name)
{
    search *s = context;
    char *class = *s->name ? NULL : sono_store_attribute(s->store, name, "class");
    if (class && strcmp(class, "uff.channel_data") == 0)
        snprintf(s->name, sizeof s->name, "%s", name);
    free(class);
}

/* An object's name is free; its class tells what it is. */
static search find_channel_data(sono_store *store)
{
    search s = {.store = store};
    store->class->visit(store, match_channel_data, &s);
    return s;
}

static bool recognise(sono_input *input)
{
    return input->store && *find_channel_data(input->store).name;
}

static sono_status open_uff(sono_input *input, sono_error *err)
{
    return sono_input_refuse(input, err, "variable",
                             "missing (this is a UFF file that sonopipe did not record, and its "
                             "geometry is not read; give variable \"%s/data\" and an acquisition)",
                             find_channel_data(input->store).name);
}

const sono_file_format sono_file_uff = {.name = "UFF", .recognise = recognise, .open = open_uff};
