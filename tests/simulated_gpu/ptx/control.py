"""Instructions that jump, or wait for other threads."""

from tests.simulated_gpu.ptx.scope import identifier

# The lane that a shuffle reads, and whether that is within reach. `segment` masks the lane's bits that stay.
SHUFFLES = {
    "down": ("lane + step", "<="),
    "up": ("lane - step", ">="),
    "bfly": ("lane ^ step", "<="),
    "idx": ("lane & segment | step & ~segment", "<="),
}


def barrier(scope, instruction):
    return scope.stop("WARP" if "warp" in instruction.modifiers else "BLOCK")


def _exchange(scope, value, read):
    """Each thread of the warp posts a value, reads the others', and waits until they have read its own."""
    return (
        f"self->posted = {scope.bits(value)}; {scope.stop('WARP')}"
        f"{{ int lane = self->index % 32; Thread* warp = self - lane; {read} }} {scope.stop('WARP')}"
    )


def shuffle(scope, instruction):
    targets, value, step, limits, _ = instruction.operands
    target, _, valid = targets.partition("|")
    source, within = instruction.choose(SHUFFLES)
    read = (
        f"int step = {scope.bits(step)} & 31, limits = {scope.bits(limits)}, segment = limits >> 8 & 31;"
        f"int source = {source}, valid = source {within} (lane & segment | limits & 31 & ~segment);"
        f"{scope.bits(target)} = warp[valid ? source : lane].posted; {scope.bits(valid or 'unused')} = valid;"
    )
    return _exchange(scope, value, read)


def vote(scope, instruction):
    if "ballot" not in instruction.modifiers:
        return None
    target, value, members = instruction.operands
    read = (
        "u32 ballot = 0;"
        "for (int i = 0; i < 32 && warp[i].index == self->index - lane + i; ++i) ballot |= (warp[i].posted & 1) << i;"
        f"{scope.bits(target)} = ballot & {scope.bits(members)};"
    )
    return _exchange(scope, value, read)


INSTRUCTIONS = {
    "bra": lambda scope, instruction: f"goto {identifier(instruction.operands[0])};",
    **dict.fromkeys(("ret", "exit"), lambda scope, instruction: "return DONE;"),
    **dict.fromkeys(("membar", "fence"), lambda scope, instruction: ";"),
    **dict.fromkeys(("bar", "barrier"), barrier),
    "shfl": shuffle,
    "vote": vote,
}
