"""The command `grow`: train nodes once, for later searches to start from."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tacl_peft.config.published import CHECKPOINTS, ENCODER_NODES
from tacl_peft.config.resolve import read_yaml, resolve_config
from tacl_peft.config.schema import Config
from tacl_peft.console import log, progress
from tacl_peft.curriculum import GROWN, Curriculum, spell
from tacl_peft.data.sources import Sources
from tacl_peft.data.spec import Parser, Spec
from tacl_peft.data.task import Rows
from tacl_peft.engine import hardware
from tacl_peft.engine.heads import without_head
from tacl_peft.errors import InputError, TaclError
from tacl_peft.experiment.request import as_settings
from tacl_peft.experiment.setup import make_tree
from tacl_peft.experiment.task_specs import for_grow
from tacl_peft.files import check_writable, follow_umask, new_output, shareable, write_text
from tacl_peft.outputs import Grown
from tacl_peft.runs.grown import (
    GROWN_MANIFEST,
    GrownEntry,
    GrownManifest,
    NodeRecipe,
    SeenTask,
    TensorFile,
    write_hashes,
)
from tacl_peft.runs.identity import Start
from tacl_peft.runs.migration import upgrade_config
from tacl_peft.runs.records import write_record
from tacl_peft.training.bases import Bases
from tacl_peft.training.tree import NodeUsage, Tree
from tacl_peft.views.templating import render

_ALL_ROWS = {"stage.class_rows": 10**9}
_RECORDED = {"rate", "warmup", "weight_decay", "clip", "batch_size", "seed", "precision", "stage"}

_Plan = dict[str, Curriculum]  # by the node's name


@hardware.fresh_torch()
def grow_nodes(
    path: Path | None,
    flags: Mapping[str, Any],
    overrides: Mapping[str, object],
    output: Path,
    force: bool,
) -> list[Grown]:
    """Train each node through the store, so that a stopped command goes on, and write a folder."""
    settings, objects = as_settings(flags)
    from_file = upgrade_config(read_yaml(path), path, warn=True) if path else {}
    config = resolve_config(_ALL_ROWS, from_file, settings, overrides)
    if config.mode != "lora" or config.as_published or config.target:
        raise InputError("grow trains LoRA adapters, with no target, and not as published.")
    device = hardware.choose_device(config.device)
    precision = hardware.choose_precision(config.precision, device)
    config = config.model_copy(update={"precision": precision})
    check_writable(config.store_folder() / config.mode)
    specs: dict[str, Spec] = {}
    models = config.with_auto_as([name for name in CHECKPOINTS if CHECKPOINTS[name].nodes])
    plans = {model: _plan(config, model, specs) for model in models}
    inputs = [*filter(None, [path]), *(file for spec in specs.values() for file in spec.paths())]
    inputs += [Path(model, "config.json").expanduser() for model in plans]
    with new_output(output, inputs, force) as folder, closing(Sources()) as sources:
        tasks, nodes, bases = {}, [], Bases(config, device, [], needs_mlm=False)
        for name, spec in progress(list(specs.items()), "Reading sources", "task"):
            sources.add(spec, objects, set(), [], config.seed)
            tasks[name] = _record_task(
                folder, spec, sources.read(name, 0, sources.by_name[name].rows)
            )
        for model, plan in plans.items():
            for start in bases.starts(model):
                engine = partial(bases.engine, start)
                tree = make_tree(config, engine, sources, NodeUsage(), Rows.unlabelled([]))
                nodes += [_grow(folder, config, start, tree, *node, tasks) for node in plan.items()]
        write_record(folder / GROWN_MANIFEST, GrownManifest(tasks, nodes))
        write_text(folder / "README.md", _credits(nodes, tasks))
        follow_umask(folder)
    return [_outcome(output, node) for node in nodes]


def _plan(config: Config, model: str, specs: dict[str, Spec]) -> _Plan:
    """Give a base's nodes: the user's, or else ours. Their tasks are added to `specs`."""

    def stages_of(settings: Config) -> Curriculum:
        named = for_grow(settings, Parser(config.local))
        specs.update({spec.name: spec for spec in named.sources})
        return named.stages

    if not (config.tasks or config.curriculum):
        nodes = (CHECKPOINTS[model].nodes if model in CHECKPOINTS else None) or ENCODER_NODES
        return {
            name: stages_of(config.model_copy(update={"curriculum": curriculum.split(",")}))
            for name, curriculum in nodes.items()
        }
    stages = stages_of(config)
    alone = len(stages) - len(config.curriculum)
    curricula = filter(None, [*((stage,) for stage in stages[:alone]), stages[alone:]])
    return {"-".join(task for stage in c for task in stage.tasks): c for c in curricula}


def _record_task(folder: Path, spec: Spec, rows: Rows) -> SeenTask:
    credit = spec.public.credit if spec.public else ""
    hashes = write_hashes(folder, spec.name, rows.texts)
    return SeenTask(len(rows), spec.licence, credit, sorted(spec.corpus), hashes)


def _grow(
    folder: Path,
    config: Config,
    start: Start,
    tree: Tree,
    name: str,
    curriculum: Curriculum,
    tasks: Mapping[str, SeenTask],
) -> GrownEntry:
    """Train one node, and write its adapter. Its head is of no use to another task."""
    model = shareable(start.model)
    log.info(f"Growing {name} on {model}.")
    (weights,) = tree.weights([curriculum])
    if weights is None:
        raise TaclError(f"{spell(curriculum)} diverged on {model}. Try a lower rate, with --set.")
    adapter = {key: tensor.half() for key, tensor in without_head(weights).items()}
    is_ours = start.model in CHECKPOINTS and not (config.tasks or config.curriculum)
    return GrownEntry(
        name,
        model,
        start.revision,
        NodeRecipe.of(start, config),
        config.model_dump(mode="json", include=_RECORDED),
        tree.describe(curriculum),
        list({task: None for stage in curriculum for task in stage.tasks if task in tasks}),
        TensorFile.write(folder, f"{Path(model).name}/{name}", adapter),
        CHECKPOINTS[start.model].node_strength if is_ours else 1.0,
    )


def _outcome(output: Path, node: GrownEntry) -> Grown:
    stages, rows = ["+".join(s.tasks) for s in node.stages], sum(s.rows for s in node.stages)
    place = output / node.adapter.path
    return Grown(GROWN + node.name, node.model, node.recipe.pooling, stages, rows, place)


def _credits(nodes: Sequence[GrownEntry], tasks: Mapping[str, SeenTask]) -> str:
    node_rows = [[GROWN + node.name, node.model, ", ".join(node.tasks)] for node in nodes]
    task_rows = [[name, f"{t.rows:,}", t.licence, t.credit] for name, t in tasks.items()]
    return render(
        "grown.md",
        nodes=[["Node", "Base", "Trained on"], *node_rows],
        tasks=[["Task", "Rows", "Licence", "Labelled by"], *task_rows],
    )
