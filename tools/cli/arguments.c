#include "tools/cli/arguments.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "pipeline/engine.h"

typedef enum { SWITCH, TEXT, COUNT, INDEX, NUMBER, SET, ACQUISITION, PLUGIN, REPEATED } flag_type;

typedef struct {
    const char *name, *value;
    flag_type type;
    size_t offset;
    const char *help;
    double max;
} flag;

#define AT(field) offsetof(arguments, field)

static const flag flags[] = {
    {"output", "FILE", TEXT, AT(output),
     "(or -o) a .png, .mp4 or .gif to look at, or the values as .h5, .uff, .nii, .nii.gz, .mat, "
     ".npy or .csv",
     0},
    {"preset", "NAME", TEXT, AT(preset), "bmode (default), power, color or ulm", 0},
    {"print-config", NULL, SWITCH, AT(print_config), "print the graph instead of running it", 0},
    {"acquisition", "JSON", ACQUISITION, 0,
     "keys to add to the file's acquisition, or a file that holds them; may be repeated", 0},
    {"set", "STAGE.KEY=JSON", SET, 0,
     "change one key, or with += add to an object; may be repeated", 0},
    {"device", "D", TEXT, AT(device),
     "auto, cpu, cpu:avx512, cpu:avx2, cpu:portable, cuda or cuda:N", 0},
    {"threads", "N", COUNT, AT(threads), "CPU threads; default one for each core", 4096},
    {"frames", "N", COUNT, AT(frames), "stop after N frames", 1e15},
    {"overwrite", NULL, SWITCH, AT(overwrite), "let sinks replace files that exist", 0},
    {"resume", NULL, SWITCH, AT(resume), "make only the frames that the output files lack", 0},
    {"report", "FILE", TEXT, AT(report), "write counts, times and latency as JSON", 0},
    {"trace", "FILE", TEXT, AT(trace), "write a timeline for Perfetto", 0},
    {"control", "ENDPOINT", TEXT, AT(control), "the ZeroMQ socket for live changes", 0},
    {"allow-users", "NAMES", TEXT, AT(allow_users),
     "other users who may use --control, as ana,ben, or '*' for all", 0},
    {"view", NULL, SWITCH, AT(view), "show every edge in a browser, with live controls", 0},
    {"listen", "HOST:PORT", TEXT, AT(listen), "where the page is served; default 127.0.0.1:8080",
     0},
    {"token", "TEXT", TEXT, AT(token),
     "the page's password; default a random one, on loopback only", 0},
    {"plugin", "FILE", PLUGIN, 0, "load a library of stages; may be repeated", 0},
    {"variable", "NAME", TEXT, AT(variable), "an array in a MAT, HDF5 or .npz file", 0},
    {"buffer", "N", TEXT, AT(buffer), "a receive buffer of a Verasonics workspace, from 0", 0},
    {"json", NULL, SWITCH, AT(json), "print JSON", 0},
    {"schema", NULL, SWITCH, AT(schema), "print the JSON schema of a config", 0},
    {"all", NULL, SWITCH, AT(all), "every workload, the odd, weighted and stream ones too", 0},
    {"sweep", "N", COUNT, AT(sweep), "N jobs of everyday shapes, drawn at random", 1e6},
    {"seed", "S", INDEX, AT(seed), "which jobs the sweep draws; default 0", 1e15},
    {"f-number", "F", NUMBER, AT(f_number), "of the sweep's jobs; default the whole aperture",
     1000},
    {"variant", "NAME", TEXT, AT(variant), "this kernel, not the planner's choice", 0},
    {"group", "N", COUNT, AT(group), "feed a frame in groups of N transmits", 65536},
    {"rf", NULL, SWITCH, AT(rf), "start from int16 RF: time demodulation too", 0},
    {"dump", "DIR", TEXT, AT(dump), "write each kernel workload's geometry, IQ and image there", 0},
    {"shm", NULL, SWITCH, AT(shm), "feed streams from another process, through a shared ring", 0},
    {"seconds", "S", NUMBER, AT(seconds), "how long to run each stream; default 2", 86400},
    {"rate", "HZ", NUMBER, AT(rate_hz), "frames a second, their transmits evenly spread", 1e9},
    {"transmits", "N", COUNT, AT(transmits), "transmits in each message; default whole frames",
     65536},
    {"loop", NULL, SWITCH, AT(loop), "play the file again and again", 0},
    {"frame", "N", INDEX, AT(frame), "which frame, from 0; default the first", 1e15},
    {"point", "X,Z", REPEATED, AT(points), "the peak near this place, in metres; may be repeated",
     0},
    {"radius", "M", NUMBER, AT(radius_m), "how near; default 0.001", 1000},
    {"region", "NAME=SHAPE", REPEATED, AT(regions),
     "disk:X,Z,R or ring:X,Z,R1,R2 or box:X1,X2,Z1,Z2; give two or more", 0},
    {"view", "NAME", TEXT, AT(view_name), "one view, such as TT-T; default all", 0},
    {"indications", NULL, SWITCH, AT(indications), "list them, as it does with no point or region",
     0},
    {"drop", "DB", NUMBER, AT(drop_db), "under its peak, where an indication ends; default 6", 200},
    {"threshold", "DB", NUMBER, AT(threshold_db),
     "under the strongest, down to which they are listed; default 20", 200},
    {"within", "X1,X2,Z1,Z2", TEXT, AT(within), "the box in which they are looked for", 0},
    {"key", "STAGE.KEY", TEXT, AT(key),
     "the number to sweep; default the acquisition's sound speed", 0},
    {"range", "LOW,HIGH[,N]", TEXT, AT(range),
     "default 21 values, to 10% either side of the stated speed", 0},
    {"fixed-waves", NULL, SWITCH, AT(fixed_waves),
     "hold the transmits' angles and foci, not the elements' firing times", 0},
    {"map", "OUT.h5", TEXT, AT(map), "estimate the sound speed at each place, and write that map",
     0},
    {"help", NULL, SWITCH, AT(help), "this text", 0},
};

