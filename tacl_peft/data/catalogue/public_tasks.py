"""The public tasks that have names of their own. docs/catalogue.md says how each was checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType

from tacl_peft.curriculum import DEFAULT_SOURCES
from tacl_peft.data.catalogue import description
from tacl_peft.data.catalogue.description import Files, PublicTask
from tacl_peft.data.kinds import KindName

GLUE_REPOSITORY = "nyu-mll/glue"
GLUE_VARIABLE = "TACL_PEFT_GLUE"

_CONVERTED = "refs/convert/parquet"  # the Hub's own files for a repository that has only a script
_PAIR = ("sentence1", "sentence2")
_INFERENCE = ("entailment", "neutral", "contradiction")
_ENTAILMENT = ("entailment", "not_entailment")
_DUPLICATE = ("not_duplicate", "duplicate")
_POLARITY = ("negative", "positive")
_QUORA_TERMS = "Quora's terms of service (non-commercial)"
_STS_TERMS = "scores CC BY-SA 4.0; texts mixed, some non-commercial"


def _parquet(
    repository: str,
    commit: str,
    folder: str,
    megabytes: float,
    validation: str | None = "validation",
) -> Files:
    path = folder + "/{}-00000-of-00001.parquet"
    held_out = validation and path.format(validation)
    return Files(repository, commit, path.format("train"), held_out, megabytes)


def _glue(name: str, megabytes: float, validation: str = "validation") -> Files:
    commit = "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c"
    return _parquet(GLUE_REPOSITORY, commit, name, megabytes, validation)


def _converted(repository: str, megabytes: float, revision: str = _CONVERTED) -> Files:
    train, validation = (f"default/{split}/0000.parquet" for split in ("train", "validation"))
    return Files(repository, revision, train, validation, megabytes)


def _dstc(folder: str, intents: str) -> PublicTask:
    repository = "amazon-science/dstc11-track2-intent-induction"
    path, commit = (
        f"dstc11/{folder}/test-utterances.jsonl",
        "969b95a0d7365fbc6cd0e05989f1be6b44e6680c",
    )
    return PublicTask(
        Files(repository, commit, path, None, 0.2, host="github"),
        ("utterance",),
        tuple(intents.split()),
        label_column="intent",
        licence="CDLA-Permissive-2.0",
    )


def _sib(language: str, twin: str) -> PublicTask:
    commit, folder = "38977a667f6fc264d5c26ec57a01e16db040b358", f"data/{language}"
    return PublicTask(
        Files("Davlan/sib200", commit, f"{folder}/train.tsv", f"{folder}/test.tsv", 0.2),
        ("text",),
        tuple(description.SIB.split()),
        label_column="category",
        licence="CC BY-SA 4.0",
        twins=(twin,),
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
        _glue("qnli", 18.4), ("question", "sentence"), _ENTAILMENT, licence="CC BY-SA 4.0"
    ),
    "qqp": PublicTask(
        _glue("qqp", 37.3),
        ("question1", "question2"),
        _DUPLICATE,
        metric="f1",
        licence=_QUORA_TERMS,
        non_commercial=True,
        twins=("quora",),
    ),
    "rte": PublicTask(_glue("rte", 0.7), _PAIR, _ENTAILMENT),
    "sst2": PublicTask(_glue("sst2", 3.2), ("sentence",), _POLARITY, twins=("sst5",)),
    "stsb": PublicTask(
        _glue("stsb", 0.7),
        _PAIR,
        (),
        metric="pearson",
        licence=_STS_TERMS,
        non_commercial=True,
        twins=("sts",),
    ),
    "wnli": PublicTask(
        _glue("wnli", 0.1), _PAIR, ("not_entailment", "entailment"), licence="CC BY 4.0"
    ),
}

_OTHERS = {
    "ag_news": PublicTask(
        _parquet(
            "fancyzhx/ag_news", "eb185aade064a813bc0b7f42de02595523103ca4", "data", 19.8, "test"
        ),
        ("text",),
        ("World", "Sports", "Business", "Sci/Tech"),
        licence="AG's corpus terms (non-commercial)",
        non_commercial=True,
    ),
    "banking77": PublicTask(
        _parquet(
            "legacy-datasets/banking77",
            "f54121560de48f2852f90be299010d1d6dc612ec",
            "data",
            0.4,
            "test",
        ),
        ("text",),
        tuple(description.BANKING77.split()),
        licence="CC BY 4.0",
    ),
    "boolq": PublicTask(
        _parquet("google/boolq", "35b264d03638db9f4ce671b711558bf7ff0f80d5", "data", 5),
        ("question", "passage"),
        ("no", "yes"),
        label_column="answer",
        licence="CC BY-SA 3.0",
        spellings=("False", "True"),
    ),
    "clinc": PublicTask(
        _parquet("clinc/clinc_oos", "155b9c710419136e17307b80d0a13e68cd46b4ec", "plus", 0.4),
        ("text",),
        tuple(description.CLINC.split()),
        label_column="intent",
        licence="CC BY 3.0",
        dropped=("oos",),  # out of scope: not an intent
    ),
    "cr": PublicTask(
        Files("SetFit/CR", "main", "train.jsonl", "test.jsonl", 0.5),
        ("text",),
        _POLARITY,
        label_column="label_text",
    ),
    "dbpedia": PublicTask(
        # Its test split has rows to spare, and is an eighth of the download.
        Files(
            "fancyzhx/dbpedia_14",
            "9abd46cf7fc8b4c64290f26993c540b92aa145ac",
            "dbpedia_14/test-00000-of-00001.parquet",
            None,
            13,
        ),
        ("content",),
        description.DBPEDIA,
        licence="CC BY-SA 3.0",
        spellings=tuple(label.replace(" ", "") for label in description.DBPEDIA),
    ),
    "dstc_business_bank": _dstc("test-finance", description.DSTC_BUSINESS_BANK),
    "dstc_insurance": _dstc("development", description.DSTC_INSURANCE),
    "dstc_retail_bank": _dstc("test-banking", description.DSTC_RETAIL_BANK),
    "go_emotions": PublicTask(
        _parquet(
            "google-research-datasets/go_emotions",
            "add492243ff905527e67aeb8b80c082af02207c3",
            "simplified",
            3,
        ),
        ("text",),
        tuple(description.GO_EMOTIONS.split()),
        label_column="labels",
        metric="micro_f1",
        licence="Apache 2.0",
        several=True,
    ),
    "paws": PublicTask(
        _parquet(
            "google-research-datasets/paws",
            "161ece9501cf0a11f3e48bd356eaa82de46d6a09",
            "labeled_final",
            9.7,
        ),
        _PAIR,
        ("not_paraphrase", "paraphrase"),
        licence="free for any purpose (Google's PAWS terms)",
    ),
    "quora": PublicTask(
        _parquet(
            "sentence-transformers/quora-duplicates",
            "41f699770310302022a4dd75d4cf903bfef9ea46",
            "pair-class",
            35,
            validation=None,
        ),
        _PAIR,
        _DUPLICATE,
        metric="f1",
        licence=_QUORA_TERMS,
        non_commercial=True,
        twins=("qqp",),
        spellings=("different", "duplicate"),
    ),
    "scicite": PublicTask(
        _converted("allenai/scicite", 3, "f6a02e9afbd45c39b5ee6caf38e110466e36b650"),
        ("string",),
        ("method", "background", "result"),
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
        _parquet("stanfordnlp/snli", "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b", "plain_text", 20),
        ("premise", "hypothesis"),
        _INFERENCE,
        licence="CC BY-SA 4.0",
        dropped=("-1",),  # its annotators did not agree
    ),
    "sst5": PublicTask(
        Files(
            "SetFit/sst5",
            "e51bdcd8cd3a30da231967c1a249ba59361279a3",
            "train.jsonl",
            "dev.jsonl",
            1.5,
        ),
        ("text",),
        ("very negative", "negative", "neutral", "positive", "very positive"),
        twins=("sst2",),
    ),
    "sts": PublicTask(
        _parquet(
            "sentence-transformers/stsb", "ab7a5ac0e35aa22088bdcf23e7fd99b220e53308", "data", 0.7
        ),
        _PAIR,
        (),
        label_column="score",
        metric="pearson",
        licence=_STS_TERMS,
        non_commercial=True,
        twins=("stsb",),
    ),
    "subj": PublicTask(
        Files("SetFit/subj", "main", "train.jsonl", "test.jsonl", 1.8),
        ("text",),
        ("objective", "subjective"),
        label_column="label_text",
    ),
    "trec": PublicTask(
        Files(
            "SetFit/TREC-QC",
            "0a34640b3cac3affef6f0abdfb81e3d0ecffcf92",
            "train.jsonl",
            "test.jsonl",
            1.4,
        ),
        ("text",),
        ("abbreviation", "entity", "description", "human", "location", "number"),
        label_column="label_coarse_original",
        spellings=("ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"),
    ),
    "wic": PublicTask(
        _parquet("aps/super_glue", "3de24cf8022e94f4ee4b9d55a6f539891524d646", "wic", 0.5),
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
    texts: int  # in a row: 1, or 2 for a pair
    classes: int  # 0 for regression
    metric: str
    licence: str
    repository: str
    twins: tuple[str, ...]
    groups: tuple[str, ...]
    # After a check, one of these:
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
            tuple(group for group, own in groups(DEFAULT_SOURCES).items() if name in own),
        )
        for name, public in CATALOGUE.items()
    ]
