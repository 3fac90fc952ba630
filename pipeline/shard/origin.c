/* What an output was made from, so that it is only ever resumed with the same: the text is
 * "vVERSION CONFIG INPUT" and then " POSITION:CHECKSUM" for some of the input's frames. Each stored
 * frame also has the checksum of the input that it came from, which sharding.c compares.
 *
 * The config counts by the stages that lead to the output, and the values that they read from
 * files. It leaves out the device, and the source's and sink's path, overwrite, max_file_bytes,
 * rate_hz, batch_frames, queue and skip_non_finite. The input counts by its length, format and
 * acquisition, and by the checksums of the finished frames and up to 64 others. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "pipeline/shard/shard.h"

enum { HASH_DIGITS = 16, SAMPLES_BYTES = 2048 };

static const char version[] = "v" SONO_VERSION " ";

/* FNV-1a, and then a shift, since these are added up. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (const char *c = text; c && *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    hash = (hash ^ 0xff) * 0x100000001b3;
    return hash ^ hash >> 29;
}

/* The order of an object's keys makes no difference, nor do a number's last bits. */
static uint64_t hash_json(uint64_t seed, const cJSON *json)
{
    char head[48];
    snprintf(head, sizeof head, "%d %.12g", json->type & 0xff,
             cJSON_IsNumber(json) ? json->valuedouble : 0);
    uint64_t own = hash_text(hash_text(seed, head), cJSON_GetStringValue(json)), hash = own;
    for (const cJSON *item = json->child; item; item = item->next)
        hash = cJSON_IsObject(json) ? hash + hash_json(hash_text(own, item->string), item)
                                    : hash_json(hash, item);
    return hash;
}

static bool changes_no_frame(const sono_node *s, const char *key)
{
    const sono_option *option = sono_option_find(s->type->options, key, strlen(key));
    if (!option)
        option = sono_option_find(sono_common_options(s->type), key, strlen(key));
    return option && option->changes_no_frame;
}

static uint64_t hash_stages(const sono_node *sink)
{
    uint64_t hash = 0xcbf29ce484222325;
    SONO_EACH_CONFIGURED (s, sink->graph) {
        if (!s->config.json ||
            (s != sink && (s->type->role == SONO_SINK || !sono_node_follows(sink, s))))
            continue;
        uint64_t own = hash = hash_text(hash + s->first.arrays_checksum, s->type->name);
        for (const cJSON *item = s->config.json->child; item; item = item->next)
            if (!changes_no_frame(s, item->string))
                hash += hash_json(hash_text(own, item->string), item);
    }
    return hash;
}

static sono_status describe_input(sono_node *source, sono_error *err)
{
    char samples[SAMPLES_BYTES] = "";
    const sono_job_class *job = source->type->job;
    if (job && job->sample)
        SONO_TRY(job->sample(&source->first, source->first.state, samples, sizeof samples, err));
    cJSON *format = sono_format_describe_briefly(&source->first.out);
    if (!format)
        return sono_fail_memory(err);
    uint64_t hash = hash_json(source->plan.traits.n_frames, format);
    cJSON_Delete(format);
    if (asprintf(&source->run.origin, "%016" PRIx64 "%s", hash, samples) >= 0)
        return SONO_OK;
    source->run.origin = NULL;
    return sono_fail_memory(err);
}

bool sono_stage_stands_in(const sono_stage *source)
{
    const sono_graph *whole = source->node->graph->options.whole;
    return whole && sono_graph_find_node(whole, source->node->name)->type->role != SONO_SOURCE;
}

sono_status sono_stage_origin(const char **out, sono_stage *sink, sono_error *err)
{
    sono_error ignored;
    if (sono_stage_stands_in(&sink->node->config.source->first))
        sink = &sono_graph_find_node(sink->node->graph->options.whole, sink->node->name)->first;
    *out = sink->node->run.origin;
    if (*out || sink->node->graph->options.controlled ||
        sono_graph_check_divisible(sink->node->graph, &ignored) != SONO_OK)
        return SONO_OK;
    if (!sink->node->config.source->run.origin)
        SONO_TRY(describe_input(sink->node->config.source, err));
    char *text;
    if (asprintf(&text, "%s%016" PRIx64 " %s", version, hash_stages(sink->node),
                 sink->node->config.source->run.origin) < 0)
        return sono_fail_memory(err);
    *out = sink->node->run.origin = text;
    return SONO_OK;
}

/* A frame that could not be used has no sample, so it may be mended. */
static const char *find_changed_sample(const char *ours, const char *theirs)
{
    for (const char *at = ours; (at = strchr(at, ' ')); at++) {
        size_t n_position = strcspn(at, ":") + 1, n_all = 1 + strcspn(at + 1, " ");
        const char *match = memmem(theirs, strlen(theirs), at, n_position);
        if (match && strncmp(match, at, n_all) != 0)
            return at;
    }
    return NULL;
}

sono_status sono_stage_check_origin(sono_stage *sink, const char *stored, const char *path,
                                    sono_error *err)
{
    static const char remedy[] = SONO_START_AFRESH;
    const size_t n_hashes = 2 * HASH_DIGITS + 1;
    const char *ours;
    SONO_TRY(sono_stage_origin(&ours, sink, err));
    if (!ours || !stored || strlen(stored) < n_hashes)
        return sono_refuse(err, "path",
                           "\"%s\": does not say what it was made from, so it is another "
                           "program's, or from a run that cannot be resumed; %s",
                           path, remedy);
    if (strncmp(stored, version, strlen(version)) != 0)
        return sono_refuse(err, "path",
                           "\"%s\": was made by another version of sonopipe, whose frames may "
                           "differ; %s",
                           path, remedy);
    ours += strlen(version);
    stored += strlen(version);
    if (strncmp(ours, stored, HASH_DIGITS) != 0)
        return sono_refuse(err, "path",
                           "\"%s\": was made with another config, or a file that it names, such as "
                           "one of tables, has changed; %s",
                           path, remedy);
    if (strncmp(ours, stored, n_hashes) != 0)
        return sono_refuse(err, "path",
                           "\"%s\": was made from another input, whose length, format or "
                           "acquisition differs; %s",
                           path, remedy);
    const char *changed = find_changed_sample(ours + n_hashes, stored + n_hashes);
    return changed
               ? sono_refuse(err, "path",
                             "\"%s\": was made from another input, whose frame %llu differs; %s",
                             path, strtoull(changed, NULL, 10), remedy)
               : SONO_OK;
}
