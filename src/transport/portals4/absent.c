#include "transport/portals4/portals4.h"

static const char *decline(bool asked)
{
    (void)asked;
    return "Weft was built without Portals 4; build with OPTIONS=-DWEFT_PORTALS4=FOLDER";
}

struct transport portals4_transport = {
    .name = "portals4", .number = PORTALS4_NUMBER, .open = decline};
