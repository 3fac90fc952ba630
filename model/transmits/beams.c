#include "model/transmits/beams.h"

#include "model/refraction/medium.h"
#include "model/transmits/transmits.h"

typedef struct {
    sono_box *box;
    const sono_acquisition *a;
    const sono_layers *layers;
    double time_s;
    bool is_volume;
} survey;

/* A ray as it leaves an element. Its slowness along the element's face is conserved through
 * layers. */
typedef struct {
    size_t element;
    sono_point slowness_s_per_m;
} ray;

static void follow(const survey *s, ray r)
{
    const sono_probe *probe = &s->a->probe;
    const sono_layers uniform = {.count = 1, .slowness_s_per_m = {1 / s->a->sound_speed_m_per_s}};
    sono_point from = probe->positions_m[r.element];
    sono_point end = sono_layers_follow(s->layers->count ? s->layers : &uniform, from,
                                        probe->normals[r.element], r.slowness_s_per_m, s->time_s);
    end.y = s->is_volume ? end.y : from.y;
    sono_box_add(s->box, end);
}

/* For delays that fit no simple wave, the slope comes from the difference between an element's
 * delay and its neighbour's. */
static sono_point slope_of_delays(const sono_transmit *t, const sono_probe *probe, size_t e)
{
    const sono_point zero = {0, 0, 0};
    size_t next = e + 1;
    if (next == probe->n_elements || !sono_transmit_uses(t, next))
        return zero;
    sono_point step_m = sono_step(probe->positions_m[next], -1, probe->positions_m[e]);
    double squared_m2 = sono_dot(step_m, step_m);
    return squared_m2 > 0
               ? sono_step(zero, (t->delays_s[next] - t->delays_s[e]) / squared_m2, step_m)
               : zero;
}

/* Elements send little to the side, so a diverging wave is followed only up to some angle from
 * their normals. That angle is smaller in a volume, where each degree adds more pixels. */
static ray find_ray(const survey *s, const sono_transmit *t, size_t e)
{
    const sono_point zero = {0, 0, 0};
    const sono_probe *probe = &s->a->probe;
    const double slowness = 1 / sono_transmit_speed(t, s->a);
    sono_point along = t->front == SONO_LEG_FIRST_ARRIVAL
                           ? slope_of_delays(t, probe, e)
                           : sono_step(zero, slowness, sono_front_ray(t, probe->positions_m[e]));
    along = sono_step(along, -sono_dot(along, probe->normals[e]), probe->normals[e]);
    double first = s->layers->count ? s->layers->slowness_s_per_m[0] : slowness;
    double most = first * sin(s->is_volume ? SONO_PI / 4 : SONO_PI / 3);
    if (t->front != SONO_LEG_PLANE && sono_length(along) > most)
        along = sono_step(zero, most, sono_unit_vector(along));
    return (ray){e, along};
}

/* Only the rays that go furthest each way in x and y are followed. */
static void add_wave(const survey *s, const sono_transmit *t)
{
    static const sono_point sides[] = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}};
    const sono_probe *probe = &s->a->probe;
    const double speed = sono_transmit_speed(t, s->a);
    ray outermost[SONO_COUNT(sides)] = {0};
    double furthest_m[] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (size_t e = 0; e < probe->n_elements; e++) {
        if (!sono_transmit_uses(t, e))
            continue;
        ray r = find_ray(s, t, e);
        sono_point way = sono_step(probe->normals[e], speed, r.slowness_s_per_m);
        sono_point rough_end = sono_step(probe->positions_m[e], speed * s->time_s, way);
        for (size_t i = 0; i < SONO_COUNT(sides); i++)
            if (sono_dot(rough_end, sides[i]) > furthest_m[i]) {
                furthest_m[i] = sono_dot(rough_end, sides[i]);
                outermost[i] = r;
            }
    }
    for (size_t i = 0; i < SONO_COUNT(sides); i++)
        follow(s, outermost[i]);
}

void sono_box_add_beams(sono_box *box, const sono_acquisition *a, const sono_layers *layers,
                        double time_s)
{
    const sono_probe *probe = &a->probe;
    const survey s = {box, a, layers, time_s,
                      sono_probe_spreads(probe, sono_box_size(&probe->box).y)};
    for (size_t e = 0; e < probe->n_elements && layers->count; e++)
        follow(&s, (ray){.element = e});
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++)
        if (t->front != SONO_LEG_ELEMENT && t->front != SONO_LEG_FLASH)
            add_wave(&s, t);
}
