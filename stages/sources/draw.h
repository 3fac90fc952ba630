/* Random numbers that follow from a key alone, so that simulate gives the same frame whichever
 * thread or process makes it, and whatever came before. */
#ifndef SONO_STAGES_SOURCES_DRAW_H
#define SONO_STAGES_SOURCES_DRAW_H

#include <stdint.h>

/* The key of a part of what `key` stands for. It is the SplitMix64 generator's output. */
static inline uint64_t sono_draw_key(uint64_t key, uint64_t part)
{
    key += (part + 1) * 0x9e3779b97f4a7c15u;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9u;
    key = (key ^ key >> 27) * 0x94d049bb133111ebu;
    return key ^ key >> 31;
}

/* From 0 to 1, with neither end. */
static inline double sono_draw(uint64_t key, uint64_t part)
{
    return ((double)(sono_draw_key(key, part) >> 12) + 0.5) * 0x1p-52;
}

#endif
