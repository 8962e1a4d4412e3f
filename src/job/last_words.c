#include "job/last_words.h"

#include "base/descriptor.h"
#include "base/stack.h"
#include "job/channel.h"
#include "job/job.h"
#include "job/printing.h"
#include "job/stall.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    HANDLER_STACK_BYTES = 128 << 10,
    NEAR_THE_STACK = 64 << 10,
    PATIENCE_SECONDS = STACK_NAMING_SECONDS + 5,
};

#if defined(__x86_64__)
#define PROGRAM_COUNTER(machine) (machine)->gregs[REG_RIP]
#define STACK_POINTER(machine) (machine)->gregs[REG_RSP]
#define UNDO_CALL(machine) \
    (PROGRAM_COUNTER(machine) = *(greg_t *)STACK_POINTER(machine), STACK_POINTER(machine) += 8)
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(machine) (machine)->pc
#define STACK_POINTER(machine) (machine)->sp
#define UNDO_CALL(machine) (PROGRAM_COUNTER(machine) = (machine)->regs[30])
#endif

static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

static pid_t owner;           /* a fork has the handlers too, but is no rank */
static _Atomic pid_t speaker; /* the one thread that may use what follows */
static struct trace_text trace, text;
static sigjmp_buf damaged_stack;
static volatile sig_atomic_t is_unwinding;

/* False if this thread is speaking already. Another waits for the process's end. */
static bool take_the_floor(void)
{
    pid_t current = 0;
    if (atomic_compare_exchange_strong(&speaker, &current, gettid()))
        return true;
    for (int i = 0; current != gettid() && i < PATIENCE_SECONDS; i++)
        sleep(1);
    return false;
}

static void add_digits(const char *bytes)
{
    for (; *bytes && text.length + 4 < sizeof text.bytes; bytes++)
        trace_add(&text, "%02x", (unsigned char)*bytes);
}

/* mpiexec reads the program's files through this process, which must live until it has. */
static void tell_mpiexec(int signal, int status, const char *cause)
{
    trace_add(&text, "\ncmd=last_words signal=%d exitcode=%d cause=", signal, status);
    add_digits(cause);
    trace_add(&text, " trace=");
    add_digits(trace.bytes);
    trace_add(&text, "\n");
    channel_tell_last(text.bytes, text.length, PATIENCE_SECONDS);
}

/* False, once the first has ended, for all but the first of the host's ranks. Otherwise each would
 * read the program's debug information, and the launcher would kill them all in mid-sentence. */
static bool is_first_on_host(void)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-last-words-%" PRIx64,
             job.size ? job.id : (uint64_t)getppid());
    int token = descriptor_keep(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(token, (struct sockaddr *)&name, sizeof name) == 0 || errno != EADDRINUSE) {
        listen(token, INT_MAX);
        return true;
    }
    poll(NULL, 0, 10); /* for its listen() */
    if (connect(token, (struct sockaddr *)&name, sizeof name) == 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){token, POLLIN, 0}, 1, PATIENCE_SECONDS * 1000));
    return false;
}

static void tell_user(int signal, const char *cause)
{
    bool is_first = is_first_on_host();
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (signal)
        trace_add(&text, "weft: rank %d: killed by signal %d (%s)%s%s\n", job.rank, signal,
                  sigdescr_np(signal), *cause ? ": " : "", cause);
    if (is_first) {
        trace_add(&text, "  in process %d on %s\n", (int)getpid(), host);
        stack_describe(&text, trace.bytes, "    ");
    }
    for (ssize_t done = 0, count = 0; done < (ssize_t)text.length && count >= 0; done += count)
        count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text.bytes + done, text.length - done));
}

static void speak(int signal, int status, const char *cause)
{
    if (job_is_watched())
        tell_mpiexec(signal, status, cause);
    else
        tell_user(signal, cause);
}

void last_words_of_abort(int status)
{
    stack_show_to_debugger();
    if (!take_the_floor())
        return;
    trace_add_callers(&trace);
    speak(0, status, "");
}

static const char *arithmetic_cause(int code)
{
    switch (code) {
    case FPE_INTDIV:
        return "an integer division by zero";
    case FPE_FLTDIV:
        return "a floating-point division by zero";
    case FPE_FLTOVF:
        return "a floating-point overflow";
    case FPE_FLTINV:
        return "an invalid floating-point operation";
    default:
        return "";
    }
}

