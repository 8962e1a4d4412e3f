#include "job/wire.h"

#include "base/allocate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static const char DIGITS[] = "0123456789abcdef";

size_t wire_length(const char *value)
{
    return strcspn(value, " \n");
}

const char *wire_find(const char *line, const char *key)
{
    size_t length = strlen(key);
    while (*line && *line != '\n') {
        if (strncmp(line, key, length) == 0 && line[length] == '=')
            return line + length + 1;
        line += wire_length(line);
        line += strspn(line, " ");
    }
    return NULL;
}

bool wire_equals(const char *line, const char *key, const char *expected)
{
    const char *value = wire_find(line, key);
    size_t length = strlen(expected);
    return value && wire_length(value) == length && strncmp(value, expected, length) == 0;
}

int64_t wire_number(const char *line, const char *key, int64_t fallback)
{
    const char *value = wire_find(line, key);
    if (!value)
        return fallback;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return errno || end == value || end != value + wire_length(value) ? fallback : number;
}

char *wire_copy(const char *line, const char *key)
{
    const char *value = wire_find(line, key);
    if (!value)
        return NULL;
    size_t length = wire_length(value);
    return memcpy(allocate(length + 1, 1), value, length);
}

char *wire_encode(const void *bytes, size_t length)
{
    char *text = allocate(2 * length + 1, 1);
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        text[2 * i] = DIGITS[byte >> 4];
        text[2 * i + 1] = DIGITS[byte & 15];
    }
    return text;
}

ssize_t wire_decode(const char *value, void *bytes, size_t capacity)
{
    if (!value)
        return -1;
    size_t digits = wire_length(value);
    if (digits % 2 || digits / 2 > capacity || strspn(value, DIGITS) != digits)
        return -1;
    for (size_t i = 0; i < digits / 2; i++) {
        ptrdiff_t high = strchr(DIGITS, value[2 * i]) - DIGITS;
        ptrdiff_t low = strchr(DIGITS, value[2 * i + 1]) - DIGITS;
        ((uint8_t *)bytes)[i] = (uint8_t)(high * 16 + low);
    }
    return (ssize_t)(digits / 2);
}

char *wire_decode_text(const char *value, size_t *length)
{
    size_t count = value ? wire_length(value) / 2 : 0;
    char *text = allocate(count + 1, 1);
    if (wire_decode(value, text, count) < 0) {
        free(text);
        return NULL;
    }
    if (length)
        *length = count;
    return text;
}

bool wire_send(int socket, const char *text, size_t length)
{
    while (length) {
        ssize_t sent = send(socket, text, length, MSG_NOSIGNAL);
        if (sent >= 0) {
            text += sent;
            length -= (size_t)sent;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){socket, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}
