"""One experiment, from top to bottom: search, tune, choose, train the finals, and judge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tacl_peft.console import log, status
from tacl_peft.curriculum import Curriculum, spell
from tacl_peft.experiment.candidates import Candidate, Direct, SelfTrained, candidates_for
from tacl_peft.experiment.estimates import announce_plan, shorten_countdown
from tacl_peft.experiment.extras import run_extras
from tacl_peft.experiment.finals import FinalPlan, Tuned, choose, student_wins, train_finals, tune
from tacl_peft.experiment.growth import ParentAnswers, ask_parent, compare_with_parent
from tacl_peft.experiment.prepare import Experiment, draft_of, prepare
from tacl_peft.experiment.request import Request
from tacl_peft.experiment.searches import follow_leader, search_folds
from tacl_peft.experiment.verdict import gather, judge
from tacl_peft.files import FORMAT
from tacl_peft.runs.journal import Final, Sized
from tacl_peft.runs.result import CandidateScores, FinalsSize, FoldResult, Result, SelfTraining
from tacl_peft.runs.rows import write_rows
from tacl_peft.searching.time_budget import TimeBudget
from tacl_peft.store import is_intact, read_weights, write_weights
from tacl_peft.views.report import write_report


def run_experiment(request: Request) -> Result:
    """Run `search` or `train`, or resume it. A finished run gives its stored result."""
    with prepare(request, drafts=True) as experiment:
        run, folder, parent = experiment.run, request.folder, None
        if request.parent_run:
            start, device = experiment.starts[0], run.processes.device
            parent = ask_parent(request.parent_run, experiment.target, start, device)
        with run.opened(experiment.identity, experiment.stored_identity, request.force):
            if not run.processes.from_first(lambda: folder.is_complete(experiment.config)):
                _run(experiment, parent)
            run.processes.from_first(lambda: log.info(f"The report is {write_report(folder)}"))
            return run.processes.from_first(folder.search_result)


def _run(experiment: Experiment, parent: ParentAnswers | None) -> None:
    config, run, target = experiment.config, experiment.run, experiment.target
    folds, starts, sources = experiment.folds, experiment.starts, experiment.sources
    rates, budget = [config.final_rates(start.model) for start in starts], None  # for each fold
    follow_leader(experiment)
    announce_plan(experiment)
    if limit := config.time_limit:
        budget = TimeBudget(limit, run.seconds, config, target, experiment.cost_model(0))
    elif (
        config.effort == "quick" and len(rates[0]) == 1 and any(g.stages for g in experiment.graphs)
    ):
        status().phase = "Fine-tuning directly"  # it is needed anyway, and makes a better draft
        _keep_models(
            experiment, tune(run, folds[0], [Direct()], rates[0]), Direct.name, (), (), None
        )

    # Search each fold for its best curriculum, and fit the finals into the time that is left.
    searches = search_folds(experiment, budget)
    winner = searches[0].winner
    if size := _size_finals(experiment, budget, winner) if budget else None:
        target, rates = replace(target, folds=target.folds[: size.folds]), [r[:1] for r in rates]

    # The pool chooses what ships.
    status().phase = "Finals"
    shorten_countdown(experiment, winner)
    tuned = {0: tune(run, folds[0], _candidates(experiment, winner, winner, size), rates[0])}
    ship = teacher = choose({name: entry.held_out for name, entry in tuned[0].items()})
    stages = winner if teacher == "curriculum" else ()
    _keep_models(experiment, tuned[0], ship, winner, stages, size)
    if self_trains := bool(folds[0].unlabelled) and not size:
        status().phase = "Self-training"
        tuned[0] |= _tune_student(experiment, 0, tuned[0][teacher], tuned[0])
        if student_wins(tuned[0][teacher].held_out, tuned[0][SelfTrained.name].held_out):
            ship = SelfTrained.name
        _keep_models(experiment, tuned[0], ship, winner, stages, size)

    # The test rows, or else the outer folds, judge that choice.
    tested = range(bool(target.folds), len(target.parts))
    finals: dict[int, dict[str, list[Final]]] = {}
    for numbers in experiment.by_start(tested):
        for n in filter(None, numbers):
            candidates = _candidates(experiment, searches[n].winner, winner, size)
            tuned[n] = _tune_fold(experiment, n, candidates, rates[n], tuned[0])
            if self_trains:
                tuned[n] |= _tune_student(experiment, n, tuned[n][teacher], tuned[0])
        finals |= _test(experiment, {n: tuned[n] for n in numbers}, size)
    status().phase = "Judging"
    rows = gather(target, [finals[n] for n in tested])
    shipped = experiment.final_fold, tuned[0][ship], rows.predictions[ship][0]
    growth = compare_with_parent(parent, *shipped) if parent else None
    has_labels = bool(experiment.labelled_rows)
    pairs = [(folds[n], target.parts[n].test) for n in tested]
    has_time = budget.has_time_for_extras if budget else lambda: True
    extras = partial(run_extras, pairs, folds[0], winner, has_time)
    tfidf, curve = (
        run.processes.from_first(extras) if has_labels and target.is_tested else (None, [])
    )
    test_scores, scores, verdict = judge(target, rows, tuned[0], ship, tfidf)

    tried = [winner, *(trial.stages for trial in searches[0].trials)]
    reached = {task for stages in tried for stage in stages if stage.stored for task in stage.tasks}
    result = Result(
        format=FORMAT,
        target=target.task.name,
        metric=target.task.metric,
        model=starts[0].model,
        pooling=starts[0].pooling,
        mode=config.mode,
        strategy=config.strategy if experiment.make_strategy else None,
        trials=len(set(searches[0].trials)),
        stopped=next(filter(None, (search.stopped for search in searches)), None),
        curriculum=[stage.name for stage in winner],
        stages=experiment.final_fold.tree.describe(winner),
        unreached=sorted(sources.by_name.keys() - reached),
        skipped=sources.skipped,
        rates=_rates(tuned[0], rates[0][0]),
        folds=[
            FoldResult(
                len(part.test),
                starts[n].model,
                starts[n].pooling,
                [stage.name for stage in searches[n].winner],
                _rates(tuned[n], rates[n][0]),
                size,
            )
            for n, part in enumerate(target.folds, 1)
        ],
        test=scores and replace(scores, seen=experiment.seen_rows),
        verdict=verdict,
        candidates={
            name: CandidateScores(
                entry.held_out.score if entry.held_out else None, test_scores.get(name)
            )
            for name, entry in tuned[0].items()
        },
        leaks_removed=sources.leaks,
        cost=run.cost(),
        effort=config.effort,
        shrunk=size,
        max_length=starts[0].max_length,
        cut=experiment.cut_rows,
        calibration={name: entry.calibration for name, entry in tuned[0].items()},
        learning_curve=curve,
        growth=growth,
        trained_rows=len(experiment.labelled_rows),
        trained_on_test_rows=bool(target.folds) or experiment.final_fold is not folds[0],
        self_training=SelfTraining(teacher, len(folds[0].unlabelled)) if self_trains else None,
        repeats={spell(t.stages): n - 1 for t, n in Counter(searches[0].trials).items() if n > 1},
    )
    run.processes.from_first(lambda: write_rows(run.folder.rows, experiment.labelled_rows))
    run.processes.from_first(lambda: run.folder.write_result(result, rows, config))


def _size_finals(
    experiment: Experiment, budget: TimeBudget, winner: Curriculum
) -> FinalsSize | None:
    """Fit the finals to the time left. A run that resumes keeps the size that it chose."""

    def work(_: object) -> list[Sized]:
        return [Sized(budget.limit, budget.size_finals(winner))]

    return experiment.run.once(Sized, {budget.limit: None}, work)[0].shrunk


def _candidates(
    experiment: Experiment, curriculum: Curriculum, winner: Curriculum, size: FinalsSize | None
) -> list[Candidate]:
    """List a fold's candidates. They have a `curriculum` only if the whole pool has a `winner`."""
    may_fine_tune = bool(experiment.labelled_rows) and not (size and not size.seeds)
    return [
        candidate
        for candidate in candidates_for(curriculum)
        if (winner or candidate.name != "curriculum")
        and (may_fine_tune or not candidate.fine_tunes)
    ]


