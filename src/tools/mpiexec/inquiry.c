#include "tools/mpiexec/inquiry.h"

#include "job/wire.h"
#include "tools/mpiexec/picture.h"
#include "tools/mpiexec/waiters.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 20 };

static const char REQUEST[] = "cmd=report\n";

void inquiry_prefix(char prefix[static LOCAL_SOCKET_NAME_BYTES])
{
    snprintf(prefix, LOCAL_SOCKET_NAME_BYTES, "u%u-", geteuid());
}

void inquiry_answer(struct connection *connection)
{
    const struct plan *plan = server_plan();
    const char *program =
        plan->adopted_socket ? "spawned programs" : plan->programs->arguments.items[0];
    struct words picture = {0};
    waiters_look();
    picture_draw(&picture);
    /* The process that the user started is this one's guard. */
    server_answer(connection, "mpiexec %d, running %s:", getppid(), program);
    for (int i = 0; i < picture.count; i++)
        server_answer(connection, "%s", picture.items[i]);
    words_free(&picture);
    shutdown(connection->watch.descriptor, SHUT_WR);
}

/* False if no mpiexec of this user is there any longer. */
static bool ask(const char *name)
{
    int socket = local_socket_connect(name);
    if (socket < 0)
        return false;
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    wire_send(socket, REQUEST, strlen(REQUEST));
    char text[BUFSIZ];
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(read(socket, text, sizeof text))) > 0)
        fwrite(text, 1, (size_t)count, stdout);
    if (count < 0 && errno == EAGAIN)
        puts("an mpiexec does not answer; it may be stopped");
    close(socket);
    return true;
}

int inquiry_ask_all(void)
{
    char prefix[LOCAL_SOCKET_NAME_BYTES];
    inquiry_prefix(prefix);
    struct words names = {0};
    FILE *sockets = fopen("/proc/net/unix", "re");
    for (char line[BUFSIZ]; sockets && fgets(line, sizeof line, sockets);) {
        /* The flags of a listener, and its abstract name. */
        char name[LOCAL_SOCKET_NAME_BYTES];
        if (sscanf(line, "%*s %*s %*s 00010000 %*s %*s %*s @" LOCAL_SOCKET_PREFIX "%31s", name) ==
                1 &&
            strncmp(name, prefix, strlen(prefix)) == 0)
            words_add(&names, "%s", name);
    }
    if (sockets)
        fclose(sockets);
    int answers = 0;
    for (int i = 0; i < names.count; i++)
        answers += ask(names.items[i]);
    words_free(&names);
    if (!answers)
        fputs("mpiexec: you have no job under Weft's mpiexec here. Ask as the job's user, on its "
              "host and in its container\n",
              stderr);
    return !answers;
}
