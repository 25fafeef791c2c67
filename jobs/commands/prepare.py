"""`shortlist prepare`."""

import os
from collections.abc import Sequence
from typing import Unpack

from shortlist.core.dataset import DatasetManifest
from shortlist.jobs.paths import Events, PathLike, path_list
from shortlist.pipelines.options import PrepareArguments, PrepareOptions


def prepare(
    events: Events, out: PathLike, *, beam_options: Sequence[str] = (), **options: Unpack[PrepareArguments]
) -> DatasetManifest:
    """Turn a log into a dataset: training records, held-out cases and item graphs.

    Args:
        events: The log, as paths, globs, folders or URLs, or as pandas, Polars or Arrow tables.
        out: The dataset's folder or URL. A dataset that is there already is replaced.
        beam_options: Beam's command-line options, to run on a cluster.
        **options: The options of `shortlist prepare`, with underscores: `user_col`, `where`, `split` and the
            other fields of `PrepareOptions`. `items` may be a table too.

    Returns:
        The dataset's manifest, with the counts of rows kept and dropped.

    Raises:
        UserError: If the log cannot be read as it is, or has too few events.

    Example:
        ```python
        manifest = prepare("logs/*.csv.gz", "dataset", items="products.csv", where="event=buy")
        print(manifest.kept, manifest.dropped)
        ```
    """
    checked = PrepareOptions.from_user(options)

    from shortlist.pipelines.inputs import Inputs
    from shortlist.pipelines.prepare import build_dataset

    inputs = Inputs.find(path_list(events), checked, output=os.fspath(out))
    return build_dataset(inputs, os.fspath(out), checked, beam_options)
