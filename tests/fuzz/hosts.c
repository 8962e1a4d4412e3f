/* Host files. What is accepted is safe on a command line, and means the same when written out. */
#include "tools/mpiexec/hosts.h"
#include "fuzz.h"

static void check_plain(const char *name)
{
    REQUIRE(*name && *name != '-');
    for (; *name; name++)
        REQUIRE(*name > ' ' && *name <= 'z' && !strchr("\"'`$&;<>()*?\\!#,=[]@", *name));
}

static void write_host(FILE *file, const struct host *host, bool as_mpich)
{
    check_plain(host->name);
    fprintf(file, strchr(host->name, ':') ? "[%s]" : "%s", host->name);
    if (host->slots != SLOTS_UNSAID)
        fprintf(file, as_mpich ? ":%d" : " slots=%d", host->slots);
    if (host->user) {
        check_plain(host->user);
        fprintf(file, " user=%s", host->user);
    }
    if (host->port)
        fprintf(file, " port=%d", host->port);
    if (host->most_slots)
        fprintf(file, " max_slots=%d", host->most_slots);
    if (host->bind_to)
        fprintf(file, " binding=%s", host->bind_to);
    fputs(as_mpich ? "\n" : "\r\n", file);
}

static void check_rewritten(const struct hosts *hosts)
{
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    for (int i = 0; i < hosts->count; i++)
        write_host(file, &hosts->items[i], i % 2);
    fclose(file);
    struct hosts again = {0};
    REQUIRE(!hosts_parse(&again, text, length, "again") && again.count == hosts->count);
    for (int i = 0; i < again.count; i++)
        REQUIRE(strcmp(again.items[i].name, hosts->items[i].name) == 0 &&
                again.items[i].slots == hosts->items[i].slots &&
                again.items[i].port == hosts->items[i].port);
    hosts_free(&again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct hosts hosts = {0};
    if (hosts_parse(&hosts, (const char *)bytes, length, "hosts")) {
        REQUIRE(strncmp(failure_take_explanation(), "hosts", strlen("hosts")) == 0);
    } else {
        REQUIRE(hosts.count > 0);
        check_rewritten(&hosts);
    }
    hosts_free(&hosts);
    return 0;
}
