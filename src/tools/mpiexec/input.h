/* Copies mpiexec's standard input to every rank. Each reads at its own pace, or not at all. */
#pragma once

/* Returns the descriptor that one more rank is to read, or -1 with errno set. */
int input_add_reader(void);

/* Call once all have been added. */
void input_start(void);
