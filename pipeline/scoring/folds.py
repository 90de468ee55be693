"""Cross-validation over speakers, for phones and words alike: who is scored in each fold, and running the folds."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pipeline.base.messages import Progress
from pipeline.base.parallel import parallel_map


def speaker_folds(speakers: Iterable[str], count: int) -> list[list[str]]:
    """Deal the speakers, in the order of their names, into `count` folds.

    >>> speaker_folds(["cy", "ann", "bob", "ann"], 2)
    [['ann', 'cy'], ['bob']]
    """
    named = sorted(set(speakers))
    return [named[first::count] for first in range(count)]


def over_folds[Item, Result](
    work: Callable[[Item], Result], folds: Sequence[Item], progress: Progress
) -> Iterator[Result]:
    """Do the `work` of each fold on all cores or on the cluster, and yield the results in order."""
    progress.advance("Folds", 0, len(folds))
    for done, result in enumerate(parallel_map(work, folds, local="processes", portable=True), 1):
        progress.advance("Folds", done, len(folds))
        yield result
