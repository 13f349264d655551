"""A run under way: its journal, its cost, its best model so far, and its processes."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.engine.job import Trained, Weights
from tacl_peft.errors import InputError
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Draft, Identity
from tacl_peft.runs.journal import Entry, Journal, Work, read_entries
from tacl_peft.runs.records import read_record, record_text
from tacl_peft.runs.result import Cost
from tacl_peft.store import read_notes, write_weights
from tacl_peft.training.processes import Processes
from tacl_peft.training.tree import NodeUsage

T = TypeVar("T")
R = TypeVar("R")
K = TypeVar("K", bound=Hashable)
E = TypeVar("E", bound=Entry)


class Run:
    """Does each piece of work once, and accounts for it. Only rank 0 writes to the folder.

    `started` is when this command began, by `time.perf_counter`. `take_usage` gives the seconds
    and tokens of training since it was last called.
    """

    def __init__(
        self,
        folder: RunFolder,
        config: Config,
        processes: Processes,
        started: float,
        take_usage: Callable[[], tuple[float, int]],
    ) -> None:
        self.folder, self._config, self.processes = folder, config, processes
        self.journal, self.node_usage = Journal([], None), NodeUsage()
        self._started = self._recorded_until = started
        self._take_usage, self._unsaved = take_usage, dict[Path, Weights]()
        self._earlier_seconds = 0.0  # of the commands before this one
        self.first_model_seconds: float | None = None  # since this command began

    @contextmanager
    def opened(self, identity: Identity, as_stored: Identity, force: bool) -> Iterator[None]:
        """Start or resume the run, and hold its lock.

        `as_stored` is its identity in the folder's format. If that is an earlier one and there is
        work left, the run begins again.
        """
        folder, config = self.folder, self._config
        with ExitStack() as lock:

            def open_folder() -> list[Entry]:
                lock.enter_context(folder.opened(config, as_stored, force))
                if folder.identity().format < identity.format and not folder.is_complete(config):
                    log.warning(f"An earlier version began {folder.path}, so it begins again.")
                    folder.restart(config, identity)
                return read_entries(folder.journal)

            entries = self.processes.from_first(open_folder)
            self.journal = Journal(entries, folder.journal if self.processes.is_first else None)
            self._earlier_seconds = self._recorded_seconds()
            yield

    def once(
        self,
        kind: type[E],
        items: Mapping[K, T],
        work: Callable[[Sequence[T]], Sequence[E]],
        batch_size: int = 1,
        redo: Collection[Hashable] = (),
        on_batch: Callable[[list[E]], None] | None = None,
    ) -> list[E]:
        """Give an entry for each item: from the journal, or else by doing its work.

        Args:
            kind: The class of the entries.
            items: The work to do, each under the `key` that its entry will have.
            work: Gives an entry for each of some items. Each process does its share.
            batch_size: The most items that one process takes before they are journalled.
            redo: The keys of work to do even if the journal has it.
            on_batch: Is told of new entries, once they are journalled.
        """
        entries = {entry.key: entry for entry in self.journal.of(kind) if entry.key not in redo}
        missing = [item for key, item in items.items() if key not in entries]
        for batch in self.share_out(work, missing, batch_size):
            self.journal.append(batch)
            entries |= {entry.key: entry for entry in batch}
            if on_batch:
                on_batch(batch)
        return [entries[key] for key in items]

    def share_out(
        self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T], batch_size: int
    ) -> Iterator[list[R]]:
        """Share items among the processes. After each round, record its cost and yield."""
        for results in self.processes.rounds(work, items, min(self.processes.share(batch_size))):
            self.record_work()
            yield results

    def save(self, path: Path, weights: Weights) -> None:
        """From within `once`, have rank 0 write some weights before their entry is journalled."""
        self._unsaved[path] = weights

    def offer(self, draft: Draft, weights: Callable[[], Trained]) -> None:
        """Make a model the one to export until there is a result. Call on rank 0 only.

        `weights` is not called if the run has that model already, or a fine-tuned one.
        """
        if self.folder.exists() and self.folder.is_finished():
            return
        with suppress(InputError, KeyError):  # there is no draft, or it is damaged
            old = read_record(self.folder.draft, Draft, read_notes(self.folder.draft)["draft"])
            is_same = (old.start, old.model) == (draft.start, draft.model)
            if is_same or old.model.fine_tuned > draft.model.fine_tuned:
                return
        if model := weights():
            write_weights(self.folder.draft, model, {"draft": record_text(draft)})
            if self.first_model_seconds is None:
                self.first_model_seconds = time.perf_counter() - self._started
                log.info(f"{self.folder.path} has a model to export. Better ones will replace it.")

    def record_work(self) -> None:
        """Journal what every process has done since the last call, and write what it saved."""
        now, nodes, first_model = time.perf_counter(), self.node_usage, self.first_model_seconds
        work = Work(
            self.processes.rank,
            now - self._recorded_until,
            *self._take_usage(),
            nodes.trained,
            list(dict.fromkeys(nodes.loaded)),
            nodes.rollouts,
            nodes.prices,
            None if first_model is None else round(self._earlier_seconds + first_model, 2),
        )
        nodes.trained, nodes.loaded, nodes.rollouts, nodes.prices = [], [], 0, {}
        shared = self.processes.share((work, self._unsaved))
        self._recorded_until, self._unsaved = now, {}
        for _, unsaved in shared if self.processes.is_first else ():
            for path, weights in unsaved.items():
                write_weights(path, weights, {})
        self.journal.append([entry for entry, _ in shared])

    def seconds(self) -> float:
        """Give the time of all the run's commands, up to now."""
        return self._recorded_seconds() + time.perf_counter() - self._recorded_until

    def _recorded_seconds(self) -> float:
        return sum(work.seconds for work in self.journal.of(Work) if work.rank == 0)

    def cost(self) -> Cost:
        """Sum all the work so far."""
        self.record_work()
        works = self.journal.of(Work)
        by_rank = Counter(work.rank for work in works for _ in work.trained)
        trained = {node for work in works for node in work.trained}
        loaded = {node for work in works for node in work.loaded}
        prices = {node: price for work in works for node, price in work.prices.items()}
        reused = [price for node, price in prices.items() if node not in trained]
        first_models = (work.first_model for work in works if work.first_model is not None)
        return Cost(
            seconds=round(self._recorded_seconds(), 2),
            train_seconds=round(sum(work.train_seconds for work in works), 2),
            train_tokens=sum(work.train_tokens for work in works),
            stages_trained=by_rank.total(),
            stages_reused=len(loaded - trained),
            stages_by_rank=[by_rank[rank] for rank in range(1 + max(w.rank for w in works))],
            rollout_stages=sum(work.rollouts for work in works),
            reused_seconds=round(sum(price.seconds for price in reused), 2),
            reused_tokens=sum(price.tokens for price in reused),
            store_bytes=sum(price.bytes for price in prices.values()),
            precision=self._config.precision,
            first_model_seconds=next(first_models, None),
        )
