/* Ranks that print, or take signals, as their argument says. */
#include "check.h"

#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, size;

/* Each rank in turn prints `length` bytes of its letter, with a newline after each `width`. */
static void take_turns(FILE *file, int rounds, int length, int width, int first_letter)
{
    char *text = malloc((size_t)length);
    for (int i = 0; i < length; i++)
        text[i] = (char)((i + 1) % width ? first_letter + rank : '\n');
    for (int turn = 0; turn < rounds * size; turn++) {
        if (turn % size == rank) {
            fwrite(text, 1, (size_t)length, file);
            if (length % width)
                fflush(file);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    free(text);
}

/* Rank 0 prints many lines, and then each other rank one. */
static void flood(int rounds, int lines)
{
    for (int turn = 0; turn < rounds * size; turn++) {
        for (int i = 0; turn % size == rank && i < (rank ? 1 : lines); i++)
            printf("%d\n", rank);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* All at once, and each line in two calls. */
static void crowd(FILE *file, int rounds, int length)
{
    char *text = calloc((size_t)length + 1, 1);
    memset(text, 'a' + rank, (size_t)length);
    for (int i = 0; i < rounds; i++) {
        fputs(text, file);
        fprintf(file, "%s\n", text);
    }
    free(text);
}

/* Rank 0 prints and computes, and rank 1 ends the job. */
static void end_early(const char *way)
{
    if (rank == 0)
        printf("first\nsecond\nunfinished");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && strcmp(way, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (rank == 1 && strcmp(way, "exit") == 0)
        _exit(3);
    if (rank == (strcmp(way, "crash") == 0 ? 0 : 1))
        raise(rank ? SIGKILL : SIGSEGV);
    for (;;)
        pause();
}

/* Names each signal, and after SIGTERM takes `seconds` to save its work. */
static void count_signals(double seconds)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    printf("ready\n");
    for (int signal = 0; signal != SIGTERM;) {
        sigwait(&signals, &signal);
        printf("%s\n", signal == SIGTERM ? "TERM" : "USR1");
    }
    for (double start = MPI_Wtime(); MPI_Wtime() - start < seconds;)
        if (sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 20000000}) > 0)
            printf("again\n");
    printf("saved\n");
}

static void ignore(int signal)
{
    (void)signal;
}

/* Its handler does not restart calls. */
static void print_under_a_timer(int count, int signal)
{
    timer_t timer;
    sigaction(signal, &(struct sigaction){.sa_handler = ignore}, NULL);
    timer_create(CLOCK_MONOTONIC,
                 &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 100000}, {0, 100000}}, NULL);
    printf("timer\n");
    while (getchar() == EOF && ferror(stdin))
        clearerr(stdin);
    for (int i = 0; i < count; i++)
        printf("%d\n", i);
}

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    int numbers[5] = {0};
    for (int i = 2; i < count && i < 7; i++)
        numbers[i - 2] = (int)strtol(arguments[i], NULL, 10);
    FILE *file = numbers[0] == 2 || (numbers[0] == 3 && rank % 2) ? stderr : stdout;
    if (strcmp(arguments[1], "turns") == 0) {
        take_turns(file, numbers[1], numbers[2], numbers[3], numbers[4]);
    } else if (strcmp(arguments[1], "flood") == 0) {
        flood(numbers[1], numbers[2]);
    } else if (strcmp(arguments[1], "crowd") == 0) {
        crowd(file, numbers[1], numbers[2]);
    } else if (strcmp(arguments[1], "signals") == 0) {
        count_signals(numbers[0] / 1000.0);
    } else if (strcmp(arguments[1], "timer") == 0) {
        print_under_a_timer(numbers[0], numbers[1]);
    } else if (strcmp(arguments[1], "wait") == 0) {
        signal(SIGTERM, rank ? SIG_IGN : SIG_DFL);
        printf("ready\n");
        while (rank == 0)
            pause();
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        end_early(arguments[1]);
    }
    return MPI_Finalize();
}
