/* Which processes of other jobs this one is connected to, in the standard's sense: the loss of any
 * other is no fault here. Both calls also free what ended processes have left behind. */
#pragma once

#include "message/rank_map.h"

void teams_connect(const struct rank_map *remote);

/* Lets go of the processes in the two maps that only `owner`'s teams still hold. */
void teams_disconnect(const struct object *owner, const struct rank_map *members,
                      const struct rank_map *remote);
