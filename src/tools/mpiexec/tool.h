/* Other programs that mpiexec calls on. */
#pragma once

/* The executable file that a name stands for, to be freed; or NULL. */
char *tool_find(const char *name);

/* Runs a command that ends with NULL. Returns what it printed, to be freed, or NULL. */
char *tool_output(const char *const *command);
