#include "tools/mpiexec/hosts.h"

#include "base/allocate.h"
#include "base/report.h"
#include "tools/mpiexec/text_file.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_LIMIT = 255, PORT_LIMIT = 65535 };

static bool is_ipv6(const char *text)
{
    return inet_pton(AF_INET6, text, &(struct in6_addr){0}) == 1;
}

/* Names end up on a command line of ssh, where they must stay names. */
static bool is_plain(const char *name)
{
    bool good = (isalnum((unsigned char)*name) || *name == '_') && strlen(name) <= NAME_LIMIT;
    for (const char *letter = name; good && *letter; letter++)
        good = isalnum((unsigned char)*letter) || strchr(".-_", *letter);
    return good;
}

static int set_user(struct host *host, char *user)
{
    host->user = user;
    return is_plain(user) ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "\"%.80s\" is not a user's name", user);
}

int host_parse_name(struct host *host, char *text)
{
    if (strchr(text, '@') && set_user(host, strsep(&text, "@")))
        return MPI_ERR_ARG;
    size_t length = strlen(text);
    if (*text == '[' && text[length - 1] == ']') {
        text[length - 1] = '\0';
        text++;
    }
    host->name = text;
    bool relative = !strncasecmp(text, "+n", 2) && text_is_number(text + 2, 0, INT_MAX, &(int){0});
    return is_plain(text) || is_ipv6(text) || relative
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_ARG, "\"%.80s\" is not a host's name", text);
}

static int parse_slots(const char *text, int least, int *slots)
{
    return text_is_number(text, least, SLOT_LIMIT, slots)
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_ARG, "\"%.40s\" is not a number of slots from %d to %d",
                      text ? text : "", least, SLOT_LIMIT);
}

static int parse_field(struct host *host, char *value)
{
    const char *key = strsep(&value, "=");
    if (word_is(key, "slots|cpu|count"))
        return parse_slots(value, 0, &host->slots);
    if (word_is(key, "max_slots|max-slots|slots_max|slots-max"))
        return parse_slots(value, 1, &host->most_slots);
    if (value && word_is(key, "user|username|user-name|user_name"))
        return set_user(host, value);
    if (value && word_is(key, "port"))
        return text_is_number(value, 1, PORT_LIMIT, &host->port)
                   ? MPI_SUCCESS
                   : FAIL(MPI_ERR_ARG, "\"%.40s\" is not a port from 1 to %d", value, PORT_LIMIT);
    if (value && word_is(key, "binding"))
        host->bind_to = value;
    else if (!value || !word_is(key, "ifhn")) /* Weft picks the interfaces */
        return FAIL(MPI_ERR_ARG, "\"%.40s\" is not understood; write NAME:SLOTS or NAME slots=N",
                    key);
    return MPI_SUCCESS;
}

static bool same_text(const char *first, const char *second)
{
    return first && second ? strcmp(first, second) == 0 : first == second;
}

static char *copy_text(const char *text)
{
    return text ? duplicate_text(text) : NULL;
}

/* Schedulers write a host once for each of its slots. */
static bool merge(struct host *last, const struct host *host)
{
    int slots = abs(last->slots) + abs(host->slots); /* unsaid counts as one */
    if (strcasecmp(last->name, host->name) != 0 || slots > SLOT_LIMIT || last->most_slots ||
        host->most_slots || last->port != host->port || !same_text(last->user, host->user) ||
        !same_text(last->bind_to, host->bind_to) || !same_text(last->within, host->within) ||
        last->cpus != host->cpus || last->list || host->list)
        return false;
    last->slots = slots;
    last->mentions += (int)larger(host->mentions, 1);
    return true;
}

int hosts_add(struct hosts *hosts, const struct host *host)
{
    if (hosts->count && merge(&hosts->items[hosts->count - 1], host))
        return MPI_SUCCESS;
    if (hosts->count == HOST_LIMIT)
        return FAIL(MPI_ERR_ARG, "the list passes the limit of %d hosts", HOST_LIMIT);
    if ((hosts->count & (hosts->count - 1)) == 0)
        hosts->items = reallocate(hosts->items, 2 * (size_t)hosts->count + 1, sizeof *hosts->items);
    struct host *added = &hosts->items[hosts->count++];
    *added = *host;
    added->mentions = (int)larger(host->mentions, 1);
    char **texts[] = {&added->name, &added->user, &added->bind_to, &added->list, &added->within};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = copy_text(*texts[i]);
    return MPI_SUCCESS;
}

