"""Reading one kernel out of a module's PTX."""

import re
from typing import NamedTuple

TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local)\s+\.align\s+\d+\s+\.[usbf](?P<bits>\d+)\s+(?P<name>[\w$]+)"
    r"(?:\[(?P<count>\d*)\])?(?:\s*=\s*\{?(?P<values>[\d, ]*)\}?)?\s*;"
)
PARAMETER = re.compile(r"\.[usbf](?P<bits>\d+)\s.*?(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?\s*$", re.DOTALL)
STATEMENT = re.compile(r"\s*(?:[{}]|(?P<label>[\w$]+):|(?P<text>[^;]+);)")
INSTRUCTION = re.compile(r"(?:@(?P<guard>\S+)\s+)?(?P<opcode>[\w.:]+)\s*(?P<operands>.*)", re.DOTALL)
OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")


class Variable(NamedTuple):
    space: str
    name: str
    bits: int
    count: int
    values: str = ""

    @property
    def size(self):
        return self.bits // 8 * self.count


class Instruction(NamedTuple):
    """`@%p1 add.rn.f32 %f1, %f2, %f3` has the guard %p1, the name add, and the modifiers rn and f32."""

    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str]

    @property
    def types(self):
        return [modifier for modifier in self.modifiers if TYPE.fullmatch(modifier)]

    @property
    def type(self):
        """That of the sources."""
        return self.types[-1]

    @property
    def is_float(self):
        return self.type[0] == "f"

    def choose(self, by_modifier, default=None):
        return next((value for modifier, value in by_modifier.items() if modifier in self.modifiers), default)


class Kernel(NamedTuple):
    parameters: list[Variable]
    variables: list[Variable]
    most_threads: int
    body: list[str | Instruction]  # a string is a label


def parse(ptx, name):
    ptx = re.sub(r"//.*", "", ptx)
    entry = re.search(rf"\.entry\s+{re.escape(name)}\s*\((?P<parameters>.*?)\)(?P<limits>[^{{]*)\{{", ptx, re.DOTALL)
    body = _to_closing_brace(ptx[entry.end() :])
    parameters = [PARAMETER.search(text) for text in entry["parameters"].split(",") if text.strip()]
    variables = {  # the kernel's own hide those of the same name in the functions before it
        v["name"]: Variable(v["space"], v["name"], int(v["bits"]), int(v["count"] or 1), v["values"] or "")
        for v in VARIABLE.finditer(ptx[: entry.start()] + body)
    }
    most_threads = re.search(r"\.maxntid\s+(\d+)", entry["limits"])
    return Kernel(
        [Variable("param", p["name"], int(p["bits"]), int(p["count"] or 1)) for p in parameters],
        list(variables.values()),
        int(most_threads[1]) if most_threads else 1024,
        list(_statements(body)),
    )


def _to_closing_brace(text):
    depth = 1
    for brace in re.finditer(r"[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    raise ValueError("the kernel does not end")


def _statements(body):
    for statement in STATEMENT.finditer(body):
        text = (statement["text"] or "").strip()
        if statement["label"]:
            yield statement["label"]
        elif text and not text.startswith("."):  # not a declaration
            parts = INSTRUCTION.fullmatch(text)
            name, *modifiers = parts["opcode"].split(".")
            yield Instruction(parts["guard"], name, modifiers, OPERAND.findall(parts["operands"]))


def elements(vector):
    """The registers of `{%r1, %r2}`, or a single one."""
    return [name.strip() for name in vector.strip("{}").split(",")]
