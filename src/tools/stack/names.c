#include "tools/stack/names.h"

#include "base/allocate.h"
#include "base/search_tree.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SCOPES = 64, LONGEST_NAME = 120 };

/* A file, or an address in one. Ranks share most of theirs, so each is looked up once. */
struct known_place {
    struct key {
        uint64_t device, inode, offset;
    } key;
    Dwfl *session;
    Dwfl_Module *module;
    char *names;
};

static void *files, *addresses;

static int compare(const void *first, const void *second)
{
    return memcmp(first, second, sizeof(struct key));
}

static struct known_place *recall(void **tree, struct key key)
{
    struct known_place **found = tfind(&key, tree, compare);
    if (found)
        return *found;
    struct known_place *known = allocate(1, sizeof *known);
    known->key = key;
    return tree_insert(known, tree, compare);
}

int open_as(pid_t process, const char *path)
{
    enum { FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK };
    char *inside = text_format("/proc/%d/root%s", (int)process, path);
    int file = open(inside, FLAGS);
    free(inside);
    return file < 0 ? open(path, FLAGS) : file;
}

static Dwfl_Module *module_of(const char *path, int file, struct key key)
{
    static const Dwfl_Callbacks CALLBACKS = {.find_debuginfo = dwfl_standard_find_debuginfo};
    struct known_place *known = recall(&files, key);
    if (!known->session && (known->session = dwfl_begin(&CALLBACKS))) {
        known->module = dwfl_report_elf(known->session, path, path, dup(file), 0, true);
        dwfl_report_end(known->session, NULL, NULL);
    }
    return known->module;
}

static void print_function(FILE *out, const char *name)
{
    void *library = strncmp(name, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? dlsym(library, "__cxa_demangle") : NULL;
    char *plain = demangle ? demangle(name, NULL, NULL, &(int){0}) : NULL;
    name = plain ? plain : name;
    size_t length = strcspn(name, "@"); /* a version may follow */
    fprintf(out, "%.*s%s", (int)smaller((int64_t)length, LONGEST_NAME), name,
            length > LONGEST_NAME ? "..." : "");
    free(plain);
}

/* C++ has its classes in the linker's name, where Fortran has only underscores. */
static const char *name_of(Dwarf_Die *function, const char *symbol)
{
    Dwarf_Attribute attribute;
    const char *linked =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    linked = linked || dwarf_tag(function) != DW_TAG_subprogram ? linked : symbol;
    const char *name = dwarf_diename(function);
    return linked && (!name || strncmp(linked, "_Z", 2) == 0) ? linked : name;
}

/* Adds the functions under `parent` that hold the address, outermost first. Not dwarf_getscopes(),
 * which looks into neither namespaces nor modules. */
static int find_functions(Dwarf_Die *parent, Dwarf_Addr address, Dwarf_Die *functions, int count,
                          int depth)
{
    Dwarf_Die child;
    for (int end = depth == MOST_SCOPES || dwarf_child(parent, &child); !end;
         end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool holds = dwarf_haspc(&child, address) > 0;
        int found = count;
        if (holds && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine))
            functions[found++] = child;
        if (holds || tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram)
            found = find_functions(&child, address, functions, found, depth + 1);
        if (found > count)
            return found;
    }
    return count;
}

static Dwarf_Word number_in(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

/* False if there is no line for the address. */
static bool print_source(FILE *out, Dwfl_Module *module, Dwarf_Addr address, const char *symbol)
{
    /* Not dwfl_module_addrdie(), which needs a table that clang leaves out. */
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = NULL;
    while ((unit = dwfl_module_nextcu(module, unit, &bias)) &&
           dwarf_haspc(unit, address - bias) <= 0)
        continue;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *source = dwarf_linesrc(row, NULL, NULL);
    int line = 0;
    Dwarf_Files *sources = NULL;
    if (!source || dwarf_lineno(row, &line) || !line || dwarf_getsrcfiles(unit, &sources, NULL))
        return false;
    Dwarf_Die functions[MOST_SCOPES];
    int count = find_functions(unit, address - bias, functions, 0, 0);
    do {
        const char *name = count ? name_of(&functions[count - 1], symbol) : symbol;
        print_function(out, name ? name : "?");
        fprintf(out, " at %s:%d\n", source ? basename(source) : "?", line);
        if (count) {
            Dwarf_Die *inlined = &functions[--count];
            source = dwarf_filesrc(sources, number_in(inlined, DW_AT_call_file), NULL, NULL);
            line = (int)number_in(inlined, DW_AT_call_line);
        }
    } while (count && line);
    return true;
}

static char *look_up(Dwfl_Module *module, const char *path, uint64_t offset)
{
    char *names = NULL;
    FILE *out = open_memstream(&names, &(size_t){0});
    if (!out)
        exit(1);
    const char *symbol = module ? dwfl_module_addrname(module, offset) : NULL;
    bool has_source = module && print_source(out, module, offset, symbol);
    if (!has_source && symbol) {
        print_function(out, symbol);
        fprintf(out, " in %s\n", basename(path));
    } else if (!has_source) {
        fprintf(out, "%s+%#" PRIx64 "\n", basename(path), offset);
    }
    if (fclose(out))
        exit(1);
    return names;
}

const char *names_at(pid_t process, const char *path, uint64_t offset)
{
    static char *unreadable;
    int file = open_as(process, path);
    struct stat facts;
    if (file < 0 || fstat(file, &facts)) {
        free(unreadable);
        return unreadable = look_up(NULL, path, offset);
    }
    struct known_place *known =
        recall(&addresses, (struct key){facts.st_dev, facts.st_ino, offset});
    if (!known->names)
        known->names = look_up(module_of(path, file, (struct key){facts.st_dev, facts.st_ino, 0}),
                               path, offset);
    close(file);
    return known->names;
}
