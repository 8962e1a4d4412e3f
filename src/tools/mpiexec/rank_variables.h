/* The variables that every rank gets, under whichever launcher. */
#pragma once

struct position {
    int rank, size;
    int local_rank, local_size; /* on its host */
};

/* In the rank's own process, once its streams are in place. */
void rank_variables_set(const struct position *position);
