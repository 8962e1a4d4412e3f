#include "base/thread.h"

#include <signal.h>

atomic_int own_thread_count;

int own_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return error;
    pthread_setname_np(*thread, name);
    own_thread_count++;
    return 0;
}

void own_thread_join(pthread_t thread)
{
    own_thread_count--;
    pthread_join(thread, NULL);
}
