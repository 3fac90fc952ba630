#include "base/os/machine.h"

size_t sono_cores_count(const sono_cores *cores)
{
    size_t n = 0;
    for (size_t i = 0; i < SONO_COUNT(cores->bits); i++)
        n += (size_t)__builtin_popcountll(cores->bits[i]);
    return n;
}
