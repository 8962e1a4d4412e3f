"""Weft's declarations of CUDA's driver, and its kernels, against NVIDIA's own header and assembler.

`make test` has the kernels parsed and checked. ALL_RUNS=1 compiles them for two GPUs as well."""

import os
import shutil
import sys
import unittest
from pathlib import Path

from launching import BUILD, Case, run

ROOT = Path(__file__).resolve().parents[2]

COMPARISON = """
#include <cuda.h>
#include "device/cuda_more.h"
#define SAME_VALUE(name, value) _Static_assert(name == value, #name);
#define SAME_TYPE(name, ...) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult(__VA_ARGS__)), #name);
CUDA_CONSTANTS(SAME_VALUE) MORE_CUDA_CONSTANTS(SAME_VALUE)
CUDA_FUNCTIONS(SAME_TYPE) MORE_CUDA_FUNCTIONS(SAME_TYPE)
#define IS(type, ours) _Static_assert(__builtin_types_compatible_p(type, ours), #type);
IS(CUresult, unsigned) IS(CUpointer_attribute, unsigned) IS(CUdevice, int)
IS(CUdeviceptr, unsigned long long) IS(CUcontext, struct CUctx_st *)
_Static_assert(sizeof(CUipcMemHandle) == 64, "CUipcMemHandle");
"""


class Toolkit(Case):
    def test_declarations_match_the_header(self):
        source = self.folder / "comparison.c"
        source.write_text(COMPARISON)
        # Only nvcc knows where its headers are: what PATH finds may be a script that runs it.
        options = ["-Xcompiler=-Werror", f"-I{ROOT / 'src'}", f"-I{ROOT / 'tests'}"]
        result = run("nvcc", *options, "-c", source, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_every_kernel_assembles(self):
        kernels = run(BUILD / "tests/device/print_kernels").stdout.split("\f")[:-1]
        self.assertGreater(len(kernels), 200)
        start = kernels[0].partition(".visible")[0]
        module = self.folder / "all.ptx"
        module.write_text(
            start
            + "".join(
                text.removeprefix(start).replace(".entry weft", f".entry weft{i}")
                for i, text in enumerate(kernels)
            )
        )
        for target in ("sm_75", "sm_90") if os.environ.get("ALL_RUNS") else ("compute_75",):
            result = run("ptxas", "-Werror", f"-arch={target}", module, "-o", self.folder / "out")
            self.assertEqual(result.returncode, 0, result.stderr)


if __name__ == "__main__":
    if not (shutil.which("nvcc") and shutil.which("ptxas")):
        print("skipped: there is no CUDA toolkit on PATH")
        sys.exit(77)
    unittest.main()
