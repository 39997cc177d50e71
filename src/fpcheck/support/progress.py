"""Progress of long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress_bar(action: str, total: int, done: int = 0) -> Iterator[Callable[[int], object]]:
    """A bar on standard error, if that is a terminal and the work takes over a second."""
    with tqdm(desc=action, total=total, initial=done, delay=1, leave=False, disable=None) as bar:
        yield bar.update
