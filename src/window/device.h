/* Operations whose buffers or window may be on a device. Such a window is reached only through its
 * own process, and so by messages, which go from device to device where they can. */
#pragma once

#include "device/twin.h"
#include "window/apply.h"

static inline bool action_has_twin(const struct action *action)
{
    return action->type->original || (action->source.type && action->source.type->original) ||
           (action->result.type && action->result.type->original);
}

/* Gives twins to those parts of a checked action that need them. `own` is the target, or NULL
 * unless that is this process. The caller releases the twins, even after a failure. */
enum { ACTION_TWINS = 3 };
int action_make_twins(struct action *action, const struct target *own,
                      struct datatype *twins[static ACTION_TWINS]);

/* An accumulate or compare-and-swap that has a twin, while all others are kept out. */
void apply_with_twins(void *memory, const struct action *action);
