"""What the small commands print, in plain text. A run's own result is in `summary.py`."""

from collections.abc import Sequence

from tacl_peft.console import duration
from tacl_peft.curriculum import brief
from tacl_peft.data.catalogue.public_tasks import Listing
from tacl_peft.outputs import Against, Evaluation, Export, Grown, Inspection, Plan, StoredNode
from tacl_peft.views import wording
from tacl_peft.views.rows import shown_label, shown_text
from tacl_peft.views.tables import aligned, mix_ups
from tacl_peft.views.wording import points

_MOST_MATRIX_CLASSES, _MOST_MIX_UPS, _MOST_CHANGED = 20, 15, 20


def inspection_table(read: Inspection) -> str:
    cut = "not known"
    if read.cut is not None:
        cut = f"{read.cut:,}, at {read.max_length} tokens in training ({read.model})"
        cut = f"about {cut}" if read.sampled else cut
    skipped = f", and {read.skipped:,} skipped" if read.skipped else ""
    facts = [
        ["Task", f"{read.task}: {read.kind}, judged by {read.metric}"],
        *([["Encoding", read.encoding]] if read.encoding else []),
        *([["Separator", repr(read.separator)]] if read.separator else []),
        ["Text", ", ".join(read.text_columns)],
        ["Label", read.label_column],
        ["Rows", f"{read.rows:,}{skipped}"],
        [
            "Duplicates",
            f"{read.duplicates:,}, of which {read.conflicts:,} have another label",
        ],
        ["Texts cut", cut],
    ]
    counts = sorted(read.labels.items(), key=lambda item: -item[1])
    labels = [[label, f"{count:,}", f"{count / read.rows:.1%}"] for label, count in counts]
    tables = [facts, [["Class", "Rows", "Share"], *labels]] if labels else [facts]
    return "\n\n".join(map(aligned, tables))


def export_sentence(export: Export) -> str:
    lines = [
        f"Wrote the {export.pick or export.task} model to {export.path} ({export.format}). "
        f"Reloaded{' before the rounding' if export.quantised else ''}, its logits are within "
        f"{export.difference:.1e} of the run's.",
        wording.quantised_sentence(export.quantised) if export.quantised else "",
        wording.threshold_sentence(export.threshold) if export.threshold else "",
        f"To use it:\n\n{export.usage}",
    ]
    return "\n".join(filter(None, lines))


def evaluation_tables(scored: Evaluation) -> str:
    classes, confusion = scored.classes, scored.confusion
    score = (
        f"{scored.task}: {scored.metric} {points(scored.score)} on {scored.rows:,} rows "
        f"(one answer for every row: {points(scored.majority)})"
    )
    if scored.left_out:
        score += f"\nLeft out {scored.left_out:,} rows that the model trained on."
    if scored.threshold:
        score += f"\n{wording.threshold_sentence(scored.threshold)}"
    if scored.auroc is not None:
        score += f"\nIts score finds those with an AUROC of {scored.auroc:.3f}."
    if scored.against:
        return f"{score}\n{_against_tables(scored, scored.against)}"
    if not classes:
        return score
    scores = [[c.label, *map(points, (c.precision, c.recall, c.f1)), str(c.rows)] for c in classes]
    header = ["Class", "Precision", "Recall", "F1", "Rows"]
    if not confusion:
        return f"{score}\n\n{aligned([header, *scores])}"
    if len(classes) <= _MOST_MATRIX_CLASSES:
        title = "Confusion matrix, with a row for each true label:"
        rows = [["", *(str(number) for number in range(1, len(classes) + 1))]]
        for number, (entry, line) in enumerate(zip(classes, confusion, strict=True), 1):
            rows.append([f"{number} {entry.label}", *map(str, line)])
    else:
        title = "The commonest confusions (--json has the whole matrix):"
        worst = mix_ups(classes, confusion)[:_MOST_MIX_UPS]
        rows = [
            ["True", "Predicted", "Rows"],
            *([m.label, m.predicted, str(m.rows)] for m in worst),
        ]
    return f"{score}\n\n{aligned([header, *scores])}\n\n{title}\n{aligned(rows)}"


