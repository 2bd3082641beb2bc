"""Operations on one number, each a single instruction when compiled."""

from typing import Any

from codep_cli.jit.kernels import inlined, intrinsic


@inlined
def squared(value: float) -> float:
    """Python's `value**2` may round otherwise."""
    return value * value


def _counting(instruction: str) -> Any:
    def typed(typing: Any, word: Any) -> Any:
        from llvmlite import ir

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], ir.IntType(1)(0))

        return word(word), generate

    return typed


@intrinsic(_counting("cttz"))
def trailing_zeros(word: Any) -> Any:
    return (int(word) & -int(word)).bit_length() - 1


@intrinsic(_counting("ctlz"))
def leading_zeros(word: Any) -> Any:
    return 64 - int(word).bit_length()
