/* Stands in for libpmix 5 under Slurm up to 24.11, which gives every rank the local node's id. This
 * process is rank 2 of four on two hosts, and each other rank answers as it does. */
#include "job/launcher.h"
#include "unit.h"

#include <pmix.h>

static pmix_byte_object_t card;

static pmix_status_t start(pmix_proc_t *self, pmix_info_t *info, size_t count)
{
    (void)info;
    (void)count;
    self->rank = 2;
    return PMIX_SUCCESS;
}

static pmix_status_t put(pmix_scope_t scope, const char *key, pmix_value_t *value)
{
    (void)scope;
    (void)key;
    card.size = value->data.bo.size;
    card.bytes = memcpy(malloc(card.size), value->data.bo.bytes, card.size);
    return PMIX_SUCCESS;
}

static pmix_status_t get(const pmix_proc_t *process, const char *key, const pmix_info_t *info,
                         size_t count, pmix_value_t **result)
{
    (void)process;
    (void)info;
    (void)count;
    pmix_value_t *value = *result = malloc(sizeof *value);
    if (strcmp(key, PMIX_ANL_MAP) == 0)
        *value = (pmix_value_t){PMIX_STRING, {.string = strdup("(vector,(0,2,2))")}};
    else if (strcmp(key, "weft.card") == 0)
        *value =
            (pmix_value_t){PMIX_BYTE_OBJECT,
                           {.bo = {memcpy(malloc(card.size), card.bytes, card.size), card.size}}};
    else
        *value = (pmix_value_t){PMIX_UINT32,
                                {.uint32 = !strcmp(key, PMIX_JOB_SIZE)     ? 4
                                           : !strcmp(key, PMIX_LOCAL_SIZE) ? 2
                                                                           : 1}};
    return PMIX_SUCCESS;
}

static pmix_status_t commit(void)
{
    return PMIX_SUCCESS;
}

static pmix_status_t fence(const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                           size_t info_count)
{
    (void)ranks;
    (void)count;
    (void)info;
    (void)info_count;
    return PMIX_SUCCESS;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap */
void *__wrap_dlopen(const char *name, int flags);
void *__wrap_dlsym(void *library, const char *name);

void *__wrap_dlopen(const char *name, int flags)
{
    (void)flags;
    return (void *)name;
}

void *__wrap_dlsym(void *library, const char *name)
{
    (void)library;
    return !strcmp(name, "PMIx_Init")     ? (void *)start
           : !strcmp(name, "PMIx_Put")    ? (void *)put
           : !strcmp(name, "PMIx_Get")    ? (void *)get
           : !strcmp(name, "PMIx_Commit") ? (void *)commit
                                          : (void *)fence;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void test_hosts_are_told_apart(void **state)
{
    (void)state;
    assert_int_equal(pmix_launcher.join(), 0);
    assert_int_equal(job.host_count, 2);
    assert_int_equal(job.local_size, 2);
    assert_true(job_host_of(1) != job_host_of(2) && job_host_of(2) == job_host_of(3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_hosts_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
