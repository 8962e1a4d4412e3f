/* Loads a C library that starts MPI and then Fortran ones, as Python does with its extensions.
 * plugin_host local|global|deep FIRST FORTRAN... */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int call(void *library, const char *name)
{
    if (!library)
        exit(puts(dlerror()));
    return ((int (*)(void *, void *))dlsym(library, name))(NULL, NULL);
}

int main(int count, char **words)
{
    void *first = dlopen(words[2], RTLD_NOW | (*words[1] == 'l' ? RTLD_LOCAL : RTLD_GLOBAL));
    int mode = RTLD_NOW | (*words[1] == 'd' ? RTLD_DEEPBIND : 0), line = call(first, "MPI_Init");
    /* Each is used again once all are loaded. */
    for (int round = 0; round < 2; round++)
        for (int i = 3; i < count && !line; i++)
            line = call(dlopen(words[i], mode), "missed_sentinel");
    if (line)
        printf("sentinels.F90 fails at line %d\n", line);
    return call(first, "MPI_Finalize") || line;
}
