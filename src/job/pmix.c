/* PMIx, which Open MPI's mpirun, PRRTE and `srun --mpi=pmix` serve. libpmix is loaded only under
 * them, and none of its header's macros is used, because those call into it. */
#include "base/allocate.h"
#include "base/report.h"
#include "job/exchange.h"

#ifdef WEFT_PMIX
#include "base/descriptor.h"
#include "job/mapping.h"
#include "job/wire.h"

#include <dlfcn.h>
#include <limits.h>
#include <pmix.h>
#include <stdio.h>

static void *library;
static pmix_proc_t self;

/* These calls are few, so each looks its function up. All are in every libpmix.so.2. */
#define PMIX(function) ((__typeof__(PMIx_##function) *)dlsym(library, "PMIx_" #function))

/* To be freed; NULL if there is none. */
static pmix_value_t *get_value(pmix_rank_t rank, const char *key)
{
    pmix_proc_t process = self;
    process.rank = rank;
    pmix_value_t *value = NULL;
    return PMIX(Get)(&process, key, NULL, 0, &value) == PMIX_SUCCESS ? value : NULL;
}

static int get_number(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value = get_value(rank, key);
    int64_t number = -1;
    if (value && (value->type == PMIX_UINT32 || value->type == PMIX_INT))
        number = value->data.uint32;
    free(value);
    return number > INT_MAX ? -1 : (int)number;
}

static bool put(const char *name, const void *bytes, size_t length)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "weft.%s", name);
    pmix_value_t value = {PMIX_BYTE_OBJECT, {.bo = {(char *)bytes, length}}};
    return PMIX(Put)(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS && PMIX(Commit)() == PMIX_SUCCESS;
}

static bool barrier(void)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {PMIX_BOOL, {.flag = true}}};
    return PMIX(Fence)(NULL, 0, &collect, 1) == PMIX_SUCCESS;
}

static ssize_t get(int rank, const char *name, void *bytes, size_t capacity)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "weft.%s", name);
    pmix_value_t *value = get_value((pmix_rank_t)rank, key);
    ssize_t length = -1;
    if (value && value->type == PMIX_BYTE_OBJECT) {
        if (value->data.bo.size <= capacity) {
            memcpy(bytes, value->data.bo.bytes, value->data.bo.size);
            length = (ssize_t)value->data.bo.size;
        }
        free(value->data.bo.bytes);
    }
    free(value);
    return length;
}

static int *hosts_by_mapping(void)
{
    pmix_value_t *value = get_value(PMIX_RANK_WILDCARD, PMIX_ANL_MAP);
    char *text = value && value->type == PMIX_STRING ? value->data.string : NULL;
    int *hosts = text ? mapping_parse(text, job.size) : NULL;
    free(text);
    free(value);
    return hosts;
}

/* Slurm up to 24.11 gives every rank this node's id, which its count of local ranks belies. */
static int *read_hosts(void)
{
    int *hosts = allocate((size_t)job.size, sizeof *hosts);
    int own = get_number(self.rank, PMIX_NODEID);
    int local = 0;
    bool known = true;
    for (int rank = 0; known && rank < job.size; rank++) {
        known = (hosts[rank] = get_number((pmix_rank_t)rank, PMIX_NODEID)) >= 0;
        local += hosts[rank] == own;
    }
    if (known && local == get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE))
        return hosts;
    free(hosts);
    return hosts_by_mapping();
}

static int start(void)
{
    static const struct store store = {put, barrier, get};
    if (exchange_rank_is_taken())
        return JOIN_NOT_A_RANK;
    library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return FAIL(MPI_ERR_OTHER,
                    "this launcher speaks PMIx, whose library does not load (%s). Install it "
                    "(Debian: libpmix2), or use Weft's mpiexec or srun --mpi=pmi2",
                    dlerror());
    pmix_status_t status = PMIX(Init)(&self, NULL, 0);
    job.size = status == PMIX_SUCCESS ? get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE) : -1;
    if (job.size < 0 || self.rank >= (pmix_rank_t)job.size)
        return FAIL(MPI_ERR_OTHER,
                    "cannot reach the launcher that PMIX_NAMESPACE names (%s). Use Weft's mpiexec "
                    "or srun --mpi=pmi2, or unset the variable to run alone",
                    PMIX(Error_string)(status));
    job.rank = (int)self.rank;
    job.appnum = get_number(self.rank, PMIX_APPNUM);
    job.universe_size = get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE);
    wire_decode(getenv("WEFT_JOB_PARENT"), launcher_parent_port, JOB_PORT_BYTES - 1);
    unsetenv("WEFT_JOB_PARENT");
    return exchange_join(&store, read_hosts());
}

