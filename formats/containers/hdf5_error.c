/* HDF5's words for a failure. The program in formats/containers/hdf5/ is built with this file too.
 */
#include <hdf5.h>
#include <stdio.h>

#include "formats/containers/libraries.h"

enum { CAUSE_BYTES = 200 };

static herr_t keep_innermost(unsigned n, const H5E_error2_t *error, void *cause)
{
    if (n == 0 && error->desc)
        snprintf(cause, CAUSE_BYTES, "%s", error->desc);
    return 0;
}

void sono_hdf5_set_error(sono_error *err, const char *what)
{
    char cause[CAUSE_BYTES] = "";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, cause);
    sono_error_set(err, SONO_ERR_INPUT, NULL, "%s%s%s", what, *cause ? ": " : "", cause);
}
