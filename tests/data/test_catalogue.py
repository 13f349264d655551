import json
import os
import shutil
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace
from urllib.parse import unquote
from zlib import crc32

import huggingface_hub
import pandas as pd
import pytest
from click.testing import CliRunner
from datasets import ClassLabel, Dataset

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.config.schema import TaskConfig
from tacl_peft.curriculum import DEFAULT_SOURCES
from tacl_peft.data.catalogue import downloads
from tacl_peft.data.catalogue.public_tasks import CATALOGUE, Listing, listing
from tacl_peft.data.loading import Origin
from tacl_peft.data.reading.labelled import read_task, read_test
from tacl_peft.data.spec import Parser
from tacl_peft.data.target import Splitting, load_target
from tacl_peft.errors import InputError
from tests import tiny

REAL_COPIES = os.environ.get("TACL_PEFT_LOCAL")
PAIR = "sentence1 sentence2"
SETFIT = "train.jsonl test.jsonl"
CONVERTED = "default/train/0000.parquet default/validation/0000.parquet"


def shards(folder, splits="train validation"):
    return " ".join(f"{folder}/{split}-00000-of-00001.parquet" for split in splits.split())


def glue(name, texts, labels, splits="train validation"):
    return "nyu-mll/glue", shards(name, splits), texts, "label", labels


def dstc(folder, *intents):
    repository = "amazon-science/dstc11-track2-intent-induction"
    file = f"dstc11/{folder}/test-utterances.jsonl"
    return repository, file, "utterance", "intent", {intent: intent for intent in intents}


def sib(language):
    files = f"data/{language}/train.tsv data/{language}/test.tsv"
    return "Davlan/sib200", files, "text", "category", {"travel": "travel", "health": "health"}


# As the Hub has them: repository, files, text columns, label column, and {a cell: its class}.
HUB = {
    "cola": glue("cola", "sentence", {0: "unacceptable", 1: "acceptable"}),
    "mnli": glue(
        "mnli", "premise hypothesis", {0: "entailment", 1: "neutral"}, "train validation_matched"
    ),
    "mrpc": glue("mrpc", PAIR, {0: "not_equivalent", 1: "equivalent"}),
    "qnli": glue("qnli", "question sentence", {0: "entailment", 1: "not_entailment"}),
    "qqp": glue("qqp", "question1 question2", {0: "not_duplicate", 1: "duplicate"}),
    "rte": glue("rte", PAIR, {0: "entailment", 1: "not_entailment"}),
    "sst2": glue("sst2", "sentence", {0: "negative", 1: "positive"}),
    "stsb": glue("stsb", PAIR, {0.5: 0.5, 5.0: 5.0}),
    "wnli": glue("wnli", PAIR, {0: "not_entailment", 1: "entailment"}),
    "ag_news": (
        *("fancyzhx/ag_news", shards("data", "train test"), "text", "label"),
        {0: "World", 3: "Sci/Tech"},
    ),
    "banking77": (
        *("legacy-datasets/banking77", shards("data", "train test"), "text", "label"),
        {11: "card_arrival", 49: "pin_blocked"},
    ),
    "boolq": (
        *("google/boolq", shards("data"), "question passage", "answer"),
        {True: "yes", False: "no"},
    ),
    "clinc": (
        *("clinc/clinc_oos", shards("plus"), "text", "intent"),
        {41: "credit_limit", 42: None, 43: "shopping_list", 108: "direct_deposit"},
    ),
    "cr": (
        *("SetFit/CR", SETFIT, "text", "label_text"),
        {"positive": "positive", "negative": "negative"},
    ),
    "dbpedia": (
        *("fancyzhx/dbpedia_14", shards("dbpedia_14", "test"), "content", "label"),
        {1: "Educational Institution", 13: "Written Work"},
    ),
    "dstc_business_bank": dstc("test-finance", "ApplyLoan", "NetIncome"),
    "dstc_insurance": dstc("development", "FileClaim", "GetQuote"),
    "dstc_retail_bank": dstc("test-banking", "FindATM", "DisputeCharge"),
    "go_emotions": (
        *("google-research-datasets/go_emotions", shards("simplified"), "text", "labels"),
        {(2, 3): ("anger", "annoyance"), (20,): ("optimism",), (27,): ("neutral",)},
    ),
    "sib": sib("eng_Latn"),
    "sib_german": sib("deu_Latn"),
    "paws": (
        *("google-research-datasets/paws", shards("labeled_final"), PAIR, "label"),
        {0: "not_paraphrase", 1: "paraphrase"},
    ),
    "quora": (
        *("sentence-transformers/quora-duplicates", shards("pair-class", "train"), PAIR, "label"),
        {0: "not_duplicate", 1: "duplicate"},
    ),
    "scicite": ("allenai/scicite", CONVERTED, "string", "label", {0: "method", 1: "background"}),
    "sick": (
        *("RobZamp/sick", CONVERTED, "sentence_A sentence_B", "label"),
        {0: "entailment", 1: "neutral"},
    ),
    "snli": (
        *("stanfordnlp/snli", shards("plain_text"), "premise hypothesis", "label"),
        {-1: None, 0: "entailment", 2: "contradiction"},
    ),
    "sst5": (
        *("SetFit/sst5", "train.jsonl dev.jsonl", "text", "label"),
        {0: "very negative", 3: "positive"},
    ),
    "sts": ("sentence-transformers/stsb", shards("data"), PAIR, "score", {0.1: 0.1, 1.0: 1.0}),
    "subj": (
        *("SetFit/subj", SETFIT, "text", "label_text"),
        {"subjective": "subjective", "objective": "objective"},
    ),
    "trec": (
        *("SetFit/TREC-QC", SETFIT, "text", "label_coarse_original"),
        {"NUM": "number", "DESC": "description", "ENTY": "entity"},
    ),
    "wic": (
        "aps/super_glue",
        shards("wic"),
        PAIR,
        "label",
        {0: "different_sense", 1: "same_sense"},
    ),
}
HUB_NAMES = {"paws": ["0", "1"], "quora": ["different", "duplicate"], "wic": ["False", "True"]}


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(columns)
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix in (".csv", ".tsv"):
        frame.to_csv(path, index=False, sep="," if path.suffix == ".csv" else "\t")
    else:
        frame.to_parquet(path)
    return path


