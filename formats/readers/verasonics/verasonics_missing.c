/* A workspace that was saved in part: what the user's acquisition has to say in its place. */
#include <stdio.h>

#include "base/json_build.h"
#include "formats/readers/verasonics/verasonics.h"
#include "model/json/advice.h"

size_t sono_vs_count_given_transmits(const sono_verasonics *v)
{
    const cJSON *transmits = sono_vs_given(v, "transmits");
    const cJSON *angles = sono_json_get(transmits, "steer_rad");
    const cJSON *list = cJSON_IsArray(angles) ? angles
                        : sono_json_get(transmits, "elements")
                            ? sono_json_get(transmits, "elements")
                            : sono_json_get(transmits, "elevation_rad");
    const cJSON *table = sono_json_get(transmits, "source_m")
                             ? sono_json_get(transmits, "source_m")
                             : sono_json_get(transmits, "delays_s");
    if (cJSON_IsArray(table))
        return cJSON_IsArray(table->child) ? sono_json_length(table) : 1;
    return cJSON_IsArray(list) ? sono_json_length(list) : angles != NULL;
}

typedef struct {
    char text[256];
    size_t length;
} word_list;

static void add_if(word_list *list, bool is_wanted, const char *prefix, const char *word)
{
    if (is_wanted)
        list->length +=
            (size_t)snprintf(list->text + list->length, sizeof list->text - list->length, "%s%s%s",
                             list->length ? ", " : "", prefix, word);
}

static word_list list_absent_fields(sono_verasonics *v)
{
    sono_store *store = v->w.store;
    word_list absent = {0};
    add_if(&absent, !sono_store_has(store, "Trans"), "", "Trans");
    add_if(&absent, !v->has_speed, "", "Resource.Parameters.speedOfSound");
    add_if(&absent, !v->has_events, "", "Event");
    add_if(&absent, !sono_store_has(store, "TX"), "", "TX");
    add_if(&absent, !sono_workspace_count(&v->w, "TW.peak"), "",
           sono_store_has(store, "TW") ? "TW.peak" : "TW");
    return absent;
}

/* With no probe only for want of a sound speed, the rest can be read once that is given. `known`
 * gets a member for each key that is not needed. */
static word_list list_needed_keys(cJSON *known, sono_verasonics *v)
{
    const cJSON *stated = v->input->contents.acquisition;
    sono_store *store = v->w.store;
    bool has_trans = sono_store_has(store, "Trans"), is_waiting = has_trans && !v->has_probe;
    bool tells_waves = sono_store_has(store, "TX") &&
                       (v->has_events || sono_workspace_count(&v->w, "TX.Apod") == 1);
    const struct {
        const char *key;
        bool will_be_read;
    } keys[] = {
        {"sound_speed_m_per_s", false},
        {"center_frequency_hz", has_trans},
        {"probe", has_trans},
        {"channel_elements", has_trans},
        {"transmits", is_waiting && tells_waves},
        {"t0_s", is_waiting && tells_waves && sono_workspace_count(&v->w, "TW.peak")},
    };
    word_list needed = {0};
    sono_json_add_flag(known, "sample_rate_hz", true);
    for (size_t i = 0; i < SONO_COUNT(keys); i++) {
        const bool is_known = keys[i].will_be_read || sono_json_get(stated, keys[i].key) ||
                              sono_vs_given(v, keys[i].key);
        add_if(&needed, !is_known, "acquisition.", keys[i].key);
        if (is_known)
            sono_json_add_flag(known, keys[i].key, true);
    }
    return needed;
}

sono_status sono_vs_check_complete(sono_verasonics *v, sono_error *err)
{
    cJSON *known = cJSON_CreateObject();
    word_list needed = list_needed_keys(known, v), absent = list_absent_fields(v);
    sono_error snippet = {0};
    sono_acquisition_add_missing(&snippet, known);
    cJSON_Delete(known);
    size_t n_given = sono_vs_count_given_transmits(v), n = v->chosen.n_transmits;
    SONO_TRY(v->w.status);
    if (needed.length)
        return sono_input_lack(v->input, err, "acquisition",
                               "the workspace was saved without %s, so give %s%s", absent.text,
                               needed.text, snippet.message);
    if (v->has_waves && !v->has_events)
        return sono_input_note(v->input, err,
                               "Event is absent, so every acquisition has the only TX");
    if (v->has_events || v->input->request->subsequences || !n_given || n_given == n || n % n_given)
        return SONO_OK;
    return sono_input_lack(v->input, err, "subsequences",
                           "missing (without Event, the file does not say in what order its %zu "
                           "acquisitions repeat these %zu transmits). If they come in turn, give "
                           "[{\"first\": %zu, \"n_transmits\": %zu, \"n_repeats\": %zu}]",
                           n, n_given, v->chosen.first, n_given, n / n_given);
}
