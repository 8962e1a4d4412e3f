#pragma once

#include "base/lock.h"

static inline void anytime_call_begin(void)
{
}
