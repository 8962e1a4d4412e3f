/* Choosing among what libfabric offers: one provider, and its fast NICs nearest to this process. */
#include "transport/ofi/fabric.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "hardware/devices.h"
#include "transport/network/proof.h"

#include <ifaddrs.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLOWEST_USEFUL_RAIL = 4, /* times slower than the fastest */
    CANDIDATE_LIMIT = 64,
};

static const char software_provider[] = "tcp;ofi_rxm";

static uint32_t digest(const void *bytes, size_t length)
{
    return (uint32_t)proof_of((uint8_t[JOB_SECRET_BYTES]){0}, bytes, length) | 1;
}

static uint32_t digest_of_text(const char *text)
{
    return digest(text, strlen(text));
}

uint32_t digest_of_provider(const struct fi_info *info)
{
    return digest_of_text(info->fabric_attr->prov_name);
}

struct ip {
    size_t length; /* 0 if there is none */
    uint8_t bytes[sizeof(struct in6_addr)];
};

static struct ip ip_in(const void *address, int family)
{
    struct ip ip = {0};
    if (address && family == AF_INET)
        memcpy(ip.bytes, &((struct sockaddr_in *)address)->sin_addr,
               ip.length = sizeof(struct in_addr));
    if (address && family == AF_INET6)
        memcpy(ip.bytes, &((struct sockaddr_in6 *)address)->sin6_addr, ip.length = sizeof ip.bytes);
    return ip;
}

static int family_of(const struct fi_info *info)
{
    if (info->addr_format == FI_SOCKADDR_IN)
        return AF_INET;
    return info->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
}

uint32_t digest_of_ip(const struct fi_info *info)
{
    struct ip ip = ip_in(info->src_addr, family_of(info));
    return ip.length ? digest(ip.bytes, ip.length) : 0;
}

/* verbs names a fabric by its GID prefix, which most sites leave the same on all of them. */
uint32_t network_of(const struct fi_info *info)
{
    int family = family_of(info);
    struct ip ip = ip_in(info->src_addr, family), subnet = {0};
    struct ifaddrs *interfaces = NULL;
    if (ip.length && getifaddrs(&interfaces))
        interfaces = NULL;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != family ||
            memcmp(ip_in(each->ifa_addr, family).bytes, ip.bytes, ip.length) != 0)
            continue;
        subnet = ip_in(each->ifa_netmask, family);
        for (size_t i = 0; i < subnet.length; i++)
            subnet.bytes[i] &= ip.bytes[i];
    }
    freeifaddrs(interfaces);
    return digest_of_text(info->fabric_attr->name) + digest(subnet.bytes, subnet.length);
}

static struct fi_info *ask_for(const char *provider, uint64_t abilities)
{
    struct fi_info *hints = libfabric.dupinfo(NULL), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_TAGGED | abilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = *provider ? duplicate_text(provider) : NULL;
    libfabric.getinfo(libfabric.version, NULL, NULL, 0, hints, &offers);
    libfabric.freeinfo(hints);
    return offers;
}

bool is_provider(const struct fi_info *info, const char *name)
{
    const char *provider = info->fabric_attr->prov_name;
    return strcspn(provider, ";") == strlen(name) && !strncmp(provider, name, strlen(name));
}

static bool is_among(const struct fi_info *info, const char *const *names)
{
    while (*names && !is_provider(info, *names))
        names++;
    return *names;
}

bool uses_sockets(const struct fi_info *info)
{
    return is_among(info, (const char *[]){"tcp", "net", "sockets", "udp", NULL});
}

