weft_test_program(collective/stages.c weft_core)
weft_test(collective/stages ${PROJECT_BINARY_DIR}/bin/mpiexec -n 19 $<TARGET_FILE:${target}>)