static void write_cause(char *cause, size_t capacity, const siginfo_t *fault,
                        const mcontext_t *machine)
{
    uintptr_t address = (uintptr_t)fault->si_addr;
    uintptr_t stack = 0;
#ifdef STACK_POINTER
    stack = (uintptr_t)STACK_POINTER(machine);
#endif
    bool is_access = fault->si_signo == SIGSEGV &&
                     (fault->si_code == SEGV_MAPERR || fault->si_code == SEGV_ACCERR);
    if (fault->si_code == SI_USER && fault->si_pid != getpid())
        snprintf(cause, capacity, "process %d sent it", (int)fault->si_pid);
    else if (is_access && address - stack + NEAR_THE_STACK < 2 * (uintptr_t)NEAR_THE_STACK)
        snprintf(cause, capacity, "the stack may have overflowed; see `ulimit -s`");
    else if (is_access)
        snprintf(cause, capacity, "%s at address 0x%" PRIxPTR,
                 fault->si_code == SEGV_MAPERR ? "no memory" : "protected memory", address);
    else if (fault->si_signo == SIGBUS && fault->si_code == BUS_ADRERR)
        snprintf(cause, capacity,
                 "the file that is mapped at 0x%" PRIxPTR " is too short, or has no room", address);
    else if (fault->si_signo == SIGFPE)
        snprintf(cause, capacity, "%s", arithmetic_cause(fault->si_code));
}

/* A damaged stack makes the unwinder crash too, and the frames up to there are kept. */
static void take_trace(const siginfo_t *fault, mcontext_t *machine)
{
    static mcontext_t original;
    original = *machine;
    if (!sigsetjmp(damaged_stack, true)) {
        is_unwinding = true;
#ifdef UNDO_CALL
        if (fault->si_signo == SIGSEGV && fault->si_code > 0 &&
            (uintptr_t)fault->si_addr == (uintptr_t)PROGRAM_COUNTER(machine)) {
            trace_add(&trace, "=a jump to 0x%" PRIxPTR "\n", (uintptr_t)fault->si_addr);
            UNDO_CALL(machine);
            PROGRAM_COUNTER(machine)--;
        }
#endif
        trace_add_interrupted(&trace);
    }
    is_unwinding = false;
    *machine = original;
}

static void restore_default(int signal)
{
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static void see_crash(int signal, siginfo_t *fault, void *context)
{
    if (is_unwinding && speaker == gettid())
        siglongjmp(damaged_stack, 1);
    if (owner == getpid() && take_the_floor()) {
        static char cause[128];
        mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
        printing_rescue();
        write_cause(cause, sizeof cause, fault, machine);
        take_trace(fault, machine);
        speak(signal, 0, cause);
    }
    /* The process dies after this returns, so that a core dump shows the fault and not the handler.
     * A faulting instruction faults again. */
    restore_default(signal);
    if (fault->si_code <= 0 || fault->si_code == SI_KERNEL ||
        (signal == SIGBUS && fault->si_code == BUS_MCEERR_AO)) {
        sigset_t same;
        sigemptyset(&same);
        sigaddset(&same, signal);
        pthread_sigmask(SIG_BLOCK, &same, NULL);
        raise(signal);
        if (getpid() == 1) /* whom the kernel spares */
            _exit(128 + signal);
    }
}

static void see_termination(int signal, siginfo_t *unused, void *context)
{
    (void)unused;
    (void)context;
    /* A later handler of the program's may call the one that it found. */
    struct sigaction current;
    if (sigaction(signal, NULL, &current) || current.sa_sigaction != see_termination)
        return;
    restore_default(signal);
    if (owner == getpid())
        printing_rescue();
    raise(signal);
    _exit(128 + signal); /* the kernel spares process 1 */
}

static void catch_if_default(int signal, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action;
    if (sigaction(signal, NULL, &action) || action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_sigaction = handler,
                                .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    /* No handler of the program's runs once it has crashed. */
    sigfillset(&action.sa_mask);
    static const int LET_IN[] = {SIGSEGV, SIGBUS, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(LET_IN); i++)
        sigdelset(&action.sa_mask, LET_IN[i]);
    sigaction(signal, &action, NULL);
}

void last_words_prepare(bool has_launcher)
{
    static char handler_stack[HANDLER_STACK_BYTES];
    owner = getpid();
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(CRASHES); i++)
        catch_if_default(CRASHES[i], see_crash);
    if (has_launcher)
        catch_if_default(SIGTERM, see_termination);
}
