#include "check/debug_info.h"

#ifdef WEFT_HAS_LIBDW

#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/hash.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 1024 };

// clang-format off
#define FUNCTIONS(F) \
    F(dwfl_begin) F(dwfl_end) F(dwfl_report_elf) F(dwfl_report_end) F(dwfl_module_addrinfo) \
    F(dwfl_module_addrdie) F(dwarf_attr) F(dwarf_attr_integrate) F(dwarf_formstring) \
    F(dwarf_formref_die) F(dwarf_getlocation) F(dwarf_aggregate_size) F(dwarf_child) \
    F(dwarf_siblingof) F(dwarf_tag) F(dwarf_haspc) F(dwarf_diename)
// clang-format on
#define DECLARE(name) __typeof__(name) *(name);
#define LOAD(name) is_loaded = is_loaded && (dw.name = dlsym(library, #name));

static struct {
    FUNCTIONS(DECLARE)
} dw;

/* A file that is loaded in this process. */
struct module {
    uintptr_t bias;
    const char *path;
    Dwfl *session;
    Dwfl_Module *contents; /* NULL if it cannot be read */
    struct module *next;
};

/* Each look-up walks a whole table, so the latest answers are kept. */
struct answer {
    const struct module *module;
    uintptr_t code, place;
    struct allocation found;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct module *modules;
static struct answer *answers;

static bool load(void)
{
    static bool is_tried, is_loaded;
    if (!is_tried) {
        void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
        is_tried = true;
        is_loaded = library;
        FUNCTIONS(LOAD)
    }
    return is_loaded;
}

/* `key` comes with the address in place of the bias. */
static int match_file(struct dl_phdr_info *file, size_t size, void *context)
{
    (void)size;
    struct module *key = context;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD &&
            key->bias - file->dlpi_addr - part->p_vaddr < part->p_memsz) {
            *key = (struct module){.bias = file->dlpi_addr,
                                   .path = *file->dlpi_name ? file->dlpi_name : "/proc/self/exe"};
            return 1;
        }
    }
    return 0;
}

/* libdw's own search for separate files may ask servers. */
static int find_nothing(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                        const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)path, (void)link, (void)checksum,
        (void)found;
    return -1;
}

static struct module *open_module(struct module key)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_nothing};
    struct module *module = allocate(1, sizeof *module);
    *module = (struct module){key.bias, duplicate_text(key.path), .next = modules};
    unsigned held = standard_streams_hold();
    if (load() && (module->session = dw.dwfl_begin(&callbacks))) {
        module->contents =
            dw.dwfl_report_elf(module->session, key.path, key.path, -1, key.bias, true);
        dw.dwfl_report_end(module->session, NULL, NULL);
    }
    standard_streams_release(held);
    return modules = module;
}

/* Takes the mutex, even if it returns NULL. */
static const struct module *lock_module_at(uintptr_t address)
{
    struct module key = {.bias = address};
    bool is_in_file = dl_iterate_phdr(match_file, &key);
    pthread_mutex_lock(&mutex);
    struct module *module = is_in_file ? modules : NULL;
    while (module && (module->bias != key.bias || strcmp(module->path, key.path) != 0))
        module = module->next;
    if (is_in_file && !module)
        module = open_module(key);
    return module && module->contents ? module : NULL;
}

static struct allocation find_global(const struct module *module, uintptr_t address)
{
    GElf_Off offset = 0;
    GElf_Sym symbol;
    const char *name =
        dw.dwfl_module_addrinfo(module->contents, address, &offset, &symbol, NULL, NULL, NULL);
    if (!name || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size)
        return (struct allocation){0};
    return (struct allocation){address - offset, address - offset + symbol.st_size, name};
}

/* NULL unless the attribute is one operation. */
static const Dwarf_Op *location_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    bool is_known =
        dw.dwarf_getlocation(dw.dwarf_attr(entry, name, &attribute), &operations, &count) == 0;
    return is_known && count == 1 ? operations : NULL;
}

/* Places are counted from the canonical frame address. Fortran's EQUIVALENCE gives one place
 * several variables, so the one that reaches furthest is taken. */
