"""The stock back end: unmodified `transformers` and `peft`, padded batches, one job at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tacl_peft.engine import adapters, task_vectors
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import DTYPES, upload
from tacl_peft.engine.heads import native_pooling, pooled
from tacl_peft.engine.job import Pooling, Recipe, Weights
from tacl_peft.engine.protocols import NO_VECTORS, Batches


class Stock:
    name = "stock"
    takes_cohorts = False

    def __init__(self, base: Base, recipe: Recipe, device: torch.device) -> None:
        self._base, self._lora, self._device = base, recipe.lora, device
        self._dtype, self._pooling = DTYPES[recipe.precision], recipe.pooling
        self.recomputes, self._hooks = False, ExitStack()
        if recipe.lora:
            from peft import inject_adapter_in_model

            self._linears = adapters.adapted_linears(base, recipe.lora)
            inject_adapter_in_model(adapters.peft_config(base, recipe.lora), base.model)
            base.model.to(device)
            self._trainable = adapters.peft_parameters(base.model.base_model)
        else:
            self._original = {k: p.detach().clone() for k, p in base.encoder_parameters().items()}
            base.model.to(device)
            self._trainable = base.encoder_parameters()
        self.parameters: list[Tensor] = [p.requires_grad_() for p in self._trainable.values()]

    def root(self, seed: int) -> Weights:
        if self._lora:
            return adapters.new_adapter(self._linears, self._lora.rank, seed)
        return self._original

    def load(self, weights: Sequence[Weights], pooling: Pooling, recompute: bool = False) -> Self:
        (only,), self._pooling = weights, pooling
        adapters.assign(self._trainable, only or self.root(0))
        model = self._base.model
        if recompute != self.recomputes and model.supports_gradient_checkpointing:
            # The method's name differs among the supported versions of transformers.
            name = "activation" if hasattr(model, "activation_checkpointing_enable") else "gradient"
            getattr(model, f"{name}_checkpointing_{'enable' if recompute else 'disable'}")()
            self.recomputes = recompute
        return self

    def features(self, batches: Batches, training: bool, vectors: Weights = NO_VECTORS) -> Tensor:
        model, inputs = self._base.model, self._inputs(batches)
        # Hooks stay until the next pass, since checkpointing reruns the modules during backward.
        self._hooks.close()
        by_token = {name: rows[:, None] for name, rows in vectors.items()}
        self._hooks = task_vectors.added(model.base_model, by_token)
        if self._pooling != native_pooling(model.config):
            states = self._run(model.base_model, inputs, training).last_hidden_state
            return pooled(states, inputs["attention_mask"], self._pooling, model.config)[None]
        captured: list[Tensor] = []  # the head's input is the model's pooled vector
        head = model.get_submodule(self._base.head.modules[0])
        with head.register_forward_pre_hook(lambda _, args: captured.append(args[0])):
            self._run(model, inputs, training)
        return captured[0].float()[None]

    def states(self, batches: Batches) -> Tensor:
        self._hooks.close()
        encoder = self._base.model.base_model
        return self._run(encoder, self._inputs(batches), training=True).last_hidden_state

    def _inputs(self, batches: Batches) -> dict[str, Tensor]:
        (batch,) = batches.values()
        tokenizer = self._base.tokenizer
        mask = np.arange(batch.lengths.max()) < batch.lengths[:, None]
        ids, segments = np.full(mask.shape, tokenizer.pad_token_id), np.zeros(mask.shape, int)
        ids[mask], segments[mask] = batch.ids, batch.segments
        arrays = {"input_ids": ids, "attention_mask": mask}
        if "token_type_ids" in tokenizer.model_input_names:
            arrays["token_type_ids"] = segments
        tensors = upload(list(arrays.values()), torch.long, self._device)
        return dict(zip(arrays, tensors, strict=True))

    def _run(self, module: nn.Module, inputs: dict[str, Tensor], training: bool) -> Any:
        self._base.model.train(training and self._lora is None)  # only full mode has dropout
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            return module(**inputs)

    def weights(self, member: int) -> dict[str, Tensor]:
        return {name: p.detach().to("cpu", copy=True) for name, p in self._trainable.items()}