def _tune_fold(
    experiment: Experiment,
    number: int,
    candidates: Sequence[Candidate],
    rates: Sequence[float],
    whole: Mapping[str, Tuned],
) -> dict[str, Tuned]:
    """Tune a fold. An outer one whose score that cannot change takes the `whole` pool's tuning."""
    if not number or len(rates) > 1 or experiment.target.task.kind.several:
        return tune(experiment.run, experiment.folds[number], candidates, rates)
    return {
        c.name: replace(whole[c.name], candidate=c, rate=rates[0] * c.fine_tunes)
        for c in candidates
    }


def _tune_student(
    experiment: Experiment, number: int, teacher: Tuned, whole: Mapping[str, Tuned]
) -> dict[str, Tuned]:
    return _tune_fold(experiment, number, [SelfTrained(teacher.candidate)], [teacher.rate], whole)


def _keep_models(
    experiment: Experiment,
    tuned: Mapping[str, Tuned],
    ship: str,
    winner: Curriculum,
    stages: Curriculum,
    size: FinalsSize | None,
) -> None:
    """Train each candidate on all the user's rows, and keep its weights in the run.

    `stages` are those behind the one to `ship`: the `winner`'s, or none.
    """
    run, fold, whole = experiment.run, experiment.final_fold, experiment.target.whole
    test = whole.test if fold is experiment.folds[0] else whole.test.take([])
    paths = {name: run.folder.final(t.candidate.model_id(fold), size) for name, t in tuned.items()}
    train_finals(run, [FinalPlan(fold, tuned[name], 0, test, paths[name]) for name in tuned])

    def keep() -> None:
        node = fold.tree.node(winner)
        if node and not is_intact(run.folder.node(node)):  # so that the run needs no store
            write_weights(run.folder.node(node), fold.tree.weights([winner])[0] or {}, {})
        draft = draft_of(fold, experiment.starts[0], stages, tuned[ship].candidate.fine_tunes)
        run.offer(draft, lambda: read_weights(paths[ship]))

    run.processes.from_first(keep)


