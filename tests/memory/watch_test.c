/* Watching memory on kernels before 5.11, which know no UFFD_USER_MODE_ONLY. */
#include "memory/watch.h"
#include "unit.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static uintptr_t reported;

static void listen_to(uintptr_t start, uintptr_t end)
{
    reported += end - start;
}

static bool refuse_the_flag(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_userfaultfd, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET, 1, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT_OF(steps), steps});
}

static void an_old_kernel_reports_unmapping_too(void **state)
{
    (void)state;
    if (!watch_is_possible() || !watch_is_open_to_libraries() || !refuse_the_flag())
        skip();
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(watch_add((uintptr_t)memory, (uintptr_t)memory + page, listen_to));
    munmap(memory, page);
    pthread_mutex_lock(&watch_mutex);
    uintptr_t bytes = reported;
    pthread_mutex_unlock(&watch_mutex);
    assert_true(bytes >= page);
    watch_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_old_kernel_reports_unmapping_too)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
