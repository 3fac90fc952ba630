#include "model/map/speed_map.h"

#include <stdio.h>
#include <stdlib.h>

#include "model/keys.h"

static const char axis_names[] = "xyz";

sono_status sono_map_axis_from(sono_axis *out, const double *v, size_t n, const char *key,
                               sono_error *err)
{
    const bool is_triple = n == 3 && v[2] >= 1 && v[2] == floor(v[2]) && v[2] <= SONO_MAX_AXIS;
    if (!n)
        return sono_refuse(err, key, "need [first, last, count], or each point's coordinate");
    *out = is_triple ? (sono_axis){v[0], v[1], (size_t)v[2]} : (sono_axis){v[0], v[n - 1], n};
    if (!(fabs(out->first) <= SONO_MAX_DISTANCE_M && fabs(out->last) <= SONO_MAX_DISTANCE_M))
        return sono_refuse(err, key, "need metres, got %g to %g", out->first, out->last);
    const double least_step_m = 1e-9, step_m = fabs(sono_axis_step(out));
    if (out->count == 1 ? out->first != out->last : step_m < least_step_m)
        return sono_refuse(err, key, "first and last must be equal if, and only if, count is 1");
    for (size_t i = 0; i < n && !is_triple; i++)
        if (!(fabs(v[i] - sono_axis_at(out, i)) <= 0.01 * step_m))
            return sono_refuse(err, key,
                               "need [first, last, count] or evenly spaced coordinates, but number "
                               "%zu is %g and not %g",
                               i, v[i], sono_axis_at(out, i));
    return SONO_OK;
}

bool sono_stored_map_fits(const sono_stored_map *s, bool in_reverse)
{
    for (int i = 0, k = 0;; i++, k++) {
        while (i < 3 && s->shape[in_reverse ? i : 2 - i] == 1)
            i++;
        while (k < 3 && s->axes[k].count <= 1)
            k++;
        if (i == 3 || k == 3)
            return i == k;
        if (s->shape[in_reverse ? i : 2 - i] != s->axes[k].count)
            return false;
    }
}

sono_status sono_stored_map_permute(sono_stored_map *s, const size_t order[3], sono_error *err)
{
    const size_t strides[3] = {s->shape[1] * s->shape[2], s->shape[2], 1};
    const size_t shape[3] = {s->shape[order[0]], s->shape[order[1]], s->shape[order[2]]};
    float *moved = calloc(shape[0] * shape[1] * shape[2], sizeof *moved), *to = moved;
    if (!moved)
        return sono_fail_memory(err);
    for (size_t i = 0; i < shape[0]; i++)
        for (size_t j = 0; j < shape[1]; j++)
            for (size_t k = 0; k < shape[2]; k++)
                *to++ = s->speeds_m_per_s[i * strides[order[0]] + j * strides[order[1]] +
                                          k * strides[order[2]]];
    free(s->speeds_m_per_s);
    s->speeds_m_per_s = moved;
    for (int i = 0; i < 3; i++)
        s->shape[i] = shape[i];
    return SONO_OK;
}

static sono_status refuse_shape(const sono_stored_map *s, sono_error *err)
{
    char have[80] = "", want[80] = "", names[16] = "";
    int n_have = 0, n_want = 0;
    for (size_t i = 0, at = 0, wanted_at = 0, named_at = 0; i < 3; i++) {
        if (s->shape[i] > 1)
            at += (size_t)snprintf(have + at, sizeof have - at, "%s%zu", n_have++ ? ", " : "",
                                   s->shape[i]);
        if (s->axes[2 - i].count <= 1)
            continue;
        wanted_at += (size_t)snprintf(want + wanted_at, sizeof want - wanted_at, "%s%zu",
                                      n_want++ ? ", " : "", s->axes[2 - i].count);
        named_at +=
            (size_t)snprintf(names + named_at, sizeof names - named_at, "[%c]", axis_names[2 - i]);
    }
    const char *missing = !s->axes[0].count ? "x_m" : !s->axes[2].count ? "z_m" : "y_m";
    if (n_want < n_have && !s->axes[*missing - 'x'].count)
        return sono_refuse(err, missing,
                           "missing ([first, last, count] in metres); the speeds have shape [%s]",
                           have);
    return sono_refuse(err, NULL, "need speeds of shape [%s], which is %s, got [%s]%s", want, names,
                       have, sono_stored_map_fits(s, true) ? "; transpose them" : "");
}

static sono_status check_speeds(const sono_speed_map *m, sono_error *err)
{
    const float *v = m->speeds_m_per_s;
    size_t i = 0, n = sono_speed_map_size(m);
    while (i < n && v[i] >= SONO_LEAST_SPEED_M_PER_S && v[i] <= SONO_MOST_SPEED_M_PER_S)
        i++;
    if (i == n)
        return SONO_OK;
    const size_t index[3] = {i % m->axes[0].count, i / m->axes[0].count % m->axes[1].count,
                             i / m->axes[0].count / m->axes[1].count};
    char place[128] = "", indices[80] = "", value[32] = "NaN";
    for (size_t k = 0, at = 0, index_at = 0; k < 3; k++) {
        if (m->axes[k].count > 1)
            at += (size_t)snprintf(place + at, sizeof place - at, "%s%c %.5g mm", at ? ", " : "",
                                   axis_names[k],
                                   1e-6 * rint(1e9 * sono_axis_at(&m->axes[k], index[k])) + 0.0);
        if (m->axes[2 - k].count > 1)
            index_at += (size_t)snprintf(indices + index_at, sizeof indices - index_at, "[%zu]",
                                         index[2 - k]);
    }
    if (!isnan(v[i]))
        snprintf(value, sizeof value, "%g", v[i]);
    return sono_refuse(err, NULL, "has %s at %s, index %s; need a sound speed of %d to %d m/s",
                       value, *place ? place : "its one point", *indices ? indices : "[0]",
                       SONO_LEAST_SPEED_M_PER_S, SONO_MOST_SPEED_M_PER_S);
}