def write_repository(folder, name):
    """Made-up rows: each label four times."""
    _, files, texts, label, meanings = HUB[name]
    cells = list(meanings) * 4
    for split, file in zip(("train", "validation"), files.split(), strict=False):
        rows = {text: [f"{split} {text} {n}" for n in range(len(cells))] for text in texts.split()}
        others = {"wic": {"word": "bank"}, "trec": {"label": 49}}.get(name, {})
        path = write(folder / file, **rows, **{label: cells}, **others)
        if name in HUB_NAMES:
            data = Dataset.from_pandas(pd.read_parquet(path))
            data.cast_column(label, ClassLabel(names=HUB_NAMES[name])).to_parquet(path)


def made_up(count, word="row"):
    return [f"this is {word} {n}" for n in range(count)]


def spec(task, local=None, **hints):
    return Parser(local).parse_one(TaskConfig(task=task, **hints))


def read(name, local=None, **hints):
    origin = Origin(spec(name, local, **hints), {})
    return read_task(name, origin.train(), origin.hints)


def answers(task, rows):
    return task.kind.decode(rows.labels)


@pytest.fixture(autouse=True)
def _no_copies(monkeypatch):
    monkeypatch.delenv("TACL_PEFT_LOCAL", raising=False)
    monkeypatch.delenv("TACL_PEFT_GLUE", raising=False)


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repositories")
    for name, (repository, *_) in HUB.items():
        write_repository(folder / repository, name)
    return folder


