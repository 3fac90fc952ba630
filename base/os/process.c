#include "base/os/process.h"

#include <unistd.h>

uint32_t sono_process_id(void) { return (uint32_t)getpid(); }
sono_user sono_process_user(void) { return geteuid(); }
