/* replay FILE...: stands in for libFuzzer in the everyday tests. It gives a fuzzer each file, and
 * then copies of it with seeded damage. */
#include "fuzz.h"
#include "random.h"

enum { INPUT_LIMIT = 8192, COPIES = 300 };

int main(int count, char **paths)
{
    REQUIRE(count > 1);
    uint64_t random = 1;
    while (*++paths) {
        uint8_t seed[INPUT_LIMIT];
        FILE *file = fopen(*paths, "re");
        REQUIRE(file);
        int64_t whole = (int64_t)fread(seed, 1, sizeof seed, file);
        fclose(file);
        for (int copy = 0; copy < COPIES; copy++) {
            int64_t length = copy % 5 == 4 ? 1 + random_below(&random, whole) : whole;
            uint8_t *input = memcpy(allocate_bytes(length), seed, length);
            for (int change = 0; change < copy % 4; change++)
                input[random_below(&random, length)] ^= 1 << random_below(&random, 8);
            LLVMFuzzerTestOneInput(input, length);
            free(input);
        }
    }
    return 0;
}