@pytest.fixture
def hub(repositories, tmp_path, monkeypatch):
    """A server that answers the real client as the Hub does, and an empty cache."""
    state = SimpleNamespace(requests=[], files=[], status=200, hung=False, cache=tmp_path / "cache")
    state.next_statuses, state.file_status, state.main = [], None, "0" * 40
    finished = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append(self.path)
            if state.hung:
                finished.wait()
                return b""
            repository, _, rest = self.path.removeprefix("/datasets/").partition("/resolve/")
            revision, _, path = rest.partition("/")
            if self.path.startswith("/github/"):
                owner, name, revision, path = self.path.removeprefix("/github/").split("/", 3)
                repository = f"{owner}/{name}"
            commit = revision if len(revision) == 40 else state.main
            if repository.strip("/") == "org/base":  # which has a folder for each commit
                repository = f"org/base@{commit}"
            file = repositories / repository.strip("/") / path
            on_branch = not path.startswith("default/") or revision != "main"
            body = file.read_bytes() if file.is_file() and on_branch else b""
            status = state.status if body or self.path in ("/", "/github") else 404
            status = (body and state.file_status) or status
            self.send_response(state.next_statuses.pop(0) if state.next_statuses else status)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{crc32(body):040x}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            state.files.append(unquote(self.path))
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    state.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in {
        "ENDPOINT": state.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": state.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(state.cache),
        "HF_ASSETS_CACHE": str(state.cache / "assets"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr(downloads, "_GITHUB", f"{state.url}/github")
    monkeypatch.setattr(huggingface_hub.utils._http, "time", SimpleNamespace(sleep=lambda _: None))
    huggingface_hub.close_session()
    downloads._outage.cache_clear()
    yield state
    finished.set()
    server.shutdown()
    server.server_close()
    downloads._outage.cache_clear()


def test_twins_are_mutual_and_are_not_the_same_task():
    specs = [spec(name) for name in CATALOGUE]
    twins = {(a.name, b.name) for a in specs for b in specs if a.is_twin_of(b)}
    pairs = {("sst2", "sst5"), ("qqp", "quora"), ("stsb", "sts"), ("sib", "sib_german")}
    assert twins == pairs | {pair[::-1] for pair in pairs}
    assert spec("mine=sst2@9").is_twin_of(spec("sst5"))
    assert not spec("sst2").is_twin_of(spec("hf:sst5"))
    assert not spec("hf:sst5").is_twin_of(spec("sst2"))


def test_the_default_group_is_small_varied_and_not_known_to_be_non_commercial():
    entries = [CATALOGUE[name] for name in DEFAULT_SOURCES]
    assert sum(entry.files.megabytes for entry in entries) < 300
    assert {len(entry.text_columns) for entry in entries} == {1, 2}
    assert {"banking77", "clinc", "trec"} <= set(DEFAULT_SOURCES)
    assert "wnli" not in DEFAULT_SOURCES
    assert not any(entry.non_commercial for entry in entries)
    assert not {twin for entry in entries for twin in entry.twins} & set(DEFAULT_SOURCES)


def test_a_licence_says_when_it_is_non_commercial():
    for name, entry in CATALOGUE.items():
        said = "non-commercial" in entry.licence or "-NC" in entry.licence
        assert said == entry.non_commercial, name
    assert (spec("snli").licence, spec("hf:org/snli").licence) == ("CC BY-SA 4.0", "unknown")


def test_only_what_the_default_group_brings_is_optional():
    assert all(member.optional for member in Parser().parse(TaskConfig(task="default@9")))
    assert not any(
        member.optional for member in [*Parser().parse(TaskConfig(task="glue")), spec("mnli")]
    )
    assert (
        len({*Parser().parse(TaskConfig(task="default")), *Parser().parse(TaskConfig(task="glue"))})
        == 24
    )


def test_the_listing():
    lines = {line.name: line for line in listing()}
    assert set(lines) == set(HUB) and len(lines) == 31
    assert lines["sst2"] == Listing(
        *("sst2", "classification", 1, 2, "accuracy", "unknown", "nyu-mll/glue"),
        twins=("sst5",),
        groups=("glue", "default"),
    )
    assert [lines[name].classes for name in ("banking77", "clinc", "sts")] == [77, 150, 0]


def test_the_listing_needs_no_heavy_library():
    script = "import sys, tacl_peft; tacl_peft.tasks(); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "tacl_peft" in modules and not modules & {"torch", "datasets", "pydantic"}


def test_the_manual_gives_each_entry_its_repository_and_licence():
    page = (Path(__file__).parents[2] / "docs/catalogue.md").read_text(encoding="utf-8")
    for line in listing():
        row = next(row for row in page.splitlines() if row.startswith(f"| `{line.name}`"))
        assert line.licence in row and f"`{line.repository}`" in row
        assert row.startswith(f"| `{line.name}` *") == ("default" in line.groups)


@pytest.mark.parametrize("name", HUB)
def test_an_entry_loads_from_the_hub_and_fetches_a_split_when_it_is_needed(name, hub, caplog):
    repository, files, texts, _, meanings = HUB[name]
    expected = [meaning for meaning in meanings.values() if meaning is not None] * 4
    origin = Origin(spec(name), {})
    task, rows = read_task(name, origin.train(), origin.hints)
    assert answers(task, rows) == expected
    prefix = "bank: " if name == "wic" else ""
    last = 4 * len(meanings) - 1
    assert rows.texts[-1] == tuple(f"{prefix}train {text} {last}" for text in texts.split())
    assert len(hub.files) == 1 and origin.train() is origin.train()
    if validation := origin.validation():
        assert answers(task, read_test(task, validation, origin.hints)) == expected
    for url, file in zip(hub.files, files.split(), strict=True):
        host = "github" if name.startswith("dstc") else "datasets"
        assert url.startswith(f"/{host}/{repository}/") and url.endswith(file)
    said = [record.message for record in caplog.records if record.name == "tacl_peft"]
    assert ["never occurs" in own for own in said] == [True] * task.kind.several  # in so few rows


@pytest.mark.slow
def test_what_was_fetched_loads_again_with_no_request_and_offline(hub):
    names = ["mnli", "rte", "scicite", "cr"]  # two of one commit, the Parquet branch, and main
    names += ["dstc_insurance"]
    sizes = [len(read(name)[1]) for name in names]
    hub.requests.clear()
    assert [len(read(name)[1]) for name in names] == sizes
    script = (
        "from tacl_peft.config.schema import TaskConfig\n"
        "from tacl_peft.data import loading, spec\n"
        f"for name in {names}:\n"
        "    print(len(loading.Origin(spec.Parser().parse_one(TaskConfig(task=name)), {}).train()))"
    )
    settings = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(hub.cache), "HF_ENDPOINT": hub.url}
    settings["HF_ASSETS_CACHE"] = str(hub.cache / "assets")
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
    assert list(map(int, printed.split())) == sizes and not hub.requests


@pytest.mark.parametrize("fault", [{"hung": True}, {"status": 503}], ids=["silent", "down"])
def test_a_hub_that_is_out_of_reach_is_not_waited_for_task_by_task(hub, monkeypatch, fault):
    vars(hub).update(fault)
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.1)
    for name in DEFAULT_SOURCES:
        with pytest.raises(InputError, match=rf"(?s)cannot be reached.*FOLDER/{name}"):
            read(name)
    assert len(hub.requests) <= 16  # two hosts, four tries, and a minute may have turned
    hub.hung, hub.status = False, 200
    later = time.monotonic() + 60
    monkeypatch.setattr(downloads, "time", SimpleNamespace(monotonic=lambda: later))
    assert len(read("rte")[1]) == 8


