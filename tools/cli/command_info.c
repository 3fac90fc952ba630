/* sonopipe info: what a file holds. */
#include <string.h>
#include <strings.h>

#include "base/json_build.h"
#include "stages/io/arrays.h"
#include "stages/sources/replay/replay.h"
#include "stages/stored_values.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"
#include "tools/cli/summary.h"

static void print_value(const cJSON *value)
{
    if (cJSON_IsNumber(value))
        printf("%.9g", value->valuedouble);
    if (cJSON_IsString(value))
        printf("%s", value->valuestring);
    if (cJSON_IsBool(value))
        printf("%s", cJSON_IsTrue(value) ? "true" : "false");
    if (cJSON_IsNull(value))
        printf("null");
    if (!cJSON_IsArray(value))
        return;
    enum { MOST_SHOWN = 4 };
    size_t n = sono_json_length(value), i = 0;
    printf("[");
    for (const cJSON *item = value->child; item; item = item->next, i++)
        if (n <= MOST_SHOWN || i < 2 || !item->next) {
            printf("%s", i == 0 ? "" : i == n - 1 && n > MOST_SHOWN ? ", ..., " : ", ");
            print_value(item);
        }
    printf(n > MOST_SHOWN ? "] (%zu)" : "]", n);
}

/* With origins, each value is marked with its own. */
static void print_keys(const cJSON *object, int indent, const cJSON *origins)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        char key[128];
        snprintf(key, sizeof key, "%s%s%s", indent > 2 ? object->string : "", indent > 2 ? "." : "",
                 member->string);
        printf("%*s%-*s ", indent, "", cJSON_IsObject(member) ? 0 : 30 - indent, member->string);
        print_value(member);
        if (json_text(origins, key))
            printf("  (%s)", json_text(origins, key));
        printf("\n");
        if (cJSON_IsObject(member))
            print_keys(member, indent + 2, origins);
    }
}

static void print_section(const cJSON *json, const char *name, const cJSON *origins)
{
    if (!sono_json_get(json, name))
        return;
    printf("%s\n", name);
    print_keys(sono_json_get(json, name), 2, origins);
}

static void print_arrays(const cJSON *arrays)
{
    printf("no layout that sonopipe knows; replay needs --acquisition, and --variable NAME if "
           "several arrays fit that\n"
           "its %zu arrays, slowest axis first:\n",
           sono_json_length(arrays));
    for (const cJSON *array = arrays->child; array; array = array->next) {
        printf("  %-28s %s [", json_text(array, "name"), json_text(array, "dtype"));
        for (const cJSON *n = sono_json_get(array, "shape")->child; n; n = n->next)
            printf("%.0f%s", n->valuedouble, n->next ? ", " : "");
        printf(sono_json_get(array, "value") ? "] = " : "]");
        print_value(sono_json_get(array, "value"));
        printf("\n");
    }
}

static void print_acquisition(const cJSON *json)
{
    static const char *const needed[] = {
        "sample_rate_hz", "center_frequency_hz", "sound_speed_m_per_s", "t0_s", "probe",
        "transmits"};
    const cJSON *terms = sono_json_get(json, "time_zero"), *term;
    print_section(json, "acquisition", sono_json_get(json, "origins"));
    const char *wave = json_text(sono_json_get_path(json, "acquisition.transmits"), "type");
    const char *spared = wave && strcasecmp(wave, "none") == 0 ? "center_frequency_hz" : "";
    for (size_t i = 0; i < SONO_COUNT(needed); i++)
        if (!sono_json_get(sono_json_get(json, "acquisition"), needed[i]) &&
            strcmp(needed[i], spared) != 0)
            printf("  %-28s not in the file; give it with --acquisition\n", needed[i]);
    print_section(json, "derived", NULL);
    if (sono_json_length(terms))
        printf("time zero\n");
    cJSON_ArrayForEach(term, terms)
        printf("  %s  (%s)\n", json_text(term, "text"), json_text(term, "origin"));
    if (json_text(json, "problem"))
        printf("not ready to beamform: %s\n", json_text(json, "problem"));
}

