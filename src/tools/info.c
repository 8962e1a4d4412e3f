/* weft-info: what this Weft is, what it can use on this host, and how it is set. */
#include "base/report.h"
#include "base/settings.h"
#include "job/job.h"
#include "missing_functions.h"
#include "transport/selection.h"

#include <stdio.h>
#include <stdlib.h>

enum { TEXT_BYTES = 256, EXIT_USAGE = 2 };

static void show_version(void)
{
    printf("Weft %s, MPI %d.%d\n", WEFT_VERSION, MPI_VERSION, MPI_SUBVERSION);
}

static const char *chosen_within_host, *chosen_between_hosts;
static bool has_failed;

static void show_transport(const struct transport_survey *survey)
{
    const struct transport *transport = survey->transport;
    printf("  %-8s ", transport->name);
    if (survey->reason) {
        printf("not usable: %s\n", survey->reason);
        return;
    }
    printf("usable%s%s%s\n", transport->describe ? ": " : "",
           transport->describe ? transport->describe() : "",
           survey->is_allowed ? "" : "; but WEFT_TRANSPORTS leaves it out");
    if (survey->is_chosen && !chosen_within_host)
        chosen_within_host = transport->name;
    if (survey->is_chosen && strcmp(transport->name, "shm") != 0)
        chosen_between_hosts = transport->name;
}

static void show_transports(void)
{
    puts("Transports, the preferred first");
    if (transports_survey(show_transport)) {
        fprintf(stderr, "weft-info: %s\n", failure_take_explanation());
        has_failed = true;
        return;
    }
    printf("  A job would use %s within this host, and %s between such hosts%s.\n",
           chosen_within_host ? chosen_within_host : "nothing",
           chosen_between_hosts ? chosen_between_hosts : "nothing",
           *settings.transports ? ", as WEFT_TRANSPORTS allows" : "");
}

static void show_launchers(void)
{
    puts("Launchers\n  mpiexec, and PMI-1 (Hydra, srun --mpi=pmi2)");
    printf("  PMIx (PRRTE, Open MPI's mpirun, srun --mpi=pmix)%s\n",
           job_speaks_pmix ? "" : ": left out of this build");
}

static void show_setting(const struct setting *setting)
{
    char name[TEXT_BYTES];
    char value[TEXT_BYTES];
    char usual[TEXT_BYTES];
    setting_variable(setting, name, sizeof name);
    setting_format(setting, &settings, value, sizeof value);
    setting_format(setting, &setting_defaults, usual, sizeof usual);
    printf("  %s=%s", name, value);
    if (strcmp(value, usual) != 0)
        printf("  (default: %s)", *usual ? usual : "empty");
    printf("\n      %s\n", setting->help);
    if (setting->type == SETTING_CHOICE) {
        printf("      One of %s.\n", setting->choices);
    } else if (setting->type == SETTING_NUMBER) {
        struct settings bounds;
        int64_t *field = (void *)((char *)&bounds + setting->offset);
        *field = setting->least;
        setting_format(setting, &bounds, usual, sizeof usual);
        *field = setting->most;
        setting_format(setting, &bounds, value, sizeof value);
        printf("      From %s to %s.\n", usual, value);
    }
}

static void show_settings(void)
{
    puts("Settings");
    for (size_t i = 0; i < setting_count; i++)
        show_setting(&setting_table[i]);
}

static void show_missing(void)
{
    puts(*missing_functions ? "Missing functions" : "Missing functions: none");
    for (const char *const *name = missing_functions; *name; name++)
        printf("  %s\n", *name);
}

static const struct {
    const char *flag, *help;
    void (*show)(void);
} PARTS[] = {
    {"--version", "Weft's version, and the standard's", show_version},
    {"--transports", "which transports a job would use here, and why not the others",
     show_transports},
    {"--launchers", "the launchers that can start a job", show_launchers},
    {"--settings", "each WEFT_ variable, its value and its meaning", show_settings},
    {"--missing", "functions that answer MPI_ERR_UNSUPPORTED_OPERATION", show_missing},
};

static void show_help(void)
{
    puts("Usage: weft-info [PART...]\nPrints these parts, or all of them:");
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        printf("  %-13s %s\n", PARTS[i].flag, PARTS[i].help);
}

/* A bit for each part that is asked for. */
static unsigned parse_parts(char **arguments)
{
    unsigned wanted = 0;
    for (; *arguments; arguments++) {
        size_t part = 0;
        while (part < COUNT_OF(PARTS) && strcmp(*arguments, PARTS[part].flag) != 0)
            part++;
        if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0) {
            show_help();
            exit(0);
        }
        if (part == COUNT_OF(PARTS)) {
            fprintf(stderr, "weft-info: %s is not an option; weft-info --help lists them\n",
                    *arguments);
            exit(EXIT_USAGE);
        }
        wanted |= 1U << part;
    }
    return wanted ? wanted : ~0U;
}

int main(int count, char **arguments)
{
    unsigned wanted = parse_parts(arguments + (count > 0));
    /* A bad setting is the very time to look them up. */
    int error = settings_load();
    if (error)
        fprintf(stderr, "weft-info: %s\n", failure_take_explanation());
    settings_warn_of_unknown();
    job_stand_alone();
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        if (wanted >> i & 1) {
            if (wanted & ((1U << i) - 1))
                putchar('\n');
            PARTS[i].show();
        }
    }
    return error || has_failed || fflush(stdout) ? 1 : 0;
}