@pytest.mark.parametrize("name", ["rte", "dstc_insurance"])
@pytest.mark.parametrize("before", [0, 1, 2])
def test_one_failure_on_any_request_is_tried_again(hub, name, before):
    hub.next_statuses += [200] * before + [503]
    assert len(read(name)[1]) > 0 and len(read("sst2")[1]) > 0


@pytest.mark.parametrize(
    ("status", "advice"), [(404, "no such"), (401, "HF_TOKEN"), (429, "HF_TOKEN")]
)
def test_a_refused_download_keeps_its_cause(hub, status, advice):
    hub.file_status = status
    place = r"nyu-mll/glue \(rte/train-00000-of-00001.parquet, at bcdcba79"
    with pytest.raises(InputError, match=f"{place}.*answered {status}.*{advice}"):
        read("rte")


@pytest.mark.slow
def test_the_check_loads_every_entry_and_names_those_that_fail(hub, repositories, tmp_path):
    file = repositories / "SetFit/CR/test.jsonl"
    file.rename(tmp_path / "aside")
    done = CliRunner().invoke(main, ["tasks", "--check"])
    (tmp_path / "aside").rename(file)
    assert (done.exit_code, done.stdout.count("ok, from")) == (1, len(CATALOGUE) - 1)
    assert "test.jsonl" in done.stdout and "These did not load: cr" in done.stderr


