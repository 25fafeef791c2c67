"""`shortlist prepare`."""

import os
from collections.abc import Sequence
from typing import Any

from shortlist.core.dataset import DatasetManifest
from shortlist.jobs.paths import PathLike, Paths, path_list
from shortlist.pipelines.options import PrepareOptions


def prepare(
    events: Paths, out: PathLike, *, beam_options: Sequence[str] = (), **options: Any
) -> DatasetManifest:
    """Turn files of events, by path or glob, into a dataset. `options` are those of `PrepareOptions`."""
    checked = PrepareOptions.from_user(options)

    from shortlist.pipelines.inputs import Inputs
    from shortlist.pipelines.prepare import build_dataset

    return build_dataset(Inputs.find(path_list(events), checked), os.fspath(out), checked, beam_options)
