"""Filling kernel.c with one kernel."""

import re
from pathlib import Path

from tests.simulated_gpu.ptx import arithmetic, control, memory
from tests.simulated_gpu.ptx.parsing import parse
from tests.simulated_gpu.ptx.scope import Scope, identifier

INSTRUCTIONS = arithmetic.INSTRUCTIONS | memory.INSTRUCTIONS | control.INSTRUCTIONS
MOST_SHARED = 49152


def translate(ptx, name):
    kernel = parse(ptx.decode(), name)
    scope = Scope(kernel)
    if scope.shared_size > MOST_SHARED:
        raise RuntimeError(f"{name} has {scope.shared_size} bytes of static shared memory")
    body = [_line(scope, line) for line in kernel.body]
    registers = [f"u64 {register};" for register in sorted(scope.registers)]
    local = [f"{_declaration(variable)};" for variable in kernel.variables if variable.space == "local"]
    static = [v for v in (*kernel.parameters, *kernel.variables) if v.space not in ("local", "shared")]
    parts = {
        "SIZES": [
            f"enum {{ SHARED_SIZE = {scope.shared_size}, MOST_THREADS = {kernel.most_threads},",
            f"ACCESSES = {scope.accesses} }};",
        ],
        "VARIABLES": [f"static {_declaration(variable)} = {{{variable.values}}};" for variable in static],
        "THREAD'S OWN": local + registers if scope.waits else local,
        "BODY": [*([] if scope.waits else registers), "switch (stop) {", *scope.stops, "}", *body],
        "PARAMETERS": [
            f"memcpy({identifier(p.name)}, arguments[{i}], {p.size});" for i, p in enumerate(kernel.parameters)
        ],
    }
    template = Path(__file__).with_name("kernel.c").read_text()
    return re.sub(r"// <(.*)>", lambda gap: "\n".join(parts[gap[1]]), template)


def _declaration(variable):
    return f"_Alignas(16) u{variable.bits} {identifier(variable.name)}[{variable.count}]"


def _line(scope, line):
    if isinstance(line, str):
        return f"{identifier(line)}:;"
    # Calls lie on paths that are seldom taken, such as a failed assertion's, so it is a fault only to reach one.
    of_a_call = any(re.match(r"\[(param|retval)\d", operand) for operand in line.operands)
    code = None if of_a_call else INSTRUCTIONS.get(line.name, arithmetic.formula)(scope, line)
    code = code or f'fault("untranslated {".".join((line.name, *line.modifiers))}", 0);'
    return f"if ({scope.read(line.guard, 'pred')}) {{ {code} }}" if line.guard else f"{{ {code} }}"
