weft_test_program(collective/mixtures.c weft_core)
foreach(ranks 2 5 19)
  weft_test(collective/mixtures:${ranks} ${CMAKE_CROSSCOMPILING_EMULATOR} ${PROJECT_BINARY_DIR}/bin/mpiexec
            -n ${ranks} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${target}>)
endforeach()