def test_a_run_loads_its_bases_revision_again(hub, repositories, run, tmp_path):
    for commit, activation in ("0" * 40, "gelu"), ("1" * 40, "relu"):
        tiny.save(repositories / f"org/base@{commit}", hidden_act=activation)
    run(curriculum=[], model="org/base")
    hub.main = "1" * 40
    shutil.rmtree(hub.cache)
    assert tacl_peft.export(tmp_path / "run", tmp_path / "model").difference < 1e-4
    config = json.loads((tmp_path / "model/config.json").read_text())
    assert config["hidden_act"] == "gelu"


def test_a_folder_serves_the_entries_it_has_and_the_hub_the_rest(hub, tmp_path):
    labels = ["same_sense", "different_sense"]
    texts = {"text_a": ["bank: a b", "bank: c d"], "text_b": ["bank: e f", "bank: g h"]}
    write(tmp_path / "wic/train-00000-of-00001.parquet", **texts, label=labels)
    task, rows = read("wic", str(tmp_path))
    assert not hub.requests
    assert (answers(task, rows), rows.texts[0]) == (labels, ("bank: a b", "bank: e f"))
    assert task == read("wic")[0]
    assert len(read("rte", str(tmp_path))[1]) == 8
    local = spec("wic", str(tmp_path))
    assert (local.origin, local.location, local.licence) == ("catalogue", "wic", "CC BY-NC 4.0")


@pytest.mark.parametrize("name", ["mnli", "trec", "scicite", "wic", "clinc", "paws"])
def test_a_download_of_the_repository_is_a_copy(name, hub, tmp_path):
    write_repository(tmp_path / name, name)
    ours, theirs = (
        load_target(spec(name, at), None, {}, Splitting(1, None, 0))[0]
        for at in (str(tmp_path), "")
    )
    assert ours.task == theirs.task
    assert (ours.whole.pool.digest(), ours.test.digest()) == (
        theirs.whole.pool.digest(),
        theirs.test.digest(),
    )


def test_shards_are_joined_and_other_splits_are_not_read(tmp_path):
    for file, word in ("train-0", "one"), ("train-1", "two"), ("validation_matched-0", "held"):
        rows = made_up(2, word)
        write(tmp_path / f"mnli/{file}.csv", premise=rows, hypothesis=rows, label=[0, 2])
    for file in "validation_mismatched-0", "test_matched-0":
        (tmp_path / f"mnli/{file}.parquet").write_text("unreadable")
    target, _ = load_target(spec("mnli", str(tmp_path)), None, {}, Splitting(1, None, 0))
    assert (len(target.whole.pool), target.test.texts[0][0]) == (4, "this is held 0")
    write(tmp_path / "mnli/train-2.csv", text=made_up(2), label=[0, 1])
    with pytest.raises(InputError, match="different columns"):
        read("mnli", str(tmp_path))


def test_the_setting_wins_over_the_variable_and_both_over_glues(tmp_path, monkeypatch):
    for size, folder in enumerate(["glue", "variable", "setting"], 2):
        write(tmp_path / folder / "sst2/train.csv", text=made_up(size), label=[0, 1, 0, 1][:size])
    monkeypatch.setenv("TACL_PEFT_GLUE", str(tmp_path / "glue"))
    assert len(read("sst2")[1]) == 2
    monkeypatch.setenv("TACL_PEFT_LOCAL", str(tmp_path / "variable"))
    assert len(read("sst2")[1]) == 3
    assert len(read("sst2", str(tmp_path / "setting"))[1]) == 4
    assert len(read("sst2", {})[1]) == 2