/* Of two flags with one name, the later is listed with "=" after it. */
static bool is_allowed(const flag *f, const char *allowed)
{
    bool is_later = false;
    for (const flag *other = flags; other < f; other++)
        is_later |= strcmp(other->name, f->name) == 0;
    for (const char *at = allowed; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (length - is_later == strlen(f->name) && (at[length - 1] == '=') == is_later &&
            strncmp(at, f->name, length - is_later) == 0)
            return true;
        at += length;
    }
    return f->offset == AT(help);
}

/* --acquisition stands for --set rf.acquisition+=JSON, so that the two apply in the order given. */
static sono_status add_acquisition(arguments *out, const char *value, sono_error *err)
{
    static const char prefix[] = "rf.acquisition+=";
    cJSON *json = NULL;
    sono_status status = value[strspn(value, " \t\r\n")] == '{'
                             ? sono_json_parse_commented(&json, value, strlen(value), err)
                             : sono_config_read(&json, value, err);
    if (status != SONO_OK) {
        sono_error_prefix(err, "--acquisition");
        return status;
    }
    char *text = cJSON_PrintUnformatted(json);
    char *assignment = text ? malloc(sizeof prefix + strlen(text)) : NULL;
    if (assignment) {
        sprintf(assignment, "%s%s", prefix, text);
        out->sets[out->n_sets++] = out->made.texts[out->made.n++] = assignment;
    }
    cJSON_free(text);
    cJSON_Delete(json);
    return assignment ? SONO_OK : sono_fail_memory(err);
}

