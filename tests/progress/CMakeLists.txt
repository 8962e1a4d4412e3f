weft_test_program(progress/failure.c weft_core)
