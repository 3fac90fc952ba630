/* Lets a Windows program under Wine use the machine's real GPU. Built for Windows, this passes each
 * call on to NVIDIA's library for Linux. Built for Linux and preloaded, it tells the other half
 * where dlopen and dlsym are. tests/driver/on_gpu.sh does both. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef LIBRARY
#include <dlfcn.h>

__attribute__((constructor)) static void publish(void)
{
    char text[64];
    snprintf(text, sizeof text, "%llx %llx", (unsigned long long)(uintptr_t)dlopen,
             (unsigned long long)(uintptr_t)dlsym);
    setenv("FORWARD_LOADER", text, 1);
}

#else

/* Every argument of these calls travels as an integer does. */
#define SIX(prefix) prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5
#define WORDS SIX(intptr_t a), SIX(intptr_t b), SIX(intptr_t c), SIX(intptr_t d)
#define LINUX __attribute__((sysv_abi))

static void *find(const char *name)
{
    enum { RTLD_NOW = 2 };
    char *rest;
    void *(LINUX * open)(const char *, int) = (void *)strtoull(getenv("FORWARD_LOADER"), &rest, 16);
    void *(LINUX * symbol)(void *, const char *) = (void *)strtoull(rest, NULL, 16);
    void *library = open(LIBRARY, RTLD_NOW);
    return library ? symbol(library, name) : NULL;
}

#define FORWARD(name)                                                                              \
    int name(WORDS)                                                                                \
    {                                                                                              \
        static int(LINUX * _Atomic real)(WORDS);                                                   \
        if (!real)                                                                                 \
            real = find(#name);                                                                    \
        return real ? real(SIX(a), SIX(b), SIX(c), SIX(d)) : 999;                                  \
    }
CALLS

#ifdef IS_DRIVER
/* The driver would call the function on a thread that Wine does not know. */
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *context)
{
    int(LINUX * finish)(void *) = find("cuStreamSynchronize");
    const int error = finish(stream);
    if (!error)
        function(context);
    return error;
}
#endif

#endif
