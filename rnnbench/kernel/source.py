"""Writes a kernel's C: a forward loop over time, and a backward one.

The sequences are sorted by length, and only their real steps are kept, one step after the other.
So the rows that still run at a step are the first ones, and padding costs nothing.

In training, the forward loop keeps the states and both sides of each product. The backward loop
computes the rest again from those. A weight's gradient is one product after that loop.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .backward import differentiate, is_sequence_product
from .buffers import (
    ALL_STEPS,
    HISTORY,
    IN_TRAINING,
    ONE,
    TWO_STEPS,
    Buffer,
    Rows,
    add_rows,
    rounded_up,
)
from .row_work import Store, Symbols
from .stages import Function
from .terms import Matrix, Step, Term, number, spread

_HEADER = Path(__file__).with_name("header.c")
_WIDEST_PANEL = 64
"""The widest panel of a product. `PANEL` of header.c divides this on every CPU."""
_BLOCK_DEPTH, _BLOCK_ROWS = 256, 96
"""The size of the blocks that `sum_outer_products` copies, so that they stay in the cache."""


class Program(NamedTuple):
    """A kernel's C, and the buffers that its two functions need.

    Each function takes its arguments, then the tape's buffers, and then its own.
    """

    step: Step
    source: str
    tape: list[Buffer]
    """What the forward function leaves for the backward one."""
    forward_buffers: list[Buffer]
    backward_buffers: list[Buffer]


def _numbered(name: str, terms: list[Term]) -> list[str]:
    return [f"{name}{number}" for number in range(len(terms))]


class _Writer:
    def __init__(self, step: Step) -> None:
        self._step, self._symbols = step, Symbols(step.masks())
        terms = step.terms()
        self._products = [each for each in terms if each.kind == "product"]
        self._before_loop = [each for each in self._products if is_sequence_product(step, each)]
        self._vectors = [each for each in step.weights if each in terms]
        in_loop = {x.detail for x in self._products if x not in self._before_loop}
        self._weights_in_loop = sum(each.inputs * each.outputs for each in in_loop)
        self._weight_names = dict(zip(step.weights, _numbered("weight", step.weights)))

        # The backward function reads only the tape, since by then the arguments may have changed.
        self.tape: list[Buffer] = []
        self._kept = {x: add_rows(self.tape, "kept_input", ALL_STEPS, x.width) for x in step.inputs}
        self._kept.update({x: add_rows(self.tape, "state", HISTORY, x.width) for x in step.states})
        for term in self._products:
            rows = ALL_STEPS if term in self._before_loop else HISTORY
            self._kept[term] = add_rows(self.tape, "product", rows, term.width)
        self._at_step_start = [*step.inputs, *step.states, *self._before_loop]
        for operand in (term.inputs[0] for term in self._products):
            if operand not in self._kept:
                self._kept[operand] = add_rows(self.tape, "operand", HISTORY, operand.width)
        self._copies = {x: self._buffer("vector", ONE, x.width) for x in self._vectors}
        self._panels: dict[Matrix, str] = {}
        forward = [each.detail for each in self._products]
        for matrix in dict.fromkeys([*forward, *(each.transposed() for each in forward)]):
            size = matrix.inputs * rounded_up(matrix.outputs, _WIDEST_PANEL)
            rows = ONE if matrix in forward else IN_TRAINING
            self._panels[matrix] = self._buffer("panels", rows, size)

    def _buffer(self, name: str, rows: str, size: int) -> str:
        """Adds a buffer to the tape, and returns its name in C."""
        self.tape.append(Buffer(f"{name}{len(self.tape)}", rows, size))
        return self.tape[-1].name

    def _function(self, name: str, known: list[Term]) -> Function:
        """Starts a C function that reads the `known` terms from the tape."""
        function = Function(name, self._symbols, self._panels)
        function.pointers.update(self._copies)
        for term in known:
            function.holds(term, self._kept[term])
        return function

    def forward(self) -> tuple[list[str], list[Buffer]]:
        """Returns the lines of the forward C function, and the buffers that only it uses."""
        step, function = self._step, self._function("forward", self._at_step_start)
        function.rows.update(self._kept)
        inputs, firsts = _numbered("input", step.inputs), _numbered("first", step.states)
        lasts = _numbered("last", step.states)
        body = [f"zero_padding(call, team, output, {step.output.width});"]
        for matrix, panels in self._panels.items():
            is_used = any(each.detail == matrix for each in self._products)
            sizes = f"{matrix.inputs}, {matrix.outputs}, {int(matrix.is_transposed)}"
            line = f"pack(team, {panels}, {self._weight_names[matrix.weight]}, {sizes});"
            body.append(line if is_used else f"if (call->trains) {line}")
        for term, copy in self._copies.items():
            body.append(f"if (!team.rank) copy({copy}, {self._weight_names[term]}, {term.width});")
        for term, name in zip(step.inputs, inputs):
            body.append(f"take_steps(call, team, {self._kept[term].whole}, {name}, {term.width});")
        stores = [Store(f"output + place(call, t, r) * {step.output.width}", step.output)]
        for state, following, first, last in zip(step.states, step.next_states, firsts, lasts):
            kept, width = self._kept[state], state.width
            body.append(f"take_states(call, team, {kept.whole}, {first}, {width});")
            body.append(f"pass_empty_sequences(call, team, {last}, {first}, {width});")
            in_next_step = kept._replace(first="step.kept_next").of_row
            at_end = f"{last} + call->order[r] * {width}"
            stores.append(Store(f"r < step.next_rows ? {in_next_step} : {at_end}", following))
        body.append("meet(team);")
        for term in self._before_loop:
            rows = f"{self._kept[term].whole}, {self._kept[term.inputs[0]].whole}"
            body.append(f"multiply_all(call, team, {rows}, {function.matrix(term.detail)}, 0);")
        body += [
            "for (int64_t t = 0; t < call->steps; t++) {",
            f"const Step step = begin_step(call, team, t, t - 1, {self._weights_in_loop});",
            *function.step(stores),
            "}",
        ]
        arguments = [*inputs, *firsts, *self._weight_names.values(), "output", *lasts]
        return function.text([*arguments, *(x.name for x in self.tape)], body), function.buffers

    def backward(self) -> tuple[list[str], list[Buffer]]:
        """Returns the lines of the backward C function, and the buffers that only it uses."""
        step, backward = self._step, differentiate(self._step)
        known = [*self._at_step_start, *self._products]
        function, gradients = self._function("backward", known), backward.gradients
        d_inputs, d_firsts = _numbered("d_input", step.inputs), _numbered("d_first", step.states)
        d_lasts, d_weights = _numbered("d_last", step.states), _numbered("d_weight", step.weights)
        before, stores = [], []

        function.pointers[backward.d_output] = f"d_output + place(call, t, r) * {step.output.width}"
        for state, d_next, first, last in zip(
            step.states, backward.d_next_states, d_firsts, d_lasts
        ):
            turns, width = (
                add_rows(function.buffers, "d_state", TWO_STEPS, state.width),
                state.width,
            )
            before.append(f"pass_empty_sequences(call, team, {first}, {last}, {width});")
            from_next_step = turns._replace(first="step.next_turn").of_row
            at_end, at_start = (f"{name} + call->order[r] * {width}" for name in (last, first))
            function.pointers[d_next] = f"r < step.next_rows ? {from_next_step} : {at_end}"
            gradient = gradients.get(state) or spread(number(0), width)
            stores.append(Store(f"t ? {turns.of_row} : {at_start}", gradient))

        # These gradients are kept for all steps. Two products that are added have the same one.
        d_rows: dict[Term, Rows] = {}
        for gradient in dict.fromkeys(gradients[x] for x in self._products if x in gradients):
            d_rows[gradient] = add_rows(function.buffers, "d_product", ALL_STEPS, gradient.width)
            stores.append(Store(d_rows[gradient].of_row, gradient))
            function.rows[gradient] = d_rows[gradient]

        after = ["meet(team);"]
        for term, name in zip(step.inputs, d_inputs):
            rows = add_rows(function.buffers, "d_kept_input", ALL_STEPS, term.width)
            products = [x for x in self._before_loop if x.inputs[0] is term and x in gradients]
            is_stored = term in gradients or not products
            if is_stored:
                stores.append(
                    Store(rows.of_row, gradients.get(term) or spread(number(0), term.width))
                )
            after.append(f"if ({name}) {{")
            for n, each in enumerate(products):
                both = f"{rows.whole}, {d_rows[gradients[each]].whole}"
                matrix, adds = function.matrix(each.detail.transposed()), int(is_stored or n > 0)
                after.append(f"multiply_all(call, team, {both}, {matrix}, {adds});")
            after += [f"give_steps(call, team, {name}, {rows.whole}, {term.width});", "}"]

        widest = max((max(x.width, x.inputs[0].width) for x in self._products), default=0)
        blocks = function.scratch(_BLOCK_DEPTH * (rounded_up(widest, _WIDEST_PANEL) + _BLOCK_ROWS))
        for term, name in zip(step.weights, d_weights):
            products = [x for x in self._products if x.detail.weight is term and x in gradients]
            after.append(f"if ({name}) {{")
            for n, each in enumerate(products):
                sides = [
                    f"{d_rows[gradients[each]].whole}, {each.width}",
                    f"{self._kept[each.inputs[0]].whole}, {each.inputs[0].width}",
                ]
                both = ", ".join(sides[::-1] if each.detail.is_transposed else sides)
                after.append(
                    f"sum_outer_products(call, team, {name}, {both}, {blocks}, {int(n > 0)});"
                )
            if not products:
                before.append(f"if ({name} && !team.rank) zero({name}, {term.width});")
            if term in gradients:
                total = function.scratch(term.width)
                before.append(f"zero({total}, {term.width});")
                stores.append(Store(total, gradients[term], adds=True))
                after.append(f"add_in_turns(team, {name}, {total}, {term.width});")
            after.append("}")

        body = [
            *before,
            "for (int64_t t = call->steps - 1; t >= 0; t--) {",
            f"const Step step = begin_step(call, team, t, t + 1, {self._weights_in_loop});",
            *function.step(stores),
            "}",
            *after,
        ]
        arguments = ["d_output", *d_lasts, *d_inputs, *d_firsts, *d_weights]
        return function.text([*arguments, *(x.name for x in self.tape)], body), function.buffers

    def tables(self) -> list[str]:
        """Returns the C arrays of the positions that gathers read."""
        return [
            f"static const int {name}[] = {{{', '.join(map(str, positions))}}};"
            for positions, name in self._symbols.tables.items()
        ]


def write(step: Step) -> Program:
    """Returns the kernel for a step.

    No text of the user's reaches the source: its names are ours, and the rest is numbers.
    """
    writer = _Writer(step)
    (forward, forward_buffers), (backward, backward_buffers) = writer.forward(), writer.backward()
    settings = {
        "IS_DOUBLE": int(step.dtype == "float64"),
        "BLOCK_DEPTH": _BLOCK_DEPTH,
        "BLOCK_ROWS": _BLOCK_ROWS,
    }
    lines = [
        "// Generated by rnnbench. The cell's own code follows the header, at forward_in_thread.",
        *(f"#define {name} {value}" for name, value in settings.items()),
        _HEADER.read_text(encoding="utf-8"),
        *_indented([*writer.tables(), *forward, *backward]),
    ]
    return Program(step, "\n".join(lines), writer.tape, forward_buffers, backward_buffers)


def _indented(lines: list[str]) -> list[str]:
    found, depth = [], 0
    for line in lines:
        depth -= line == "}"
        found.append("  " * depth + line)
        depth += line.endswith("{")
    return found
