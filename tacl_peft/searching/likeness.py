"""Which stages to try first, by what can be told of their sources without training."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from tacl_peft.curriculum import Stage
from tacl_peft.data.task import Rows

SAMPLE_ROWS = 512  # of a task, to compare its words


def likeliest_first(
    stages: Sequence[Stage], pool: Rows, samples: Mapping[str, Rows], favourites: Collection[str]
) -> list[Stage]:
    """Sort by shape, then the `favourites`, then by how like the pool's the sources' words are."""
    likeness = _likeness(pool, samples)

    def unlikeliness(stage: Stage) -> tuple[bool, bool, float, str]:
        sources = [task for task in stage.tasks if task in samples]
        has_other_shape = not any(same_shape(pool, samples[task]) for task in sources)
        mean = fmean([likeness[task] for task in sources] or [0])
        return has_other_shape, stage.name not in favourites, -round(mean, 6), stage.name

    return sorted(stages, key=unlikeliness)


def same_shape(one: Rows, other: Rows) -> bool:
    """Say whether both have single texts, or both have pairs."""
    return len(one.texts[0]) == len(other.texts[0])


def _likeness(pool: Rows, samples: Mapping[str, Rows]) -> dict[str, float]:
    """Give each source's cosine with the pool, by TF-IDF with a whole task as one document."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    documents = [
        " ".join(" ".join(texts) for texts in rows.texts[:SAMPLE_ROWS])
        for rows in (pool, *samples.values())
    ]
    vectors = TfidfVectorizer(token_pattern=r"\w+|\S", sublinear_tf=True).fit_transform(documents)
    return dict(zip(samples, (vectors[1:] @ vectors[0].T).toarray().ravel().tolist(), strict=True))
