weft_test_program(cluster/traffic.c mpi_abi)
