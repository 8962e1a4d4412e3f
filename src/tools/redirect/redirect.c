/* An auditor for the dynamic loader (see rtld-audit(7)), named by LD_AUDIT. It answers each request
 * for an MPI library with Weft's library of the same ABI, even where an RPATH or a full path names
 * another, and stops a process that would still end up with a foreign MPI, or with two. */
#include "tools/redirect/plain.h"
#include "tools/redirect/thread_storage.h"

#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { CANNOT_LOAD = 127 }; /* the loader's own exit status */

static const char OWN_NAME[] = "weft/redirect.so";
static const char STANDARD[] = "";
static const char MPICH[] = "weft/mpich/";
static const char OPEN_MPI[] = "weft/openmpi/";

/* The soname is STEM.so.VERSION. Weft has none of those with no folder. */
static const struct library {
    const char *stem, *version, *folder;
} LIBRARIES[] = {
    {"libmpi_abi", "1", STANDARD},
    {"libmpifort_abi", "1", STANDARD},
    {"libmpi", "12", MPICH},
    {"libmpifort", "12", MPICH},
    {"libmpicxx", "12", MPICH},
    {"libmpich", "12", MPICH},
    {"libmpichfort", "12", MPICH},
    {"libmpichcxx", "12", MPICH},
    {"libmpi", "40", OPEN_MPI},
    {"libmpi_mpifh", "40", OPEN_MPI},
    {"libmpi_usempi_ignore_tkr", "40", OPEN_MPI},
    {"libmpi_usempif08", "40", OPEN_MPI},
    {"libmpi_cxx", "40", OPEN_MPI},
    {"libmpi_usempi", "", NULL},
    {"libmpi_ilp64", "", NULL},
    {"libmpi_cray", "", NULL},
    {"libmpi_ibm", "", NULL},
};

static struct text library_folder; /* "PREFIX/lib/" */
static struct text answer;
/* Whether the loader was last told to open a file of Weft's. An object that it found by searching
 * keeps the name of the file that it would have opened. */
static bool redirected;
static const struct library *loaded; /* the first, which fixes the process's ABI */

static const char *compose(const char *const *parts)
{
    answer.length = 0;
    append(&answer, parts);
    return answer.bytes;
}

#define COMPOSE(...) compose((const char *const[]){__VA_ARGS__, NULL})

static _Noreturn void stop(const char *message)
{
    call_kernel(SYS_write, 2, (long)message, (long)answer.length, 0);
    call_kernel(SYS_exit_group, CANNOT_LOAD, 0, 0, 0);
    __builtin_unreachable();
}

static const char *base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

/* What follows "STEM.so" in a file's name. Packagers may put "-something" after the stem. */
static const char *version_in(const char *name, const struct library *library)
{
    name = after(name, library->stem);
    if (name && *name == '-')
        while (*name && *name != '.')
            name++;
    return after(name, ".so");
}

static bool is_mpi(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++)
        if (version_in(name, &LIBRARIES[i]))
            return true;
    return false;
}

static const struct library *stand_in_for(const char *name)
{
    for (const struct library *library = LIBRARIES; library->folder; library++) {
        const char *rest = after(after(version_in(name, library), "."), library->version);
        if (rest && (*rest == '\0' || *rest == '.'))
            return library;
    }
    return NULL;
}

/* A name with no version, such as libmpi.so, shows its ABI only in the file that it links to. */
static const struct library *stand_in_for_link(const char *path)
{
    static char target[PATH_MAX];
    long file = call_kernel(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0);
    if (file < 0)
        return NULL;
    const char *link = COMPOSE("/proc/self/fd/", decimal((size_t)file));
    long length =
        call_kernel(SYS_readlinkat, AT_FDCWD, (long)link, (long)target, sizeof target - 1);
    call_kernel(SYS_close, file, 0, 0, 0);
    target[length < 0 ? 0 : length] = '\0';
    return stand_in_for(base_name(target));
}

