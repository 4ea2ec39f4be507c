"""python -m benchmarks [SUITE [CASE ...]]: each suite is a package with a `CASES` dict."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import benchmarks


def main(arguments: list[str]) -> int:
    if not arguments:
        # A process each, so that one peer's thread pools cannot disturb the next.
        suites = [each.name for each in pkgutil.iter_modules(benchmarks.__path__) if each.ispkg]
        return max(subprocess.call([sys.executable, "-m", "benchmarks", each]) for each in suites)
    cases = import_module(f"benchmarks.{arguments[0]}").CASES
    for name in arguments[1:] or cases:
        cases[name]()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
