"""What the tests in this folder share."""

from concurrent.futures import ThreadPoolExecutor

from launching import BUILD, mpiexec

PRINTER = BUILD / "tests/tools/printer_job"
NAMES_FRAMES = (BUILD / "lib/weft/weft-stack").exists()


def shell(ranks, script, *options, **keywords):
    return mpiexec("-n", ranks, *options, "sh", "-c", script, **keywords)


def together(*calls):
    """They all sleep, so running them at once saves time and costs none."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))
