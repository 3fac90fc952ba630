/* sonopipe info: what a file holds. */
#include <string.h>

#include "formats/reader.h"
#include "tools/commands.h"

static cJSON *describe(const char *path, const sono_contents *contents)
{
    cJSON *json = sono_format_describe(&contents->format);
    cJSON_AddStringToObject(json, "path", path);
    cJSON_AddStringToObject(json, "format", contents->format_name);
    cJSON_AddNumberToObject(json, "n_frames", (double)contents->n_frames);
    if (contents->format.kind == SONO_CHANNELS)
        cJSON_AddItemToObject(json, "acquisition", cJSON_Duplicate(contents->acquisition, true));
    cJSON_AddItemToObject(json, "notes", cJSON_Duplicate(contents->notes, true));
    return json;
}

static void print_value(const cJSON *value)
{
    if (cJSON_IsNumber(value))
        printf("%.9g", value->valuedouble);
    if (cJSON_IsString(value))
        printf("%s", value->valuestring);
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

static void print_keys(const cJSON *object, int indent)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        printf("%*s%-*s ", indent, "", cJSON_IsObject(member) ? 0 : 30 - indent, member->string);
        print_value(member);
        printf("\n");
        if (cJSON_IsObject(member))
            print_keys(member, indent + 2);
    }
}

static void print_text(const cJSON *json, const sono_contents *contents)
{
    static const char *const needed[] = {
        "sample_rate_hz", "center_frequency_hz", "sound_speed_m_per_s", "t0_s", "probe",
        "transmits"};
    char text[128];
    bool channels = contents->format.kind == SONO_CHANNELS;
    printf("%s: %s\n%zu frame%s of %s\n", cJSON_GetStringValue(sono_json_get(json, "path")),
           contents->format_name, contents->n_frames, contents->n_frames == 1 ? "" : "s",
           sono_format_text(text, sizeof text, &contents->format));
    printf("%s\n", channels ? "acquisition" : "grid");
    print_keys(sono_json_get(json, channels ? "acquisition" : "grid"), 2);
    for (size_t i = 0; i < SONO_COUNT(needed) && channels; i++)
        if (!sono_json_get(contents->acquisition, needed[i]))
            printf("  %-28s not in the file; give it in the config\n", needed[i]);
    for (const cJSON *note = contents->notes->child; note; note = note->next)
        printf("%s\n", note->valuestring);
    if (*contents->warning)
        printf("%s\n", contents->warning);
}

int command_info(const arguments *args)
{
    sono_error err;
    sono_reader *reader = NULL;
    cJSON *buffer = NULL;
    if (args->buffer && sono_json_parse(&buffer, args->buffer, strlen(args->buffer), &err)) {
        sono_error_prefix(&err, "--buffer");
        return complain(&err, EXIT_BAD_INPUT);
    }
    sono_read_request request = {.path = args->words[0],
                                 .variable = args->variable,
                                 .buffer = buffer,
                                 .purpose = SONO_READ_SUMMARY};
    sono_status opened = sono_reader_create(&reader, &request, &err);
    cJSON_Delete(buffer);
    if (opened != SONO_OK)
        return complain(&err, EXIT_BAD_INPUT);
    cJSON *json = describe(request.path, sono_reader_contents(reader));
    int status = EXIT_DONE;
    if (json && !args->json) {
        print_text(json, sono_reader_contents(reader));
        cJSON_Delete(json);
    } else if (print_json(stdout, json, &err) != SONO_OK) {
        status = complain(&err, EXIT_FAILED);
    }
    sono_reader_destroy(&reader);
    return status;
}
