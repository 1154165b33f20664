"""The dtypes of tensors, under the array API standard's names."""

from plait._native import DType

__all__ = [
    "DType",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

bool = DType.bool
int8 = DType.i8
int16 = DType.i16
int32 = DType.i32
int64 = DType.i64
uint8 = DType.u8
uint16 = DType.u16
uint32 = DType.u32
uint64 = DType.u64
float16 = DType.f16
bfloat16 = DType.bf16
float32 = DType.f32
float64 = DType.f64
