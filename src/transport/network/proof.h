/* Showing that one knows a job's secret, without sending it. */
#pragma once

#include "job/job.h"

/* SipHash-2-4 of the bytes, keyed by the secret. */
uint64_t proof_of(const uint8_t secret[static JOB_SECRET_BYTES], const void *bytes, size_t length);

/* A number that nobody can guess. */
uint64_t proof_nonce(void);
