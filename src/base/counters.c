#include "base/counters.h"

#define ROW(name, help) {#name, help, &counters.name},

struct counters counters;
const struct counter counter_table[] = {COUNTERS(ROW)};
const size_t counter_count = COUNT_OF(counter_table);
