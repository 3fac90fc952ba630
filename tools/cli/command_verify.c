/* sonopipe verify */
#include <ctype.h>
#include <string.h>

#include "analysis/verify/verify.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

/* Names come from the config, so control codes become '?'. Returns the length. */
static int print_plain(const char *text)
{
    for (const char *c = text; *c; c++)
        putchar(iscntrl((unsigned char)*c) ? '?' : *c);
    return (int)strlen(text);
}

static void pad(int length, int width) { printf("%*s", SONO_MAX(width - length, 1), ""); }

static int print_names(const cJSON *row)
{
    const cJSON *fuses = sono_json_get(row, "fuses"), *name;
    int length = fuses ? 0 : print_plain(json_text(row, "stage"));
    cJSON_ArrayForEach(name, fuses)
    {
        length += print_plain(name->valuestring);
        length += print_plain(name->next ? " + " : "");
    }
    return length;
}

static void print_row(const cJSON *row)
{
    printf("  ");
    pad(print_names(row), 17);
    pad(json_text(row, "from") ? print_plain(json_text(row, "from")) : 0, 7);
    pad(print_plain(json_text(row, "kernel")), 19);
    if (sono_json_get(row, "error_db"))
        printf("%8.1f %9.0f", json_number(row, "error_db"), json_number(row, "tolerance_db"));
    else
        printf("%8s %9s", "-", "-");
    printf(" %8.0f  %s", json_number(row, "n_values"), json_text(row, "verdict"));
    if (sono_json_get(row, "window_pixels"))
        printf(", on a window of %.0f pixels", json_number(row, "window_pixels"));
    if (json_number(row, "batch_frames") > 1)
        printf(", in a batch of %.0f", json_number(row, "batch_frames"));
    putchar('\n');
}

static void print_table(const char *title, const cJSON *rows)
{
    if (!rows->child)
        return;
    printf("\n%s\n  %-16s %-6s %-18s %8s %9s %8s\n", title, "stage", "from", "kernel", "error dB",
           "tolerance", "values");
    for (const cJSON *row = rows->child; row; row = row->next)
        print_row(row);
}

static void print_data(const cJSON *result)
{
    const cJSON *findings = sono_json_get(result, "findings");
    printf("\nThe data\n");
    for (const cJSON *row = sono_json_get(result, "delays")->child; row; row = row->next) {
        printf("  ");
        print_plain(json_text(row, "stage"));
        printf(": %.1f%% of the delays fall before the record, and %.1f%% after it\n",
               100 * json_number(row, "share_before"), 100 * json_number(row, "share_after"));
    }
    for (const cJSON *row = findings->child; row; row = row->next) {
        printf("  ");
        print_plain(json_text(row, "stage"));
        printf(": warning: %s\n", json_text(row, "message"));
    }
    if (!findings->child)
        printf("  no fault found\n");
}

static void print_result(const cJSON *result)
{
    printf("On %s, against float64\n", json_text(result, "device"));
    print_table("Each stage alone, on its own input", sono_json_get(result, "edges"));
    print_table("The plan that run uses, end to end", sono_json_get(result, "plan"));
    print_data(result);
    if (cJSON_IsTrue(sono_json_get(result, "ok")))
        printf("\n%s\n", json_text(result, "message"));
}

static int show(cJSON *result, bool as_json)
{
    sono_error err;
    bool ok = cJSON_IsTrue(sono_json_get(result, "ok"));
    if (!as_json)
        print_result(result);
    else if (print_json(stdout, cJSON_Duplicate(result, true), &err) != SONO_OK)
        return complain(&err, EXIT_FAILED);
    if (ok)
        return EXIT_DONE;
    fflush(stdout);
    print_message("", json_text(result, "message"));
    return EXIT_FAILED;
}

int command_verify(const arguments *args)
{
    config c = {0};
    sono_error err;
    cJSON *result = NULL;
    int status;
    if (config_of_either(&c, args, &err) != SONO_OK) {
        status = complain(&err, EXIT_BAD_INPUT);
    } else {
        sono_graph_options options = session_options(&c, args);
        if (sono_graph_verify(&result, c.json, &options, NULL, &err) == SONO_OK) {
            status = show(result, args->json);
        } else {
            bool is_users = err.status == SONO_ERR_INPUT || err.status == SONO_ERR_IO;
            sono_error_prefix(&err, "%s", args->words[0]);
            status = complain(&err, is_users ? EXIT_BAD_INPUT : EXIT_FAILED);
        }
    }
    cJSON_Delete(result);
    cJSON_Delete(c.json);
    return status;
}
