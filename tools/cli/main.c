/* The sonopipe command. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/child.h"
#include "base/os/program/console.h"
#include "formats/containers/hdf5_process.h"
#include "tools/cli/commands.h"
#include "tools/cli/jobs/ranks.h"
#include "tools/cli/session.h"

typedef struct {
    const char *name, *words;
    size_t min_words, max_words;
    int (*run)(const arguments *args);
    const char *flags, *help;
} command;

#define RUN_FLAGS                                                                                  \
    "set device threads frames overwrite resume report trace control allow-users view listen "     \
    "token plugin"

static const command commands[] = {
    {"run", "CONFIG", 1, 1, command_run, RUN_FLAGS, "run a graph"},
    {"replay", "FILE", 1, 1, command_replay,
     "output preset print-config variable acquisition " RUN_FLAGS,
     "image a file with the default graph"},
    {"info", "FILE", 1, 1, command_info, "set variable acquisition buffer json",
     "what a file holds, and each term of its time zero"},
    {"check", "CONFIG | FILE", 1, 1, command_check,
     "preset variable acquisition set device threads frames overwrite plugin",
     "validate a graph; print its plan and its memory"},
    {"verify", "CONFIG | FILE", 1, 1, command_verify,
     "preset variable acquisition set device threads frames json plugin",
     "check every edge against the float64 reference, and the data"},
    {"measure", "FILE", 1, 1, command_measure,
     "point radius region view= indications drop threshold within frame json",
     "a saved image's indications and point widths, and the contrast of its regions"},
    {"focus", "CONFIG | FILE", 1, 1, command_focus,
     "variable acquisition set device threads frame key range fixed-waves map overwrite json "
     "print-config plugin",
     "find the sound speed that gives the sharpest image, or a map of it"},
    {"stages", "[TYPE]", 0, 1, command_stages, "schema plugin", "the stage types and their keys"},
    {"send", "FILE ENDPOINT", 2, 2, command_send, "set rate transmits loop frames report",
     "play a file into acquire, as a scanner would"},
    {"view", "FILE | ENDPOINT", 1, 1, command_view,
     "preset variable acquisition set device threads frames listen token control plugin",
     "show a recording, a config or a tap in a browser"},
    {"bench", "[WORKLOAD | CONFIG]...", 0, SIZE_MAX, command_bench,
     "device threads json all sweep seed f-number variant group rf dump set seconds rate shm trace "
     "plugin",
     "check and time the kernels or a whole graph"},
};

void print_message(const char *kind, const char *message)
{
    char text[sizeof(sono_error)];
    snprintf(text, sizeof text, "%s", message);
    for (char *c = text; *c; c++)
        *c = iscntrl((unsigned char)*c) ? '?' : *c;
    fprintf(stderr, "sonopipe: %s%s\n", kind, text);
}

int complain(const sono_error *err, int exit_status)
{
    print_message("", err->message);
    return exit_status;
}

sono_status print_json(FILE *to, cJSON *json, sono_error *err)
{
    char *text = json ? cJSON_Print(json) : NULL;
    cJSON_Delete(json);
    if (!text)
        return sono_fail_memory(err);
    fprintf(to, "%s\n", text);
    cJSON_free(text);
    return SONO_OK;
}

static void print_overview(FILE *to)
{
    fprintf(to, "sonopipe turns raw ultrasound channel data into images.\n\n");
    for (const command *c = commands; c < commands + SONO_COUNT(commands); c++)
        fprintf(to, "  sonopipe %-7s %-23s %s\n", c->name, c->words, c->help);
    fprintf(to, "  sonopipe --version\n\n"
                "`sonopipe COMMAND --help` lists a command's flags.\n"
                "Exit status: 0 done, 1 failed while running, 2 bad usage, config or input.\n");
}

static void print_usage(FILE *to, const command *c)
{
    fprintf(to, "usage: sonopipe %s %s [flags]\n%s\n\n", c->name, c->words, c->help);
    arguments_print_flags(to, c->flags);
}

static sono_status load_plugins(const arguments *args, sono_error *err)
{
    for (size_t i = 0; i < args->n_plugins; i++)
        SONO_TRY(sono_plugin_load(args->plugins[i], err));
    return SONO_OK;
}

static int run_command(const command *c, int argc, char **argv)
{
    arguments args;
    sono_error err;
    int status = EXIT_DONE;
    if (arguments_parse(&args, argc, argv, c->flags, &err) || load_plugins(&args, &err)) {
        status = complain(&err, EXIT_BAD_INPUT);
    } else if (args.help) {
        print_usage(stdout, c);
    } else if (args.n_words < c->min_words || args.n_words > c->max_words) {
        if (args.n_words > c->max_words)
            print_message("one word too many, which may lack its flag: ", args.words[c->max_words]);
        print_usage(stderr, c);
        status = EXIT_BAD_INPUT;
    } else {
        status = c->run(&args);
    }
    arguments_free(&args);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        printf("sonopipe %s (%s, %s)\n", SONO_VERSION,
               SONO_HAVE_CUDA ? "with CUDA" : "without CUDA",
               ranks_have_mpi() ? "with MPI" : "without MPI");
        return EXIT_DONE;
    }
    const bool asks_help = strcmp(argv[1], "help") == 0;
    if (asks_help && argc > 2 && strcmp(argv[2], "help") != 0)
        return dispatch(3, (char *[]){argv[0], argv[2], "--help", NULL});
    if (asks_help || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    const char *names[SONO_COUNT(commands) + 1] = {0};
    for (size_t i = 0; i < SONO_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return run_command(&commands[i], argc - 1, argv + 1);
        names[i] = commands[i].name;
    }
    sono_error err;
    if (strchr(argv[1], '.'))
        sono_error_set(&err, SONO_ERR_INPUT, argv[1],
                       "a command comes first, as in `sonopipe %s %s`",
                       config_is_at(argv[1]) ? "run" : "replay", argv[1]);
    else
        sono_set_unknown_name(&err, argv[1], "unknown command", argv[1], names);
    return complain(&err, EXIT_BAD_INPUT);
}

int main(int argc, char **argv)
{
    sono_console_survive_size_limit();
    sono_children_need_no_keeper();
    sono_hdf5_processes_hold();
    int status = dispatch(argc, argv);
    sono_hdf5_processes_release();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        perror("sonopipe: standard output");
        return EXIT_FAILED;
    }
    return status;
}
