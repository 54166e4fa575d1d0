"""Makes up cells from all the operators that `compile_cell` takes. The seed decides everything."""

import random
from collections.abc import Callable

from rnnbench.base.mxnet_api import mx

rnn = mx.gluon.rnn
WIDTHS = (1, 2, 3, 5, 7, 12, 16, 17, 33, 70)


def _untied(F, x, axis=1):
    """Where copies of a feature tie for the largest, MXNet's gradient counts each of them."""
    return x + F.cumsum(F.ones_like(x), axis=axis) / 64


# Each stays finite for any input.
UNARY: dict[str, Callable] = {
    "tanh": lambda F, x: F.tanh(x),
    "sigmoid": lambda F, x: F.sigmoid(x),
    "relu": lambda F, x: F.relu(x),
    "softsign": lambda F, x: F.softsign(x),
    "activation relu": lambda F, x: F.Activation(x, "relu"),
    "softrelu": lambda F, x: F.Activation(x, "softrelu"),
    "leaky": lambda F, x: F.LeakyReLU(x, slope=0.125),
    "elu": lambda F, x: F.LeakyReLU(x, act_type="elu", slope=0.5),
    "gelu": lambda F, x: F.LeakyReLU(F.softsign(x) * 3, act_type="gelu"),
    "hard sigmoid": lambda F, x: F.hard_sigmoid(x),
    "clip": lambda F, x: F.clip(x, -0.5, 0.75),
    "abs": lambda F, x: F.abs(x),
    "negative": lambda F, x: F.negative(x),
    "scalars": lambda F, x: (1 - x) * 0.5 + x / 3 - 0.25,
    "exp": lambda F, x: F.exp(F.tanh(x)) + F.expm1(-F.abs(x)),
    "log": lambda F, x: F.log(F.square(x) + 1) + F.log1p(F.sigmoid(x)),
    "roots": lambda F, x: F.rsqrt(x * x + 1) + F.sqrt(F.sigmoid(x) + 0.5),
    "reciprocal": lambda F, x: F.reciprocal(2 + F.tanh(x)) + 2 / (3 + F.softsign(x)),
    "powers": lambda F, x: F.tanh(x) ** 2 + F.softsign(x) ** 3 + (F.sigmoid(x) + 1) ** 0.5,
    "waves": lambda F, x: F.sin(F.softsign(x) * 4) + F.cos(F.tanh(x)) + F.arctan(x) + F.erf(x),
    "bounds": lambda F, x: F.minimum(F.maximum(x, -0.3), 0.8),
    "like": lambda F, x: F.ones_like(x) - x + F.zeros_like(x),
    "softmax": lambda F, x: F.softmax(x),
    "warm softmin": lambda F, x: F.softmin(x, temperature=2.0),
    "log softmax": lambda F, x: F.log_softmax(F.softsign(x)),
    "cumulative": lambda F, x: F.cumsum(F.softmax(x), axis=1),
    "l2": lambda F, x: F.L2Normalization(x, eps=0.1),
    "centred": lambda F, x: F.broadcast_sub(x, F.mean(x, 1, keepdims=True)),
    "less max": lambda F, x: F.broadcast_sub(x, F.max(_untied(F, x), -1, keepdims=True) * 0.5),
    "plus min": lambda F, x: F.broadcast_add(x, F.min(_untied(F, x), 1).expand_dims(1)),
    "by sum": lambda F, x: F.broadcast_div(x, F.sum(F.abs(x), 1, keepdims=True) + 1),
    "by norm": lambda F, x: F.broadcast_div(x, F.norm(F.abs(x) + 1, axis=1, keepdims=True)),
    "reversed": lambda F, x: F.reverse(x, axis=1),
    "dropout": lambda F, x: F.Dropout(x, 0.25),
}
BINARY: dict[str, Callable] = {
    "add": lambda F, a, b: a + b,
    "sub": lambda F, a, b: F.elemwise_sub(a, b),
    "gate": lambda F, a, b: a * F.sigmoid(b),
    "div": lambda F, a, b: a / (F.abs(b) + 1),
    "add_n": lambda F, a, b: F.add_n(a, b, a) / 3,
    "maximum": lambda F, a, b: F.maximum(a, b + 0.01),
    "minimum": lambda F, a, b: F.broadcast_minimum(a + 0.01, b),
    "power": lambda F, a, b: F.broadcast_power(F.sigmoid(a) + 0.5, F.tanh(b)),
    "where": lambda F, a, b: F.where(a > 0.1, a, b),
    "where by row": lambda F, a, b: F.where(F.sum(b, 1) < 0.05, a, b),
    "mixture": lambda F, a, b: F.sum(
        F.softmax(F.stack(a, b, axis=1), axis=1) * F.stack(b, a, axis=1), 1
    ),
}


