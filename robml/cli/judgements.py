"""What `robml predict --pairs`, `--triplets` and `robml match` write."""

from pathlib import Path

import numpy as np

from robml.cli.outputs import Written, write_csv
from robml.datasets.links import LinkFile
from robml.formats.options import TableOptions
from robml.model.guarantees import older_format
from robml.model.model import Model
from robml.model.pairs import Items, Judged, embed_items, find_matches, judge_tuples, matching_head, threshold_head


def _items(model: Model, options: TableOptions, written: Written) -> Items:
    return embed_items(model.chunks(options, written.findings), model.predictor, model.schema.item_id, options.path)


def _write(model: Model, judged: Judged, written: Written, out: Path, force: bool) -> Written:
    write_csv(out, iter([judged.columns]), force, model, optional="probability|cluster")
    written.lines += judged.lines
    written.findings.n_rows = len(next(iter(judged.columns.values())))
    return written


def write_judgements(model: Model, options: TableOptions, file: LinkFile, out: Path, force: bool) -> Written:
    threshold_head(model.predictor)
    written = Written()
    verdicts = np.array(model.schema.verdicts, dtype=object)
    judged = judge_tuples(model.predictor, _items(model, options, written), file, verdicts)
    return _write(model, judged, written, out, force)


def write_matches(model: Model, options: TableOptions, other: TableOptions | None, out: Path, force: bool) -> Written:
    head = matching_head(model.predictor)
    written = Written()
    if head.slope is None:
        written.warnings.append(str(older_format("probabilities")))
    items = _items(model, options, written)
    judged = find_matches(head, items, None if other is None else _items(model, other, written))
    return _write(model, judged, written, out, force)
