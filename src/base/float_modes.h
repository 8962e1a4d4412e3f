/* A thread's floating-point modes (rounding, flushing to zero, traps), so that a reduction gives
 * the same bits whichever thread or process carries it out. <fenv.h> would need libm. */
#pragma once

#include "base/compiler.h"

#include <fpu_control.h>

/* The bits of the control registers that differ from their defaults. */
typedef uint32_t float_modes;

#if defined(__x86_64__)
/* The x87's control word, and above it the controls of MXCSR. */
enum { SSE_CONTROLS = 0xffc0, SSE_DEFAULT = 0x1f80, FLOAT_TRAPS = 0x1f80003f };
#elif defined(__aarch64__)
enum { FLOAT_TRAPS = 0x9f00 };
#else
enum { FLOAT_TRAPS = 0 };
#endif

static inline float_modes float_modes_now(void)
{
    fpu_control_t word;
    _FPU_GETCW(word);
    float_modes modes = word ^ _FPU_DEFAULT;
#if defined(__x86_64__)
    modes |= ((__builtin_ia32_stmxcsr() & SSE_CONTROLS) ^ SSE_DEFAULT) << 16;
#endif
    return modes;
}

/* Returns the modes that it replaces. */
static inline float_modes float_modes_exchange(float_modes modes)
{
    float_modes before = float_modes_now();
    if (LIKELY(modes == before))
        return before;
    fpu_control_t word = (fpu_control_t)(modes ^ _FPU_DEFAULT);
    _FPU_SETCW(word);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~(unsigned)SSE_CONTROLS) |
                           ((modes >> 16 & SSE_CONTROLS) ^ SSE_DEFAULT));
#endif
    return before;
}

static inline bool float_modes_trap(float_modes modes)
{
    return modes & FLOAT_TRAPS;
}

static inline float_modes float_modes_without_traps(float_modes modes)
{
    return modes & ~(float_modes)FLOAT_TRAPS;
}
