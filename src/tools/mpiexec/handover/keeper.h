/* In a job that survives, a rank under Hydra or srun has a parent that stands in for it once it is
 * lost: it says so, takes leave of the launcher in good order, and exits 0. So the launcher's
 * status is that of the survivors. */
#pragma once

/* Returns only in the child, which is to become the rank: 0, or an exit status with an explanation.
 */
int keeper_start(int rank, int size);
