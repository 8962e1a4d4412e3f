/* Finding the NICs, and opening a rail on each. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "transport/network/proof.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    OUTGOING_SLOTS = 64,
    SMALL_SLOTS = 256,
    LARGE_SLOTS = 64,
    SLOWEST_USEFUL_RAIL = 4, /* times slower than the fastest */
};

static const char software_provider[] = "tcp;ofi_rxm";

static uint32_t digest(const void *bytes, size_t length)
{
    return (uint32_t)proof_of((uint8_t[JOB_SECRET_BYTES]){0}, bytes, length) | 1;
}

static bool has_mode(const struct nic *nic, int mode)
{
    return nic->info->domain_attr->mr_mode & mode;
}

struct fid_mr *nic_register(struct nic *nic, void *base, size_t length, uint64_t access)
{
    /* Where the choice is ours, a key that cannot be guessed keeps strangers out. */
    size_t key_bytes = nic->info->domain_attr->mr_key_size;
    struct fid_mr *registration;
    int error;
    do {
        uint64_t key = has_mode(nic, FI_MR_PROV_KEY) ? 0 : proof_nonce();
        key >>= key_bytes && key_bytes < 8 ? 64 - 8 * key_bytes : 1;
        error = fi_mr_reg(nic->domain, base, length, access, 0, key, 0, &registration, NULL);
    } while (error == -FI_ENOKEY && key_bytes > 2 && !has_mode(nic, FI_MR_PROV_KEY));
    if (error)
        return NULL;
    if (has_mode(nic, FI_MR_ENDPOINT) &&
        (fi_mr_bind(registration, &nic->endpoint->fid, 0) || fi_mr_enable(registration))) {
        fi_close(&registration->fid);
        return NULL;
    }
    return registration;
}

/* Opening one rail. */

static size_t slot_size(enum slot_kind kind)
{
    return kind == SLOT_SMALL ? SMALL_MESSAGE : LARGE_MESSAGE;
}

static int count_slots(struct nic *nic)
{
    int64_t receives = larger(2, smaller(nic->info->rx_attr->size, SMALL_SLOTS + LARGE_SLOTS));
    int large = (int)larger(1, receives * LARGE_SLOTS / (SMALL_SLOTS + LARGE_SLOTS));
    nic->piles[SLOT_LARGE].count = large;
    nic->piles[SLOT_SMALL].count = (int)receives - large;
    nic->piles[SLOT_OUTGOING].count =
        (int)larger(1, smaller(nic->info->tx_attr->size, OUTGOING_SLOTS));
    return (int)receives + nic->piles[SLOT_OUTGOING].count;
}

