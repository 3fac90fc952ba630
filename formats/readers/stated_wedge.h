/* A wedge or a water path that a file tells of, as `acquisition.wedge`. */
#ifndef SONO_FORMATS_READERS_STATED_WEDGE_H
#define SONO_FORMATS_READERS_STATED_WEDGE_H

#include "formats/field.h"

typedef struct {
    sono_field field;           /* the one that tells of it, for messages */
    double sound_speed_m_per_s; /* NAN if the file does not say */
    sono_point point_m, normal; /* of the part's flat surface, in the coordinates of the probe */
    const char *no_surface;     /* or else why the surface is unknown */
} sono_stated_wedge;

/* BRAIN's way to say it: the first element stands `standoff` above the surface, and the probe is
 * tilted by `angle`, in degrees, so that its +x end is higher. If the file has no speed, that of
 * water is taken, as in BRAIN. *has_wedge is false if both are 0 or absent. */
sono_status sono_standoff_read(sono_stated_wedge *out, bool *has_wedge, sono_field standoff,
                               sono_field angle, sono_point first_element_m, sono_error *err);

/* The probe is already put. A surface that every element touches is no wedge. One that is stated
 * only in part is refused, unless the user gives the rest or has allow_wedge. */
sono_status sono_put_wedge(const sono_stated_wedge *wedge, sono_error *err);

#endif
