"""The public tasks that can be loaded by name. docs/catalogue.md says what was checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

from tacl_peft.curriculum import DEFAULT_SOURCES
from tacl_peft.data.catalogue import description
from tacl_peft.data.catalogue.description import Files, PublicTask
from tacl_peft.data.kinds import KindName

GLUE_REPOSITORY = "nyu-mll/glue"
GLUE_VARIABLE = "TACL_PEFT_GLUE"

_REVISIONS = {
    GLUE_REPOSITORY: "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c",
    "allenai/scicite": "f6a02e9afbd45c39b5ee6caf38e110466e36b650",
    "amazon-science/dstc11-track2-intent-induction": "969b95a0d7365fbc6cd0e05989f1be6b44e6680c",
    "aps/super_glue": "3de24cf8022e94f4ee4b9d55a6f539891524d646",
    "clinc/clinc_oos": "155b9c710419136e17307b80d0a13e68cd46b4ec",
    "Davlan/sib200": "38977a667f6fc264d5c26ec57a01e16db040b358",
    "fancyzhx/ag_news": "eb185aade064a813bc0b7f42de02595523103ca4",
    "fancyzhx/dbpedia_14": "9abd46cf7fc8b4c64290f26993c540b92aa145ac",
    "google-research-datasets/go_emotions": "add492243ff905527e67aeb8b80c082af02207c3",
    "google-research-datasets/paws": "161ece9501cf0a11f3e48bd356eaa82de46d6a09",
    "google/boolq": "35b264d03638db9f4ce671b711558bf7ff0f80d5",
    "legacy-datasets/banking77": "f54121560de48f2852f90be299010d1d6dc612ec",
    "RobZamp/sick": "refs/convert/parquet",
    "sentence-transformers/quora-duplicates": "41f699770310302022a4dd75d4cf903bfef9ea46",
    "sentence-transformers/stsb": "ab7a5ac0e35aa22088bdcf23e7fd99b220e53308",
    "SetFit/CR": "main",
    "SetFit/sst5": "e51bdcd8cd3a30da231967c1a249ba59361279a3",
    "SetFit/subj": "main",
    "SetFit/TREC-QC": "0a34640b3cac3affef6f0abdfb81e3d0ecffcf92",
    "stanfordnlp/snli": "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b",
}
_PAIR = ("sentence1", "sentence2")
_INFERENCE = ("entailment", "neutral", "contradiction")
_ENTAILMENT = ("entailment", "not_entailment")
_POLARITY = ("negative", "positive")


def _files(repository: str, train: str, validation: str | None, megabytes: float) -> Files:
    return Files(repository, _REVISIONS[repository], train, validation, megabytes)


def _parquet(
    repository: str, folder: str, megabytes: float, validation: str | None = "validation"
) -> Files:
    path = folder + "/{}-00000-of-00001.parquet"
    held_out = validation and path.format(validation)
    return _files(repository, path.format("train"), held_out, megabytes)


def _converted(repository: str, megabytes: float) -> Files:
    """Use the Hub's automatic Parquet conversion of a repository that has only a script."""
    train, validation = (f"default/{split}/0000.parquet" for split in ("train", "validation"))
    return _files(repository, train, validation, megabytes)


def _dstc(folder: str, intents: str) -> PublicTask:
    repository = "amazon-science/dstc11-track2-intent-induction"
    path = f"dstc11/{folder}/test-utterances.jsonl"
    return PublicTask(
        Files(repository, _REVISIONS[repository], path, None, 0.2, host="github"),
        ("utterance",),
        tuple(intents.split()),
        label_column="intent",
        licence="CDLA-Permissive-2.0",
        credit="Gung et al. 2023",
    )


def _sib(language: str, twin: str) -> PublicTask:
    return PublicTask(
        _files("Davlan/sib200", f"data/{language}/train.tsv", f"data/{language}/test.tsv", 0.2),
        ("text",),
        tuple(description.SIB.split()),
        label_column="category",
        licence="CC BY-SA 4.0",
        twins=(twin,),
        credit="Adelani et al. 2024",
    )


