/* sonopipe stages: help and the JSON schema, both from the option tables. */
#include <string.h>

#include "base/json_build.h"
#include "library/catalog.h"
#include "pipeline/engine.h"
#include "tools/cli/commands.h"

static void print_terms(const sono_option *o)
{
    for (size_t i = 0; o->choices && o->choices[i]; i++)
        printf("%s%s%s", i ? ", " : ": ", o->choices[i],
               sono_option_has_default(o) && o->def == (double)i ? " (default)" : "");
    if (o->required)
        printf(" (required)");
    else if (sono_option_has_default(o) && o->type == SONO_OPTION_FLAG)
        printf(" (default %s)", o->def ? "true" : "false");
    else if (o->has_auto && isnan(o->def))
        printf(" (default auto)");
    else if (sono_option_has_default(o) && !o->choices)
        printf(" (default %g)", o->def);
}

enum { HELP_COLUMN = 31, LINE_WIDTH = 100 };

/* A help text's first line is its summary. */
static int summary_length(const char *help) { return (int)strcspn(help, "\n"); }

/* Prints the lines after the summary, broken between words. */
static void print_details(const char *help, int indent)
{
    for (const char *at = help + summary_length(help); *at++;) {
        int length = summary_length(at);
        if (length > LINE_WIDTH - indent) {
            int space = LINE_WIDTH - indent;
            while (space > 0 && at[space] != ' ')
                space--;
            length = space ? space : length;
        }
        printf("%*s%.*s\n", length ? indent : 0, "", length, at);
        at += length;
    }
}

static void print_options(const sono_option *table, int indent)
{
    for (const sono_option *o = table; o && o->key; o++) {
        printf("%*s%-*s %.*s", indent, "", HELP_COLUMN - 1 - indent, o->key,
               summary_length(o->help), o->help);
        print_terms(o);
        printf("%s\n", o->live ? " (live)" : "");
        print_details(o->help, HELP_COLUMN);
        print_options(o->members, indent + 2);
    }
}

static void add_properties(cJSON *schema, const sono_option *table);

static void add_json_types(cJSON *schema, const sono_option *o)
{
    static const char *const types[] = {"object", "array", "number", "string"};
    cJSON *list = sono_json_add_list(schema, "type");
    for (size_t i = 0; i < SONO_COUNT(types); i++)
        if (strstr(o->json_types, types[i]))
            sono_json_add(list, NULL, cJSON_CreateString(types[i]));
    if (o->members)
        add_properties(strstr(o->json_types, "array") ? sono_json_add_object(schema, "items")
                                                      : schema,
                       o->members);
}

/* In a JSON schema, a pattern applies only to text and a minimum only to numbers. */
static void add_number_or_auto(cJSON *schema)
{
    cJSON *list = sono_json_add_list(schema, "type");
    sono_json_add_text(list, NULL, "number");
    sono_json_add_text(list, NULL, "string");
    sono_json_add_text(schema, "pattern", "^auto$");
}

static cJSON *option_schema(const sono_option *o)
{
    static const char *const types[] = {"number", "integer", "boolean", "string", "string"};
    cJSON *schema = cJSON_CreateObject();
    sono_json_add_text(schema, "description", o->help);
    if (o->type == SONO_OPTION_JSON)
        add_json_types(schema, o);
    else if (o->has_auto)
        add_number_or_auto(schema);
    else
        sono_json_add_text(schema, "type", types[o->type]);
    if (o->type == SONO_OPTION_NUMBER || o->type == SONO_OPTION_COUNT) {
        sono_json_add_number(schema, "minimum", o->min);
        sono_json_add_number(schema, "maximum", o->max);
    }
    cJSON *choices = o->choices ? sono_json_add_list(schema, "enum") : NULL;
    for (size_t i = 0; choices && o->choices[i]; i++)
        sono_json_add(choices, NULL, cJSON_CreateString(o->choices[i]));
    if (sono_option_has_default(o))
        sono_json_add(schema, "default", sono_option_default(o));
    if (o->live)
        sono_json_add_flag(schema, "x-live", true);
    return schema;
}

