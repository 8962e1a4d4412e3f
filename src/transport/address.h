/* A process's address: a version byte, then parts. A part is a number, a two-byte length with the
 * high byte first, and that many bytes. A reader skips parts that it does not know. */
#pragma once

#include "job/job.h"

enum { ADDRESS_VERSION = 1 };

/* Lower numbers belong to transports. */
enum {
    ADDRESS_HOST_NAME = 0xf0,
    ADDRESS_SECRET = 0xf1,
    ADDRESS_FELL_BACK = 0xf2, /* empty: its host has RDMA that it could not open */
};

struct address {
    size_t length;
    uint8_t bytes[JOB_ADDRESS_LIMIT];
};

void address_start(struct address *address);

/* The most that one more part can hold, leaving room for the secret. */
size_t address_room(const struct address *address);

/* False if it does not fit. */
bool address_append(struct address *address, uint8_t number, const void *part, size_t length);

/* NULL if the address is well formed, or what is wrong with it. */
const char *address_fault(const struct address *address);

/* The part with `number`, or NULL. Safe on any bytes. */
const uint8_t *address_part(const struct address *address, uint8_t number, size_t *length);