class RandomCell(rnn.HybridRecurrentCell):
    """Its step is a list of functions, each of which adds one value to those before."""

    def __init__(self, seed: str, input_size: int, output_size: int = 0) -> None:
        super().__init__()
        draw = random.Random(seed)
        self.sizes = [draw.choice(WIDTHS) for _ in range(draw.randint(1, 3))]
        self.output_size = output_size or draw.choice(WIDTHS)
        plan = _Plan(self, draw, [input_size, *self.sizes])
        # A step may have no product at all.
        plan.has_products = draw.random() > 0.1
        plan.of_both(0, 1)
        for _ in range(draw.randint(2, 10)):
            draw.choice(plan.MOVES)(plan)
        whole = plan.all_unread()
        self.results = [
            plan.add(width, _bounded, plan.resized(draw.choice([whole, plan.pick()]), width))
            for width in self.sizes
        ]
        self.results.insert(0, plan.resized(whole, self.output_size))
        self.program = plan.program

    def state_info(self, batch_size: int = 0) -> list[dict]:
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in self.sizes]

    def hybrid_forward(self, F, x, states, **weights):
        values = [x, *states]
        for function, reads in self.program:
            values.append(function(F, *(weights[n] if n in weights else values[n] for n in reads)))
        output, *states = (values[n] for n in self.results)
        return output, states


def _bounded(F, x):
    return F.tanh(x)


