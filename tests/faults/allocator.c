/* Preloaded, it makes each allocation a system call, getsid(), so that inject.c can refuse it. */
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *malloc(size_t size)
{
    return getsid(0) < 0 ? NULL : __libc_malloc(size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    return getsid(0) < 0 ? NULL : __libc_calloc(nmemb, size);
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    return getsid(0) < 0 ? NULL : __libc_realloc(ptr, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return getsid(0) < 0 ? NULL : __libc_memalign(alignment, size);
}
