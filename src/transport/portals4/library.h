/* Portals 4, loaded only when a job needs it. */
#pragma once

#include "base/compiler.h"

#include <portals4.h>

// clang-format off
#define PORTALS_FUNCTIONS(F) \
    F(Init) F(Fini) F(NIInit) F(NIFini) F(GetPhysId) F(GetUid) F(EQAlloc) F(EQFree) F(EQGet) \
    F(PTAlloc) F(PTFree) F(MDBind) F(MDRelease) F(MEAppend) F(MEUnlink) \
    F(Put) F(Get) F(FetchAtomic) F(Swap) F(AtomicSync)
// clang-format on

#define PORTALS_POINTER(name) __typeof__(Ptl##name) *(name);

struct libportals {
    PORTALS_FUNCTIONS(PORTALS_POINTER)
    bool runs_on_udp; /* it is the reference implementation, built without InfiniBand */
};

INTERNAL struct libportals libportals;

/* NULL, or why it cannot be loaded. It stays loaded. */
const char *libportals_load(void);
