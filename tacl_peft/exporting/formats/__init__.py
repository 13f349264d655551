"""The formats of an export. Each is one module, which writes it, loads it and shows its use."""

from types import MappingProxyType

from tacl_peft.exporting.formats.adapter import Adapter
from tacl_peft.exporting.formats.encoder import Encoder
from tacl_peft.exporting.formats.merged import Merged
from tacl_peft.exporting.formats.onnx import Onnx, OnnxInt8

FORMATS = MappingProxyType(
    {
        "merged": Merged(),
        "adapter": Adapter(),
        "encoder": Encoder(),
        "onnx": Onnx(),
        "onnx-int8": OnnxInt8(),
    }
)
