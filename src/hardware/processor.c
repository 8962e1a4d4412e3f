#include "hardware/processor.h"

#include "base/settings.h"

/* In the order of the setting's words. */
enum model {
    MODEL_NATIVE,
    MODEL_PLAIN,
    MODEL_INTEL,
    MODEL_ICE_LAKE,
    MODEL_AMD,
    MODEL_AMD_NEAR,
    MODEL_AMD_FAR
};

/* has_avx2, has_slow_string_copy, shares_read_lines, has_slow_l1_transfers,
 * needs_strided_prefetches, retakes_lines_slowly, distance */
static const struct processor_traits models[] = {
    [MODEL_INTEL] = {true, false, true, true, true, true, DISTANCE_NEAR},
    [MODEL_ICE_LAKE] = {true, false, false, true, true, false, DISTANCE_NEAR},
    [MODEL_AMD] = {true, true, false, false, false, true, DISTANCE_MEASURED},
    [MODEL_AMD_NEAR] = {true, true, false, false, false, true, DISTANCE_NEAR},
    [MODEL_AMD_FAR] = {true, true, false, false, false, true, DISTANCE_FAR},
};

struct processor_traits processor;

void processor_open(void)
{
    enum model native = MODEL_PLAIN;
    bool has_avx2 = false;
#if defined(__x86_64__)
    has_avx2 = __builtin_cpu_supports("avx2");
    if (has_avx2 && __builtin_cpu_is("amd"))
        native = MODEL_AMD;
    else if (has_avx2 && __builtin_cpu_is("intel")) /* Ice Lake brought that extension */
        native = __builtin_cpu_supports("gfni") ? MODEL_ICE_LAKE : MODEL_INTEL;
#endif
    processor = models[settings.processor == MODEL_NATIVE ? native : settings.processor];
    processor.has_avx2 &= has_avx2;
}
