"""Each command on a pretend GPU, against the same command on the CPU."""

import pytest
import torch
import transformers

import tacl_peft
from tests import tiny
from tests.conftest import QUICK
from tests.pretend_card import DEVICE, plugged_in

pytestmark = pytest.mark.slow
SMALL = {"final.seeds": 1, "stage.steps": 2, "final.steps": 2, "pooling": "mean"}


@pytest.fixture
def card(monkeypatch):
    with plugged_in(monkeypatch) as card:
        yield card


def test_the_card_has_values_and_refuses_what_a_real_one_does(card):
    ones = torch.ones(3, device=DEVICE)
    assert (ones + 1).tolist() == [2, 2, 2] and card.waits == 1
    with pytest.raises(RuntimeError, match="mixes"):
        ones + torch.ones(3)
    with pytest.raises((TypeError, RuntimeError)):
        ones.numpy()


def probabilities(path, device, **options):
    return tacl_peft.load(path, device=device, **options).predict_proba(["ba be", "da di fo ku"])


def assert_as_on_the_cpu(run, tmp_path, card, **options):
    expected = run("cpu", store=tmp_path / "cpu-store", **options)
    assert not card.operators
    found = run("card", device="meta", **options)
    assert card.operators and found.curriculum == expected.curriculum
    assert probabilities(tmp_path / "card", "meta") == pytest.approx(
        probabilities(tmp_path / "cpu", "cpu"), abs=2e-3
    )
    return found


def test_a_search_with_folds_and_all_that_follows_it(run, inputs, tmp_path, card):
    options = {"tasks": inputs.sources[:2], "strategy": "halving", "folds": 2, "settings": SMALL}
    assert len(assert_as_on_the_cpu(run, tmp_path, card, **options).folds) == 2
    trained, expected = tmp_path / "card", probabilities(tmp_path / "card", "cpu")
    model = tacl_peft.export(trained, tmp_path / "model").path
    assert probabilities(model, "meta") == pytest.approx(expected, abs=1e-4)
    assert len(tacl_peft.predict(model, inputs.fresh, device="meta")) == 96
    assert tacl_peft.evaluate(trained, inputs.fresh, device="meta").rows == 96
    assert len(tacl_peft.review(trained, rows=3, device="meta")) == 3
    assert len(tacl_peft.review(trained, rows=3, unlabelled=inputs.fresh, device="meta")) == 3


@pytest.mark.parametrize(
    "settings", [{}, {"backend": "stock"}, {"mode": "full"}, {"as_published": True}], ids=str
)
def test_every_objective(run, inputs, tmp_path, card, settings):
    model = tiny.save(tmp_path / "base", auto=transformers.AutoModelForPreTraining)
    first, scores, _ = inputs.sources
    options = {"curriculum": ["mlm", f"names+{first}", f"{scores}+target"], "model": model}
    options["target"] = f"{inputs.target}@24"
    assert_as_on_the_cpu(run, tmp_path, card, settings=SMALL | settings, **options)


def test_a_device_without_float64_fits_several_labels(run, tmp_path, card):
    card.has_float64, target = False, tiny.write_tagged(tmp_path / "tagged.jsonl")
    assert_as_on_the_cpu(run, tmp_path, card, target=target, curriculum=[], settings=SMALL)


@pytest.mark.parametrize("variant", ["heads", "ensemble"])
def test_multitask(inputs, tmp_path, card, variant):
    options = {"tasks": inputs.sources[:2], "model": inputs.model, "variant": variant}
    settings, found = QUICK | {"multitask.epochs": 2}, []
    for device in "cpu", "meta":
        tacl_peft.multitask(output=tmp_path / device, device=device, settings=settings, **options)
        found.append(probabilities(tmp_path / device, device, task="a"))
    assert card.operators and found[1] == pytest.approx(found[0], abs=2e-3)


@pytest.mark.parametrize(("has_adapters", "waits"), [(False, 1), (True, 2)])
def test_the_waits_that_the_cuda_test_expects(card, monkeypatch, has_adapters, waits):
    """Less those of `upload`, which on CUDA is pinned and does not wait."""
    engine, uploads = tiny.engine(device=DEVICE), []
    monkeypatch.setattr(torch, "from_numpy", lambda array: uploads.append(1) or torch.tensor(array))
    weights = [tiny.adapter(engine) if has_adapters else {}] * 2
    for rows in 10, 1000:
        card.waits, uploads[:] = 0, []
        engine.features(weights, tiny.examples(rows))
        assert card.waits - len(uploads) == waits


def test_no_kernel_comes_from_the_hub(run, inputs, tmp_path, monkeypatch):
    def refuse(*_, **__):
        pytest.fail("transformers was asked to swap in kernels.")

    model = tiny.save(tmp_path / "base", auto=transformers.AutoModelForPreTraining)
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", refuse, raising=False)
    run(curriculum=["mlm"], mode="full", model=model)
    assert tacl_peft.load(tacl_peft.export(tmp_path / "run", tmp_path / "model").path).classes
