#include "tools/mpiexec/choices.h"

#include "base/report.h"
#include "tools/mpiexec/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Open MPI's keys, in lower case, follow OMPI_MCA_ or PRTE_MCA_ in a variable's name. */
static const struct variable {
    const char *names;
    enum choice choice;
    const char *value; /* that a switch stands for */
} VARIABLES[] = {
    {"rmaps_base_mapping_policy|rmaps_default_mapping_policy|mapby|HYDRA_MAPPING", CHOICE_MAP_BY,
     0},
    {"rmaps_base_bynode", CHOICE_MAP_BY, "node"},
    {"rmaps_base_byslot", CHOICE_MAP_BY, "slot"},
    {"rmaps_base_bycore", CHOICE_MAP_BY, "core"},
    {"rmaps_base_ranking_policy|rmaps_default_ranking_policy|rankby", CHOICE_RANK_BY, 0},
    {"hwloc_base_binding_policy|hwloc_default_binding_policy|bindto|HYDRA_BINDING", CHOICE_BIND_TO,
     0},
    {"hwloc_base_bind_to_core", CHOICE_BIND_TO, "core"},
    {"hwloc_base_bind_to_socket", CHOICE_BIND_TO, "socket"},
    {"rmaps_ppr_n_pernode|rmaps_base_n_pernode|I_MPI_PERHOST", CHOICE_PER_HOST, 0},
    {"rmaps_ppr_pernode|rmaps_base_pernode", CHOICE_PER_HOST, "1"},
    {"rmaps_ppr_n_persocket|rmaps_base_n_persocket", CHOICE_PER_SOCKET, 0},
    {"rmaps_ppr_pattern|rmaps_base_pattern", CHOICE_PER_PLACE, 0},
    {"rmaps_base_cpus_per_proc|rmaps_base_cpus_per_rank", CHOICE_CPUS_PER_RANK, 0},
    {"hwloc_base_cpu_list|hwloc_base_cpu_set|hwloc_base_slot_list|hwloc_default_cpu_list",
     CHOICE_CPU_SET, 0},
    {"hwloc_base_use_hwthreads_as_cpus|hwloc_default_use_hwthread_cpus", CHOICE_THREADS_AS_CPUS, 0},
    {"rmaps_rank_file_path|orte_rankfile", CHOICE_RANK_FILE, 0},
    {"rmaps_rank_file_physical", CHOICE_RANK_FILE_PHYSICAL, 0},
    {"rmaps_base_oversubscribe", CHOICE_OVERSUBSCRIBE, 0},
    {"rmaps_base_no_oversubscribe", CHOICE_NO_OVERSUBSCRIBE, 0},
    {"rmaps_base_no_schedule_local", CHOICE_NOT_HERE, 0},
    {"rmaps", CHOICE_MAPPER, 0},
    {"HYDRA_MEMBIND", CHOICE_MEMORY, 0},
    {"HYDRA_HOST_FILE|I_MPI_HYDRA_HOST_FILE", CHOICE_HOST_FILE, 0},
    {"ras|HYDRA_RMK|I_MPI_HYDRA_RMK", CHOICE_SCHEDULERS, 0},
    {"orte_default_dash_host|prte_default_dash_host", CHOICE_DEFAULT_HOSTS, 0},
    {"orte_default_hostfile|prte_default_hostfile", CHOICE_DEFAULT_HOST_FILE, 0},
    {"orte_set_default_slots|prte_set_default_slots", CHOICE_DEFAULT_SLOTS, 0},
    {"I_MPI_PIN", CHOICE_PIN, 0},
    {"I_MPI_PIN_DOMAIN", CHOICE_PIN_DOMAIN, 0},
    {"I_MPI_PIN_ORDER", CHOICE_PIN_ORDER, 0},
    {"I_MPI_PIN_CELL", CHOICE_PIN_CELL, 0},
    {"I_MPI_PIN_PROCESSOR_LIST|I_MPI_PIN_PROCS", CHOICE_PIN_LIST, 0},
    {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", CHOICE_PIN_EXCLUDE, 0},
    {"rmaps_base_display_map|rmaps_base_display_devel_map", CHOICE_DISPLAY_MAP, 0},
    {"hwloc_base_report_bindings", CHOICE_REPORT_BINDINGS, 0},
    {"orte_do_not_launch", CHOICE_DRY_RUN, 0},
    {"orte_tag_output|MPIEXEC_PREFIX_DEFAULT", CHOICE_TAG, 0},
    {"orte_timestamp_output", CHOICE_TIMESTAMP, 0},
    {"iof_base_redirect_app_stderr_to_stdout", CHOICE_MERGE, 0},
    {"orte_output_filename", CHOICE_OUTPUT_FOLDER, 0},
    {"orte_xml_output", CHOICE_OUTPUT, "xml"},
    {"orte_enable_recovery|prte_enable_recovery|prte_enable_ft|mpi_ft_enable",
     CHOICE_FAULT_TOLERANCE, 0},
    /* These change no rank's place under Weft. */
    {"rmaps_base_verbose|rmaps_base_inherit|rmaps_default_inherit|hwloc_base_verbose|"
     "hwloc_base_mem_alloc_policy|hwloc_base_mem_bind_failure_action|I_MPI_PIN_MODE|"
     "I_MPI_PIN_RESPECT_CPUSET|I_MPI_PIN_RESPECT_HCA|I_MPI_PIN_INFO|I_MPI_PIN_MAPPING",
     NO_CHOICE, 0},
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The entry without Open MPI's prefix; NULL if it is no launcher's. */
static const char *key_of(const char *entry)
{
    if (starts_with(entry, "OMPI_MCA_") || starts_with(entry, "PRTE_MCA_"))
        return entry + strlen("OMPI_MCA_");
    bool known = starts_with(entry, "I_MPI_") || starts_with(entry, "HYDRA_") ||
                 starts_with(entry, "MPIEXEC_");
    return known ? entry : NULL;
}

static const struct variable *find_variable(const char *key)
{
    for (size_t i = 0; key && i < COUNT_OF(VARIABLES); i++)
        if (text_is_among(VARIABLES[i].names, key, strcspn(key, "="), strncmp))
            return &VARIABLES[i];
    return NULL;
}

void choices_set(struct choices *choices, enum choice choice, const char *value, const char *source)
{
    struct chosen *chosen = &choices->items[choice];
    chosen->value = value;
    snprintf(chosen->source, sizeof chosen->source, "%.*s", (int)strcspn(source, "="), source);
}

static int take_variable(struct choices *choices, const char *entry, bool must_agree)
{
    const char *key = key_of(entry);
    const char *value = key ? strchr(key, '=') : NULL;
    if (!value || !*++value)
        return MPI_SUCCESS;
    const struct variable *variable = find_variable(key);
    int length = (int)smaller((int64_t)strcspn(entry, "="), 80);
    if (!variable && (starts_with(key, "rmaps_") || starts_with(key, "hwloc_base_") ||
                      starts_with(key, "hwloc_default_") || starts_with(key, "I_MPI_PIN")))
        return FAIL(MPI_ERR_ARG,
                    "%.*s would place ranks in a way that Weft lacks. Leave it out, or use "
                    "--map-by and --bind-to",
                    length, entry);
    if (!variable || !variable->choice ||
        (variable->value && !chosen_is_on(&(struct chosen){.value = value})))
        return MPI_SUCCESS;
    value = variable->value ? variable->value : value;
    const char *before = choices->items[variable->choice].value;
    if (must_agree && !(before && strcmp(before, value) == 0))
        return FAIL(MPI_ERR_ARG,
                    "%.*s applies to the whole job, so it must be the same for each "
                    "program. Set it with -genv",
                    length, entry);
    if (!before)
        choices_set(choices, variable->choice, value, entry);
    return MPI_SUCCESS;
}

int choices_take_variables(struct choices *choices, char *const *variables, bool must_agree)
{
    int count = 0;
    while (variables && variables[count])
        count++;
    int error = MPI_SUCCESS;
    while (count-- && !error) /* the last of a name counts */
        error = take_variable(choices, variables[count], must_agree);
    return error;
}

void choices_unset_variables(void)
{
    struct words names = {0};
    for (char **entry = environ; *entry; entry++) {
        const struct variable *variable = find_variable(key_of(*entry));
        if (variable && variable->choice)
            words_add(&names, "%.*s", (int)strcspn(*entry, "="), *entry);
    }
    for (int i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
    words_free(&names);
}

bool chosen_is_on(const struct chosen *chosen)
{
    return chosen->value && !word_is(chosen->value, "0|no|n|off|false|f|disable|disabled");
}

int chosen_refuse(const struct chosen *chosen, const char *remedy)
{
    return FAIL(MPI_ERR_ARG, "%s is \"%.60s\"; %s", chosen->source, chosen->value, remedy);
}
