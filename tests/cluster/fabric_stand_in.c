/* A libfabric.so.1 that passes for a provider of hardware, named by $STAND_IN, while the real one's
 * tcp;ofi_rxm moves the bytes. Where that provider would refuse, so does this. Where it would be
 * slow or unsafe, this prints a line that starts with "stand-in:". */
#include <dlfcn.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(real_library(), #function))

enum { OFFER_LIMIT = 256 };

/* The real ones. An offer's prov_version is its place here. */
static struct fi_info *offers[OFFER_LIMIT];
static uint32_t offer_count;

/* The real provider's tables, and copies with this file's functions in them. */
static struct fi_ops_fabric real_fabric, fabric_table;
static struct fi_ops_domain real_domain, domain_table;
static struct fi_ops_rma real_rma, rma_table;

static struct fid_ep *has_unread_write;

static void *real_library(void)
{
    static void *library;
    return library ? library : (library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL));
}

static bool is_set_to(const char *variable, const char *value)
{
    const char *text = getenv(variable);
    return text && !strcmp(text, value);
}

static bool plays(const char *provider)
{
    return is_set_to("STAND_IN", provider);
}

static void complain_if(bool condition, const char *what)
{
    if (condition)
        fprintf(stderr, "stand-in: %s\n", what);
}

/* verbs completes a write before it is in memory, whatever the flags say. */
__attribute__((destructor)) static void check_last_write(void)
{
    complain_if(has_unread_write && plays("verbs;ofi_rxm"), "a write may not have landed");
}

static ssize_t write_message(struct fid_ep *port, const struct fi_msg_rma *message, uint64_t flags)
{
    check_last_write();
    ssize_t error = real_rma.writemsg(port, message, flags);
    has_unread_write = error ? NULL : port;
    return error;
}

static ssize_t read_bytes(struct fid_ep *port, void *bytes, size_t length, void *descriptor,
                          fi_addr_t from, uint64_t address, uint64_t key, void *context)
{
    ssize_t error = real_rma.read(port, bytes, length, descriptor, from, address, key, context);
    if (!error && has_unread_write == port)
        has_unread_write = NULL;
    return error;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **port,
                         void *context)
{
    int error =
        real_domain.endpoint(domain, offers[info->fabric_attr->prov_version], port, context);
    if (error)
        return error;
    rma_table = real_rma = *(*port)->rma;
    rma_table.writemsg = write_message;
    rma_table.read = read_bytes;
    (*port)->rma = &rma_table;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context)
{
    complain_if(plays("psm2") && attributes->wait_obj == FI_WAIT_FD,
                "this descriptor fires only while something polls");
    return real_domain.cq_open(domain, attributes, queue, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    bool has_monitor = !is_set_to("FI_MR_CACHE_MONITOR", "disabled");
    bool has_room = !is_set_to("FI_MR_CACHE_MAX_COUNT", "0");
    if (plays("opx") && !has_monitor)
        return -FI_ENOSYS;
    if (plays("cxi") && !has_room && has_monitor && getenv("FI_MR_CACHE_MONITOR"))
        return -FI_ENOSPC;
    complain_if((plays("cxi") || plays("efa")) && !(has_monitor && has_room),
                "each message is pinned and unpinned");
    complain_if(plays("verbs;ofi_rxm") && !is_set_to("FI_OFI_RXM_USE_SRX", "1") &&
                    !getenv("STAND_IN_LACKS_SRQ"),
                "each peer pins 2 MiB");
    int error =
        real_fabric.domain(fabric, offers[info->fabric_attr->prov_version], domain, context);
    if (error)
        return error;
    domain_table = real_domain = *(*domain)->ops;
    domain_table.endpoint = open_endpoint;
    domain_table.cq_open = open_queue;
    (*domain)->ops = &domain_table;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    int error = REAL(fi_fabric)(offers[attributes->prov_version]->fabric_attr, fabric, context);
    if (error)
        return error;
    fabric_table = real_fabric = *(*fabric)->ops;
    fabric_table.domain = open_domain;
    (*fabric)->ops = &fabric_table;
    return 0;
}

static void rename_to(char **name, const char *text)
{
    free(*name);
    *name = strdup(text);
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    const char *provider = getenv("STAND_IN");
    *info = NULL;
    if (!provider || (getenv("STAND_IN_LACKS_SRQ") && is_set_to("FI_OFI_RXM_USE_SRX", "1")))
        return -FI_ENODATA;
    complain_if(plays("efa") && version < FI_VERSION(1, 18), "large reads are emulated");
    struct fi_info *wish = fi_dupinfo(hints);
    rename_to(&wish->fabric_attr->prov_name, "tcp;ofi_rxm");
    uint32_t newest = REAL(fi_version)();
    int error =
        REAL(fi_getinfo)(version < newest ? version : newest, node, service, flags, wish, info);
    fi_freeinfo(wish);
    for (struct fi_info *offer = *info; offer && offer_count < OFFER_LIMIT; offer = offer->next) {
        offers[offer_count] = fi_dupinfo(offer);
        offer->fabric_attr->prov_version = offer_count++;
        rename_to(&offer->fabric_attr->prov_name, provider);
        rename_to(&offer->fabric_attr->name, "IB-0xfe80000000000000");
    }
    return error;
}

uint32_t fi_version(void)
{
    return FI_VERSION(2, 6);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}
