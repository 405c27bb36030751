"""Translate a traced program into LLVM instructions, on scalars or on vectors."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpuclust_kernels.formulas.tracing import Instruction, Program
from gpuclust_kernels.numba_backend.elementary import elementary_program

BUILDER_METHODS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "where": "select",
}
INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "fma": "fmuladd"}
ORDERINGS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}


class Emitter:
    """Writes instructions on one floating-point type, `real`."""

    def __init__(self, builder: Any, real: Any) -> None:
        self.builder, self.real = builder, real
        self.count = real.count if isinstance(real, ir.VectorType) else None
        self.single = isinstance(real.element if self.count else real, ir.FloatType)
        self.width, self.mantissa, self.bias = (32, 23, 127) if self.single else (64, 52, 1023)
        self.word, self.int32 = self.integers(self.width), self.integers(32)

    def integers(self, width: int) -> Any:
        return ir.VectorType(ir.IntType(width), self.count) if self.count else ir.IntType(width)

    def constant(self, kind: Any, value: float) -> Any:
        return ir.Constant(kind, [kind.element(value)] * self.count if self.count else value)

    def intrinsic(self, name: str, *operands: Any) -> Any:
        kind = operands[0].type
        suffix = f"{'f' if kind == self.real else 'i'}{self.width}"
        name = f"llvm.{name}.v{self.count}{suffix}" if self.count else f"llvm.{name}.{suffix}"
        signature = ir.FunctionType(kind, [kind] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, operands)

    def to_real(self, small_words: Any) -> Any:
        """Before AVX-512, 64-bit integers have no conversion. Put them in a float's lowest bits."""
        shifter = self.constant(self.real, 2.0**self.mantissa)
        bits = self.builder.or_(small_words, self.builder.bitcast(shifter, self.word))
        return self.builder.fsub(self.builder.bitcast(bits, self.real), shifter)

    def run(self, program: Program, inputs: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        for position, instruction in enumerate(program.instructions):
            if instruction.operation != "input":
                values.append(self.emit(instruction, *(values[i] for i in instruction.operands)))
            elif instruction.kind == "bits":  # Words travel in the lanes of floats.
                values.append(self.builder.bitcast(inputs[position], self.word))
            else:
                values.append(inputs[position])
        return [values[i] for i in program.outputs]

    def emit(self, instruction: Instruction, *operands: Any) -> Any:
        builder, operation = self.builder, instruction.operation
        if operation in BUILDER_METHODS:
            return getattr(builder, BUILDER_METHODS[operation])(*operands)
        if operation in INTRINSICS:
            return self.intrinsic(INTRINSICS[operation], *operands)
        if operation in ORDERINGS:
            return builder.fcmp_ordered(ORDERINGS[operation], *operands)
        match operation:
            case "constant":
                return self.constant(self.real, instruction.constant)
            case "not_equal":
                return builder.fcmp_unordered("!=", *operands)
            case "isnan":
                return builder.fcmp_unordered("uno", operands[0], operands[0])
            case "maximum" | "minimum":
                ordering = ">" if operation == "maximum" else "<"
                return builder.select(
                    builder.fcmp_ordered(ordering, *operands[::-1]), *operands[::-1]
                )
            case "bitwise_invert":
                return builder.xor(operands[0], self.constant(operands[0].type, -1))
            case "popcount":
                return self.to_real(self.intrinsic("ctpop", *operands))
            case "exponent":  # floor(log2(x)) of a positive normal number.
                bits = builder.bitcast(operands[0], self.word)
                biased = builder.lshr(bits, self.constant(self.word, self.mantissa))
                return builder.fsub(self.to_real(biased), self.constant(self.real, self.bias))
            case "two_to":  # Adding 2^mantissa leaves a whole number in the lowest bits.
                shifter = self.constant(self.real, 2.0**self.mantissa + self.bias)
                bits = builder.bitcast(builder.fadd(operands[0], shifter), self.word)
                raised = builder.shl(bits, self.constant(self.word, self.mantissa))
                return builder.bitcast(raised, self.real)
        return self.run(elementary_program(operation, self.single), operands)[0]
