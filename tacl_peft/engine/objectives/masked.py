"""Masked-language training, through the base's own pretrained head, which stays frozen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM
from transformers.modeling_outputs import BaseModelOutput

from tacl_peft.engine.base import SAFELY, Base
from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Examples, Job
from tacl_peft.engine.protocols import Encoders, Resources
from tacl_peft.errors import InputError

# BERT's: of a row's words, 15% are asked for. Of those, 80% are masked and 10% swapped.
_ASKED, _MASKED, _SWAPPED = 0.15, 0.8, 0.1


class _NoEncoder(nn.Module):
    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> Any:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


def load_word_head(base: Base) -> nn.Module:
    """Load the masked-language model less its encoder, so `inputs_embeds` are the states."""
    try:
        model, report = AutoModelForMaskedLM.from_pretrained(
            base.name,
            revision=base.revision,
            dtype=torch.float32,
            output_loading_info=True,
            **SAFELY,
        )
    except ValueError:  # the architecture has no such model
        model = None
    if model is None or report["missing_keys"] or base.tokenizer.mask_token_id is None:
        raise InputError(
            f"The model {base.name!r} has no pretrained masked-language head, which the stage mlm "
            "needs. Leave mlm out, or try --model google-bert/bert-base-uncased."
        )
    setattr(model, model.base_model_prefix, _NoEncoder())
    return model.eval().requires_grad_(False)


class MaskedLM:
    """Hides some of each row's words, and asks for them back."""

    def __init__(self, jobs: Sequence[Job], resources: Resources) -> None:
        tokenizer = resources.base.tokenizer
        self._jobs, self._word_head, self._device = jobs, resources.word_head(), resources.device
        self._mask, self._special = tokenizer.mask_token_id, tokenizer.all_special_ids
        self._words = len(tokenizer)
        self.parameters: list[Tensor] = []
        self.shared_parameters: list[Tensor] = []

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        most_rows = max(map(len, rows.values()))
        batches, asked, shares = {}, [], []
        for line, (member, numbers) in enumerate(rows.items()):
            job, hidden = self._jobs[member], []
            for place, number in enumerate(numbers):
                row = job.examples.take(number[None])
                # By row, so that a mask depends on neither the cohort nor a split of the batch.
                masked, positions = self._mask_row(
                    row, np.random.default_rng([job.seed, step, number])
                )
                hidden.append(masked)
                asked += [(line * most_rows + place, at, row.ids[at]) for at in positions]
                shares += [1 / len(positions) for _ in positions]
            batches[member] = Examples.join(hidden)
        places, positions_asked, words = upload(list(np.array(asked).T), torch.long, self._device)
        (weights,) = upload([np.array(shares)], torch.float32, self._device)
        states = encoders.states(batches, training=True)[places, positions_asked].float()
        logits = self._word_head(inputs_embeds=states[None]).logits[0]
        # Not `cross_entropy`, which torch's deterministic mode may refuse on CUDA.
        losses = -logits.log_softmax(1).gather(1, words[:, None])[:, 0] * weights
        return (
            losses.new_zeros(len(rows) * most_rows).index_add(0, places, losses).view(-1, most_rows)
        )

    def _mask_row(self, row: Examples, random: np.random.Generator) -> tuple[Examples, np.ndarray]:
        words = np.flatnonzero(~np.isin(row.ids, self._special))
        if not len(words):
            words = np.arange(len(row.ids))
        positions = random.permutation(words)[: max(1, round(_ASKED * len(words)))]
        ids, draws = row.ids.copy(), random.random(len(positions))
        swapped = positions[draws > 1 - _SWAPPED]
        ids[positions[draws < _MASKED]] = self._mask
        ids[swapped] = random.integers(self._words, size=len(swapped))
        return replace(row, ids=ids), positions

    def weights(self, member: int) -> dict[str, Tensor]:
        return {}
