/* Prints every kernel that Weft can ask a GPU for, with a form feed after each. */
#include "datatype/kernels.h"
#include "device/ptx.h"

#include <stdio.h>

static void print(struct kernel kernel)
{
    char text[PTX_LIMIT];
    if (ptx_write(kernel, text))
        printf("%s\f", text);
}

int main(void)
{
    static op_kernel *table[REDUCTIONS][ELEMENTS];
    kernels_choose(table, INSTRUCTIONS_BASELINE);
    for (int reduction = 0; reduction < REDUCTIONS; reduction++)
        for (int element = 0; element < ELEMENTS; element++)
            if (table[reduction][element])
                print((struct kernel){.reduction = reduction, .element = element});
    for (int unit = 1; unit <= 16; unit *= 2)
        for (int levels = 0; levels <= KERNEL_LEVELS; levels++)
            for (int form = 0; form < 4; form++)
                print((struct kernel){
                    .direction = form % 2, .unit = unit, .levels = levels, .has_table = form / 2});
    return 0;
}
