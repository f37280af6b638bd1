"""python -m benchmarks [NAME...]"""

import os
import sys

# Before NumPy loads: every timing is on one thread, unless it says otherwise.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))


def main() -> None:
    import warnings

    from benchmarks import convex, peers, runner, scale

    warnings.simplefilter("ignore")
    suites = {
        "lmnn": peers.lmnn,
        "itml": peers.itml,
        "split": peers.one_split,
        "sparse": peers.sparse,
        "pairs": convex.pairs,
        "triplets": convex.triplets,
        "large": scale.against_mlpack,
        "scale": scale.growth,
        "letter": scale.letter,
        "workers": runner.two_workers,
        "overhead": runner.overhead,
    }
    if unknown := set(sys.argv[1:]) - set(suites):
        sys.exit(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(suites)}")
    for name in sys.argv[1:] or suites:
        print(f"\n## {name}: {suites[name].__doc__}", flush=True)
        suites[name]()


if __name__ == "__main__":
    main()
