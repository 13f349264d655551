"""What differs among the encoders that the packed back end runs."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any


@dataclass(frozen=True)
class PostNorm:
    """BERT's kind of layer, with learned positions. The fields name its modules."""

    layers: str
    query: str
    key: str
    value: str
    mix: str
    attention_norm: str
    expand: str
    contract: str
    output_norm: str
    activation: str
    has_segments: bool


@dataclass(frozen=True)
class PreNorm:
    """ModernBERT's kind of layer: rotary positions, and a window in some layers."""

    layers: str
    query_key_value: str
    mix: str
    attention_norm: str
    expand: str
    contract: str
    expand_norm: str
    activation: str


_BERT = PostNorm(
    layers="encoder.layer",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    mix="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    expand="intermediate.dense",
    contract="output.dense",
    output_norm="output.LayerNorm",
    activation="intermediate.intermediate_act_fn",
    has_segments=True,
)

ARCHITECTURES = MappingProxyType[str, PostNorm | PreNorm](
    {
        "bert": _BERT,
        "roberta": _BERT,
        "xlm-roberta": _BERT,
        "distilbert": PostNorm(
            layers="transformer.layer",
            query="attention.q_lin",
            key="attention.k_lin",
            value="attention.v_lin",
            mix="attention.out_lin",
            attention_norm="sa_layer_norm",
            expand="ffn.lin1",
            contract="ffn.lin2",
            output_norm="output_layer_norm",
            activation="ffn.activation",
            has_segments=False,
        ),
        "modernbert": PreNorm(
            layers="layers",
            query_key_value="attn.Wqkv",
            mix="attn.Wo",
            attention_norm="attn_norm",
            expand="mlp.Wi",
            contract="mlp.Wo",
            expand_norm="mlp_norm",
            activation="mlp.act",
        ),
    }
)


def architecture_of(config: Any) -> PostNorm | PreNorm | None:
    return None if getattr(config, "is_decoder", False) else ARCHITECTURES.get(config.model_type)
