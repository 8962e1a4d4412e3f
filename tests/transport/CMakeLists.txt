# The ranks of a job that call the core itself; test_transports.py starts them.
weft_test_program(transport/contract.c weft_core)
