#include "model/span.h"

static const sono_point axes[2] = {{1, 0, 0}, {0, 1, 0}};

static void add_element(sono_span *span, const sono_probe *probe, size_t element)
{
    const double least_cos = 0.1;
    sono_point p = probe->positions_m[element];
    for (int i = 0; i < 2; i++) {
        if (i ? p.y < span->box.low_m.y : p.x < span->box.low_m.x)
            span->outermost[i][0] = element;
        if (i ? p.y > span->box.high_m.y : p.x > span->box.high_m.x)
            span->outermost[i][1] = element;
    }
    sono_box_add(&span->box, p);
    span->faces_down &= probe->normals[element].z > least_cos;
}

sono_span sono_span_find(const sono_acquisition *a)
{
    sono_span span = {.box = sono_box_empty(), .faces_down = true};
    size_t n_listed = a->is_dense ? a->probe.n_elements : a->n_traces;
    for (size_t i = 0; i < n_listed; i++)
        if (a->traces[i].element != SONO_NO_ELEMENT)
            add_element(&span, &a->probe, a->traces[i].element);
    for (size_t t = 0; t < a->n_transmits && a->wave == SONO_WAVE_SINGLE_ELEMENT; t++)
        add_element(&span, &a->probe, a->transmits[t].element);
    return span;
}

static double window_across(sono_window window, double at_m, double low_m, double high_m,
                            double pitch_m)
{
    /* The window ends one pitch beyond the outer elements, so that they too count. */
    double half_m = 0.5 * (high_m - low_m) + pitch_m;
    return half_m > 0 ? sono_window_at(window, fabs(at_m - 0.5 * (low_m + high_m)) / half_m) : 1;
}

double sono_span_weight(const sono_span *span, const sono_probe *probe, size_t element,
                        sono_window window)
{
    if (window == SONO_WINDOW_RECT)
        return 1;
    /* A strip has no single position along its own length, and is taken to lie in the middle. */
    const sono_box *box = &span->box;
    sono_point middle = sono_step(box->low_m, 0.5, sono_box_size(box));
    sono_point away = sono_step(probe->positions_m[element], -1, middle);
    sono_point p = sono_step(middle, 1, sono_across_strip(&probe->strips[element], away));
    return window_across(window, p.x, box->low_m.x, box->high_m.x, probe->pitch_m) *
           window_across(window, p.y, box->low_m.y, box->high_m.y, probe->pitch_m);
}

/* Along x (axis 0) or y. `tangent` is that direction in the element's own face. */
static sono_ends find_ends(const sono_leg *leg, const sono_span *span, const sono_probe *probe,
                           int axis, sono_point tangent)
{
    const size_t *outer = span->outermost[axis];
    double width_m = sono_dot(sono_box_size(&span->box), axes[axis]);
    if (!sono_probe_spreads(probe, width_m))
        return (sono_ends){0};
    double turn =
        sono_dot(sono_step(probe->normals[outer[1]], -1, probe->normals[outer[0]]), axes[axis]);
    double to_end_m[2];
    for (int side = 0; side < 2; side++) {
        sono_point way = sono_step(probe->positions_m[outer[side]], -1, leg->position_m);
        /* On a curved probe the chord stands for the arc. */
        double distance_m =
            turn == 0 ? fabs(sono_dot(way, tangent)) : hypot(sono_dot(way, axes[axis]), way.z);
        to_end_m[side] = distance_m + probe->pitch_m;
    }
    return (sono_ends){to_end_m[0], to_end_m[1], turn / width_m};
}

void sono_span_set_ends(sono_leg *leg, const sono_span *span, const sono_probe *probe)
{
    const sono_point normal = leg->direction, along = leg->strip.along;
    if (!span->faces_down)
        return;
    /* Strips lie side by side in one direction only. */
    bool is_strip = leg->strip.half_length_m > 0;
    int axis = is_strip && fabs(along.x) > fabs(along.y);
    sono_point sideways = sono_across_strip(&leg->strip, axes[axis]);
    leg->sideways = sono_unit_vector(sono_step(sideways, -sono_dot(sideways, normal), normal));
    leg->ends[0] = find_ends(leg, span, probe, axis, leg->sideways);
    if (!is_strip)
        leg->ends[1] = find_ends(leg, span, probe, 1, sono_cross(normal, leg->sideways));
}