static sono_status store(arguments *out, const flag *f, const char *value, sono_error *err)
{
    void *field = (char *)out + f->offset;
    if (f->type == ACQUISITION)
        return add_acquisition(out, value, err);
    if (field == &out->output && out->output)
        return sono_refuse(err, "--output",
                           "given twice; for several outputs, add them to the graph that "
                           "--print-config prints");
    if (f->type == SWITCH)
        *(bool *)field = true;
    if (f->type == TEXT)
        *(const char **)field = value;
    if (f->type == SET)
        out->sets[out->n_sets++] = value;
    if (f->type == PLUGIN)
        out->plugins[out->n_plugins++] = value;
    if (f->type == REPEATED)
        ((flag_values *)field)->texts[((flag_values *)field)->n++] = value;
    if (f->type != COUNT && f->type != INDEX && f->type != NUMBER)
        return SONO_OK;
    char *end;
    double number = strtod(value, &end);
    bool is_whole = f->type != NUMBER, from_zero = f->type == INDEX;
    if (*end || end == value || !((from_zero ? number >= 0 : number > 0) && number <= f->max) ||
        (is_whole && number != (double)(size_t)number))
        return sono_refuse(err, NULL, "--%s: need a %snumber %s 0 and up to %g, got \"%s\"",
                           f->name, is_whole ? "whole " : "", from_zero ? "from" : "above", f->max,
                           value);
    if (is_whole)
        *(size_t *)field = (size_t)number;
    else
        *(double *)field = number;
    return SONO_OK;
}

sono_status arguments_parse(arguments *out, int argc, char **argv, const char *allowed,
                            sono_error *err)
{
    enum { FIRST_CODE = 256 };
    struct option options[SONO_COUNT(flags) + 1] = {0};
    const char *names[SONO_COUNT(flags) + 1] = {0};
    size_t n = 0;
    for (size_t i = 0; i < SONO_COUNT(flags); i++)
        if (is_allowed(&flags[i], allowed)) {
            names[n] = flags[i].name;
            options[n++] = (struct option){flags[i].name, !!flags[i].value, NULL, FIRST_CODE + i};
        }
    *out = (arguments){.device = "auto", .sets = calloc(5 * (size_t)argc, sizeof *out->sets)};
    if (!out->sets)
        return sono_fail_memory(err);
    out->plugins = out->sets + argc;
    out->points.texts = out->plugins + argc;
    out->regions.texts = out->points.texts + argc;
    out->made.texts = out->regions.texts + argc;
    const char *letters = is_allowed(&flags[0], allowed) ? ":ho:" : ":h";
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        if (code == ':')
            return sono_refuse(err, word, "needs a value");
        if (code == '?' && (optopt == 'o' || strcmp(word, "--output") == 0))
            return sono_refuse(err, word, "only `sonopipe replay FILE` takes this flag");
        if (code == '?') {
            sono_set_unknown_name(err, word, "unknown flag", word + strspn(word, "-"), names);
            return SONO_ERR_INPUT;
        }
        size_t i = code == 'o'   ? 0
                   : code == 'h' ? SONO_COUNT(flags) - 1
                                 : (size_t)code - FIRST_CODE;
        SONO_TRY(store(out, &flags[i], optarg, err));
    }
    out->words = argv + optind;
    out->n_words = (size_t)(argc - optind);
    return SONO_OK;
}

void arguments_free(arguments *args)
{
    for (size_t i = 0; i < args->made.n; i++)
        free((void *)args->made.texts[i]);
    free((void *)args->sets);
}

size_t arguments_numbers(double *out, size_t n_most, const char *text)
{
    for (size_t n = 0; n < n_most; n++) {
        char *end;
        out[n] = strtod(text, &end);
        if (end == text || !isfinite(out[n]) || (*end && *end != ','))
            break;
        if (!*end)
            return n + 1;
        text = end + 1;
    }
    return 0;
}

void arguments_print_flags(FILE *to, const char *allowed)
{
    for (const flag *f = flags; f < flags + SONO_COUNT(flags); f++)
        if (is_allowed(f, allowed))
            fprintf(to, "  --%s %-*s %s\n", f->name, (int)(19 - strlen(f->name)),
                    f->value ? f->value : "", f->help);
}
