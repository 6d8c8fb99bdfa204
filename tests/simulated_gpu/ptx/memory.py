"""Instructions that read or write memory. Every access is checked for its alignment and its bounds."""

from tests.simulated_gpu.ptx.parsing import elements
from tests.simulated_gpu.ptx.scope import integer_type, width

# The new value, from the `old` one and the sources.
ATOMIC = {
    "add": "old + {0}",
    "inc": "old >= {0} ? 0 : old + 1",
    "exch": "{0}",
    "cas": "old == {0} ? {1} : old",
    "max": "old > {0} ? old : {0}",
    "min": "old < {0} ? old : {0}",
}


def _pointer(scope, instruction, operand, count):
    """Declares `at`, which points to `count` elements."""
    base, _, offset = operand.strip("[]").replace(" ", "").partition("+")
    address, size = f"{scope.bits(base)} + (s64){offset or 0}", count * width(instruction.type) // 8
    if any(modifier.startswith("shared") for modifier in instruction.modifiers):
        address = f"in_shared({address}, {size})"
    elif "global" in instruction.modifiers:
        address = f"in_global({address}, {size}, last_bounds[{scope.accesses}])"
        scope.accesses += 1
    elif "param" not in instruction.modifiers:
        address = f"aligned({address}, {size})"
    return f"{integer_type(instruction.type)}* at = (void*)({address});"


def load(scope, instruction):
    targets, where = elements(instruction.operands[0]), instruction.operands[1]
    copies = (f"{scope.bits(name)} = at[{i}];" for i, name in enumerate(targets) if name != "_")
    return " ".join((_pointer(scope, instruction, where, len(targets)), *copies))


def store(scope, instruction):
    where, sources = instruction.operands[0], elements(instruction.operands[1])
    copies = (f"at[{i}] = {scope.bits(name)};" for i, name in enumerate(sources) if name != "_")
    return " ".join((_pointer(scope, instruction, where, len(sources)), *copies))


def atomic(scope, instruction):
    """Threads run one at a time, so any update is atomic."""
    target, where, *sources = instruction.operands if instruction.name == "atom" else ("unused", *instruction.operands)
    type_ = instruction.type
    new = instruction.choose(ATOMIC).format(*(scope.read(source, type_) for source in sources))
    old, new = (f"as_{type_}(*at)", f"bits_{type_}({new})") if instruction.is_float else ("*at", new)
    pointer = _pointer(scope, instruction, where, 1)
    return f"{pointer} __auto_type old = {old}; *at = {new}; {scope.write(target, type_, 'old')}"


def convert_address(scope, instruction):
    """An address in shared memory counts from its start. All others are the host's."""
    target, source = map(scope.bits, instruction.operands)
    shift = "(u64)shared" if "shared" in instruction.modifiers else "0"
    return f"{target} = {source} {'-' if 'to' in instruction.modifiers else '+'} {shift};"


INSTRUCTIONS = {"ld": load, "st": store, "atom": atomic, "red": atomic, "cvta": convert_address}