/* With no libc, the only record of where this file lies is the variable that named it. */
static void find_library_folder(const char *entry)
{
    for (const char *cursor = entry; cursor && *cursor; cursor++) {
        if (*cursor == ':')
            entry = cursor + 1;
        const char *rest = after(cursor, OWN_NAME);
        if (rest && (*rest == '\0' || *rest == ':') && cursor - entry < PATH_MAX) {
            while (entry < cursor)
                library_folder.bytes[library_folder.length++] = *entry++;
            return;
        }
    }
}

__attribute__((constructor)) static void begin(int count, char **arguments, char **variables)
{
    (void)count;
    find_library_folder(variable_in(variables, "LD_AUDIT="));
    thread_storage_begin(arguments, variables);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it so */
EXPORTED void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (flag == LA_ACT_CONSISTENT)
        thread_storage_end();
}

EXPORTED unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

static ElfW(Addr) dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

static const char *strings_of(const struct link_map *object)
{
    /* The loader adds the base itself, unless the table is read-only. */
    ElfW(Addr) strings = dynamic_entry(object, DT_STRTAB);
    return (const char *)(strings < object->l_addr ? strings + object->l_addr : strings);
}

/* Files that merely include mpi.h name the C++ library too, but not its world or its MPI::Init. */
static void refuse_classes(const struct link_map *asker)
{
    const char *strings = strings_of(asker), *end = strings + dynamic_entry(asker, DT_STRSZ);
    for (const char *name = strings + 1; name < end; name++)
        if (!name[-1] && (after(name, "_ZN3MPI10COMM_WORLDE") || after(name, "_ZN3MPI4Init")))
            stop(COMPOSE("weft: ", *asker->l_name ? asker->l_name : "this program",
                         " uses the MPI:: classes, which MPI 3.0 removed and Weft does not have. "
                         "Port it to the C functions, or start it with its own MPI's mpiexec\n"));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it so */
EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)flag;
    const char *base = base_name(name);
    redirected = false;
    if (!is_mpi(base))
        return (char *)name;
    const struct library *library = stand_in_for(base);
    if (!library && base != name)
        library = stand_in_for_link(name);
    if (!library)
        return (char *)name;
    if (after(library->stem, "libmpi_cxx") || after(library->stem, "libmpicxx") ||
        after(library->stem, "libmpichcxx"))
        refuse_classes((const struct link_map *)*cookie);
    const char *path =
        COMPOSE(library_folder.bytes, library->folder, library->stem, ".so.", library->version);
    if (call_kernel(SYS_faccessat, AT_FDCWD, (long)path, R_OK, 0) < 0)
        stop(COMPOSE("weft: this program needs ", library->stem, ".so.", library->version,
                     ", which is not in ", library_folder.bytes, library->folder,
                     ". Weft's build says what it left out, and why\n"));
    redirected = true;
    return (char *)path;
}

static const char *soname_of(const struct link_map *object)
{
    ElfW(Addr) offset = dynamic_entry(object, DT_SONAME);
    return offset ? strings_of(object) + offset : "";
}

/* NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it so */
EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    static const char REMEDY[] = "part of an MPI that Weft cannot stand in for. Rebuild it with "
                                 "Weft's mpicc, or start it with that MPI's own mpiexec\n";
    (void)lmid;
    (void)cookie;
    thread_storage_add(map);
    const char *soname = soname_of(map);
    if (!is_mpi(soname))
        return 0;
    const struct library *library = stand_in_for(soname);
    if (!library || !(redirected || after(map->l_name, library_folder.bytes)))
        stop(COMPOSE("weft: this program loads ", map->l_name, " (", soname, "), ", REMEDY));
    if (loaded && loaded->folder != library->folder)
        stop(COMPOSE("weft: this program loads both ", loaded->stem, ".so.", loaded->version,
                     " and ", soname,
                     ", whose ABIs differ. Build all of its parts against the same MPI; Weft's ",
                     "wrappers take --abi=openmpi and --abi=mpich\n"));
    if (!loaded)
        loaded = library;
    return 0;
}
