#include "check/site.h"

#include "base/allocate.h"
#include "base/place.h"
#include "base/search_tree.h"
#include "base/settings.h"
#include "check/debug_info.h"
#include "object/name.h"
#include "progress/progress.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct known_site {
    struct place place;
    struct site site;
};

static void *sites;

static int compare_places(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct place));
}

static bool is_named(const char *path, const char *name)
{
    return path && strcasestr(basename(path), name);
}

/* Only the direct caller counts, since a library may call the program back. One that was linked
 * statically is known by its functions and source files. */
static bool is_ignored(const char *caller)
{
    Dl_info file;
    if (!*settings.check_ignore || !caller || !dladdr(caller, &file))
        return false;
    struct code_names code = debug_info_code_at((uintptr_t)caller - 1);
    char *names = duplicate_text(settings.check_ignore), *rest = names;
    bool found = false;
    for (const char *name; !found && (name = strsep(&rest, ", \t\r\n"));)
        found = *name && (is_named(file.dli_fname, name) || is_named(code.function, name) ||
                          is_named(code.source, name));
    free(names);
    return found;
}

static struct known_site *learn_site(const struct place *place, const char *call)
{
    struct known_site *known = allocate(1, sizeof *known);
    known->place = *place;
    text_copy(known->site.call, sizeof known->site.call, NULL, call);
    known->site.is_ignored = is_ignored(place->callers[0]);
    char *callers = place_export(place);
    char *last = memrchr(callers, '\n', strnlen(callers, sizeof known->site.callers - 1));
    memcpy(known->site.callers, callers, last ? (size_t)(last + 1 - callers) : 0);
    free(callers);
    return known;
}

const struct site *site_here(const char *call)
{
    struct place place;
    place_capture(&place);
    progress_hold();
    struct known_site **found = tfind(&place, &sites, compare_places);
    const struct site *site = found ? &(*found)->site : NULL;
    progress_release();
    if (site)
        return site;
    /* Outside the lock, since it takes the loader's. */
    struct known_site *fresh = learn_site(&place, call);
    progress_hold();
    struct known_site *kept = tree_insert(fresh, &sites, compare_places);
    progress_release();
    return &kept->site;
}

bool site_may_rely_on_buffering(const struct site *site)
{
    return site->is_ignored || settings.check_continue;
}

bool site_equals(const struct site *left, const struct site *right)
{
    return strcmp(left->call, right->call) == 0 && strcmp(left->callers, right->callers) == 0;
}

struct phrase site_describe(const struct site *site)
{
    struct phrase phrase;
    char *line = place_resolve(site->callers);
    snprintf(phrase.text, sizeof phrase.text, "%s%s%s", site->call, *line ? " at " : "", line);
    free(line);
    return phrase;
}

void sites_close(void)
{
    tdestroy(sites, free);
    sites = NULL;
}
