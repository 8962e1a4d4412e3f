# At -O2 gcc vectorises only loops that leave no remainder.
set_source_files_properties(kernels.c TARGET_DIRECTORY weft_core PROPERTIES COMPILE_OPTIONS
  "-ffp-contract=off;$<IF:$<C_COMPILER_ID:GNU>,-fvect-cost-model=dynamic,-Wno-pass-failed>")
