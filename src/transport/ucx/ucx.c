/* Opening and closing UCX, as a guest in the process. */
#include "transport/ucx/worker.h"

#include "base/counters.h"
#include "base/settings.h"
#include "base/thread.h"
#include "hardware/cores.h"
#include "hardware/devices.h"
#include "transport/network/guest.h"
#include "transport/ucx/ib_ports.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONGEST_PACKET = 60 << 10,  /* the length of a packet's body must fit 16 bits */
    OTHER_ADDRESS_BYTES = 1024, /* for the other transports */
};

struct ucx ucx;

static char devices[IB_PORT_LIMIT * IB_PORT_NAME_BYTES], description[256];

static bool drive(void)
{
    if (ucx.waiting.first || ucx.flushing.first)
        ucx_transfers_advance();
    return libucp.worker_progress(ucx.worker);
}

static enum readiness prepare_to_sleep(void)
{
    ucs_status_t status = ucx.flushing.first ? UCS_ERR_BUSY : libucp.worker_arm(ucx.worker);
    return status == UCS_ERR_BUSY        ? NOT_READY
           : status || ucx.waiting.first ? READY_BUT_BLIND
                                         : READY_TO_SLEEP;
}

static bool is_drained(void)
{
    return !ucx.parcels;
}

static const char *ucx_describe(void)
{
    return description;
}

static void describe_peer(const struct dialogue *dialogue, char *text, size_t capacity)
{
    (void)dialogue;
    snprintf(text, capacity, "(%s)", description);
}

static const struct driver driver = {.dialogue_size = sizeof(struct ucx_link),
                                     .address = ucx_address,
                                     .link = ucx_link,
                                     .cut = ucx_cut,
                                     .describe = describe_peer,
                                     .post = ucx_post,
                                     .drive = drive,
                                     .prepare_to_sleep = prepare_to_sleep,
                                     .is_drained = is_drained};

static ucs_status_t open_context(void)
{
    ucp_config_t *config = NULL;
    ucp_params_t how = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
                        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                                    UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
                        .estimated_num_eps = (size_t)job.size,
                        .estimated_num_ppn = (size_t)job.local_size};
    ucs_status_t status = libucp.config_read(NULL, NULL, &config);
    if (status)
        return status;
    status = libucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &how, config, &ucx.context);
    libucp.config_release(config);
    return status;
}

static ucs_status_t open_worker(int *descriptor)
{
    ucp_worker_params_t how = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                               .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_attr_t facts = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                             UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    ucs_status_t status;
    (void)((status = open_context()) ||
           (status = libucp.worker_create(ucx.context, &how, &ucx.worker)) ||
           (status = libucp.worker_query(ucx.worker, &facts)) ||
           (status = libucp.worker_get_efd(ucx.worker, descriptor)) ||
           (status = ucx_links_open()) || (status = ucx_keys_open()));
    ucx.address = facts.address;
    ucx.address_length = facts.address_length;
    ucx.longest_body = facts.max_am_header;
    /* The longest header tells how much fits one of UCX's buffers. */
    ucx.network.packet_limit =
        larger(LEAST_PACKET_LIMIT, smaller(facts.max_am_header, LONGEST_PACKET));
    return status;
}

static void close_worker(void)
{
    while (ucx.closing_endpoints)
        libucp.worker_progress(ucx.worker);
    if (ucx.address)
        libucp.worker_release_address(ucx.worker, ucx.address);
    if (ucx.worker)
        libucp.worker_destroy(ucx.worker);
    ucx_links_close();
    if (ucx.context)
        libucp.cleanup(ucx.context);
}

static const char *choose_devices(const struct ib_ports *ports)
{
    size_t length = 0;
    for (int i = 0; i < ports->count; i++)
        length += (size_t)snprintf(devices + length, sizeof devices - length, "%s%s", i ? "," : "",
                                   ports->port[i].name);
    return ports->count ? devices : job.host_count > 1 ? "all" : "lo";
}

static const char *explain(ucs_status_t status)
{
    static char reason[512];
    if (!status && ucx.address_length <= JOB_ADDRESS_LIMIT - OTHER_ADDRESS_BYTES)
        return NULL;
    if (status)
        snprintf(reason, sizeof reason,
                 "UCX cannot open %s: %s. Check UCX_TLS and UCX_NET_DEVICES against ucx_info -d, "
                 "and ulimit -l; UCX_LOG_LEVEL=warn gives UCX's own account",
                 description, libucp.status_string(status));
    else
        snprintf(reason, sizeof reason,
                 "UCX's address for %s is too long; name fewer devices in UCX_NET_DEVICES",
                 description);
    return reason;
}

