/* Files that are part of the program. */
#ifndef SONO_BASE_OS_EMBED_H
#define SONO_BASE_OS_EMBED_H

#ifdef _WIN32
#define SONO_EMBED_BEGIN ".section .rdata,\"dr\"\n"
#define SONO_EMBED_END ".text\n"
#define SONO_EMBED_HIDDEN
#else
#define SONO_EMBED_BEGIN ".pushsection .rodata\n"
#define SONO_EMBED_END ".popsection\n"
#define SONO_EMBED_HIDDEN __attribute__((visibility("hidden")))
#endif

/* Defines the array `name` with the bytes of the file, and `name`_end after its last one. */
#define SONO_EMBED(type, name, path)                                                               \
    __asm__(SONO_EMBED_BEGIN #name ": .incbin \"" path "\"\n" #name "_end:\n" SONO_EMBED_END);     \
    extern const type name[] SONO_EMBED_HIDDEN, name##_end[] SONO_EMBED_HIDDEN

#endif
