#include "model/refraction/views.h"

#include <stdio.h>
#include <string.h>

#include "base/json_build.h"

/* The way back is named from the pixel to the element. */
static const char *const names_out[SONO_N_PATHS] = {"L", "T", "LL", "LT", "TL", "TT"};
static const char *const names_back[SONO_N_PATHS] = {"L", "T", "LL", "TL", "LT", "TT"};

/* One of each two views that reciprocity makes equal: direct, half-skip, and then full-skip. */
static const char *const all_views[] = {
    "L-L",   "L-T",   "T-T",   "LL-L",  "LL-T",  "LT-L",  "LT-T",  "TL-L",  "TL-T",  "TT-L", "TT-T",
    "LL-LL", "LL-LT", "LL-TL", "LL-TT", "LT-LT", "LT-TL", "LT-TT", "TL-LT", "TL-TT", "TT-TT"};

enum { NAME_BYTES = sizeof "LL-LL" };

static char *name_view(char text[NAME_BYTES], sono_view view)
{
    snprintf(text, NAME_BYTES, "%.2s-%.2s", names_out[view.send], names_back[view.hear]);
    return text;
}

static bool is_listed(const sono_view_list *views, sono_view view)
{
    for (size_t v = 0; v < views->count; v++)
        if (views->list[v].send == view.send && views->list[v].hear == view.hear)
            return true;
    return false;
}

static sono_status add_view(sono_view_list *views, const char *name, const sono_layers *layers,
                            sono_error *err)
{
    char text[NAME_BYTES];
    sono_view view = {SONO_PATH_L, SONO_PATH_L};
    for (int i = 1; i < SONO_MAX_VIEWS && strcmp(name_view(text, view), name) != 0; i++)
        view = (sono_view){(sono_path)(i / SONO_N_PATHS), (sono_path)(i % SONO_N_PATHS)};
    if (strcmp(name_view(text, view), name) != 0)
        return sono_refuse(err, "views",
                           "\"%.32s\" is no view; give one or two modes, L or T, on each side of a "
                           "dash, as in \"L-L\" or \"TT-T\"",
                           name);
    if (is_listed(views, view))
        return sono_refuse(err, "views", "\"%s\" is listed twice", name);
    if (strchr(name, 'T') && layers->shear_slowness_s_per_m == 0)
        return sono_refuse(err, "views",
                           "\"%s\" has a shear leg, and the last of layers has no "
                           "shear_speed_m_per_s",
                           name);
    if ((sono_path_skips(view.send) || sono_path_skips(view.hear)) && !layers->has_back_wall)
        return sono_refuse(err, "views",
                           "\"%s\" skips off the back wall, and the last of layers has no bottom_m "
                           "or thickness_m",
                           name);
    views->list[views->count++] = view;
    return SONO_OK;
}

sono_status sono_view_list_parse(sono_view_list *out, const cJSON *json, const sono_layers *layers,
                                 sono_error *err)
{
    *out = (sono_view_list){0};
    const char *only = json ? cJSON_GetStringValue(json) : "L-L";
    if (only && strcmp(only, "all") != 0)
        return add_view(out, only, layers, err);
    for (size_t v = 0; only && v < SONO_COUNT(all_views); v++)
        SONO_TRY(add_view(out, all_views[v], layers, err));
    for (const cJSON *item = json->child; item; item = item->next)
        SONO_TRY(cJSON_IsString(item)
                     ? add_view(out, item->valuestring, layers, err)
                     : sono_json_mismatch(err, "views", "a name such as \"L-L\"", item));
    return out->count ? SONO_OK : sono_refuse(err, "views", "need at least one, such as \"L-L\"");
}

sono_status sono_view_list_check_wave(const sono_view_list *views, sono_wave wave, bool are_given,
                                      sono_error *err)
{
    if (wave == SONO_WAVE_NONE && are_given)
        return sono_refuse(err, "views", "a view is a way out and back, and nothing is sent");
    for (size_t i = 0; i < views->count && wave == SONO_WAVE_PULSE_ECHO; i++)
        if (views->list[i].send != views->list[i].hear)
            return sono_refuse(err, "views",
                               "with transmits of type pulse_echo the way back is the way out, as "
                               "in \"T-T\" and \"LT-TL\"");
    return SONO_OK;
}

void sono_view_list_add_reverses(sono_view_list *views)
{
    for (size_t v = 0; v < views->count; v++) {
        const sono_view reverse = {views->list[v].hear, views->list[v].send};
        if (!is_listed(views, reverse))
            views->list[views->count++] = reverse;
    }
}

cJSON *sono_view_list_describe(const sono_view_list *views)
{
    char text[NAME_BYTES];
    cJSON *names = cJSON_CreateArray();
    for (size_t v = 0; v < views->count; v++)
        sono_json_add_text(names, NULL, name_view(text, views->list[v]));
    return sono_json_if_built(names);
}

sono_layers sono_path_layers(const sono_layers *layers, sono_path path)
{
    sono_layers own = *layers;
    const int part = layers->count - 1;
    for (int leg = 0; names_out[path][leg]; leg++)
        own.slowness_s_per_m[part + leg] = names_out[path][leg] == 'T'
                                               ? layers->shear_slowness_s_per_m
                                               : layers->slowness_s_per_m[part];
    own.reflects = sono_path_skips(path);
    own.count += own.reflects;
    own.has_back_wall = false;
    own.has_auto &= own.auto_layer + 1 < own.count;
    sono_layers_count_level(&own);
    return own;
}

static void add_point(cJSON *line, double x_m, double z_m)
{
    sono_json_add(line, NULL, cJSON_CreateDoubleArray((double[]){x_m, z_m}, 2));
}

cJSON *sono_layers_outline(const sono_layers *layers, double first_x_m, double last_x_m)
{
    cJSON *lines = cJSON_CreateArray();
    if (layers->count == 1) {
        cJSON *surface = sono_json_add_list(lines, NULL);
        add_point(surface, first_x_m, 0);
        add_point(surface, last_x_m, 0);
    }
    bool is_found = false;
    for (int k = 0; k < layers->count - !layers->has_back_wall; k++) {
        is_found = (layers->has_auto && k == layers->auto_layer) ||
                   (is_found && layers->thickness_m[k] > 0);
        if (is_found)
            continue;
        const sono_vertex *v = layers->vertices + layers->bottoms[k].first;
        cJSON *line = sono_json_add_list(lines, NULL);
        add_point(line, first_x_m, sono_interface_z(layers, k, first_x_m));
        for (int i = 0; i < layers->bottoms[k].count && layers->bottoms[k].steepest > 0; i++)
            if (v[i].x > first_x_m && v[i].x < last_x_m)
                add_point(line, v[i].x, v[i].z);
        add_point(line, last_x_m, sono_interface_z(layers, k, last_x_m));
    }
    return sono_json_if_built(lines);
}
