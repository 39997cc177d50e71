"""Python's collector of cycles, in the processes that fpcheck has to itself."""

import atexit
import gc

_NEW_OBJECTS_PER_PASS = 30_000


def collect_less_often() -> None:
    """Importing numba, Z3 or a framework makes millions of objects that live to the end.

    At the default pace, looking them over as they come and again at exit is half of a short run.
    """
    gc.set_threshold(_NEW_OBJECTS_PER_PASS)
    atexit.register(gc.freeze)
