/* What a rank of a job that survives has to do with launchers other than Weft's. */
#pragma once

#include <stdbool.h>

/* Takes over such a launcher's own request for it, and readies the process. Call it before joining.
 */
void tolerance_prepare(void);

/* On another host a rank has a keeper (tools/mpiexec/handover/keeper.h), which must know how far it
 * got. The variable has "descriptor= inode=" of a pipe, which takes one byte for each stage. */
#define KEEPER_VARIABLE "WEFT_JOB_KEEPER"
enum kept_stage { KEPT_STARTING, KEPT_JOINED, KEPT_PARTED, KEPT_ABORTING };

void tolerance_tell_keeper(enum kept_stage stage);

/* The name that a keeper publishes once its rank is lost. */
#define LOST_RANK_NAME "weft-lost-%d"

/* Whether the launcher has that name, or gets it in a moment. If the launcher is out of reach as
 * well, this process is killed. */
bool tolerance_confirms_loss(int rank);
