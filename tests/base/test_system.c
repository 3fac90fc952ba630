/* What base/os promises, which must hold on every system. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/disk.h"
#include "base/os/memory.h"
#include "base/os/path.h"
#include "base/os/permissions.h"
#include "base/os/socket.h"
#include "base/os/spawn.h"
#include "tests/support.h"
#include "tests/system.h"

static char folder[PATH_MAX];

static int set_up(void **state)
{
    (void)state;
    return test_enter_new_folder(folder);
}

/* The folder can be removed only if no test has left a file behind. */
static int tear_down(void **state)
{
    (void)state;
    return chdir("..") || rmdir(folder);
}

static int create(const char *path, const char *text, sono_file_mode mode)
{
    int fd;
    assert_int_equal(sono_file_open(&fd, path, mode), 0);
    assert_int_equal(sono_disk_write(fd, text, strlen(text), 0), 0);
    return fd;
}

static void expect_text(int fd, const char *text)
{
    char found[16] = {0};
    assert_int_equal(sono_disk_read_alone(fd, found, strlen(text), 0), 0);
    assert_string_equal(found, text);
    assert_int_equal(sono_disk_read_alone(fd, found, strlen(text) + 1, 0), ENODATA);
}

static void a_lock_keeps_out_other_claims_and_no_reader(void **state)
{
    (void)state;
    int first = create("locked", "text", SONO_FILE_CREATE), second;
    assert_int_equal(sono_file_open(&second, "locked", SONO_FILE_CREATE), EEXIST);
    assert_int_equal(sono_file_open(&second, "locked", SONO_FILE_UPDATE), 0);
    assert_false(sono_file_is_locked_by_another(second, 1));
    assert_int_equal(sono_file_lock(first, 1), 0);
    assert_true(sono_file_is_locked_by_another(second, 1));
    assert_false(sono_file_is_locked_by_another(second, 2));
    assert_int_equal(sono_file_lock(second, 1), EAGAIN);
    expect_text(second, "text");
    sono_file_unlock(first);
    assert_int_equal(sono_file_lock(second, 1), 0);
    sono_file_close(second);
    assert_int_equal(sono_file_lock(first, 1), 0);
    sono_file_close(first);
    assert_int_equal(sono_path_remove("locked"), 0);
}

static void open_files_are_replaced_and_removed(void **state)
{
    (void)state;
    static const char name[] = "探触子 é.h5";
    int old = create(name, "old", SONO_FILE_CREATE),
        new = create("draft", "newer", SONO_FILE_CREATE);
    int found;
    assert_int_equal(sono_path_rename("draft", name), 0);
    assert_false(sono_path_exists("draft"));
    assert_int_equal(sono_file_open(&found, name, SONO_FILE_READ), 0);
    expect_text(found, "newer");
    expect_text(old, "old");
    assert_int_equal(sono_path_remove(name), 0);
    sono_file_close(create(name, "third", SONO_FILE_CREATE));
    expect_text(new, "newer");
    sono_file_close(old);
    sono_file_close(new);
    sono_file_close(found);
    assert_int_equal(sono_path_remove(name), 0);
}

static void offsets_go_beyond_32_bits(void **state)
{
    (void)state;
    const size_t far = ((size_t)1 << 32) + 1;
    char found[5] = {0};
    sono_file_info info;
    int fd = create("large", "near", SONO_FILE_CREATE);
    assert_int_equal(sono_disk_write(fd, "away", 4, far), 0);
    assert_int_equal(sono_disk_read_alone(fd, found, 4, 0), 0);
    assert_string_equal(found, "near");
    assert_int_equal(sono_disk_read_alone(fd, found, 4, far), 0);
    assert_string_equal(found, "away");
    assert_int_equal(sono_file_inspect(&info, fd), 0);
    assert_int_equal(info.bytes, far + 4);
    sono_file_close(fd);
    assert_int_equal(sono_path_remove("large"), 0);
}

static void a_private_file_stays_so_when_its_permissions_are_handed_on(void **state)
{
    (void)state;
    sono_file_info info;
    sono_file_close(create("first", "", SONO_FILE_CREATE_PRIVATE));
    sono_permissions permissions = sono_permissions_of("first");
    int fd = create("second", "", sono_permissions_first_mode(&permissions));
    sono_permissions_give(&permissions, fd);
    sono_file_close(fd);
    assert_int_equal(sono_file_inspect_path(&info, "second"), 0);
    assert_true(info.is_private);
    assert_int_equal(info.owner, sono_process_user());
    assert_int_equal(sono_path_remove("first") + sono_path_remove("second"), 0);
}