_glue = partial(_parquet, GLUE_REPOSITORY)
# Each of these two corpora is listed twice: from GLUE, and from sentence-transformers.
_quora = partial(
    PublicTask,
    labels=("not_duplicate", "duplicate"),
    metric="f1",
    licence="Quora's terms of service (non-commercial)",
    non_commercial=True,
)
_sts = partial(
    PublicTask,
    text_columns=_PAIR,
    labels=(),
    metric="pearson",
    licence="scores CC BY-SA 4.0; texts mixed, some non-commercial",
    non_commercial=True,
)

_GLUE = {
    "cola": PublicTask(
        _glue("cola", 0.3), ("sentence",), ("unacceptable", "acceptable"), metric="matthews"
    ),
    "mnli": PublicTask(
        _glue("mnli", 53.4, "validation_matched"),
        ("premise", "hypothesis"),
        _INFERENCE,
        licence="OANC; fiction CC BY 3.0, CC BY-SA 3.0 or public domain",
        credit="Williams et al. 2018",
    ),
    "mrpc": PublicTask(
        _glue("mrpc", 0.7),
        _PAIR,
        ("not_equivalent", "equivalent"),
        metric="f1",
        licence="Microsoft Research Shared Source (non-commercial)",
        non_commercial=True,
    ),
    "qnli": PublicTask(
        _glue("qnli", 18.4),
        ("question", "sentence"),
        _ENTAILMENT,
        licence="CC BY-SA 4.0",
        credit="Rajpurkar et al. 2016, Wang et al. 2018",
    ),
    "qqp": _quora(_glue("qqp", 37.3), ("question1", "question2"), twins=("quora",)),
    "rte": PublicTask(_glue("rte", 0.7), _PAIR, _ENTAILMENT),
    "sst2": PublicTask(_glue("sst2", 3.2), ("sentence",), _POLARITY, twins=("sst5",)),
    "stsb": _sts(_glue("stsb", 0.7), twins=("sts",)),
    "wnli": PublicTask(
        _glue("wnli", 0.1), _PAIR, ("not_entailment", "entailment"), licence="CC BY 4.0"
    ),
}