/* psm3 also runs without hardware, and ofi_rxd makes a slow transport of any datagram device. */
static bool drives_hardware(const struct fi_info *info)
{
    return is_among(info, (const char *[]){"verbs", "cxi", "efa", "opx", "psm2", NULL}) &&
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

const char *device_of(const struct fi_info *info)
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

static bool is_slow(const struct fi_info *offer, const struct fi_info *offers)
{
    for (const struct fi_info *other = offers; other; other = other->next)
        if (is_alike(offer, other) && !is_down(other) && speed_of(offer) &&
            speed_of(offer) < speed_of(other) / SLOWEST_USEFUL_RAIL)
            return true;
    return false;
}

struct search {
    const char *provider; /* or "" for any that drives hardware */
    bool loopback;
    char failure[320]; /* of the first offer that could not be used */
};

/* The offers of one provider, one for each device, in the order of their names. */
struct candidates {
    int count;
    struct candidate {
        const struct fi_info *offer;
        int distance; /* INT_MAX once it has been tried */
    } each[CANDIDATE_LIMIT];
};

static bool is_usable(struct search *search, const struct fi_info *offer)
{
    if ((!*search->provider && !drives_hardware(offer)) ||
        !has_fitting_address(offer, search->loopback))
        return false;
    if (is_down(offer) && !*search->failure)
        snprintf(search->failure, sizeof search->failure,
                 "the link of %s is down; see its cable and its subnet manager", device_of(offer));
    return !is_down(offer);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(device_of(((const struct candidate *)a)->offer),
                      device_of(((const struct candidate *)b)->offer));
}

static void gather(struct search *search, const struct fi_info *first, const struct fi_info *offers,
                   struct candidates *candidates)
{
    candidates->count = 0;
    for (const struct fi_info *offer = first; offer; offer = offer->next) {
        bool is_new = candidates->count < CANDIDATE_LIMIT && is_alike(offer, first) &&
                      is_usable(search, offer) && !is_slow(offer, offers);
        for (int i = 0; is_new && i < candidates->count; i++)
            is_new = strcmp(device_of(offer), device_of(candidates->each[i].offer)) != 0;
        if (is_new)
            candidates->each[candidates->count++] =
                (struct candidate){offer, device_distance(device_of(offer))};
    }
    qsort(candidates->each, (size_t)candidates->count, sizeof *candidates->each, by_name);
}

static void try_rail(struct search *search, struct candidate *candidate, bool is_spare)
{
    const char *failure = rail_open(candidate->offer, is_spare);
    if (failure && !*search->failure)
        snprintf(search->failure, sizeof search->failure, "%s", failure);
    candidate->distance = INT_MAX;
}

/* Where more are equally near than a process has rails, ranks start at different ones. False if
 * none was left to try. */
static bool open_nearest(struct search *search, struct candidates *candidates)
{
    struct candidate *nearest[CANDIDATE_LIMIT];
    int count = 0, least = INT_MAX;
    for (int i = 0; i < candidates->count; i++)
        least = (int)smaller(least, candidates->each[i].distance);
    for (int i = 0; least < INT_MAX && i < candidates->count; i++)
        if (candidates->each[i].distance == least)
            nearest[count++] = &candidates->each[i];
    int start = count > OFI_RAIL_LIMIT ? job.rank % count : 0;
    int most = OFI_RAIL_LIMIT - (count > OFI_RAIL_LIMIT);
    for (int i = 0; i < count && ofi.address.count < most; i++)
        try_rail(search, nearest[(start + i) % count], false);
    return count;
}

/* Ranks near different NICs may have no network in common, so all are on that of the host's first.
 */
static void open_spare(struct search *search, struct candidate *first)
{
    if (first->distance == INT_MAX || ofi.address.count == OFI_RAIL_LIMIT)
        return;
    uint32_t network = network_of(first->offer);
    for (int rail = 0; rail < ofi.address.count; rail++)
        if (ofi.address.endpoints[rail].network == network)
            return;
    try_rail(search, first, true);
}

static bool is_first_of_its_kind(struct search *search, const struct fi_info *offer,
                                 const struct fi_info *offers)
{
    for (; offers != offer; offers = offers->next)
        if (is_alike(offer, offers) && is_usable(search, offers))
            return false;
    return is_usable(search, offer);
}

static void open_rails_of(struct search *search)
{
    static const uint64_t abilities[] = {FI_RMA | FI_ATOMIC, FI_RMA, 0};
    for (size_t i = 0; i < COUNT_OF(abilities) && !ofi.address.count; i++) {
        struct fi_info *offers = ask_for(search->provider, abilities[i]);
        for (struct fi_info *offer = offers; offer && !ofi.address.count; offer = offer->next) {
            struct candidates candidates;
            if (!is_first_of_its_kind(search, offer, offers))
                continue;
            gather(search, offer, offers, &candidates);
            while (!ofi.address.count && open_nearest(search, &candidates))
                continue;
            if (ofi.address.count)
                open_spare(search, &candidates.each[0]);
        }
        libfabric.freeinfo(offers);
    }
}

static void explain_no_offer(struct search *search, unsigned devices)
{
    const char *filter = getenv("FI_PROVIDER");
    char *text = search->failure;
    if (*settings.ofi_provider)
        snprintf(text, sizeof search->failure,
                 "libfabric has no usable provider '%.60s' here; check WEFT_OFI_PROVIDER%s against "
                 "fi_info -l",
                 search->provider, filter ? " and FI_PROVIDER" : "");
    else if (filter)
        snprintf(
            text, sizeof search->failure,
            "FI_PROVIDER=%.60s leaves libfabric no provider that suits this host; unset it, or "
            "name that provider in WEFT_OFI_PROVIDER too",
            filter);
    else
        snprintf(text, sizeof search->failure,
                 "libfabric has no provider for this host's %s; fi_info lists what it finds%s",
                 devices ? "RDMA device" : "interfaces",
                 devices & DEVICE_VERBS ? ". verbs needs an IP address on the device's interface, "
                                          "which on InfiniBand means IPoIB"
                                        : "");
}

const char *rails_open(bool asked, unsigned devices)
{
    static struct search search;
    search = (struct search){.provider = *settings.ofi_provider || devices ? settings.ofi_provider
                                                                           : software_provider,
                             .loopback = asked && job.host_count <= 1};
    open_rails_of(&search);
    if (!ofi.address.count && libfabric_stop_sharing_receives())
        open_rails_of(&search);
    if (!ofi.address.count && !*search.failure)
        explain_no_offer(&search, devices);
    return ofi.address.count ? NULL : search.failure;
}

const char *rails_describe(void)
{
    static char text[512];
    snprintf(text, sizeof text, "%s on", ofi.nics[0].info->fabric_attr->prov_name);
    for (int rail = 0; rail < ofi.address.count; rail++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s %s%s", rail ? "," : "",
                 device_of(ofi.nics[rail].info),
                 ofi.address.endpoints[rail].is_spare ? " (distant, kept as a spare)" : "");
    return text;
}
