/* Places in an image, as the command line gives them. */
#include "analysis/measure/measure.h"
#include "stages/beamform/coverage.h"
#include "tools/cli/arguments.h"

double measure_plane_y_m(const sono_grid *grid)
{
    double y_m = sono_grid_pixel(grid, 0).y;
    for (size_t i = 0; grid->kind == SONO_GRID_POINTS && i < sono_grid_size(grid); i++)
        if (sono_grid_pixel(grid, i).y != y_m)
            return NAN;
    return grid->y.count > 1 ? NAN : y_m;
}

sono_status measure_parse_point(sono_point *out, const char *text, const sono_grid *grid,
                                sono_error *err)
{
    double v[3], y_m = measure_plane_y_m(grid);
    size_t n = arguments_numbers(v, 3, text);
    if (n == 3)
        *out = (sono_point){v[0], v[1], v[2]};
    else if (n == 2 && !isnan(y_m))
        *out = (sono_point){v[0], y_m, v[1]};
    else
        return sono_refuse(err, NULL, "need %s in metres", isnan(y_m) ? "X,Y,Z" : "X,Z");
    return SONO_OK;
}

sono_status measure_refuse_place(const sono_grid *grid, const char *cause, sono_error *err)
{
    char text[128];
    return sono_refuse(err, NULL, "%s; places are in metres, and the image spans %s", cause,
                       sono_grid_text(text, sizeof text, grid));
}
