"""A run's result and its search tree, in plain text."""

from collections.abc import Iterator
from pathlib import Path

from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import EndedEpoch, read_entries
from tacl_peft.runs.result import MultitaskResult, Result
from tacl_peft.views import facts, wording
from tacl_peft.views.findings import class_rows, findings_of, next_steps
from tacl_peft.views.rows import shown_text
from tacl_peft.views.search_tree import Branch, SearchTree
from tacl_peft.views.tables import aligned

_MOST_CHILDREN, _WEAKEST_CLASSES, _WORST_ERRORS = 8, 3, 2


def summary(path: Path, result: Result | MultitaskResult, verbose: bool) -> str:
    """Give one screen: what ships and how good it is, where it is weak, and what to do next."""
    if isinstance(result, MultitaskResult):
        return _multitask_summary(result, verbose)
    findings = findings_of(RunFolder(path), result, result.verdict.ship)
    news = [
        wording.headline(result, findings.accuracy),
        wording.verdict_sentence(result),
        wording.growth_sentence(result.growth, result.metric) if result.growth else "",
        *wording.cautions(result),
    ]
    header, *weakest = class_rows(findings.weakest[:_WEAKEST_CLASSES])
    errors = [
        [error.label, error.predicted, shown_text(tuple(error.texts))]
        for error in findings.mistakes[:_WORST_ERRORS]
    ]
    run_facts = facts.in_detail(result) if verbose else facts.in_brief(result)
    parts = [
        "\n".join(filter(None, news)),
        aligned(facts.score_rows(result)) if result.test else "",
        aligned([["Weakest classes", *header[1:]], *weakest]) if weakest else "",
        aligned([["Worst errors: label", "Predicted", "Text"], *errors]) if errors else "",
        aligned(next_steps(str(path), result, findings)),
        aligned(list(run_facts.items())),
    ]
    return "\n\n".join(filter(None, parts))


def _multitask_summary(result: MultitaskResult, verbose: bool) -> str:
    news = "\n".join([wording.multitask_sentence(result), *wording.multitask_cautions(result)])
    scores = [row[:-1] for row in facts.task_rows(result)]
    run_facts = facts.multitask_in_detail(result) if verbose else facts.multitask_in_brief(result)
    return f"{news}\n\n{aligned(scores)}\n\n{aligned(list(run_facts.items()))}"


def state_of(path: Path, result: Result | MultitaskResult | None, verbose: bool) -> str:
    """Give what `show` prints. A run has no result until it has finished."""
    journal = read_entries(RunFolder(path).journal)
    if isinstance(result, Result):
        tree = SearchTree.of(journal, result)
    else:
        tree = SearchTree(journal, None, "score")
    epochs = {entry.epoch: entry for entry in journal if isinstance(entry, EndedEpoch)}
    done = f"{len(epochs)} epochs" if epochs else f"{tree.trials} trials"
    unfinished = f"{path} has not finished: {done} so far. If it stopped, repeat it."
    parts = [
        summary(path, result, verbose) if result else unfinished,
        drawn(tree) if tree.trials else "",
        "\n".join(map(wording.epoch_sentence, epochs.values())),
    ]
    return "\n\n".join(filter(None, parts))


def drawn(tree: SearchTree) -> str:
    scales = tree.scales.values()
    header = ["Tree", "Steps", *(scale.name.capitalize() for scale in scales)]
    header += ["Visits", "Mean"] * tree.is_mcts
    notes = [
        *(f"{scale.name.capitalize()}: {scale.unit}, on your training rows." for scale in scales),
        "A stage in brackets is a rollout: a short, random one." * tree.has_rollouts,
        tree.near_tie(),
    ]
    table = aligned([[*header, ""], *_branch_rows(tree, tree.root, "", "")])
    return "\n".join(filter(None, [table, *notes]))


def _branch_rows(tree: SearchTree, branch: Branch, lead: str, below: str) -> Iterator[list[str]]:
    """Draw a branch. Off the best paths, a large tree shows only how many nodes there are."""
    notes = [f"<- {branch.place}"] if branch.place else []
    if branch.constant:
        notes.append("constant")
    is_open = branch.on_path or len(tree) <= 40 or not branch.path
    if branch.children and not is_open:
        notes.append(f"{len(list(branch.walk())) - 1} below")
    rewards = branch.rewards
    cells = [
        s.figure(rewards[probe]) if probe in rewards else "" for probe, s in tree.scales.items()
    ]
    if tree.is_mcts:
        mean = tree.scales[tree.probes[0]].figure(branch.mean_reward)
        cells += [str(len(branch.visits)), mean] if branch.visits else ["", ""]
    yield [lead + branch.name, str(branch.steps or ""), *cells, ", ".join(notes)]
    shown = branch.children[:_MOST_CHILDREN] if is_open else []
    for child in shown:
        corner, edge = ("`- ", "   ") if child is branch.children[-1] else ("|- ", "|  ")
        yield from _branch_rows(tree, child, below + corner, below + edge)
    if shown and (more := len(branch.children) - len(shown)):
        yield [f"{below}`- {more} more", *[""] * (len(cells) + 2)]
