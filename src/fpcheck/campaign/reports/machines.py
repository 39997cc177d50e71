"""What a report says of the machine and the software that ran."""

import hashlib
import os
import pkgutil
import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import fpcheck

_PACKAGES = "numpy ml_dtypes numba hypothesis z3-solver python-flint pytest pytest-xdist"
_FRAMEWORKS = "torch jax onnxruntime"


def _cpu() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def machine() -> dict[str, str]:
    found = {"fpcheck": fpcheck.__version__}
    is_installed = "site-packages" in Path(fpcheck.__path__[0]).parts
    found["from"] = "site-packages" if is_installed else "a checkout"  # which decides the draws
    found["Python"] = platform.python_version()
    for name in f"{_PACKAGES} {_FRAMEWORKS}".split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"system": f"{platform.system()} {platform.machine()}", "CPU": _cpu()}


def source_files() -> list[Path]:
    """Package by package, since in a checkout some are links, which `rglob` does not enter."""
    root = Path(fpcheck.__path__[0])
    files = sorted(root.glob("*.py"))
    for module in pkgutil.iter_modules([str(root)]):
        if module.ispkg:
            files += sorted((root / module.name).rglob("*.py"))
    return files


def code_digest() -> str:
    """Of all of fpcheck's source, so that no part which decides a verdict can be missed."""
    digest = hashlib.sha256()
    for path in source_files():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def memory_in_use() -> float:
    """This process's resident MiB on Linux, its peak on other Unixes, and else 0."""
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    with suppress(ImportError):
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak / 2 ** (20 if sys.platform == "darwin" else 10)
    return 0.0
