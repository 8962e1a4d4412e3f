#include "tools/mpiexec/handover/command.h"

#include "base/report.h"
#include "tools/mpiexec/handover/far_rank.h"

#include <stdio.h>
#include <sys/mman.h>

enum { ARGUMENT_LIMIT = 100 << 10 };

void add_pair(struct words *command, const char *flag, const char *value)
{
    words_add(command, "%s", flag);
    words_add(command, "%s", value);
}

void append_item(struct byte_queue *list, char *item, const char *separator)
{
    byte_queue_append(list, separator, list->length ? strlen(separator) : 0);
    byte_queue_append(list, item, strlen(item));
    free(item);
}

void add_as_file(struct words *command, const char *flag, struct byte_queue *lines)
{
    int file = memfd_create("hosts", 0);
    byte_queue_append(lines, "\n", 1);
    if (file < 0 || dprintf(file, "%.*s", (int)lines->length, lines->memory) < 0)
        report_fatal("mpiexec cannot write the list of hosts for the launcher: %m");
    words_add(command, "%s", flag);
    words_add(command, "/proc/self/fd/%d", file);
    free(lines->memory);
}

void add_list(struct words *command, const char *flag, const char *file_flag,
              struct byte_queue *lines)
{
    if (lines->length > ARGUMENT_LIMIT) {
        add_as_file(command, file_flag, lines);
        return;
    }
    words_add(command, "%s", flag);
    words_add(command, "%.*s", (int)lines->length, lines->memory);
    for (char *letter = words_last(command); (letter = strchr(letter, '\n'));)
        *letter = ',';
    free(lines->memory);
}

void add_program(struct handed_job *job, const struct program *program)
{
    struct words *command = &job->command;
    words_add(command, "-n");
    words_add(command, "%d", program->count);
    add_pair(command, job->self, FAR_RANK_OPTION);
    words_add(command, "%s", program->file ? program->file : program->arguments.items[0]);
    for (int i = 1; i < program->arguments.count; i++)
        words_add(command, "%s", program->arguments.items[i]);
}

void add_input(struct handed_job *job, const char *start)
{
    int rank = job->plan->input_rank;
    if (rank < 0)
        words_add(&job->command, "%s%s", start, rank == INPUT_ALL ? "all" : "none");
    else
        words_add(&job->command, "%s%d", start, rank);
}

void add_programs(struct handed_job *job, const char *flag, const struct words *for_all)
{
    for (int i = 0; i < job->plan->program_count; i++) {
        const struct program *program = &job->plan->programs[i];
        if (i)
            words_add(&job->command, ":");
        for (int j = 0; j < for_all->count; j++)
            add_pair(&job->command, flag, for_all->items[j]);
        for (int j = 0; j < program->environment.count; j++)
            add_pair(&job->command, flag, program->environment.items[j]);
        if (program->directory)
            add_pair(&job->command, "-wdir", program->directory);
        add_program(job, program);
    }
}