_OTHERS = {
    "ag_news": PublicTask(
        _parquet("fancyzhx/ag_news", "data", 19.8, "test"),
        ("text",),
        ("World", "Sports", "Business", "Sci/Tech"),
        licence="AG's corpus terms (non-commercial)",
        non_commercial=True,
    ),
    "banking77": PublicTask(
        _parquet("legacy-datasets/banking77", "data", 0.4, "test"),
        ("text",),
        tuple(description.BANKING77.split()),
        licence="CC BY 4.0",
        credit="Casanueva et al. 2020",
    ),
    "boolq": PublicTask(
        _parquet("google/boolq", "data", 5),
        ("question", "passage"),
        ("no", "yes"),
        label_column="answer",
        licence="CC BY-SA 3.0",
        credit="Clark et al. 2019",
        spellings=("False", "True"),
    ),
    "clinc": PublicTask(
        _parquet("clinc/clinc_oos", "plus", 0.4),
        ("text",),
        tuple(description.CLINC.split()),
        label_column="intent",
        licence="CC BY 3.0",
        credit="Larson et al. 2019",
        dropped=("oos",),  # out of scope: not an intent
    ),
    "cr": PublicTask(
        _files("SetFit/CR", "train.jsonl", "test.jsonl", 0.5),
        ("text",),
        _POLARITY,
        label_column="label_text",
    ),
    "dbpedia": PublicTask(
        # Its test split has rows to spare, and is an eighth of the download.
        _files("fancyzhx/dbpedia_14", "dbpedia_14/test-00000-of-00001.parquet", None, 13),
        ("content",),
        description.DBPEDIA,
        licence="CC BY-SA 3.0",
        spellings=tuple(label.replace(" ", "") for label in description.DBPEDIA),
        credit="Zhang et al. 2015",
    ),
    "dstc_business_bank": _dstc("test-finance", description.DSTC_BUSINESS_BANK),
    "dstc_insurance": _dstc("development", description.DSTC_INSURANCE),
    "dstc_retail_bank": _dstc("test-banking", description.DSTC_RETAIL_BANK),
    "go_emotions": PublicTask(
        _parquet("google-research-datasets/go_emotions", "simplified", 3),
        ("text",),
        tuple(description.GO_EMOTIONS.split()),
        label_column="labels",
        metric="micro_f1",
        licence="Apache 2.0",
        credit="Demszky et al. 2020",
        several=True,
    ),
    "paws": PublicTask(
        _parquet("google-research-datasets/paws", "labeled_final", 9.7),
        _PAIR,
        ("not_paraphrase", "paraphrase"),
        licence="free for any purpose (Google's PAWS terms)",
        credit="Zhang et al. 2019",
    ),
    "quora": _quora(
        _parquet("sentence-transformers/quora-duplicates", "pair-class", 35, validation=None),
        _PAIR,
        twins=("qqp",),
        spellings=("different", "duplicate"),
    ),
    "scicite": PublicTask(
        _converted("allenai/scicite", 3), ("string",), ("method", "background", "result")
    ),
    "sib": _sib("eng_Latn", twin="sib_german"),
    "sib_german": _sib("deu_Latn", twin="sib"),
    "sick": PublicTask(
        _converted("RobZamp/sick", 0.5),
        ("sentence_A", "sentence_B"),
        _INFERENCE,
        licence="CC BY-NC-SA 3.0",
        non_commercial=True,
    ),
    "snli": PublicTask(
        _parquet("stanfordnlp/snli", "plain_text", 20),
        ("premise", "hypothesis"),
        _INFERENCE,
        licence="CC BY-SA 4.0",
        dropped=("-1",),  # its annotators did not agree
    ),
    "sst5": PublicTask(
        _files("SetFit/sst5", "train.jsonl", "dev.jsonl", 1.5),
        ("text",),
        ("very negative", "negative", "neutral", "positive", "very positive"),
        twins=("sst2",),
    ),
    "sts": _sts(
        _parquet("sentence-transformers/stsb", "data", 0.7), label_column="score", twins=("stsb",)
    ),
    "subj": PublicTask(
        _files("SetFit/subj", "train.jsonl", "test.jsonl", 1.8),
        ("text",),
        ("objective", "subjective"),
        label_column="label_text",
    ),
    "trec": PublicTask(
        _files("SetFit/TREC-QC", "train.jsonl", "test.jsonl", 1.4),
        ("text",),
        ("abbreviation", "entity", "description", "human", "location", "number"),
        label_column="label_coarse_original",
        spellings=("ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"),
    ),
    "wic": PublicTask(
        _parquet("aps/super_glue", "wic", 0.5),
        _PAIR,
        ("different_sense", "same_sense"),
        licence="CC BY-NC 4.0",
        non_commercial=True,
        spellings=("False", "True"),
        prefix_column="word",
    ),
}

CATALOGUE = MappingProxyType(_GLUE | _OTHERS)
GLUE = tuple(_GLUE)
DEFAULT_GROUP = "default"


def groups(default_group: Sequence[str]) -> dict[str, Sequence[str]]:
    """Give each group's tasks. Those of `default` are a setting, so that a run can keep them."""
    return {"glue": GLUE, DEFAULT_GROUP: default_group}


@dataclass(frozen=True)
class Listing:
    """A line of `tacl-peft tasks`."""

    name: str
    kind: KindName
    texts: int  # per row: 1, or 2 for a pair
    classes: int  # 0 for regression
    metric: str
    licence: str
    repository: str
    twins: tuple[str, ...]
    groups: tuple[str, ...]
    # Checking that the task loads sets one of these:
    loaded_from: str | None = None
    fault: str | None = None


def listing() -> list[Listing]:
    return [
        Listing(
            name,
            public.kind,
            len(public.text_columns),
            len(public.classes),
            public.metric,
            public.licence,
            public.files.repository,
            public.twins,
            tuple(group for group, members in groups(DEFAULT_SOURCES).items() if name in members),
        )
        for name, public in CATALOGUE.items()
    ]
