#include "device/presence.h"

#include "base/allocate.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static const struct device_driver *const drivers[] = {&cuda_driver};

/* From each ABI's library to an empty one. The program may unload any library of its own, entry and
 * all, so the entry to watch is that one's, which is loaded again to bring it to the end. */
static const char *const bookmark_paths[] = {"weft/bookmark.so", "../bookmark.so"};

static void *const ringing = (void *)&ringing;

const struct device_driver *_Atomic found_driver;
const char *driver_lack;
void *const volatile *_Atomic buffer_alarm = &ringing;

static void *const volatile *_Atomic news = &ringing;
static _Atomic uint64_t loads_seen;

static pthread_mutex_t alarm_mutex = PTHREAD_MUTEX_INITIALIZER; /* never held around the loader */
static bool always_rings;

static pthread_mutex_t bookmark_mutex = PTHREAD_MUTEX_INITIALIZER;
static void *bookmark;

static void watch(struct link_map *last)
{
    pthread_mutex_lock(&alarm_mutex);
    news = last && !found_driver ? (void **)&last->l_next : &ringing;
    buffer_alarm = always_rings ? &ringing : news;
    pthread_mutex_unlock(&alarm_mutex);
}

void buffers_always_need_attention(void)
{
    pthread_mutex_lock(&alarm_mutex);
    always_rings = true;
    buffer_alarm = &ringing;
    pthread_mutex_unlock(&alarm_mutex);
}

struct library_search {
    uint64_t loads;
    const struct device_driver *driver;
    char *path;
};

/* A file's name may have any version, or none. */
static int consider_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct library_search *search = context;
    search->loads = library->dlpi_adds;
    const char *name = basename(library->dlpi_name);
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        const char *soname = drivers[i]->library;
        if (strncmp(name, soname, (size_t)(strrchr(soname, '.') - soname)) == 0) {
            search->driver = drivers[i];
            search->path = duplicate_text(library->dlpi_name);
        }
    }
    return search->driver || search->loads == loads_seen;
}

static bool find_driver(void)
{
    static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;
    struct library_search search = {0};
    dl_iterate_phdr(consider_library, &search);
    void *library = search.driver ? dlopen(search.path, RTLD_NOW | RTLD_NOLOAD) : NULL;
    free(search.path);
    if (!library) {
        loads_seen = search.loads;
        return false;
    }
    pthread_mutex_lock(&binding);
    if (!found_driver) {
        driver_lack = search.driver->bind(library);
        found_driver = search.driver;
    }
    pthread_mutex_unlock(&binding);
    watch(NULL);
    return true;
}

static struct link_map *entry_at(uintptr_t address)
{
    struct link_map *entry = NULL;
    return dladdr1((void *)address, &(Dl_info){0}, (void **)&entry, RTLD_DL_LINKMAP) ? entry : NULL;
}

static void *load_bookmark(void)
{
    static char *path;
    static bool has_searched;
    if (has_searched)
        return path ? dlopen(path, RTLD_NOW) : NULL;
    has_searched = true;
    char folder[PATH_MAX];
    struct link_map *own = entry_at((uintptr_t)&ringing);
    if (!own || !*own->l_name || dlinfo(own, RTLD_DI_ORIGIN, folder))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(bookmark_paths); i++) {
        void *library = dlopen(path = text_format("%s/%s", folder, bookmark_paths[i]), RTLD_NOW);
        if (library)
            return library;
        free(path);
        path = NULL;
    }
    return NULL;
}

/* The last entry now, which is sure to stay; or NULL, and then each call counts the loads. */
static struct link_map *lasting_last_entry(void)
{
    static bool has_looked;
    struct link_map *entry = has_looked ? NULL : entry_at(getauxval(AT_BASE));
    has_looked = true;
    if (entry && !entry->l_next) /* the loader's own, as in most programs */
        return entry;
    if (bookmark)
        dlclose(bookmark);
    bookmark = load_bookmark();
    return bookmark && !dlinfo(bookmark, RTLD_DI_LINKMAP, &entry) ? entry : NULL;
}

bool driver_is_present(void)
{
    if (found_driver)
        return true;
    if (!is_rung(news))
        return false;
    /* Its holder may be waiting for the loader, whose lock this thread has if it is in a
     * constructor. */
    if (pthread_mutex_trylock(&bookmark_mutex))
        return find_driver();
    watch(NULL);
    if (!find_driver()) {
        struct link_map *last = lasting_last_entry();
        if (!find_driver())
            watch(last);
    }
    pthread_mutex_unlock(&bookmark_mutex);
    return found_driver;
}

bool driver_supports(const char *kind, bool may_load)
{
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        if (strcmp(drivers[i]->kind, kind) != 0)
            continue;
        if (may_load && !driver_is_present())
            dlopen(drivers[i]->library, RTLD_NOW);
        return driver_is_present() && found_driver == drivers[i] && !driver_lack;
    }
    return false;
}
