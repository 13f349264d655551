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
from tacl_peft.engine.protocols import Encoders, Objective, Resources
from tacl_peft.errors import InputError

# As in BERT, 15% of a row's tokens are predicted. Of those, 80% are masked and 10% randomised.
_PREDICTED, _MASKED, _RANDOMISED = 0.15, 0.8, 0.1


class _NoEncoder(nn.Module):
    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> Any:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


def load_word_head(base: Base) -> nn.Module:
    """Load the masked-language model without its encoder: pass states as `inputs_embeds`."""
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


class MaskedLM(Objective):
    """Masks some of each row's tokens, and predicts them."""

    def __init__(self, jobs: Sequence[Job], resources: Resources) -> None:
        tokenizer = resources.base.tokenizer
        self._jobs, self._word_head, self._device = jobs, resources.word_head(), resources.device
        self._mask_id, self._special_ids = tokenizer.mask_token_id, tokenizer.all_special_ids
        self._vocab_size = len(tokenizer)

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        max_rows = max(map(len, rows.values()))
        batches, targets, token_weights = {}, [], []
        for index, (member, row_ids) in enumerate(rows.items()):
            job, masked_rows = self._jobs[member], []
            for slot, row_id in enumerate(row_ids, start=index * max_rows):
                row = job.examples.take(row_id[None])
                # Seeded by row, so that a mask depends on neither the cohort nor a batch's split.
                random = np.random.default_rng([job.seed, step, row_id])
                masked, chosen = self._mask_row(row, random)
                masked_rows.append(masked)
                targets += [(slot, position, row.ids[position]) for position in chosen]
                token_weights += [1 / len(chosen) for _ in chosen]
            batches[member] = Examples.join(masked_rows)
        slots, positions, labels = upload(list(np.array(targets).T), torch.long, self._device)
        (weights,) = upload([np.array(token_weights)], torch.float32, self._device)
        states = encoders.states(batches)[slots, positions].float()
        logits = self._word_head(inputs_embeds=states[None]).logits[0]
        # Not `cross_entropy`, which torch's deterministic mode may refuse on CUDA.
        losses = -logits.log_softmax(1).gather(1, labels[:, None])[:, 0] * weights
        return losses.new_zeros(len(rows) * max_rows).index_add(0, slots, losses).view(-1, max_rows)

    def _mask_row(self, row: Examples, random: np.random.Generator) -> tuple[Examples, np.ndarray]:
        """Return the corrupted row, and the positions to predict."""
        words = np.flatnonzero(~np.isin(row.ids, self._special_ids))
        if not len(words):
            words = np.arange(len(row.ids))
        positions = random.permutation(words)[: max(1, round(_PREDICTED * len(words)))]
        ids, draws = row.ids.copy(), random.random(len(positions))
        randomised = positions[draws > 1 - _RANDOMISED]
        ids[positions[draws < _MASKED]] = self._mask_id
        ids[randomised] = random.integers(self._vocab_size, size=len(randomised))
        return replace(row, ids=ids), positions