class _Plan:
    """Values are known by their numbers, and weights by their names."""

    def __init__(self, cell: RandomCell, draw: random.Random, widths: list[int]) -> None:
        self.cell, self.draw, self.widths, self.program = cell, draw, widths, []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.has_products = True

    def add(self, width: int, function: Callable, *reads: int | str) -> int:
        self.program.append((function, reads))
        self.widths.append(width)
        return len(self.widths) - 1

    def weight(self, *shape: int) -> str:
        """Often takes a weight that is in use already."""
        same = [name for name, its in self.shapes.items() if its == shape]
        if same and self.draw.random() < 0.5:
            return self.draw.choice(same)
        name = f"w{len(self.shapes)}_weight"
        self.shapes[name] = shape
        scale = 1.5 / max(shape) ** 0.5 if len(shape) > 1 else 0.8
        setattr(
            self.cell, name, self.cell.params.get(name, shape=shape, init=mx.init.Uniform(scale))
        )
        return name

    def pick(self) -> int:
        return max(self.draw.randrange(len(self.widths)) for _ in range(2))

    def resized(self, value: int, width: int) -> int:
        has = self.widths[value]
        if has == width:
            return value
        if self.has_products and self.draw.random() < 0.7:
            return self.product(value, width)
        if has < width:
            times = -(-width // has)
            grow = self.draw.choice(
                [lambda F, x: F.tile(x, (1, times)), lambda F, x: F.repeat(x, times, axis=1)]
            )
            value, has = self.add(has * times, grow, value), has * times
        start = self.draw.randint(0, has - width)
        return self.add(width, lambda F, x: F.slice_axis(x, 1, start, start + width), value)

    def product(self, value: int, width: int) -> int:
        has, form = self.widths[value], self.draw.randrange(4)
        if form == 0:
            return self.add(width, lambda F, x, w: F.dot(x, w), value, self.weight(has, width))
        if form == 1:
            weight = self.weight(width, has)
            return self.add(width, lambda F, x, w: F.dot(x, w * 0.5, False, True), value, weight)
        weights = [self.weight(width, has), self.weight(width)][: form - 1]
        options = {"num_hidden": width, "no_bias": form == 2}
        return self.add(width, lambda F, *x: F.FullyConnected(*x, **options), value, *weights)

    def of_both(self, a: int, b: int) -> int:
        function = BINARY[self.draw.choice(list(BINARY))]
        return self.add(self.widths[b], function, self.resized(a, self.widths[b]), b)

    def all_unread(self) -> int:
        read = {n for _, reads in self.program for n in reads}
        return self.join([n for n in range(len(self.widths)) if n not in read])

    def join(self, parts: list[int]) -> int:
        width = sum(self.widths[n] for n in parts)
        return self.add(width, lambda F, *x: F.concat(*x, dim=1), *parts)

    def unary(self) -> None:
        value = self.pick()
        self.add(self.widths[value], UNARY[self.draw.choice(list(UNARY))], value)

    def binary(self) -> None:
        self.of_both(self.pick(), self.pick())

    def dense(self) -> None:
        self.resized(self.pick(), self.draw.choice(WIDTHS))

    def concat(self) -> None:
        self.join([self.pick(), self.pick()])

    def gates(self) -> None:
        def gated(F, x):
            a, _, c = F.split(x, 3)
            return F.sigmoid(a) * c

        width = self.draw.choice(WIDTHS[:-1])
        self.add(width, gated, self.resized(self.pick(), 3 * width))

    def scaled(self) -> None:
        value = self.pick()
        weight = self.weight(1, self.draw.choice([1, self.widths[value]]))
        self.add(self.widths[value], lambda F, x, w: F.broadcast_mul(x, F.tanh(w)), value, weight)

    def layer_norm(self) -> None:
        value = self.pick()
        width = self.widths[value]
        weights = self.weight(width), self.weight(width)
        self.add(width, lambda F, *x: F.LayerNorm(*x, eps=0.0625), value, *weights)

    def groups(self) -> None:
        count, size = self.draw.randint(2, 4), self.draw.choice(WIDTHS[1:6])
        width, function = self.draw.choice(
            [
                (count, lambda F, x: F.max(_untied(F, x, 2), 2)),
                (size, lambda F, x: F.mean(x, 1)),
                (count * size, lambda F, x: F.softmax(x, axis=1).transpose((0, 2, 1)).flatten()),
                (
                    count * size,
                    lambda F, x: F.broadcast_mul(x, F.tanh(F.sum(x, 1, True))).flatten(),
                ),
            ]
        )
        value = self.resized(self.pick(), count * size)
        self.add(width, lambda F, x: function(F, x.reshape((0, count, size))), value)

    MOVES = (unary, unary, unary, binary, binary, dense, concat, gates, scaled, layer_norm, groups)


def random_cell(seed: int) -> tuple[rnn.RecurrentCell, int]:
    """Returns a cell, which may hold others, and the width of its input."""
    draw = random.Random(seed)
    width = draw.choice(WIDTHS)
    cell, form = RandomCell(f"{seed}", width), draw.randrange(12)
    if form == 0:
        return rnn.BidirectionalCell(cell, RandomCell(f"{seed} back", width)), width
    if form == 1:
        stack = rnn.SequentialRNNCell()
        stack.add(cell)
        stack.add(rnn.ResidualCell(RandomCell(f"{seed} top", cell.output_size, cell.output_size)))
        return stack, width
    if form == 2:
        return rnn.ZoneoutCell(cell, 0.25, 0.25), width
    if form == 3:
        return mx.gluon.contrib.rnn.VariationalDropoutCell(cell, 0.25, 0.25, 0.25), width
    return cell, width
