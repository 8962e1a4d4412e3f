# The ranks of a job that call the core itself; test_transports.py starts them.
weft_test_program(transport/contract.c weft_core)

if(UCX_INCLUDE_DIR AND NOT CMAKE_CROSSCOMPILING)
  weft_test(message/stress:3,WEFT_TRANSPORTS=ucx env WEFT_TRANSPORTS=ucx
            ${PROJECT_BINARY_DIR}/bin/mpiexec -n 3 ${PROJECT_BINARY_DIR}/tests/message/stress_job)
endif()
