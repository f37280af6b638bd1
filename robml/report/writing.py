"""What `robml report` writes, and what a run derives from its tables."""

from pathlib import Path

import pandas as pd

from robml.errors import InputError
from robml.folder import REPORT_FILES, write_frame, write_text
from robml.ownership import is_ours, refuse_foreign, remove_if_ours
from robml.report.claims import claims
from robml.report.documents import latex, markdown, score_tables
from robml.report.results import Results
from robml.report.summaries import comparisons, summary


def write_report(results: Results) -> list[Path]:
    """A study has no methods to compare, so it gets no report."""
    if results.study:
        return []
    compared, claimed, md, tex = (results.folder / name for name in REPORT_FILES)
    tables = list(score_tables(results, summary(results)))
    verdicts = claims(results)
    for path in (compared, md, tex) if verdicts.empty else (compared, claimed, md, tex):
        refuse_foreign(path)
    write_frame(compared, comparisons(results))
    write_text(md, markdown(tables))
    write_text(tex, latex(tables))
    if verdicts.empty:
        remove_if_ours(claimed)
        return [compared, md, tex]
    write_frame(claimed, verdicts)
    return [compared, claimed, md, tex]


def write_pooled_claims(folders: list[Results], path: Path) -> None:
    verdicts = [table for results in folders if not results.study and not (table := claims(results)).empty]
    if not verdicts:
        raise InputError("--claims needs a folder with noise and the methods of the shipped noise configs")
    if path.suffix != ".csv":
        raise InputError(f"--claims must name a .csv file; got {path}")
    write_frame(path, pd.concat(verdicts).drop_duplicates())


def write_derived(results: Results) -> None:
    """The summary, and the report too where an old one would otherwise go stale."""
    if results.study:
        for name in REPORT_FILES:
            remove_if_ours(results.folder / name)
    else:
        write_frame(results.folder / "summary.csv", summary(results))
        if results.config["conventions"] or is_ours(results.folder / REPORT_FILES[0]):
            write_report(results)