/* libpmix makes its sockets, pipes and event queue as it starts. */
static int join(void)
{
    unsigned held = standard_streams_hold();
    int error = start();
    standard_streams_release(held);
    return error;
}

static void part(void)
{
    PMIX(Finalize)(NULL, 0);
}

static void abort_job(int status)
{
    PMIX(Abort)(status, "a rank ended the job", NULL, 0);
}

static pmix_app_t describe(const struct job_command *command, char *parent)
{
    size_t count = (size_t)command->environment.count;
    pmix_app_t app = {.cmd = command->arguments.items[0],
                      .argv = command->arguments.items,
                      .env = allocate(count + 2, sizeof(char *)),
                      .cwd = command->directory,
                      .maxprocs = command->count};
    for (size_t i = 0; i < count; i++)
        app.env[i] = command->environment.items[i];
    app.env[count] = parent;
    if (command->host) {
        app.info = allocate(app.ninfo = 1, sizeof *app.info);
        *app.info = (pmix_info_t){.key = PMIX_HOST,
                                  .value = {PMIX_STRING, {.string = (char *)command->host}}};
    }
    return app;
}

static int spawn(const struct job_command *commands, int count, const char *port)
{
    char parent[sizeof "WEFT_JOB_PARENT=" + 2 * (size_t)JOB_PORT_BYTES];
    char *digits = wire_encode(port, strlen(port));
    snprintf(parent, sizeof parent, "WEFT_JOB_PARENT=%s", digits);
    free(digits);
    pmix_app_t *apps = allocate((size_t)count, sizeof *apps);
    for (int i = 0; i < count; i++)
        apps[i] = describe(&commands[i], parent);
    pmix_nspace_t space;
    pmix_status_t status = PMIX(Spawn)(NULL, 0, apps, (size_t)count, space);
    for (int i = 0; i < count; i++) {
        free(apps[i].env);
        free(apps[i].info);
    }
    free(apps);
    if (status == PMIX_SUCCESS)
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_SPAWN, "the launcher could not start %s (%s)", commands->arguments.items[0],
                PMIX(Error_string)(status));
}

/* A key may not start with "pmix", and a service's name may. */
static bool make_key(pmix_key_t key, const char *service)
{
    return snprintf(key, sizeof(pmix_key_t), "weft.%s", service) < (int)sizeof(pmix_key_t);
}

static bool lookup_name(const char *service, char port[static JOB_PORT_BYTES])
{
    pmix_pdata_t data = {0};
    if (!make_key(data.key, service) || PMIX(Lookup)(&data, 1, NULL, 0) != PMIX_SUCCESS ||
        data.value.type != PMIX_STRING)
        return false;
    snprintf(port, JOB_PORT_BYTES, "%s", data.value.data.string);
    free(data.value.data.string);
    return true;
}

static bool publish_name(const char *service, const char *port)
{
    char other[JOB_PORT_BYTES];
    pmix_info_t info = {.value = {PMIX_STRING, {.string = (char *)port}}};
    return make_key(info.key, service) && !lookup_name(service, other) &&
           PMIX(Publish)(&info, 1) == PMIX_SUCCESS;
}

static bool unpublish_name(const char *service)
{
    pmix_key_t key;
    return make_key(key, service) &&
           PMIX(Unpublish)((char *[]){key, NULL}, NULL, 0) == PMIX_SUCCESS;
}

const bool job_speaks_pmix = true;

const struct launcher pmix_launcher = {
    .join = join,
    .part = part,
    .publish = exchange_publish,
    .fetch = exchange_fetch,
    .abort = abort_job,
    .spawn = spawn,
    .publish_name = publish_name,
    .unpublish_name = unpublish_name,
    .lookup_name = lookup_name,
};
#else
static int join(void)
{
    return FAIL(MPI_ERR_OTHER, "this launcher speaks PMIx, but Weft was built without its headers. "
                               "Build it again with them (Debian: libpmix-dev), or use Weft's "
                               "mpiexec or srun --mpi=pmi2");
}

const bool job_speaks_pmix = false;
const struct launcher pmix_launcher = {.join = join};
#endif