static const char *open_as_guest(const struct ib_ports *ports, int *descriptor)
{
    struct variable_default variables[] = {
        /* Left alone it takes five signals, patches libc's mmap for a registration cache that
         * would only sit under ours, and prints among the program's output. */
        {"UCX_HANDLE_ERRORS", "none"},
        {"UCX_DEBUG_SIGNO", "0"},
        {"UCX_MEM_EVENTS", "no"},
        {"UCX_MEM_CUDA_HOOK_MODE", "none"},
        {"UCX_VFS_ENABLE", "no"},
        {"UCX_LOG_FILE", "stderr"},
        {"UCX_LOG_LEVEL", "fatal"},
        {"UCX_WARN_UNUSED_ENV_VARS", "no"},
        /* With RDMA ports it must not slip back to TCP unseen. */
        {"UCX_TLS", ports->count ? "ib" : "tcp"},
        {"UCX_NET_DEVICES", choose_devices(ports)},
        {"UCX_MAX_RMA_RAILS", "2"},
        /* A call to a host that is cut off would block, and stop the heartbeats to the others. */
        {"UCX_TCP_CONN_NB", settings.fault_tolerance ? "y" : "n"},
        /* Its TCP has no RDMA: a get is a stream of such segments. */
        {"UCX_TCP_TX_SEG_SIZE", "64k"},
    };
    struct guest guest = guest_enter(variables, COUNT_OF(variables));
    snprintf(description, sizeof description, "%s on %s", getenv("UCX_TLS"),
             getenv("UCX_NET_DEVICES"));
    const char *reason = libucp_load();
    if (!reason && (reason = explain(open_worker(descriptor)))) {
        close_worker();
        ucx = (struct ucx){0};
    }
    guest_leave(&guest);
    return reason;
}

/* The deadlock report must not take UCX's thread for one of the program's, which might send. */
static bool has_thread_named(const char *line)
{
    glob_t threads;
    bool is_found = false;
    char name[32];
    if (!glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &threads))
        for (size_t i = 0; i < threads.gl_pathc && !is_found; i++)
            is_found =
                read_kernel_file(threads.gl_pathv[i], name, sizeof name) && !strcmp(name, line);
    globfree(&threads);
    return is_found;
}

static const char *ucx_open(bool asked)
{
    struct ib_ports ports;
    ib_ports_discover("/sys/class/infiniband", &ports);
    if (!asked && !ports.count)
        return "this host has no active InfiniBand or RoCE port; see ibstat";
    if (!asked && *settings.ofi_provider)
        return "WEFT_OFI_PROVIDER asks for libfabric";
    if (!asked && rdma_devices_present() & ~(unsigned)DEVICE_VERBS)
        return "this host's Slingshot, EFA or Omni-Path device is for libfabric";
    ib_ports_choose(&ports, (unsigned)job.rank);
    int descriptor = -1;
    const char *reason = open_as_guest(&ports, &descriptor);
    if (reason)
        return reason;
    ucx.has_async_thread = has_thread_named("async\n");
    own_thread_count += ucx.has_async_thread;
    ucx.network.driver = &driver;
    ucx.network.transport = &ucx_transport;
    ucx.network.byte_counter = &counters.ucx_bytes;
    ucx.network.descriptors[ucx.network.descriptor_count++] = descriptor;
    network_start(&ucx.network);
    return NULL;
}

static void ucx_close(void)
{
    network_stop(&ucx.network);
    ucx_regions_close();
    own_thread_count -= ucx.has_async_thread;
    close_worker();
    network_free(&ucx.network);
    ucx = (struct ucx){0};
}

NETWORK_BIND(&ucx.network)

struct transport ucx_transport = {
    .name = "ucx",
    .number = UCX_NUMBER,
    .exclusivity = 30,
    .get_threshold = 64 << 10,
    .registration_step = 8 << 20,
    .open = ucx_open,
    .close = ucx_close,
    .address = ucx_address,
    .describe = ucx_describe,
    NETWORK_FUNCTIONS,
    .register_memory = ucx_register,
    .register_device_memory = ucx_register_device,
    .deregister_memory = ucx_deregister,
    .put = ucx_put,
    .get = ucx_get,
    .atomic = ucx_atomic,
};
