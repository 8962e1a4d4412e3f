#include "tools/mpiexec/admission.h"

#include "job/job.h"
#include "job/local_socket.h"
#include "job/wire.h"

enum { HALF_DIGITS = 2 * JOB_SECRET_BYTES };

const char *admission_key(void)
{
    static char *key;
    if (!key) {
        uint8_t bytes[2 * JOB_SECRET_BYTES];
        random_fill(bytes, sizeof bytes);
        key = wire_encode(bytes, sizeof bytes);
    }
    return key;
}

const char *admission_answer(const char *request)
{
    const char *shown = wire_find(request, "key");
    if (!shown || wire_length(shown) != HALF_DIGITS)
        return NULL;
    /* The time taken must not tell how much was right. */
    const char *key = admission_key();
    int difference = 0;
    for (int i = 0; i < HALF_DIGITS; i++)
        difference |= shown[i] ^ key[i];
    return difference ? NULL : key + HALF_DIGITS;
}
