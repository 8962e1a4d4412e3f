/* All of libmpifort. A process such as Python may load the real library privately, and only later
 * a Fortran library with its own common blocks. This one is loaded with that, and so sees them. */
#include "blocks.h"

__attribute__((constructor)) static void announce_blocks(void)
{
    mpirinitc_(&(struct common_blocks)VISIBLE_BLOCKS);
}
