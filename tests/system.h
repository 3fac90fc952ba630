/* What the C tests ask of the operating system. tests/windows has the other implementation. */
#ifndef SONO_TESTS_SYSTEM_H
#define SONO_TESTS_SYSTEM_H

#include <limits.h>
#include <stddef.h>

/* Makes a temporary folder the current one, and gives its path. Returns 0 if that succeeds. */
int test_enter_new_folder(char path[PATH_MAX]);

/* Call it first in a program that uses test_heap_bytes. It may start the program again. */
void test_make_heap_countable(char **argv);
size_t test_heap_bytes(void);

size_t test_count_open_files(void);

#endif