def _test(
    experiment: Experiment, tuned: Mapping[int, Mapping[str, Tuned]], size: FinalsSize | None
) -> dict[int, dict[str, list[Final]]]:
    """Train and test the candidates of folds that share a base. An outer fold is one seed."""
    seeds = experiment.config.final.seeds if experiment.target.is_tested else 1
    count = size.seeds if size else seeds
    plans = {
        (n, name, seed): FinalPlan(
            experiment.folds[n], entry, seed, experiment.target.parts[n].test
        )
        for n, entries in tuned.items()
        for name, entry in entries.items()
        for seed in ([n] if n else range(count if entry.candidate.fine_tunes else 1))
    }
    finals: dict[int, dict[str, list[Final]]] = {n: {} for n in tuned}
    others = [plan for key, plan in plans.items() if SelfTrained.name not in key]
    if len(others) < len(plans):
        # Teachers first, which then train in cohorts and are at hand for their students.
        train_finals(experiment.run, others)
    trained = train_finals(experiment.run, list(plans.values()))
    for (n, name, _), final in zip(plans, trained, strict=True):
        finals[n].setdefault(name, []).append(final)
    return finals


def _rates(tuned: Mapping[str, Tuned], default: float) -> dict[str, float]:
    """Give the two fine-tuned candidates' rates. One that did not run repeats the simpler's."""
    rates = {name: entry.rate for name, entry in tuned.items()}
    direct = rates.get("direct", default)
    return {"curriculum": rates.get("curriculum", direct), "direct": direct}
