"""python -m benchmarks [NAME...] [--data FOLDER]..."""

import os
import sys

# Before NumPy loads: every timing is on one thread, unless it says otherwise.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))


def main() -> None:
    import argparse
    import warnings
    from pathlib import Path

    from benchmarks import (
        accuracy,
        convex,
        embeddings,
        everyday,
        guarantees,
        large,
        later,
        linkage,
        neighbors,
        peers,
        reading,
        runner,
        scale,
        suite,
        tabarena,
        text,
        tuples,
    )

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
        "reading": reading.delimited,
        "everyday": everyday.short,
        "everyday_long": everyday.long,
        "later": later.series,
        "every_row": later.every_row,
        "neighbors": neighbors.quality,
        "among": neighbors.among,
        "tabarena": tabarena.accuracy,
        "tabarena_time": tabarena.speed,
        "flights": everyday.flights,
        "everyday_threads": everyday.threads,
        "adult": everyday.adult,
        "sets": guarantees.sizes,
        "sets_cost": guarantees.cost,
        "febrl": linkage.febrl,
        "records": linkage.records,
        "match": linkage.matching,
        "sentences": text.sentences,
        "encoding": text.encoding,
        "accuracy": accuracy.classifiers,
        "regression": accuracy.regressors,
        "noise": accuracy.noise,
        "tuples": tuples.against_metric_learn,
        "million_pairs": tuples.million,
        "banking": embeddings.banking,
        "nca": large.against_scikit_learn,
        "million": large.million,
        "sparse_rows": large.sparse_rows,
        "search": large.search,
        "threads": large.threads,
        "startup": large.startup,
    }
    parser = argparse.ArgumentParser(description=suite.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(suites))
    parser.add_argument("--data", action="append", default=[], type=Path, metavar="FOLDER")
    given = parser.parse_args()
    suite.FOLDERS.extend(given.data)
    if unknown := set(given.names) - set(suites):
        sys.exit(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(suites)}")
    for name in given.names or suites:
        print(f"\n## {name}: {suites[name].__doc__}", flush=True)
        suites[name]()


if __name__ == "__main__":
    main()
