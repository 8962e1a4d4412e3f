/* Private to this folder. */
#pragma once

#include "profile/profile.h"

/* NULL unless the job is profiled. */
INTERNAL struct ledger *own_ledger;
INTERNAL struct lock ledger_lock;

void traffic_close(void);