static bool add_length(void *total, const char *path)
{
    *(size_t *)total += strlen(path);
    return true;
}

static size_t length_of_matches(const char *pattern)
{
    size_t total = 0;
    assert_int_equal(sono_path_visit_matches(pattern, add_length, &total), 0);
    return total;
}

static void a_star_matches_within_a_name_and_no_hidden_file(void **state)
{
    (void)state;
    static const char *const names[] = {"a1.h5", "a22.h5", "a333.h5x", ".a4.h5", "[b]55555.h5"};
    for (size_t i = 0; i < SONO_COUNT(names); i++)
        sono_file_close(create(names[i], "", SONO_FILE_CREATE));
    assert_int_equal(length_of_matches("a*.h5"), strlen("a1.h5a22.h5"));
    assert_int_equal(length_of_matches("./*.h5"), strlen("./a1.h5./a22.h5./[b]55555.h5"));
    assert_int_equal(length_of_matches("\\[b]*5.h*"), strlen("[b]55555.h5"));
    assert_int_equal(length_of_matches("a\\*.h5"), 0);
    for (size_t i = 0; i < SONO_COUNT(names); i++)
        assert_int_equal(sono_path_remove(names[i]), 0);
}

static void *signal_once_awaited(void *context)
{
    sono_shared_event *event = context;
    while (!event->has_waiter)
        sono_sleep(0.001);
    sono_shared_event_signal(event);
    return NULL;
}

static void two_mappings_share_their_pages_and_an_event(void **state)
{
    (void)state;
    char name[64];
    int fds[2];
    void *pages[2];
    pthread_t thread;
    snprintf(name, sizeof name, "/sonopipe.test-%u-%.6f", (unsigned)sono_process_id(),
             sono_unix_time_s());
    assert_int_equal(sono_shared_memory_open(&fds[0], name, false), ENOENT);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(sono_shared_memory_open(&fds[i], name, i == 0), 0);
        assert_int_equal(i ? 0 : sono_file_reserve(fds[i], sono_page_bytes()), 0);
        assert_int_equal(sono_shared_memory_map(&pages[i], fds[i], sono_page_bytes()), 0);
    }
    assert_int_equal(sono_shared_memory_remove(name), 0);
    assert_false(sono_shared_event_wait(pages[0], 0, 0.001));
    MUST(sono_spawn(&thread, signal_once_awaited, pages[1], &err));
    double deadline_s = sono_now_s() + 60;
    assert_true(sono_shared_event_wait(pages[0], 0, 120));
    assert_true(sono_now_s() < deadline_s);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < 2; i++) {
        sono_pages_free(pages[i], sono_page_bytes());
        sono_file_close(fds[i]);
    }
}

static void only_the_dotted_form_is_an_address(void **state)
{
    static const char *const others[] = {
        "",         "localhost", "1.2.3",  "1.2.3.4.5", "1.2.3.",   "1.2.3.256",       "01.2.3.4",
        " 1.2.3.4", "1.2.3.4x",  "1..3.4", "1.2.3.-4",  "16909060", "1.2.3.4294967300"};
    char text[SONO_IPV4_TEXT_BYTES];
    uint32_t address = 0;
    (void)state;
    assert_true(sono_ipv4_parse(&address, "255.0.107.9"));
    for (size_t i = 0; i < SONO_COUNT(others); i++)
        assert_false(sono_ipv4_parse(&address, others[i]));
    assert_int_equal(address, 0xff006b09);
    sono_ipv4_print(text, UINT32_MAX);
    assert_string_equal(text, "255.255.255.255");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lock_keeps_out_other_claims_and_no_reader),
        cmocka_unit_test(open_files_are_replaced_and_removed),
        cmocka_unit_test(offsets_go_beyond_32_bits),
        cmocka_unit_test(a_private_file_stays_so_when_its_permissions_are_handed_on),
        cmocka_unit_test(a_star_matches_within_a_name_and_no_hidden_file),
        cmocka_unit_test(two_mappings_share_their_pages_and_an_event),
        cmocka_unit_test(only_the_dotted_form_is_an_address),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
