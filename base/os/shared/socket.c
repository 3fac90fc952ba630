#include "base/os/socket.h"

#include <stdio.h>
#include <string.h>

void sono_ipv4_print(char out[SONO_IPV4_TEXT_BYTES], uint32_t address)
{
    snprintf(out, SONO_IPV4_TEXT_BYTES, "%u.%u.%u.%u", address >> 24, address >> 16 & 255,
             address >> 8 & 255, address & 255);
}

/* The text must be just what its address prints as, which rules out signs, spaces, leading zeros,
 * numbers above 255, and too few or too many of them. */
bool sono_ipv4_parse(uint32_t *out, const char *text)
{
    char printed[SONO_IPV4_TEXT_BYTES];
    uint32_t address = 0, number = 0;
    for (const char *at = text; *at; at++) {
        address = *at == '.' ? (address | number) << 8 : address;
        number = *at == '.' ? 0 : 10 * number + (uint32_t)(*at - '0');
    }
    sono_ipv4_print(printed, address | number);
    if (strcmp(printed, text) != 0)
        return false;
    *out = address | number;
    return true;
}
