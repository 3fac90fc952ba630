/* Places in an image, as a user gives them. */
#include "analysis/measure/figures.h"
#include "stages/beamform/coverage.h"

double sono_measure_plane_y_m(const sono_grid *grid)
{
    double y_m = sono_grid_pixel(grid, 0).y;
    for (size_t i = 0; grid->kind == SONO_GRID_POINTS && i < sono_grid_size(grid); i++)
        if (sono_grid_pixel(grid, i).y != y_m)
            return NAN;
    return grid->y.count > 1 ? NAN : y_m;
}

sono_status sono_measure_read_point(sono_point *out, const sono_measure_place *place,
                                    const sono_grid *grid, sono_error *err)
{
    const double *v = place->numbers, y_m = sono_measure_plane_y_m(grid);
    size_t n = place->n_numbers;
    if (n == 3)
        *out = (sono_point){v[0], v[1], v[2]};
    else if (n == 2 && !isnan(y_m))
        *out = (sono_point){v[0], y_m, v[1]};
    else
        return sono_refuse(err, NULL, "need %s in metres", isnan(y_m) ? "X,Y,Z" : "X,Z");
    return SONO_OK;
}

sono_status sono_measure_read_box(sono_box *out, const sono_measure_place *place,
                                  const sono_grid *grid, sono_error *err)
{
    const double *v = place->numbers, y_m = sono_measure_plane_y_m(grid);
    const size_t n = place->n_numbers;
    if (n != 6 && (n != 4 || isnan(y_m)))
        return sono_refuse(err, place->label, "need %s in metres",
                           isnan(y_m) ? "X1,X2,Y1,Y2,Z1,Z2" : "X1,X2,Z1,Z2");
    *out = sono_box_empty();
    for (size_t end = 0; end < 2; end++)
        sono_box_add(out, (sono_point){v[end], n == 6 ? v[2 + end] : y_m, v[n - 2 + end]});
    return SONO_OK;
}

sono_status sono_measure_refuse_place(const sono_grid *grid, const char *cause, sono_error *err)
{
    char text[128];
    return sono_refuse(err, NULL, "%s; places are in metres, and the image spans %s", cause,
                       sono_grid_text(text, sizeof text, grid));
}
