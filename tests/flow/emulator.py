"""Runs the GPU kernels' own Python bodies with no GPU, through the GPU back end's own launches.

A thread is a generator that yields at each barrier. Between barriers the threads run one at a time in a shuffled
order, and shared memory starts as NaN, so a missing barrier or a read of what nobody wrote changes the result.
"""

import ast
import functools
import inspect
import itertools
import random
from types import FunctionType, SimpleNamespace

import numpy as np
from cupyx import jit

from flow.kernels import gpu, pixel, tiles


class Barriers(ast.NodeTransformer):
    def visit_Call(self, node):
        return ast.Yield(ast.Constant(node.lineno)) if ast.unparse(node.func) == "jit.syncthreads" else node


def as_generator(kernel):
    tree = Barriers().visit(ast.parse(inspect.getsource(kernel)))
    tree.body[0].body.append(ast.Expr(ast.Yield(ast.Constant(None))))
    module = compile(ast.fix_missing_locations(tree), inspect.getfile(kernel), "exec")
    return FunctionType(next(filter(inspect.iscode, module.co_consts)), kernel.__globals__)


def triples(x, y, z):
    return [SimpleNamespace(x=i, y=j, z=k) for k, j, i in itertools.product(range(z), range(y), range(x))]


class Emulator(gpu.Gpu):
    xp = np

    def __init__(self):
        self.random = random.Random(0)
        self.cuda = SimpleNamespace(shared_memory=self.shared_memory, atomic_add=self.atomic_add)
        replaced = {jit: self.cuda, pixel.my_rows: tiles.my_rows, pixel.my_columns: tiles.my_columns}
        self.body = functools.cache(lambda kernel: gpu.bind(as_generator(kernel), replaced, lambda helper: helper))

    def shared_memory(self, dtype, size):
        if self.shared is None:
            self.shared = np.full(size, np.nan, dtype)
        return self.shared

    def atomic_add(self, array, index, value):
        array[index] += value

    def launch(self, kernel, grid, block, *args):
        self.cuda.gridDim, self.cuda.blockDim = (SimpleNamespace(x=x, y=y, z=z) for x, y, z in (grid, block))
        for position in self.random.sample(triples(*grid), np.prod(grid)):
            self.cuda.blockIdx, self.shared = position, None
            threads = [(index, self.body(kernel)(*args)) for index in triples(*block)]
            barriers = True
            while barriers != {None}:
                self.random.shuffle(threads)
                barriers = set()
                for self.cuda.threadIdx, thread in threads:
                    barriers.add(next(thread, None))
                assert len(barriers) == 1, f"threads wait at different barriers: lines {barriers}"

    def download(self, array):
        return array