static void print_changes(const cJSON *changes)
{
    enum { MOST_SHOWN = 12 };
    size_t n = sono_json_length(changes), i = 0;
    if (!n)
        return;
    printf("%zu live change%s, by the sequence number at which each began\n", n, n == 1 ? "" : "s");
    for (const cJSON *change = changes->child; change && i < MOST_SHOWN;
         change = change->next, i++) {
        printf("  %-8.0f %s = ", sono_json_get(change, "sequence")->valuedouble,
               json_text(change, "key"));
        print_value(sono_json_get(change, "value"));
        printf("\n");
    }
    if (i < n)
        printf("  and %zu more, which --json lists\n", n - i);
}

static void print_subsequences(const cJSON *list)
{
    enum { MOST_SHOWN = 12 };
    size_t n = sono_json_length(list), i = 0;
    if (n)
        printf("subsequences, in each of the scanner's frames\n");
    for (const cJSON *item = n ? list->child : NULL; item && i < MOST_SHOWN; item = item->next, i++)
        printf("  %-3zu first %.0f, n_transmits %.0f, n_repeats %.0f\n", i,
               sono_json_get(item, "first")->valuedouble,
               sono_json_get(item, "n_transmits")->valuedouble,
               sono_json_get(item, "n_repeats")->valuedouble);
    if (i < n)
        printf("  and %zu more, which --json lists\n", n - i);
}

static void print_text(const cJSON *json, const sono_contents *contents)
{
    char text[128];
    printf("%s: %s\n", json_text(json, "path"), contents->format_name);
    if (contents->arrays) {
        print_arrays(contents->arrays);
        return;
    }
    printf("%zu frame%s of %s\n", contents->n_frames, contents->n_frames == 1 ? "" : "s",
           sono_format_text(text, sizeof text, &contents->format));
    if (sono_format_is_channels(&contents->format))
        print_acquisition(json);
    print_subsequences(contents->subsequences);
    print_section(json, "grid", NULL);
    for (const cJSON *note = contents->notes->child; note; note = note->next)
        if (!summary_is_about_t0(note))
            printf("%s\n", note->valuestring);
    print_changes(contents->changes);
    if (*contents->warning)
        printf("%s\n", contents->warning);
}

/* The flags, as the keys of a replay stage named rf. The request points into `graph`. */
static sono_status make_request(sono_read_request *out, cJSON *graph, const arguments *args,
                                sono_error *err)
{
    cJSON *keys = sono_config_add_stage(graph, "rf", "replay"), *buffer = NULL;
    sono_json_add_text(keys, "path", args->words[0]);
    if (args->variable)
        sono_json_add_text(keys, "variable", args->variable);
    if (args->buffer && sono_json_parse(&buffer, args->buffer, strlen(args->buffer), err)) {
        sono_error_prefix(err, "--buffer");
        return err->status;
    }
    if (buffer)
        sono_json_add(keys, "buffer", buffer);
    SONO_TRY(config_apply_sets(graph, args, err));
    cJSON_DeleteItemFromObjectCaseSensitive(keys, "name");
    cJSON_DeleteItemFromObjectCaseSensitive(keys, "type");
    SONO_TRY(sono_replay_parse(out, keys, err));
    out->purpose = SONO_READ_SUMMARY;
    if (!out->acquisition)
        return SONO_OK;
    const sono_value_files files = {.read = sono_read_as_list, .own_path = out->path};
    cJSON *whole = NULL;
    if (sono_read_stored_acquisition(&whole, &files, out->acquisition, err) != SONO_OK) {
        cJSON_Delete(whole);
        return err->status;
    }
    out->acquisition = whole;
    return sono_json_put(keys, "acquisition", whole, err);
}

int command_info(const arguments *args)
{
    sono_error err;
    sono_reader *reader = NULL;
    sono_read_request request = {0};
    cJSON *graph = cJSON_CreateObject(), *json = NULL;
    int status = EXIT_DONE;
    if (make_request(&request, graph, args, &err) != SONO_OK ||
        sono_reader_create(&reader, &request, &err) != SONO_OK ||
        summary_create(&json, &request, sono_reader_contents(reader), &err) != SONO_OK)
        status = complain(&err, EXIT_BAD_INPUT);
    else if (!args->json)
        print_text(json, sono_reader_contents(reader));
    else if (print_json(stdout, cJSON_Duplicate(json, true), &err) != SONO_OK)
        status = complain(&err, EXIT_FAILED);
    cJSON_Delete(json);
    sono_reader_destroy(&reader);
    cJSON_Delete(graph);
    return status;
}
