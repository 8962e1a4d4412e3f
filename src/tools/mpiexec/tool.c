#include "tools/mpiexec/tool.h"

#include "base/byte_queue.h"
#include "tools/mpiexec/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

char *tool_find(const char *name)
{
    struct program program = {0};
    words_add(&program.arguments, "%s", name);
    program_find(&program);
    words_free(&program.arguments);
    return program.file;
}

char *tool_output(const char *const *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t process = 0;
    int error = posix_spawnp(&process, *command, &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    struct byte_queue output = {0};
    char bytes[1024];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(ends[0], bytes, sizeof bytes))) > 0;)
        byte_queue_append(&output, bytes, (size_t)count);
    close(ends[0]);
    if (error)
        return output.memory;
    TEMP_FAILURE_RETRY(waitpid(process, NULL, 0));
    byte_queue_append(&output, "", 1);
    return output.memory;
}