def _against_tables(scored: Evaluation, against: Against) -> str:
    parts = [wording.against_sentence(scored, against)]
    changes = sorted(
        zip(scored.classes, against.classes, strict=True), key=lambda c: c[0].f1 - c[1].f1
    )
    by_class = [
        [new.label, points(old.f1), points(new.f1), points(new.f1 - old.f1, "+"), str(new.rows)]
        for new, old in changes
    ]
    if by_class:
        parts.append(aligned([["Class", "Old F1", "New F1", "Change", "Rows"], *by_class]))
    rows = [
        [str(row.line), *map(shown_label, (row.label, row.old, row.new)), shown_text(row.text)]
        for row in against.rows[:_MOST_CHANGED]
    ]
    title = f"{against.changed:,} of the {scored.rows:,} rows get another answer"
    if against.changed > len(rows):
        title += f". The first {len(rows)} (--json has them all)"
    table = aligned([["Line", "Label", "Old", "New", "Text"], *rows])
    return "\n\n".join([*parts, f"{title}:\n{table}" if rows else f"{title}."])


def size_of(nodes: Sequence[StoredNode]) -> str:
    return f"{len(nodes):,} nodes, {sum(node.bytes for node in nodes) / 1e6:,.1f} MB"


def store_table(nodes: Sequence[StoredNode]) -> str:
    rows = [
        [n.node, f"{n.bytes / 1e6:.1f}", f"{n.last_used:%Y-%m-%d %H:%M}", n.model, n.curriculum]
        for n in nodes
    ]
    header = ["Node", "MB", "Last used", "Model", "Curriculum"]
    return f"{aligned([header, *rows])}\n{size_of(nodes)}" if rows else size_of(nodes)


def grown_table(nodes: Sequence[Grown]) -> str:
    rows = [
        [n.name, n.model, n.pooling, f"{n.rows:,}", brief(" > ".join(n.curriculum))] for n in nodes
    ]
    return aligned([["Node", "Base", "Pooling", "Rows", "Trained on"], *rows])


def plan_table(plan: Plan) -> str:
    sources = ", ".join(f"{name} ({rows:,})" for name, rows in plan.sources.items())
    rows = [[s.name, str(s.trials), str(s.stages), duration(s.seconds)] for s in plan.steps]
    total = (
        f"Estimated time: up to {duration(plan.seconds)}. A search that stops gaining ends sooner."
    )
    if plan.time_limit and plan.time_limit < plan.seconds:
        total += f" The time limit cuts it to about {duration(plan.time_limit)}."
    return "\n".join(
        [
            f"Plan for {plan.target}: {plan.strategy} on {plan.model}, pooling {plan.pooling}, "
            f"effort {plan.effort}",
            f"Sources and their rows: {sources or 'none'}",
            *([f"Nodes that need no training: {', '.join(plan.grown)}"] if plan.grown else []),
            *([f"Not loaded: {', '.join(plan.skipped)}"] if plan.skipped else []),
            "",
            aligned([["Step", "Trials", "Stages to train", "Time"], *rows]),
            "",
            total,
            f"The verdict can detect a gain of {wording.about_points(plan.detectable_gain)}."
            if plan.detectable_gain < 1
            else "There are too few test rows for a verdict.",
        ]
    )


def check_table(tasks: Sequence[Listing]) -> str:
    return aligned([[task.name, task.fault or f"ok, from {task.loaded_from}"] for task in tasks])


def catalogue_table(tasks: Sequence[Listing]) -> str:
    rows = [
        [
            task.name,
            "pair" if task.texts == 2 else "single",
            str(task.classes or "scores"),
            task.metric,
            ", ".join(task.groups),
            task.licence,
        ]
        for task in tasks
    ]
    return aligned([["Task", "Texts", "Classes", "Metric", "Groups", "Licence"], *rows])