static void reverse_axis(sono_speed_map *m, int axis, size_t stride)
{
    sono_axis *a = &m->axes[axis];
    for (size_t i = 0; i < sono_speed_map_size(m) && stride && a->count; i++) {
        const size_t at = i / stride % a->count;
        if (2 * at + 1 >= a->count)
            continue;
        float *one = m->speeds_m_per_s + i, *other = one + (a->count - 1 - 2 * at) * stride;
        const float kept = *one;
        *one = *other;
        *other = kept;
    }
    *a = (sono_axis){a->last, a->first, a->count};
}

sono_status sono_speed_map_create(sono_speed_map *out, sono_stored_map *s, sono_error *err)
{
    sono_status status = SONO_OK;
    if (!sono_stored_map_fits(s, false))
        status = s->may_be_reversed && sono_stored_map_fits(s, true)
                     ? sono_stored_map_permute(s, (size_t[]){2, 1, 0}, err)
                     : refuse_shape(s, err);
    *out = (sono_speed_map){.speeds_m_per_s = s->speeds_m_per_s};
    s->speeds_m_per_s = NULL;
    SONO_TRY(status);
    for (int i = 0; i < 3; i++)
        out->axes[i] = s->axes[i].count ? s->axes[i] : (sono_axis){0, 0, 1};
    SONO_TRY(check_speeds(out, err));
    size_t stride = 1;
    for (int i = 0; i < 3; stride *= out->axes[i++].count)
        if (out->axes[i].last < out->axes[i].first)
            reverse_axis(out, i, stride);
    return SONO_OK;
}

void sono_speed_map_destroy(sono_speed_map *map)
{
    free(map->speeds_m_per_s);
    *map = (sono_speed_map){0};
}

bool sono_speed_map_is_same(const sono_speed_map *a, const sono_speed_map *b)
{
    for (int i = 0; i < 3; i++)
        if (a->axes[i].first != b->axes[i].first || a->axes[i].last != b->axes[i].last ||
            a->axes[i].count != b->axes[i].count)
            return false;
    for (size_t i = 0; i < sono_speed_map_size(a); i++)
        if (a->speeds_m_per_s[i] != b->speeds_m_per_s[i])
            return false;
    return true;
}

sono_box sono_speed_map_box(const sono_speed_map *map)
{
    const sono_axis *a = map->axes;
    double half_m[3];
    for (int i = 0; i < 3; i++)
        half_m[i] = a[i].count > 1 ? 0.5001 * sono_axis_step(&a[i]) : INFINITY;
    return (sono_box){{a[0].first - half_m[0], a[1].first - half_m[1], a[2].first - half_m[2]},
                      {a[0].last + half_m[0], a[1].last + half_m[1], a[2].last + half_m[2]}};
}

sono_status sono_speed_map_check_covers(const sono_speed_map *map, const sono_box *box,
                                        const char *what, sono_error *err)
{
    const sono_box has = sono_speed_map_box(map), needs = *box;
    for (int i = 0; i < 3; i++) {
        const double low_m = sono_coordinate(needs.low_m, i),
                     high_m = sono_coordinate(needs.high_m, i);
        const bool is_under = low_m < sono_coordinate(has.low_m, i);
        if (is_under || high_m > sono_coordinate(has.high_m, i))
            return sono_refuse(
                err, NULL,
                "does not cover %s: it spans %c %.5g to %.5g mm, and is needed at %c %.5g mm", what,
                axis_names[i], 1e3 * map->axes[i].first, 1e3 * map->axes[i].last, axis_names[i],
                1e3 * (is_under ? low_m : high_m));
    }
    return SONO_OK;
}

double sono_speed_map_at(const sono_speed_map *map, sono_point p)
{
    size_t index = 0;
    for (int i = 2; i >= 0; i--) {
        const sono_axis *a = &map->axes[i];
        const double at = a->count > 1 ? (sono_coordinate(p, i) - a->first) / sono_axis_step(a) : 0;
        index = index * a->count + (size_t)fmax(fmin(at + 0.5, (double)a->count - 1), 0);
    }
    return map->speeds_m_per_s[index];
}

double sono_speed_map_slowness(const sono_speed_map *map, sono_point from, sono_point to)
{
    enum { N_SAMPLES = 64 };
    const sono_point way = sono_step(to, -1, from);
    double sum = 0;
    for (int k = 0; k < N_SAMPLES; k++)
        sum += 1 / sono_speed_map_at(map, sono_step(from, (k + 0.5) / N_SAMPLES, way));
    return sum / N_SAMPLES;
}
