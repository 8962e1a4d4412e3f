weft_test_program(collective/stages.c weft_core)
weft_test(collective/stages ${CMAKE_CROSSCOMPILING_EMULATOR} ${PROJECT_BINARY_DIR}/bin/mpiexec -n 19
          ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${target}>)
