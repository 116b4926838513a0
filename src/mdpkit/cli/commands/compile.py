"""`mdpkit compile`."""

from mdpkit.cli import terminal


def compile() -> None:
    """Compile ahead of time, so that no later solve waits.

    The code is kept in the folder that NUMBA_CACHE_DIR names, or else beside the package or in the user's cache. It
    serves this kind of processor, unless NUMBA_CPU_NAME=generic is set both now and later.

    Try: mdpkit compile
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from mdpkit.cli.exercises import EXERCISES, run
    from mdpkit.support.threads import thread_count

    with terminal.Status("Compiling"):
        with ProcessPoolExecutor(min(thread_count(), len(EXERCISES)), get_context("spawn")) as processes:
            list(processes.map(run, EXERCISES))
        for exercise in EXERCISES:  # Where two processes kept code for one kernel at once, only one's is left.
            run(exercise)
    terminal.say("The compiled code is ready.")
