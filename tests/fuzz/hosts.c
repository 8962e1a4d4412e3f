/* Host files. What is accepted is safe on a command line, and means the same when written out. */
#include "tools/mpiexec/hosts.h"
#include "fuzz.h"

static void check_rewritten(const struct hosts *hosts)
{
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    for (const struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        REQUIRE(host->slots > 0 && *host->name && *host->name != '-');
        for (const char *letter = host->name; *letter; letter++)
            REQUIRE(*letter > ' ' && *letter <= 'z' && !strchr("\"'`$&;<>()*?\\!#,:=", *letter));
        fprintf(file, (host - hosts->items) % 2 ? "%s:%d\n" : "%s slots=%d\r\n", host->name,
                host->slots);
    }
    fclose(file);
    struct hosts again = {0};
    REQUIRE(!hosts_parse(&again, text, length, "again") && again.count == hosts->count);
    for (int i = 0; i < again.count; i++)
        REQUIRE(strcmp(again.items[i].name, hosts->items[i].name) == 0 &&
                again.items[i].slots == hosts->items[i].slots);
    hosts_free(&again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct hosts hosts = {0};
    if (hosts_parse(&hosts, (const char *)bytes, length, "hosts")) {
        REQUIRE(strncmp(failure_take_explanation(), "hosts", strlen("hosts")) == 0);
    } else {
        REQUIRE(hosts.count > 0 && hosts_slots(&hosts) >= hosts.count);
        check_rewritten(&hosts);
    }
    hosts_free(&hosts);
    return 0;
}