static int make_slots(struct nic *nic, int count)
{
    for (int kind = 0; kind < SLOT_KINDS; kind++)
        nic->buffers_size += (size_t)nic->piles[kind].count * slot_size(kind);
    uint8_t *bytes =
        mmap(NULL, nic->buffers_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return -FI_ENOMEM;
    nic->buffers = bytes;
    madvise(bytes, nic->buffers_size,
            MADV_DONTFORK); /* a copy on write would hide it from the NIC */
    if (has_mode(nic, FI_MR_LOCAL)) {
        nic->buffers_registration =
            nic_register(nic, bytes, nic->buffers_size, FI_SEND | FI_RECV | FI_READ | FI_WRITE);
        if (!nic->buffers_registration)
            return -FI_ENOMEM;
        nic->buffers_descriptor = fi_mr_desc(nic->buffers_registration);
    }
    struct slot *slot = nic->slots = allocate((size_t)count, sizeof *slot);
    for (int kind = 0; kind < SLOT_KINDS; kind++)
        for (int i = 0; i < nic->piles[kind].count; i++, slot++, bytes += slot_size(kind)) {
            *slot = (struct slot){.nic = nic, .kind = kind, .bytes = bytes};
            slot_give_back(slot);
        }
    return 0;
}

static int open_completions(struct nic *nic, int size)
{
    struct fi_cq_attr attributes = {
        .size = (size_t)size, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (!fi_cq_open(nic->domain, &attributes, &nic->completions, NULL)) {
        fi_control(&nic->completions->fid, FI_GETWAIT, &nic->descriptor);
        return 0;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(nic->domain, &attributes, &nic->completions, NULL);
}

static uint32_t digest_of_ip(const struct fi_info *info)
{
    if (info->src_addr && info->addr_format == FI_SOCKADDR_IN)
        return digest(&((struct sockaddr_in *)info->src_addr)->sin_addr, sizeof(struct in_addr));
    if (info->src_addr && info->addr_format == FI_SOCKADDR_IN6)
        return digest(&((struct sockaddr_in6 *)info->src_addr)->sin6_addr, sizeof(struct in6_addr));
    return 0;
}

static int open_nic(struct nic *nic, struct endpoint_name *name)
{
    struct fi_info *info = nic->info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = (size_t)job.size};
    int slots = count_slots(nic), error;
    *name = (struct endpoint_name){
        .network = digest(info->fabric_attr->name, strlen(info->fabric_attr->name)),
        .ip = digest_of_ip(info),
        .length = ENDPOINT_NAME_LIMIT};
    (void)((error = libfabric.fabric(info->fabric_attr, &nic->fabric, NULL)) ||
           (error = fi_domain(nic->fabric, info, &nic->domain, NULL)) ||
           (error = fi_av_open(nic->domain, &table, &nic->addresses, NULL)) ||
           (error = open_completions(nic, slots)) ||
           (error = fi_endpoint(nic->domain, info, &nic->endpoint, NULL)) ||
           (error = fi_ep_bind(nic->endpoint, &nic->addresses->fid, 0)) ||
           (error = fi_ep_bind(nic->endpoint, &nic->completions->fid, FI_TRANSMIT | FI_RECV)) ||
           (error = fi_enable(nic->endpoint)) ||
           (error = fi_getname(&nic->endpoint->fid, name->bytes, &name->length)) ||
           (error = make_slots(nic, slots)));
    return error;
}

/* Each of libfabric's objects starts with its fid. */
static void close_object(void *object)
{
    if (object)
        fi_close(object);
}

static void close_nic(struct nic *nic)
{
    close_object(nic->endpoint);
    close_object(nic->buffers_registration);
    close_object(nic->completions);
    close_object(nic->addresses);
    close_object(nic->domain);
    close_object(nic->fabric);
    if (nic->buffers)
        munmap(nic->buffers, nic->buffers_size);
    free(nic->slots);
    libfabric.freeinfo(nic->info);
}

void rails_close(void)
{
    FOR_EACH_NIC (nic)
        close_nic(nic);
}

/* Discovery. */

static struct fi_info *ask_for(const char *provider, uint64_t abilities)
{
    struct fi_info *hints = libfabric.dupinfo(NULL), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_TAGGED | abilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = *provider ? duplicate_text(provider) : NULL;
    libfabric.getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &offers);
    libfabric.freeinfo(hints);
    return offers;
}

static bool is_provider(const struct fi_info *info, const char *const *names, size_t count)
{
    const char *provider = info->fabric_attr->prov_name;
    size_t length = strcspn(provider, ";");
    for (size_t i = 0; i < count; i++)
        if (strlen(names[i]) == length && !strncmp(provider, names[i], length))
            return true;
    return false;
}

static bool uses_sockets(const struct fi_info *info)
{
    static const char *const names[] = {"tcp", "net", "sockets", "udp"};
    return is_provider(info, names, COUNT_OF(names));
}

/* psm3 also runs without hardware, and ofi_rxd makes a slow transport of any datagram device. */
static bool drives_hardware(const struct fi_info *info)
{
    static const char *const names[] = {"verbs", "cxi", "efa", "opx", "psm2"};
    return is_provider(info, names, COUNT_OF(names)) &&
           !strstr(info->fabric_attr->prov_name, "rxd");
}

/* Sockets listen on loopback for a job on one host, and otherwise do not. */
static bool has_fitting_address(const struct fi_info *info, bool loopback)
{
    const struct sockaddr_in *v4 = info->src_addr;
    const struct sockaddr_in6 *v6 = info->src_addr;
    bool is_loopback = false;
    if (v4 && info->addr_format == FI_SOCKADDR_IN)
        is_loopback = ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (v6 && info->addr_format == FI_SOCKADDR_IN6) {
        if (IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
            return false;
        is_loopback = IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
    }
    return is_loopback == (loopback && uses_sockets(info));
}

static const char *device_of(const struct fi_info *info)
{
    bool is_named = info->nic && info->nic->device_attr && info->nic->device_attr->name;
    return is_named ? info->nic->device_attr->name : info->domain_attr->name;
}

static size_t speed_of(const struct fi_info *info)
{
    return info->nic && info->nic->link_attr ? info->nic->link_attr->speed : 0;
}

static bool is_down(const struct fi_info *info)
{
    return info->nic && info->nic->link_attr && info->nic->link_attr->state == FI_LINK_DOWN;
}

static bool is_alike(const struct fi_info *a, const struct fi_info *b)
{
    return !strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) &&
           a->addr_format == b->addr_format;
}

static bool adds_a_rail(const struct fi_info *offer, const struct fi_info *offers)
{
    FOR_EACH_NIC (nic)
        if (!is_alike(offer, nic->info) || !strcmp(device_of(offer), device_of(nic->info)))
            return false;
    for (const struct fi_info *other = offers; other; other = other->next)
        if (is_alike(offer, other) && !is_down(other) && speed_of(offer) &&
            speed_of(offer) < speed_of(other) / SLOWEST_USEFUL_RAIL)
            return false;
    return !is_down(offer);
}

static char failure[256];

static void open_rail(const struct fi_info *offer)
{
    struct nic *nic = &ofi.nics[ofi.address.count];
    *nic = (struct nic){.info = libfabric.dupinfo(offer), .descriptor = -1};
    int error = nic->info ? open_nic(nic, &ofi.address.endpoints[ofi.address.count]) : -FI_ENOMEM;
    const char *provider = offer->fabric_attr->prov_name;
    if (error) {
        snprintf(failure, sizeof failure, "%s cannot open %s: %s%s", provider, device_of(offer),
                 libfabric.strerror(-error), error == -FI_ENOMEM ? "; raise ulimit -l" : "");
        close_nic(nic);
        return;
    }
    ofi.address.provider = digest(provider, strlen(provider));
    ofi.address.count++;
}

/* With no `provider`, any that drives hardware. */
static void open_rails_of(const char *provider, bool loopback)
{
    static const uint64_t abilities[] = {FI_RMA | FI_ATOMIC, FI_RMA, 0};
    for (size_t i = 0; i < COUNT_OF(abilities) && !ofi.address.count; i++) {
        struct fi_info *offers = ask_for(provider, abilities[i]);
        for (struct fi_info *offer = offers; offer && ofi.address.count < OFI_RAIL_LIMIT;
             offer = offer->next)
            if ((*provider || drives_hardware(offer)) && has_fitting_address(offer, loopback) &&
                adds_a_rail(offer, offers))
                open_rail(offer);
        libfabric.freeinfo(offers);
    }
}

const char *rails_open(bool asked)
{
    const char *provider = settings.ofi_provider;
    bool loopback = asked && job.host_count <= 1;
    if (*provider)
        snprintf(failure, sizeof failure,
                 "libfabric has no usable provider '%s' here; check WEFT_OFI_PROVIDER against "
                 "fi_info -l",
                 provider);
    else
        snprintf(failure, sizeof failure, "libfabric has no provider for this host's RDMA device");
    if (*provider || host_has_rdma())
        open_rails_of(provider, loopback);
    else
        open_rails_of(software_provider, loopback);
    return ofi.address.count ? NULL : failure;
}
