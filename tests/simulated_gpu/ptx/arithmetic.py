"""Instructions that compute a register from others. Each function takes the scope and an instruction, and gives C."""

from tests.simulated_gpu.ptx.parsing import elements
from tests.simulated_gpu.ptx.scope import integer_type, width

# The sources are {0}, {1} and so on; {bits} is their width, and {f} the suffix of C's functions for their type.
FOR_ALL = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "neg": "-{0}",
}
FOR_FLOATS = FOR_ALL | {
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "fma{f}({0}, {1}, {2})",
    "fma.rm": "fma_rounding_down({0}, {1}, {2})",
    "min": "fmin{f}({0}, {1})",
    "max": "fmax{f}({0}, {1})",
    "min.NaN": "isunordered({0}, {1}) ? NAN : fmin{f}({0}, {1})",
    "max.NaN": "isunordered({0}, {1}) ? NAN : fmax{f}({0}, {1})",
    "abs": "fabs{f}({0})",
    "copysign": "copysign{f}({1}, {0})",
    "rcp": "1 / {0}",
    "sqrt": "sqrt{f}({0})",
    "rsqrt": "1 / sqrt{f}({0})",
    "ex2": "exp2f({0})",
    "lg2": "log2f({0})",
    "tanh": "tanhf({0})",
}
FOR_INTEGERS = FOR_ALL | {
    "div": "{1} ? {0} / {1} : -1",
    "rem": "{1} ? {0} % {1} : -1",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "abs": "llabs({0})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "(u32){1} >= {bits} ? 0 : (u64){0} << (u32){1}",
    "shr": "(u32){1} >= {bits} ? ({0} < 0 ? -1 : 0) : {0} >> (u32){1}",
    "bfi": "insert_bits({0}, {1}, {2}, {3})",
    "prmt": "permute_bytes({0}, {1}, {2})",
    "popc": "__builtin_popcountll({0})",
    "clz": "{0} ? __builtin_clzll({0}) - (64 - {bits}) : {bits}",
    "activemask": "-1",
}
ORDER = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "lo": "<",
    "ls": "<=",
    "hi": ">",
    "hs": ">=",
}
ROUNDING = {"rzi": "trunc", "rni": "nearbyint", "rmi": "floor", "rpi": "ceil"}


def formula(scope, instruction):
    """None for an instruction that the tables lack."""
    if not instruction.types or "cc" in instruction.modifiers:  # cc: it sets the carry
        return None
    table = FOR_FLOATS if instruction.is_float else FOR_INTEGERS
    names = [*(f"{instruction.name}.{modifier}" for modifier in instruction.modifiers), instruction.name]
    text = next((table[name] for name in names if name in table), None)
    fields = {"bits": width(instruction.type), "f": "" if instruction.type == "f64" else "f"}
    return text and scope.result(instruction, text.format(*scope.sources(instruction), **fields))


def multiply(scope, instruction):
    if instruction.is_float:
        return formula(scope, instruction)
    (a, b, *_), type_ = scope.sources(instruction), instruction.type
    huge = "__int128" if type_[0] == "s" else "unsigned __int128"
    value = f"(u64)(({huge}){a} * {b} >> {width(type_)})" if "hi" in instruction.modifiers else f"(u64){a} * (u64){b}"
    if instruction.name == "mad":
        value += f" + {scope.bits(instruction.operands[3])}"
    return scope.result(
        instruction, value, f"{type_[0]}{2 * width(type_)}" if "wide" in instruction.modifiers else None
    )


def move(scope, instruction):
    """It also splits a register into a vector of narrower ones, or joins them."""
    targets, sources = map(elements, instruction.operands)
    to, from_ = (width(instruction.type) // len(side) for side in (targets, sources))
    if len(targets) == len(sources):
        return f"{scope.bits(targets[0])} = {scope.bits(sources[0])};"
    whole = " | ".join(f"(u64)(u{from_}){scope.bits(name)} << {i * from_}" for i, name in enumerate(sources))
    parts = (f"{scope.bits(name)} = (u{to})(whole >> {i * to});" for i, name in enumerate(targets) if name != "_")
    return f"u64 whole = {whole}; {' '.join(parts)}"


def convert(scope, instruction):
    if len(instruction.types) != 2:  # it packs two results
        return None
    to, (value,) = instruction.types[0], scope.sources(instruction)
    value = f"{instruction.choose(ROUNDING, '')}({value})"
    if to[0] == "f":
        return scope.result(instruction, f"fmin(fmax({value}, 0), 1)" if "sat" in instruction.modifiers else value, to)
    if not instruction.is_float:
        return scope.result(instruction, value, to)
    least, kind = -(2 ** (width(to) - 1)) if to[0] == "s" else 0, integer_type(to)
    most = least + 2 ** width(to) - 1
    clamped = (
        f"x != x ? 0 : x <= {least}.0 ? ({kind}){least % 2**64}ull : x >= {most}.0 ? ({kind}){most}ull : ({kind})x"
    )
    return f"double x = {value}; {scope.result(instruction, clamped, to)}"


def compare(scope, instruction):
    (a, b, *_), test = scope.sources(instruction), instruction.modifiers[0]
    unordered = f"({a} != {a} || {b} != {b})"
    if test in ("nan", "num"):
        value = unordered if test == "nan" else f"!{unordered}"
    elif test.endswith("u"):
        value = f"{unordered} || {a} {ORDER[test[:2]]} {b}"
    else:
        value = f"!{unordered} && {a} {ORDER[test]} {b}"
    if operator := instruction.choose({"and": "&", "or": "|", "xor": "^"}):
        value = f"({value}) {operator} {scope.read(instruction.operands[3], 'pred')}"
    return scope.result(instruction, value, "pred")


def classify(scope, instruction):
    test = instruction.choose({"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan"})
    return test and scope.result(instruction, f"!!{test}({scope.sources(instruction)[0]})", "pred")


def select(scope, instruction):
    target, if_true, if_false, condition = map(scope.bits, instruction.operands)
    return f"{target} = {condition} & 1 ? {if_true} : {if_false};"


def funnel_shift(scope, instruction):
    low, high, count = scope.sources(instruction)
    count = f"({count} & 31)" if "wrap" in instruction.modifiers else f"({count} > 32 ? 32 : {count})"
    both = f"((u64){high} << 32 | {low})"
    return scope.result(
        instruction, f"{both} << {count} >> 32" if "l" in instruction.modifiers else f"{both} >> {count}"
    )


def extract_bits(scope, instruction):
    value, start, length = scope.sources(instruction)
    at_top = f"({instruction.type[0]}64)((u64){value} << (64 - (u8){start} - (u8){length}))"
    return scope.result(instruction, f"{at_top} >> (64 - (u8){length})")


INSTRUCTIONS = {
    "mul": multiply,
    "mad": multiply,
    "mov": move,
    "cvt": convert,
    "setp": compare,
    "testp": classify,
    "selp": select,
    "shf": funnel_shift,
    "bfe": extract_bits,
}