/* An IPv6 address has colons of its own, so it takes a count only after brackets. */
static char *cut_off_count(char *word)
{
    char *name = strchr(word, '@') ? strchr(word, '@') + 1 : word;
    char *colon = is_ipv6(name) ? NULL : strchr(name + strcspn(name, "]") * (*name == '['), ':');
    if (colon)
        *colon++ = '\0';
    return colon;
}

static int parse_entry(struct hosts *hosts, char *entry)
{
    char *rest = NULL;
    char *name = strtok_r(entry, " ", &rest);
    if (!name)
        return MPI_SUCCESS;
    struct host host = {.slots = SLOTS_UNSAID};
    const char *count = cut_off_count(name);
    int error = host_parse_name(&host, name);
    if (!error && count)
        error = parse_slots(count, 0, &host.slots);
    for (char *field; !error && (field = strtok_r(NULL, " ", &rest));)
        error = parse_field(&host, field);
    if (host.most_slots && host.slots == SLOTS_UNSAID)
        host.slots = host.most_slots;
    if (!error && host.most_slots && host.slots > host.most_slots)
        error = FAIL(MPI_ERR_ARG, "%.80s has more slots than its max_slots", host.name);
    return error ? error : hosts_add(hosts, &host);
}

static int parse_line(char *line, void *hosts)
{
    line[strcspn(line, "#")] = '\0';
    text_close_up(line, ":=");
    /* A binding has commas of its own. */
    if (strcasestr(line, "binding="))
        return parse_entry(hosts, line);
    int error = MPI_SUCCESS;
    while (line && !error)
        error = parse_entry(hosts, strsep(&line, ","));
    return error;
}

static int need_some(int error, const struct hosts *hosts, const char *source)
{
    return error || hosts->count ? error : FAIL(MPI_ERR_ARG, "%s names no host", source);
}

int hosts_parse(struct hosts *hosts, const char *text, size_t length, const char *source)
{
    return need_some(text_each_line(text, length, source, parse_line, hosts), hosts, source);
}

int hosts_read_file(struct hosts *hosts, const char *path)
{
    return need_some(text_file_each_line(path, "host file", parse_line, hosts), hosts, path);
}

void hosts_free(struct hosts *hosts)
{
    for (struct host *host = hosts->items; hosts->count--; host++) {
        free(host->name);
        free(host->user);
        free(host->bind_to);
        free(host->list);
        free(host->within);
    }
    free(hosts->items);
    *hosts = (struct hosts){0};
}

static bool is_own_address(int family, const void *address)
{
    static struct ifaddrs *interfaces;
    if (!interfaces && getifaddrs(&interfaces))
        return false;
    for (const struct ifaddrs *own = interfaces; own; own = own->ifa_next) {
        const struct sockaddr_in *four = (const void *)own->ifa_addr;
        const struct sockaddr_in6 *six = (const void *)own->ifa_addr;
        if (own->ifa_addr && own->ifa_addr->sa_family == family &&
            !(family == AF_INET ? memcmp(&four->sin_addr, address, sizeof four->sin_addr)
                                : memcmp(&six->sin6_addr, address, sizeof six->sin6_addr)))
            return true;
    }
    return false;
}

/* Either may leave the domain out. */
static bool is_same_host(const char *first, const char *second)
{
    size_t length = strcspn(first, ".");
    if (strchr(first, '.') && strchr(second, '.'))
        return strcasecmp(first, second) == 0;
    return length == strcspn(second, ".") && strncasecmp(first, second, length) == 0;
}

bool host_is_local(const char *name)
{
    static char own[HOST_NAME_MAX + 1];
    struct in6_addr address;
    if (word_is(name, "localhost|localhost.localdomain|127.0.0.1|::1"))
        return true;
    if (inet_pton(AF_INET, name, &address) == 1)
        return is_own_address(AF_INET, &address);
    if (inet_pton(AF_INET6, name, &address) == 1)
        return is_own_address(AF_INET6, &address);
    if (!*own)
        gethostname(own, HOST_NAME_MAX);
    return is_same_host(name, own) || same_text(name, getenv("SLURMD_NODENAME"));
}

bool hosts_are_local(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (!host_is_local(hosts->items[i].name))
            return false;
    return true;
}
