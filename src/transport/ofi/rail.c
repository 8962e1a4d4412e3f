/* Opening a rail on a NIC. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "transport/network/proof.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    OUTGOING_SLOTS = 64,
    SMALL_SLOTS = 256,
    LARGE_SLOTS = 64,
    EXPECTED_PEERS = 1024, /* a table of addresses grows past that only as peers are met */
};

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
    /* psm2 gives a descriptor, which fires only while something polls. */
    if (!is_provider(nic->info, "psm2") &&
        !fi_cq_open(nic->domain, &attributes, &nic->completions, NULL)) {
        fi_control(&nic->completions->fid, FI_GETWAIT, &nic->descriptor);
        return 0;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(nic->domain, &attributes, &nic->completions, NULL);
}

static int open_nic(struct nic *nic, struct endpoint_name *name)
{
    struct fi_info *info = nic->info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type,
                               .count = (size_t)smaller(job.size, EXPECTED_PEERS)};
    int slots = count_slots(nic), error;
    *name = (struct endpoint_name){
        .network = network_of(info), .ip = digest_of_ip(info), .length = ENDPOINT_NAME_LIMIT};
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

const char *rail_open(const struct fi_info *offer, bool is_spare)
{
    static char failure[256];
    struct nic *nic = &ofi.nics[ofi.address.count];
    struct endpoint_name *name = &ofi.address.endpoints[ofi.address.count];
    /* ofi_rxm accepts FI_DELIVERY_COMPLETE, and verbs ignores it. */
    *nic = (struct nic){.info = libfabric.dupinfo(offer),
                        .descriptor = -1,
                        .reads_back = is_provider(offer, "verbs")};
    int error = nic->info ? open_nic(nic, name) : -FI_ENOMEM;
    if (error) {
        struct rlimit locked = {0};
        getrlimit(RLIMIT_MEMLOCK, &locked);
        bool is_limited = error == -FI_ENOMEM && locked.rlim_cur != RLIM_INFINITY;
        snprintf(failure, sizeof failure, "%s cannot open %s: %s; %s",
                 offer->fabric_attr->prov_name, device_of(offer), libfabric.strerror(-error),
                 is_limited ? "raise ulimit -l" : "FI_LOG_LEVEL=warn shows why");
        close_nic(nic);
        return failure;
    }
    name->is_spare = is_spare;
    ofi.uses_sockets = uses_sockets(offer);
    ofi.address.provider = digest_of_provider(offer);
    ofi.address.count++;
    return NULL;
}
