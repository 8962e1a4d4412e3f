#include "tools/redirect/plain.h"

long call_kernel(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
#error "call_kernel() needs this processor's system call instruction"
#endif
}

void append(struct text *text, const char *const *parts)
{
    for (; *parts; parts++)
        for (const char *byte = *parts; *byte && text->length < sizeof text->bytes - 1; byte++)
            text->bytes[text->length++] = *byte;
    text->bytes[text->length] = '\0';
}

const char *after(const char *text, const char *prefix)
{
    for (; text && *prefix; prefix++)
        text = *text == *prefix ? text + 1 : NULL;
    return text;
}

const char *variable_in(char *const *variables, const char *prefix)
{
    for (; *variables; variables++)
        if (after(*variables, prefix))
            return after(*variables, prefix);
    return NULL;
}

const char *decimal(size_t number)
{
    static char text[24];
    char *digits = text + sizeof text - 1;
    do
        *--digits = (char)('0' + number % 10);
    while (number /= 10);
    return digits;
}
