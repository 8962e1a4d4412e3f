/* The library's own common blocks, and the search for other copies of them. */
#include "fortran/sentinels.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

/* Aligned as strictly as gfortran aligns a common block, or the linker would warn. */
#define DEFINE_BLOCK(type, name, length) _Alignas(64) type name##_[length];
#define DEFINE_F08_SENTINEL(type, name, length, symbol) _Alignas(64) type F08_##name[length];
COMMON_BLOCKS(DEFINE_BLOCK)
F08_SENTINELS(DEFINE_F08_SENTINEL)

#ifndef STANDARD_ABI
EXPORT int *MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT int *MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
#endif

#ifdef MPICH_ABI
EXPORT int *MPI_F08_STATUS_IGNORE = F08_STATUS_IGNORE;
EXPORT int *MPI_F08_STATUSES_IGNORE = F08_STATUSES_IGNORE;

/* Profilers call this to have MPICH find the blocks. */
EXPORT void mpirinitf_(void)
{
}
#elif defined OPENMPI_ABI
EXPORT int *MPI_F08_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT int *MPI_F08_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
#endif

static const struct common_block {
    const char *name;
    void *original;
    size_t bytes;
} blocks[] = {
#define DESCRIBE_BLOCK(type, name, length) {#name, name##_, sizeof name##_},
    COMMON_BLOCKS(DESCRIBE_BLOCK)};

struct copy {
    uintptr_t start;
    const struct common_block *block;
};

/* The copies that there were after so many loads and unloads. */
struct survey {
    uint64_t loader_changes;
    bool is_private; /* so a library that is loaded later gets copies of its own */
    size_t count;
    struct copy *copies;
};

static pthread_mutex_t survey_lock = PTHREAD_MUTEX_INITIALIZER;
static struct survey latest;
atomic_uintptr_t known_caller_pages[CALLER_SLOTS];

static int count_changes(struct dl_phdr_info *file, size_t size, void *changes)
{
    *(uint64_t *)changes = file->dlpi_adds + file->dlpi_subs;
    return 1;
}

struct paths {
    size_t count;
    char **names;
};

static int note_path(struct dl_phdr_info *file, size_t size, void *context)
{
    struct paths *paths = context;
    paths->names = reallocate(paths->names, paths->count + 1, sizeof *paths->names);
    paths->names[paths->count++] = duplicate_text(file->dlpi_name);
    return 0;
}

static void note_copy(struct survey *survey, const struct common_block *block, void *start)
{
    bool is_new = start && start != block->original;
    for (size_t i = 0; is_new && i < survey->count; i++)
        is_new = survey->copies[i].start != (uintptr_t)start;
    if (!is_new)
        return;
    survey->copies = reallocate(survey->copies, survey->count + 1, sizeof *survey->copies);
    survey->copies[survey->count++] = (struct copy){(uintptr_t)start, block};
}

/* A file that was loaded along with this library shares its choice of each block. */
static size_t first_files;

static int count_file(struct dl_phdr_info *file, size_t size, void *unused)
{
    first_files++;
    return 0;
}

__attribute__((constructor)) static void count_first_files(void)
{
    dl_iterate_phdr(count_file, NULL);
}

static void survey_file(struct survey *survey, void *file, bool shares_blocks)
{
    for (const struct common_block *block = blocks; block < blocks + COUNT_OF(blocks); block++)
        for (int underscores = 0; underscores <= 2; underscores += 1 + shares_blocks) {
            char name[64];
            snprintf(name, sizeof name, "%s%.*s", block->name, underscores, "__");
            note_copy(survey, block, dlsym(file, name));
        }
}

/* Takes the loader's lock, which a library's constructor holds, so the caller holds no other. */
static struct survey survey_process(uint64_t loader_changes)
{
    struct survey survey = {.loader_changes = loader_changes};
    struct paths paths = {0};
    dl_iterate_phdr(note_path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        bool is_program = i == 0;
        void *file = dlopen(is_program ? NULL : paths.names[i], RTLD_LAZY | RTLD_NOLOAD);
        bool sees_mpi = file && dlsym(file, "pmpi_init_");
        survey.is_private |= is_program && !sees_mpi;
        if (sees_mpi)
            survey_file(&survey, file, !survey.is_private && i < first_files);
        if (file)
            dlclose(file);
        free(paths.names[i]);
    }
    free(paths.names);
    dlerror();
    return survey;
}

static void adopt(struct survey survey)
{
    if (survey.loader_changes <= latest.loader_changes) {
        free(survey.copies);
        return;
    }
    free(latest.copies);
    latest = survey;
    for (int i = 0; survey.count && i < CALLER_SLOTS; i++)
        atomic_store_explicit(&known_caller_pages[i], 0, memory_order_relaxed);
}

void *sentinel_search_copies(void *address, uintptr_t caller_page)
{
    uint64_t loader_changes = 0;
    dl_iterate_phdr(count_changes, &loader_changes);
    pthread_mutex_lock(&survey_lock);
    if (loader_changes > latest.loader_changes) {
        pthread_mutex_unlock(&survey_lock);
        struct survey survey = survey_process(loader_changes);
        pthread_mutex_lock(&survey_lock);
        adopt(survey);
    }
    if (!latest.count && !latest.is_private)
        atomic_store_explicit(&known_caller_pages[caller_page % CALLER_SLOTS], caller_page,
                              memory_order_relaxed);
    for (size_t i = 0; i < latest.count; i++) {
        uintptr_t offset = (uintptr_t)address - latest.copies[i].start;
        if (offset < latest.copies[i].block->bytes)
            address = (char *)latest.copies[i].block->original + offset;
    }
    pthread_mutex_unlock(&survey_lock);
    return address;
}