def test_a_mapping_takes_a_file_or_a_data_set_in_a_folder(tmp_path):
    file = write(tmp_path / "mine.csv", question=made_up(2), label=["NUM", "Human"])
    assert answers(*read("trec", {"trec": str(file)})) == ["number", "human"]
    for split in "train", "validation":
        write(tmp_path / f"set/{split}.parquet", text=made_up(4, split), label=[0, 1] * 2)
    target, _ = load_target(
        spec("cr", {"cr": f"hf:{tmp_path}/set"}), None, {}, Splitting(1, None, 0)
    )
    assert answers(target.task, target.test) == ["negative", "positive"] * 2


def test_a_copy_that_names_its_numbers_is_believed(tmp_path):
    rows = Dataset.from_dict({"text": made_up(2), "label": [0, 1]})
    rows.cast_column("label", ClassLabel(names=["positive", "negative"])).to_parquet(
        tmp_path / "cr.parquet"
    )
    task, rows = read("cr", {"cr": str(tmp_path / "cr.parquet")})
    assert (task.kind.classes, rows.labels.tolist()) == (("negative", "positive"), [1, 0])


def test_a_user_may_take_other_columns_or_another_kind(tmp_path):
    columns = {"text": made_up(2), "title": made_up(2, "title"), "label": [0, 4]}
    local = {"sst5": str(write(tmp_path / "rows.csv", **columns, genre=["war", "comedy"]))}
    task, rows = read("sst5", local, text=["title"], label="genre")
    assert (task.kind.classes, rows.texts[0]) == (("comedy", "war"), ("this is title 0",))
    task, rows = read("sst5", local, kind="regression")
    assert (task.metric, rows.labels.tolist()) == ("pearson", [0.0, 4.0])


@pytest.mark.parametrize(
    ("local", "message"),
    [
        ({"snil": "rows.csv"}, "'snil'.*Did you mean 'snli'"),
        ({"snli": "absent.csv"}, "needs a file, but found nothing at .*absent.csv"),
        ({"snli": "copies"}, "found a folder.*hf:FOLDER"),
        ({"snli": "hf:absent:snli"}, "local.snli needs a folder, but found nothing at .*absent"),
        ("absent", "local needs a folder, but found nothing at .*absent"),
        ("rows.csv", "found a file"),
        ("copies", "Expected training rows .* found notes.txt"),
        ({"snli": "rows.csv"}, "Expected the texts premise, hypothesis .* found text"),
        ({"snli": "odd.csv"}, "label 'neutrl'.*Did you mean 'neutral'"),
    ],
)
def test_a_bad_copy_is_explained(local, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "rows.csv", text=made_up(2), label=[0, 1])
    write(tmp_path / "odd.csv", text_a=made_up(2), text_b=made_up(2), label=[0, "neutrl"])
    write(tmp_path / "copies/snli/notes.txt", text=[])
    with pytest.raises(InputError, match=message):
        read("snli", local)


@pytest.mark.parametrize("variable", ["TACL_PEFT_LOCAL", "TACL_PEFT_GLUE"])
def test_a_missing_folder_is_blamed_on_its_variable(variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "absent"))
    with pytest.raises(InputError, match=f"{variable} needs a folder"):
        spec("rte")


@pytest.mark.skipif(not REAL_COPIES, reason="needs real copies in TACL_PEFT_LOCAL")
@pytest.mark.parametrize("name", CATALOGUE)
def test_a_real_copy_has_every_class_of_its_entry(name):
    if not spec(name, REAL_COPIES).copy:
        pytest.skip(f"TACL_PEFT_LOCAL has no {name}")
    target, _ = load_target(spec(name, REAL_COPIES), None, {}, Splitting(1, None, 0))
    classes = CATALOGUE[name].classes
    assert target.task.kind.classes == classes
    assert target.task.kind.counts(target.whole.pool.labels).all()
    assert len(target.whole.pool) > len(target.test) / 2 > 0