static void add_properties(cJSON *schema, const sono_option *table)
{
    if (!sono_json_get(schema, "properties")) {
        sono_json_add_flag(schema, "additionalProperties", false);
        sono_json_add_list(schema, "required");
        sono_json_add_object(schema, "properties");
    }
    for (const sono_option *o = table; o && o->key; o++) {
        sono_json_add(sono_json_get(schema, "properties"), o->key, option_schema(o));
        if (o->required)
            sono_json_add(sono_json_get(schema, "required"), NULL, cJSON_CreateString(o->key));
    }
}

static cJSON *property(const cJSON *schema, const char *key)
{
    return sono_json_get(sono_json_get(schema, "properties"), key);
}

static cJSON *add_stage_schema(cJSON *schema, const sono_stage_class *type)
{
    sono_json_add_text(schema, "title", type->name);
    sono_json_add_text(schema, "description", type->help);
    sono_json_add_text(schema, "type", "object");
    add_properties(schema, sono_common_options(type));
    add_properties(schema, type->options);
    sono_json_add_text(property(schema, "type"), "const", type->name);
    return schema;
}

/* By a plugin of the same name. */
static bool is_hidden(const sono_stage_class *type)
{
    sono_error ignored;
    return sono_catalog_find(sono_library_catalog(), type->name, NULL, &ignored) != type;
}

/* Makes the schema of one stage, or of a whole config if type is NULL. */
static cJSON *make_schema(const sono_stage_class *type)
{
    cJSON *schema = cJSON_CreateObject();
    sono_json_add_text(schema, "$schema", "https://json-schema.org/draft/2020-12/schema");
    if (type)
        return add_stage_schema(schema, type);
    sono_json_add_text(schema, "type", "object");
    add_properties(schema, sono_config_options);
    cJSON *any =
        sono_json_add_list(sono_json_add_object(property(schema, "stages"), "items"), "oneOf");
    for (const sono_catalog *catalog = sono_library_catalog(); any && catalog;
         catalog = catalog->more)
        for (const sono_stage_class *const *c = catalog->classes; *c; c++)
            if (!is_hidden(*c))
                sono_json_add(any, NULL, add_stage_schema(cJSON_CreateObject(), *c));
    return schema;
}

static void print_role(const char *heading, sono_role role)
{
    printf("%s\n", heading);
    for (const sono_catalog *catalog = sono_library_catalog(); catalog; catalog = catalog->more)
        for (const sono_stage_class *const *c = catalog->classes; *c; c++)
            if ((*c)->role == role && !is_hidden(*c))
                printf("  %-13s %.*s\n", (*c)->name, summary_length((*c)->help), (*c)->help);
}

int command_stages(const arguments *args)
{
    sono_error err;
    const sono_stage_class *type = NULL;
    if (args->n_words) {
        type = sono_catalog_find(sono_library_catalog(), args->words[0], NULL, &err);
        if (!type)
            return complain(&err, EXIT_BAD_INPUT);
    }
    if (args->schema)
        return print_json(stdout, make_schema(type), &err) ? complain(&err, EXIT_FAILED)
                                                           : EXIT_DONE;
    if (type) {
        printf("%s: %.*s\n", type->name, summary_length(type->help), type->help);
        print_details(type->help, 0);
        printf("\n");
        print_options(type->options, 2);
        print_options(sono_common_options(type), 2);
        return EXIT_DONE;
    }
    print_role("Sources", SONO_SOURCE);
    print_role("Processing", SONO_FILTER);
    print_role("Sinks", SONO_SINK);
    printf("\n`sonopipe stages TYPE` lists a stage's keys.\n");
    return EXIT_DONE;
}
