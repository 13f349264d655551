import os
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import tacl_peft
from tacl_peft.errors import InputError
from tacl_peft.store import Store

A, B, C, M, N = (letter * 32 for letter in "abcde")
WEIGHTS = {"a": torch.arange(1000.0), "b": torch.ones(2, 3)}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, "lora")
    store.put(N, WEIGHTS, {})
    return store


def rewrite(path, weights, **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    save_file(weights, path, metadata | changes)


def test_the_first_writer_wins(store):
    store.put(N, {"a": torch.zeros(1)}, {})
    torch.testing.assert_close(store.get(N), WEIGHTS)
    assert [path.name for path in store.path(N).parent.iterdir()] == [f"{N}.safetensors"]


def test_stores_merge_by_copying(store, tmp_path):
    Store(tmp_path / "other", "lora").put(M, WEIGHTS, {})
    shutil.copytree(tmp_path / "other", tmp_path, dirs_exist_ok=True)
    torch.testing.assert_close([store.get(N), store.get(M)], [WEIGHTS, WEIGHTS])


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x01"),
        lambda path: rewrite(path, {"a": WEIGHTS["a"]}),
        lambda path: rewrite(path, WEIGHTS, node=M),
    ],
)
def test_a_damaged_node_is_never_loaded(store, damage, caplog):
    damage(store.path(N))
    assert store.get(N) is None
    assert "damaged" in caplog.text
    store.put(N, WEIGHTS, {})
    torch.testing.assert_close(store.get(N), WEIGHTS)


def test_a_newer_format_is_refused_and_kept(store):
    rewrite(store.path(N), WEIGHTS, format="3", checksum="of another kind")
    with pytest.raises(InputError, match="format 3"):
        store.get(N)
    assert store.path(N).exists()


def test_past_its_cap_the_least_recently_used_go(tmp_path):
    store = Store(tmp_path, "full", cap=10_000)
    for age, node in enumerate([A, B]):
        store.put(node, WEIGHTS, {})
        os.utime(store.path(node), (age, age))
    store.get(A)
    store.put(C, WEIGHTS, {})
    assert [node for node in (A, B, C) if store.path(node).exists()] == [A, C]


def test_verify_names_the_damaged_and_changes_nothing(store, tmp_path):
    store.put(M, WEIGHTS, {"curriculum": "mnli"})
    store.path(N).write_bytes(store.path(N).read_bytes()[:-1] + b"\x01")
    before = tacl_peft.store_list(store=tmp_path)
    assert {node.node: node.curriculum for node in before} == {M: "mnli", N: "?"}
    assert [node.node for node in tacl_peft.store_verify(store=tmp_path)] == [N]
    assert tacl_peft.store_list(store=tmp_path) == before


def test_gc_removes_the_least_recently_used_of_any_mode_and_no_other_file(tmp_path):
    stores = {A: Store(tmp_path, "lora"), B: Store(tmp_path, "full"), C: Store(tmp_path, "lora")}
    for age, (node, store) in enumerate(stores.items()):
        store.put(node, WEIGHTS, {})
        os.utime(store.path(node), (age, age))
    stores[A].get(A)
    names = "model.safetensors", f".{M}.tmp", f".{N}.tmp"
    mine, abandoned, under_way = (tmp_path / "lora" / name for name in names)
    for path in mine, abandoned, under_way:
        path.touch()
    for path in mine, abandoned:
        os.utime(path, (0, 0))
    assert [node.node for node in tacl_peft.store_gc(max_size="10KB", store=tmp_path)] == [B]
    assert [node.node for node in tacl_peft.store_gc(max_size=0, store=tmp_path)] == [A, C]
    assert set((tmp_path / "lora").iterdir()) == {mine, under_way}
    with pytest.raises(InputError, match="max_size"):
        tacl_peft.store_gc(max_size="plenty", store=tmp_path)
