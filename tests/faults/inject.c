/* inject NAME CALL FIRST LAST ERROR COMMAND...: runs the command, and counts the system calls of
 * the processes under it that have that name. Those with the number CALL fail with ERROR from their
 * FIRST time to their LAST. It then prints "made CALL TIMES", for each kind if CALL is -1, and
 * "left behind" if a process outlives the command. With the name "-" it watches only for that. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALL_LIMIT = 1024, CANNOT_INJECT = 77 };

static const char *name;
static long call, first, last, error, made[CALL_LIMIT];
static atomic_int listener = -1;
static _Atomic pid_t command;

static void install_filter(void)
{
    /* Only the calls that matter come here, which keeps the job quick. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_yield, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_futex, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)call, 0, call >= 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){sizeof steps / sizeof *steps, steps});
    if (listener < 0)
        _exit(CANNOT_INJECT);
}

/* A filter binds only the thread that installs it, and what that starts. */
static void *start(void *words)
{
    if (*name != '-')
        install_filter();
    command = fork();
    if (command == 0) {
        execvp(*(char **)words, words);
        _exit(127);
    }
    return NULL;
}

/* A thread goes by the name of its process. */
static bool is_chosen(int thread)
{
    char text[512] = "";
    for (int pass = 0; pass < 2; pass++) {
        const char *process = strstr(text, "\nTgid:");
        snprintf(text, sizeof text, "/proc/%ld/status",
                 process ? strtol(process + strlen("\nTgid:"), NULL, 10) : thread);
        int descriptor = open(text, O_RDONLY);
        ssize_t length = read(descriptor, text, sizeof text - 1);
        close(descriptor);
        if (length < 0)
            return false;
    }
    return strncmp(text + strlen("Name:\t"), name, strlen(name)) == 0;
}

static void answer(void)
{
    struct seccomp_notif asked = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &asked))
        return;
    int number = asked.data.nr;
    bool counts = number < CALL_LIMIT && (call < 0 || made[number] < last);
    long time = counts && is_chosen((int)asked.pid) ? ++made[number] : 0;
    bool fails = number == call && time >= first && time <= last;
    struct seccomp_notif_resp response = {.id = asked.id,
                                          .error = fails ? (int)-error : 0,
                                          .flags = fails ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int main(int count, char **words)
{
    if (count < 7)
        return 2;
    name = words[1];
    long *numbers[] = {&call, &first, &last, &error};
    for (int i = 0; i < 4; i++)
        *numbers[i] = strtol(words[2 + i], NULL, 10);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pthread_t starter;
    pthread_create(&starter, NULL, start, words + 6);

    for (struct pollfd polls[] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}}; !polls[1].revents;) {
        polls[0].fd = listener;
        if (polls[1].fd < 0 && command)
            polls[1].fd = (int)syscall(SYS_pidfd_open, command, 0);
        if (poll(polls, 2, polls[1].fd < 0 ? 1 : -1) > 0 && polls[0].revents & POLLIN)
            answer();
    }
    int status = 0;
    waitpid(command, &status, 0);
    for (int number = 0; number < CALL_LIMIT; number++)
        if (made[number])
            printf("made %d %ld\n", number, made[number]);
    if (waitpid(-1, NULL, WNOHANG) >= 0)
        puts("left behind");
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
