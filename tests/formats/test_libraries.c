/* HDF5, when the host program uses the same copy. */
#include <hdf5.h>

#include "formats/containers/libraries.h"
#include "tests/support.h"

static herr_t count_error(hid_t stack, void *n_errors)
{
    (void)stack;
    ++*(int *)n_errors;
    return 0;
}

static void the_hosts_handler_hears_its_own_errors_alone(void **state)
{
    int n_errors = 0;
    (void)state;
    H5Eset_auto2(H5E_DEFAULT, count_error, &n_errors);
    sono_libraries_lock();
    assert_true(H5Fclose(H5I_INVALID_HID) < 0);
    sono_libraries_unlock();
    assert_int_equal(n_errors, 0);
    assert_true(H5Fclose(H5I_INVALID_HID) < 0);
    assert_int_equal(n_errors, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hosts_handler_hears_its_own_errors_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
