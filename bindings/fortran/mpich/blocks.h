/* The common blocks that hold MPICH's sentinels. */
#pragma once

#pragma GCC visibility push(default)

struct common_blocks {
    int *first, *second, *unweighted, *weights_empty, *buffer_automatic;
    char *characters;
};

extern int mpipriv1_[], mpipriv2_[], mpifcmb5_[], mpifcmb9_[], mpifcmba_[];
extern char mpiprivc_[];

/* The copies that the loader chose for the library in which this is written. */
#define VISIBLE_BLOCKS                                                   \
    {                                                                    \
        mpipriv1_, mpipriv2_, mpifcmb5_, mpifcmb9_, mpifcmba_, mpiprivc_ \
    }

/* Tells the real library which copies Fortran code uses. */
void mpirinitc_(const struct common_blocks *blocks);

#pragma GCC visibility pop