static void weigh_variable(Dwarf_Die *variable, uintptr_t place, struct allocation *found)
{
    const Dwarf_Op *location = location_of(variable, DW_AT_location);
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    Dwarf_Word bytes = 0;
    if (!location || location->atom != DW_OP_fbreg ||
        !dw.dwarf_formref_die(dw.dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) ||
        dw.dwarf_aggregate_size(&type, &bytes) != 0 || place - location->number >= bytes)
        return;
    if (!found->name || location->number + bytes - place > found->end - place)
        *found = (struct allocation){location->number, location->number + bytes,
                                     dw.dwarf_diename(variable)};
}

static void search_scope(Dwarf_Die *scope, uintptr_t code, uintptr_t place, bool is_running,
                         struct allocation *found)
{
    Dwarf_Die entry;
    for (int end = dw.dwarf_child(scope, &entry); !end; end = dw.dwarf_siblingof(&entry, &entry)) {
        int tag = dw.dwarf_tag(&entry);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            if (is_running)
                weigh_variable(&entry, place, found);
        } else if (tag == DW_TAG_subprogram) { /* which may be nested in another */
            const Dwarf_Op *base = location_of(&entry, DW_AT_frame_base);
            search_scope(&entry, code, place,
                         base && base->atom == DW_OP_call_frame_cfa &&
                             dw.dwarf_haspc(&entry, code) > 0,
                         found);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module) {
            search_scope(&entry, code, place, is_running && dw.dwarf_haspc(&entry, code) > 0,
                         found);
        }
    }
}

/* An optimizer may lend a variable's place to a larger temporary. GCC records its flags. */
static bool is_unoptimized(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *producer = dw.dwarf_formstring(dw.dwarf_attr(unit, DW_AT_producer, &attribute));
    bool is_plain = producer && strstr(producer, "GNU ") == producer && strstr(producer, " -g");
    for (const char *flag = producer; flag && (flag = strstr(flag + 1, " -O"));)
        is_plain = flag[3] == '0';
    return is_plain;
}

static struct allocation find_local(const struct module *module, uintptr_t code, uintptr_t place)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = dw.dwfl_module_addrdie(module->contents, code, &bias);
    struct allocation found = {0};
    if (unit && is_unoptimized(unit))
        search_scope(unit, code - bias, place, false, &found);
    return found;
}

/* `code` is 0 for a global. */
static struct allocation look_up(uintptr_t code, uintptr_t place)
{
    const struct module *module = lock_module_at(code ? code : place);
    struct allocation found = {0};
    if (module) {
        answers = answers ? answers : allocate(SLOTS, sizeof *answers);
        struct answer *answer = &answers[hash_mix(code, place) % SLOTS];
        if (answer->module != module || answer->code != code || answer->place != place)
            *answer = (struct answer){module, code, place,
                                      code ? find_local(module, code, place)
                                           : find_global(module, place)};
        found = answer->found;
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

struct allocation debug_info_global_at(uintptr_t address)
{
    return look_up(0, address);
}

struct allocation debug_info_local_at(uintptr_t address, uintptr_t code, uintptr_t frame)
{
    struct allocation found = look_up(code, address - frame);
    return found.name ? (struct allocation){frame + found.start, frame + found.end, found.name}
                      : (struct allocation){0};
}

struct code_names debug_info_code_at(uintptr_t code)
{
    const struct module *module = lock_module_at(code);
    struct code_names names = {0};
    if (module) {
        Dwarf_Die *unit = dw.dwfl_module_addrdie(module->contents, code, &(Dwarf_Addr){0});
        names.source = unit ? dw.dwarf_diename(unit) : NULL;
        names.function = dw.dwfl_module_addrinfo(module->contents, code, &(GElf_Off){0},
                                                 &(GElf_Sym){0}, NULL, NULL, NULL);
    }
    pthread_mutex_unlock(&mutex);
    return names;
}

void debug_info_close(void)
{
    while (modules) {
        struct module *module = modules;
        modules = module->next;
        if (module->session)
            dw.dwfl_end(module->session);
        free((char *)module->path);
        free(module);
    }
    free(answers);
    answers = NULL;
}

#else

struct allocation debug_info_global_at(uintptr_t address)
{
    (void)address;
    return (struct allocation){0};
}

struct allocation debug_info_local_at(uintptr_t address, uintptr_t code, uintptr_t frame)
{
    (void)address, (void)code, (void)frame;
    return (struct allocation){0};
}

struct code_names debug_info_code_at(uintptr_t code)
{
    (void)code;
    return (struct code_names){0};
}

void debug_info_close(void)
{
}

#endif
