/* For an ABI's Fortran library, which has the names that other conventions give to the real
 * library's entry points: with no underscore, with two, and in capitals. */
#pragma once

#include "fortran/sentinels.h"

#if defined(__x86_64__)
#define JUMP(target) "endbr64\njmp " #target "@PLT"
#elif defined(__aarch64__)
#define JUMP(target) "hint 34\nb " #target
#endif

/* A jump suits every signature, and takes no time to compile. */
#define FORWARD(name, target)                                                        \
    __asm__(".pushsection .text\n.weak " #name "\n.type " #name ",%function\n" #name \
            ":\n" JUMP(target) "\n.size " #name ",.-" #name "\n.popsection")

/* The linker exports a program's common block only if a library mentions it. */
#define MENTION_BLOCK(type, name, length)                        \
    EXPORT extern __attribute__((weak)) type name[], name##__[]; \
    __attribute__((used)) static void *const name##_spellings[] = {name, name##__};
COMMON_BLOCKS(MENTION_BLOCK)
