#pragma once

/* For MPI_Finalize, while messages are refused: waits until every partitioned send knows whether it
 * has a receive. */
void partitions_await_answers(void);

/* Once all ranks have done that: makes a finding of each receive that has no send. */
void partitions_report(void);
