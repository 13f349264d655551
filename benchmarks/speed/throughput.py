"""Real tokens a second: our engine against stock `peft`, on the same MNLI batches.

    python -m benchmarks.speed.throughput                # BERT-base and MNLI
    python -m benchmarks.speed.throughput --offline      # random weights and rows of the same size

All train at one precision and without dropout. They take turns, round by round, so that a machine
whose speed drifts treats them alike.
"""

import json
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import torch
import transformers
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models

from benchmarks.common.timing import processor, timed
from tacl_peft.data.kinds import Classification
from tacl_peft.engine import hardware
from tacl_peft.engine.adapters import adapted_linears
from tacl_peft.engine.base import load_base, make_base
from tacl_peft.engine.job import Examples, Head, Job, Lora, Recipe
from tacl_peft.engine.loop import Engine

BATCH, MEMBERS, RATE, LORA = 16, 8, 5e-4, Lora(rank=8, alpha=16)
GPU_CAP = 7 * 10**9  # of a card of 8 GB, CUDA's context needs the rest


def random_base():
    words = Tokenizer(models.WordLevel({"[PAD]": 0, "[UNK]": 1, "word": 2}, "[UNK]"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
    model = transformers.BertForSequenceClassification(transformers.BertConfig())
    return make_base("random BERT-base", model, tokenizer, 128, set())


def random_examples(count):
    """Lengths spread about as MNLI's are."""
    random = np.random.default_rng(0)
    lengths = random.lognormal(3.58, 0.48, count).clip(8, 128).astype(int)
    ids = random.integers(1000, 30000, lengths.sum())
    return Examples(ids, np.zeros_like(ids), lengths, random.integers(3, size=count))


def real_rows(task, count):
    """Draw rows of a catalogue task, from a local copy if the usual variables name one."""
    from tacl_peft.data.target import Splitting, load_target
    from tacl_peft.experiment.request import make_request

    request = make_request("train", None, {"target": f"{task}@{count}"}, {}, Path("unused"), True)
    target, _ = load_target(request.specs.tasks[0], None, {}, Splitting(1, None, 0))
    return target.whole.pool


def real_examples(base, task, count):
    rows = real_rows(task, count)
    return base.tokenize(rows.texts, rows.labels % 3)  # every contender's head has three classes


def stock_loop(base, examples, device, dtype, lora):
    """The loop that a user would write."""
    model = base.model
    model.classifier = torch.nn.Linear(model.config.hidden_size, 3)
    model.requires_grad_()
    if lora:
        targets = list(adapted_linears(base, LORA))
        config = LoraConfig(
            task_type="SEQ_CLS", r=LORA.rank, lora_alpha=LORA.alpha, target_modules=targets
        )
        model = get_peft_model(model, config)
    model.to(device).eval()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, RATE if lora else 3e-5, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def train(batches):
        for rows in batches:
            batch = examples.take(rows)
            ids = [row.tolist() for row in np.split(batch.ids, batch.starts[1:])]
            inputs = base.tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(device)
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                logits = model(**inputs).logits
            labels = torch.tensor(batch.labels, device=device)
            scaler.scale(torch.nn.functional.cross_entropy(logits.float(), labels)).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

    return train


def engine_loop(engine, examples, members):
    """The batches are dealt out among the members. A job's set-up is timed too."""

    def train(batches):
        heads = (Head(Classification(("a", "b", "c")), len(examples)),)
        jobs = [
            Job("supervised", {}, examples, tuple(batches[m::members]), heads, RATE, m)
            for m in range(members)
        ]
        list(engine.train(jobs))

    return train


def matmul_rate(width, device, dtype):
    """FLOP a second, for the fastest of a layer's three shapes."""
    tokens, repeats = (8192, 200) if device.type == "cuda" else (1024, 20)

    def multiply(x, weight, out):
        for _ in range(repeats):
            torch.mm(x, weight.T, out=out)

    rates = []
    for inner, outer in (width, width), (width, 4 * width), (4 * width, width):
        shapes = (tokens, inner), (outer, inner), (tokens, outer)
        tensors = [torch.randn(shape, device=device, dtype=dtype) for shape in shapes]
        multiply(*tensors)
        rates.append(2 * tokens * inner * outer * repeats / timed(multiply, device, *tensors))
    return max(rates)


def compare(model, device, precision, rounds=4, batches=None, task="mnli"):
    """Time all the contenders. With no `model`, on random weights and rows."""
    dtype, is_gpu = hardware.DTYPES[precision], hardware.is_gpu(device)
    batches = batches or (256 if is_gpu else 8)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would slow `peft` down, and we leave it out

    def new_base():
        return load_base(model, 128) if model else random_base()

    base, count = new_base(), rounds * batches * BATCH
    examples = real_examples(base, task, count) if model else random_examples(count)
    in_order = np.arange(count).reshape(rounds, batches, BATCH)
    by_length = np.argsort(examples.lengths).reshape(-1, BATCH)
    grouped = np.random.default_rng(0).permutation(by_length).reshape(in_order.shape)
    recipe = Recipe(LORA, "random", precision, 0.1, 0.01, 1.0)
    engine = Engine(base, recipe, device, max_memory=GPU_CAP if is_gpu else None, cohort=MEMBERS)
    peft = stock_loop(new_base(), examples, device, dtype, lora=True)
    contenders = {
        "tacl-peft, one adapter": (engine_loop(engine, examples, 1), in_order),
        "peft": (peft, in_order),
        f"tacl-peft, cohort of {MEMBERS}": (engine_loop(engine, examples, MEMBERS), in_order),
        "peft, length-grouped": (peft, grouped),
        "full fine-tuning": (stock_loop(new_base(), examples, device, dtype, lora=False), in_order),
    }

    # So that no timed round is the first to touch its memory, or on a GPU to load its kernels.
    for name, (train, plan) in contenders.items():
        longest = by_length[-MEMBERS if "cohort" in name else -1 :]
        train(list(plan[0, : batches // 4] if is_gpu else longest))
    seconds, rates = defaultdict(list), []
    for turn in range(rounds):
        rates.append(matmul_rate(base.model.config.hidden_size, device, dtype))
        for name, (train, plan) in contenders.items():
            seconds[name].append(timed(train, device, list(plan[turn])))
        click.echo(f"Round {turn + 1} of {rounds} done.", err=True)

    # A frozen weight takes one product forward and one backward, at 2 FLOP a number.
    per_token = 4 * sum(linear.weight.numel() for linear in adapted_linears(base, LORA).values())
    tokens = int(examples.lengths.sum())
    return {
        "format": 1,
        "model": base.name,
        "task": task if model else "random rows",
        "precision": precision,
        "hardware": processor(device),
        "torch": torch.__version__,
        "tokens": tokens,
        "tokens_per_second": {name: round(tokens / sum(s), 1) for name, s in seconds.items()},
        "limit": round(np.mean(rates) / per_token, 1),
        "seconds_by_round": {name: np.round(s, 2).tolist() for name, s in seconds.items()},
    }


def show(found):
    speeds, limit = found["tokens_per_second"], found["limit"]
    click.echo("{model}, {task}, {precision}, {hardware}; {tokens:,} tokens".format(**found))
    click.echo(f"{'':24}{'real tokens/s':>14}{'against peft':>14}{'of the limit':>14}")
    for name, speed in {**speeds, "limit": limit}.items():
        click.echo(f"{name:24}{speed:14,.0f}{speed / speeds['peft']:13.2f}x{speed / limit:14.0%}")


@click.command(help=__doc__)
@click.option("-m", "--model", default="google-bert/bert-base-uncased", show_default=True)
@click.option("--task", default="mnli", show_default=True, help="Whose texts to train on.")
@click.option("--offline", is_flag=True, help="Random BERT-base weights and random rows.")
@click.option("--device", default="auto")
@click.option("--precision", default="auto", type=click.Choice(["auto", *hardware.DTYPES]))
@click.option("--rounds", default=4, show_default=True)
@click.option("--batches", type=int, help="In a round; a multiple of 8.  [CPU: 8, GPU: 256]")
@click.option("--json", "output", type=click.Path(path_type=Path), help="Also write this file.")
def main(model, task, offline, device, precision, rounds, batches, output):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = hardware.choose_device(device)
    precision = hardware.choose_precision(precision, device)
    found = compare(None if offline else model, device, precision, rounds, batches, task)
    show(found)
    if output:
        output.write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
