"""Learn components from each subject's own stimuli, so that no other subject changes them."""

from collections.abc import Callable, Mapping

import numpy as np

#: Frames or vectors (n_rows, n_columns), by the digest of their record.
Values = dict[str, np.ndarray]

# The least correlation at which a subject's component counts as the study's.
_ALIKE = 0.9


def learn_by_subject(
    heard: Mapping[str, set[str]], learn: Callable[[list[str], str | None], Values]
) -> tuple[dict[str | None, Values], bool]:
    """Call ``learn`` with each subject's records. Those who heard the same share one call.

    Returns each subject's values, with those of all records under None, and whether each column
    means the same in all subjects. A component's sign is arbitrary and changes no score, so it is
    chosen to agree.
    """
    everything = frozenset().union(*heard.values())
    pooled = learn(sorted(everything), None)
    learned, are_alike = {everything: pooled}, True
    for subject, digests in heard.items():
        if frozenset(digests) in learned:
            continue
        own = learn(sorted(digests), subject)
        a, b = (np.concatenate([each[digest] for digest in own]) for each in (own, pooled))
        if a.shape != b.shape:
            raise ValueError(
                f"the stimuli of {subject} give {a.shape[1]} columns, and those of all subjects "
                f"{b.shape[1]}. Fix their number, as with a whole n_components."
            )
        a, b = a - a.mean(axis=0), b - b.mean(axis=0)
        products, sizes = (a * b).sum(axis=0), np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
        are_alike &= bool((np.abs(products) >= _ALIKE * sizes).all())
        signs = np.where(products < -_ALIKE * sizes, -1, 1)
        learned[frozenset(digests)] = {digest: values * signs for digest, values in own.items()}
    by_subject = {subject: learned[frozenset(digests)] for subject, digests in heard.items()}
    return {None: pooled} | by_subject, are_alike
