#include "render/ruler.h"

#include <math.h>
#include <stdio.h>

enum { LONG_TICK_PX = 6, SHORT_TICK_PX = 3, LABEL_GAP_PX = 5, DIGIT_PX = 9 };

static void draw_tick(sono_canvas *c, sono_rectangle box, sono_side side, int offset,
                      const char *label)
{
    int n = label ? LONG_TICK_PX : SHORT_TICK_PX;
    int x = box.x + offset, y = box.y + offset, label_x = x, label_y = y;
    sono_rectangle tick = {box.x - 1 - n, y, n, 1};
    sono_align align = SONO_ALIGN_RIGHT;
    if (side == SONO_SIDE_BOTTOM) {
        tick = (sono_rectangle){x, box.y + box.height + 1, 1, n};
        label_y = tick.y + n + 2 * LABEL_GAP_PX;
        align = SONO_ALIGN_CENTER;
    } else if (side == SONO_SIDE_RIGHT) {
        tick.x = box.x + box.width + 1;
        label_x = tick.x + n + LABEL_GAP_PX;
        align = SONO_ALIGN_LEFT;
    } else {
        label_x = tick.x - LABEL_GAP_PX;
    }
    sono_canvas_fill(c, tick, label ? SONO_INK_LABEL : SONO_INK_LINE);
    if (label)
        sono_canvas_text(c, label_x, label_y, align, label, SONO_INK_TEXT);
}

/* Numbered ticks are 1, 2 or 5 times a power of ten apart, with short ones between. */
typedef struct {
    double step;
    int n_divisions;
} spacing;

static spacing choose_spacing(double least_step)
{
    double power = pow(10, floor(log10(least_step))), factor = least_step / power;
    if (factor > 1 && factor <= 2)
        return (spacing){2 * power, 4};
    return (spacing){(factor <= 1 ? 1 : factor <= 5 ? 5 : 10) * power, 5};
}

/* Returns its length. */
static int write_label(char label[32], double value, double step)
{
    if (value == 0)
        return snprintf(label, 32, "0");
    if (step < 1e-4 || step > 1e5) {
        int n_decimals = (int)(floor(log10(fabs(value)) + 1e-9) - floor(log10(step) + 1e-9));
        return snprintf(label, 32, "%.*e", SONO_MIN(SONO_MAX(n_decimals, 0), 9), value);
    }
    return snprintf(label, 32, "%.*f", (int)fmax(0, -floor(log10(step) + 1e-9)), value);
}

/* Returns how many ticks it numbered. */
static int draw_ticks(sono_canvas *c, sono_rectangle box, sono_side side, double start, double end)
{
    enum { GOOD_GAP_PX = 44, LEAST_GAP_PX = 18, LEAST_N_GAPS = 4 };
    char label[32];
    int length = side == SONO_SIDE_BOTTOM ? box.width : box.height, n_numbered = 0;
    double low = fmin(start, end), high = fmax(start, end), per_pixel = (high - low) / length;
    int gap = SONO_MAX(SONO_MIN(GOOD_GAP_PX, length / LEAST_N_GAPS), LEAST_GAP_PX);
    spacing s = choose_spacing(gap * per_pixel);
    if (side == SONO_SIDE_BOTTOM) {
        int n_digits = SONO_MAX(write_label(label, low, s.step), write_label(label, high, s.step));
        s = choose_spacing(SONO_MAX(gap, DIGIT_PX * (n_digits + 2)) * per_pixel);
    }
    double small_step = s.step / s.n_divisions;
    long last = lround(floor(high / small_step + 1e-6));
    for (long i = lround(ceil(low / small_step - 1e-6)); i <= last; i++) {
        double value = (double)i * small_step;
        int offset = (int)floor((value - start) / (end - start) * length);
        bool is_numbered = i % s.n_divisions == 0;
        write_label(label, value, s.step);
        draw_tick(c, box, side, SONO_MIN(SONO_MAX(offset, 0), length - 1),
                  is_numbered ? label : NULL);
        n_numbered += is_numbered;
    }
    return n_numbered;
}

void sono_ruler_draw(sono_canvas *canvas, sono_rectangle box, sono_side side, double start,
                     double end)
{
    bool has_extent = fabs(end - start) > 1e-9 * fabs(start);
    if (has_extent && draw_ticks(canvas, box, side, start, end))
        return;
    char label[32];
    snprintf(label, sizeof label, "%.5g", 0.5 * (start + end) + 0.0);
    draw_tick(canvas, box, side, (side == SONO_SIDE_BOTTOM ? box.width : box.height) / 2, label);
}

void sono_ruler_draw_axis(sono_canvas *canvas, sono_rectangle box, sono_side side, double start,
                          double end, const char *label)
{
    enum { BELOW_PX = 41, BESIDE_PX = 64 };
    sono_ruler_draw(canvas, box, side, start, end);
    if (side == SONO_SIDE_BOTTOM)
        sono_canvas_text(canvas, box.x + box.width / 2, box.y + box.height + BELOW_PX,
                         SONO_ALIGN_CENTER, label, SONO_INK_LABEL);
    else
        sono_canvas_text_upwards(canvas, box.x - BESIDE_PX, box.y + box.height / 2, label,
                                 SONO_INK_LABEL);
}
