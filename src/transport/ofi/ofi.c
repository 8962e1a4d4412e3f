#include "transport/ofi/fabric.h"

#include "base/counters.h"
#include "base/settings.h"
#include "hardware/devices.h"

#include <stdlib.h>

struct ofi ofi;

static size_t ofi_address(uint8_t *address, size_t capacity)
{
    uint8_t bytes[OFI_ADDRESS_LIMIT];
    size_t length = ofi_address_encode(&ofi.address, bytes);
    if (length > capacity)
        return 0;
    memcpy(address, bytes, length);
    return length;
}

static enum readiness prepare_to_sleep(void)
{
    enum readiness readiness = READY_TO_SLEEP;
    FOR_EACH_NIC (nic) {
        struct fid *queue = &nic->completions->fid;
        unsigned held = streams_hold_for_sockets();
        int error = nic->descriptor < 0 ? -FI_ENOSYS : fi_trywait(nic->fabric, &queue, 1);
        standard_streams_release(held);
        if (error == -FI_EAGAIN)
            return NOT_READY;
        readiness = error ? READY_BUT_BLIND : readiness;
    }
    return readiness;
}

static bool is_drained(void)
{
    FOR_EACH_NIC (nic)
        if (nic->busy.first)
            return false;
    return true;
}

static const struct driver driver = {.dialogue_size = sizeof(struct ofi_link),
                                     .address = ofi_address,
                                     .link = ofi_link,
                                     .cut = ofi_cut,
                                     .describe = ofi_describe_link,
                                     .post = ofi_post,
                                     .drive = completions_take,
                                     .prepare_to_sleep = prepare_to_sleep,
                                     .is_drained = is_drained};

static const char *ofi_open(bool asked)
{
    unsigned devices = rdma_devices_present();
    if (!asked && !*settings.ofi_provider && !devices)
        return "this host has no RDMA device";
    struct guest guest = libfabric_enter(devices);
    const char *reason = libfabric_load();
    if (!reason)
        reason = rails_open(asked, devices);
    guest_leave(&guest);
    if (reason)
        return reason;

    ofi_transport.atomic = ofi.nics[0].info->caps & FI_ATOMIC ? ofi_atomic : NULL;
    ofi.network = (struct network){.driver = &driver,
                                   .transport = &ofi_transport,
                                   .byte_counter = &counters.ofi_bytes,
                                   .packet_limit = LARGE_MESSAGE};
    _Static_assert((int)OFI_RAIL_LIMIT <= NETWORK_DESCRIPTOR_LIMIT, "each rail has one");
    FOR_EACH_NIC (nic)
        if (nic->descriptor >= 0)
            ofi.network.descriptors[ofi.network.descriptor_count++] = nic->descriptor;
    network_start(&ofi.network);
    return NULL;
}

static void ofi_close(void)
{
    network_stop(&ofi.network);
    regions_close();
    rails_close();
    while (ofi.replacement_count)
        free(ofi.replacements[--ofi.replacement_count]);
    free(ofi.replacements);
    network_free(&ofi.network);
    ofi = (struct ofi){0};
}

NETWORK_BIND(&ofi.network)

struct transport ofi_transport = {
    .name = "ofi",
    .number = OFI_NUMBER,
    .exclusivity = 20,
    .get_threshold = 64 << 10,
    .registration_step = 8 << 20,
    .open = ofi_open,
    .close = ofi_close,
    .address = ofi_address,
    .describe = rails_describe,
    NETWORK_FUNCTIONS,
    .register_memory = ofi_register,
    .deregister_memory = ofi_deregister,
    .put = ofi_put,
    .get = ofi_get,
    .atomic = ofi_atomic,
};
