"""A kernel's operands as C expressions. Every register is a u64 that holds its value's bits."""

import re

from tests.simulated_gpu.ptx.parsing import Instruction

SPECIAL = {"tid": "self->position", "ntid": "block_size", "ctaid": "block", "nctaid": "grid_size"}
WAITING = ("bar", "barrier", "shfl", "vote")


def identifier(name):
    return "v_" + re.sub(r"\W", "_", name)


def width(type_):
    return 1 if type_ == "pred" else int(type_[1:])


def integer_type(type_):
    return ("s" if type_[0] == "s" else "u") + str(max(width(type_), 8))


class Scope:
    """Gathers the registers, accesses and stops of one kernel as its instructions are translated."""

    def __init__(self, kernel):
        # The registers of a thread that waits for others must outlast its function call.
        self.waits = any(isinstance(line, Instruction) and line.name in WAITING for line in kernel.body)
        self.registers, self.stops, self.accesses, self.shared_size = set(), [], 0, 0
        self.symbols = {"%laneid": "(self->index % 32)", "WARP_SZ": "32"}
        for variable in (*kernel.parameters, *kernel.variables):
            if variable.space == "shared":
                self.symbols[variable.name] = f"{self.shared_size}ull"
                self.shared_size += -(-variable.size // 16) * 16
            else:
                self.symbols[variable.name] = (
                    f"(u64){'self->' * (variable.space == 'local')}{identifier(variable.name)}"
                )

    def bits(self, operand):
        if operand[0] == "!":
            return f"(!{self.bits(operand[1:])})"
        if operand in self.symbols:
            return self.symbols[operand]
        if special := re.fullmatch(r"%(n?(?:tid|ctaid))\.([xyz])", operand):
            return f"{SPECIAL[special[1]]}[{'xyz'.index(special[2])}]"
        if operand[:2].lower() in ("0f", "0d"):  # a float's bits, in hexadecimal
            return f"0x{operand[2:]}ull"
        if re.fullmatch(r"-?(0x[\da-fA-F]+|\d+)U?", operand):
            return f"({operand.rstrip('U')}ull)"
        self.registers.add(identifier(operand))
        return "self->" * self.waits + identifier(operand)

    def read(self, operand, type_):
        bits = self.bits(operand)
        if type_[0] == "f":
            return f"as_{type_}({bits})"
        return f"({bits} & 1)" if type_ == "pred" else f"(({integer_type(type_)}){bits})"

    def sources(self, instruction):
        return [self.read(operand, instruction.type) for operand in instruction.operands[1:]]

    def write(self, operand, type_, value):
        if type_[0] == "f":
            return f"{self.bits(operand)} = bits_{type_}({value});"
        return f"{self.bits(operand)} = " + (
            f"({value}) & 1;" if type_ == "pred" else f"({integer_type(type_)})({value});"
        )

    def result(self, instruction, value, type_=None):
        return self.write(instruction.operands[0], type_ or instruction.type, value)

    def stop(self, whom):
        """Leave the thread's function until its WARP or its BLOCK has come this far."""
        number = len(self.stops)
        self.stops.append(f"case {whom}_STOP + {number}: goto resume{number};")
        return f"return {whom}_STOP + {number}; resume{number}:;"
