/* IEEE's 128-bit format: Fortran's REAL*16, and external32's long double. */
#pragma once

#if __LDBL_MANT_DIG__ == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif
