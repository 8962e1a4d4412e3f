/* From a spawn's arguments and info keys to the commands that a launcher takes. */
#pragma once

#include "job/dynamic.h"
#include "object/info.h"

/* The root's arguments. */
struct spawn_arguments {
    int command_count;
    char **commands;
    char ***arguments;
    const int *counts;
    struct info **infos;
};

/* Gives one for each of the order's commands, whose counts must be valid. The key `soft` may make
 * their counts smaller. */
int spawn_commands_make(const struct spawn_arguments *order, struct job_command **commands);
void spawn_commands_free(struct job_command *commands, int count);
