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
from .row_work import VIEWS, RowWork, Store, Symbols
from .terms import Matrix, Step, Term, number, spread, upstream

_HEADER = Path(__file__).with_name("header.c")
_WIDEST_PANEL = 64
"""`PANEL` of header.c divides this on every CPU."""
_LINE = 16
"""Rows start at multiples of this many values, so that vectors do not straddle cache lines."""
_BLOCK_DEPTH, _BLOCK_ROWS = 256, 96
"""`sum_outer_products` copies blocks of this size, so that they stay in the cache."""

# Which rows a buffer has. `call.py` counts them.
ONE, BATCH, TWO_STEPS, ALL_STEPS, THREADS = "one", "batch", "two steps", "all steps", "threads"
HISTORY = "history"
"""All steps in training, and otherwise two that take turns."""
IN_TRAINING = "one in training"


class Buffer(NamedTuple):
    """Working memory, which the caller provides."""

    name: str
    rows: str
    stride: int


class Program(NamedTuple):
    """Each function takes its arguments, then the tape's buffers, and then its own."""

    step: Step
    source: str
    tape: list[Buffer]
    """What the forward function leaves for the backward one."""
    forward_buffers: list[Buffer]
    backward_buffers: list[Buffer]


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _numbered(name: str, terms: list[Term]) -> list[str]:
    return [f"{name}{number}" for number in range(len(terms))]


class _Rows(NamedTuple):
    """A buffer that holds a term, and the C for the present step's first row in it."""

    buffer: Buffer
    first: str

    @property
    def of_step(self) -> str:
        return f"{self.buffer.name} + {self.first} * {self.buffer.stride}, {self.buffer.stride}"

    @property
    def of_row(self) -> str:
        return f"{self.buffer.name} + ({self.first} + r) * {self.buffer.stride}"


def _rows(buffers: list[Buffer], name: str, rows: str, width: int) -> _Rows:
    buffers.append(Buffer(f"{name}{len(buffers)}", rows, _rounded_up(width, _LINE)))
    first = {BATCH: "0", TWO_STEPS: "step.turn", ALL_STEPS: "step.start", HISTORY: "step.kept"}
    return _Rows(buffers[-1], first[rows])


def _whole(rows: _Rows) -> str:
    return f"{rows.buffer.name}, {rows.buffer.stride}"


class _Function:
    """One of the two C functions, with the buffers that only it uses."""

    def __init__(self, name: str, symbols: Symbols, panels: dict[Matrix, str]) -> None:
        self.name, self._symbols, self._panels = name, symbols, panels
        self.buffers: list[Buffer] = []
        self.pointers: dict[Term, str] = {}
        """Where the present row has each term that is in memory."""
        self.rows: dict[Term, _Rows] = {}
        """The buffer of each term that a product reads or writes, or that outlasts its stage."""
        self._scratch = 0

    def scratch(self, width: int) -> str:
        """Reserves memory of the thread's own."""
        start, self._scratch = self._scratch, self._scratch + _rounded_up(width, _LINE)
        return f"(mine + {start})"

    def holds(self, term: Term, rows: _Rows) -> None:
        self.rows[term], self.pointers[term] = rows, rows.of_row

    def step(self, stores: list[Store]) -> list[str]:
        """Writes a step as stages: the rows' own work, and then the products that it allows."""
        terms = upstream([each.term for each in stores], self.pointers)
        stage_of: dict[Term, int] = {}
        for term in terms:
            inputs = () if term in self.pointers else term.inputs
            stage_of[term] = max((stage_of[x] for x in inputs), default=0)
            stage_of[term] += bool(inputs) and term.kind == "product"
        products = [x for x in terms if x.kind == "product" and x not in self.pointers]
        for term in (each for x in products for each in (*x.inputs, x) if each not in self.rows):
            self.rows[term] = _rows(self.buffers, "rows", BATCH, term.width)
        operands = {x: self.rows[x].of_row for x in (each.inputs[0] for each in products)}
        stores = list(dict.fromkeys([*(Store(row, x) for x, row in operands.items()), *stores]))
        lines = []
        for stage in range(max(stage_of.values()) + 1):
            due = [each for each in stores if stage_of[each.term] == stage]
            due = [each for each in due if self.pointers.get(each.term) != each.pointer]
            later = [each.term for each in stores if stage_of[each.term] > stage]
            lines += self._row_work(due, later)
            lines += self._products([x for x in products if stage_of[x] == stage + 1])
        return lines

    def _row_work(self, stores: list[Store], later: list[Term]) -> list[str]:
        if not stores:
            return []
        here = upstream([each.term for each in stores], self.pointers)
        computed = {x for x in here if x not in self.pointers and x.kind not in VIEWS}
        passed_on = [x for x in upstream(later, {*computed, *self.pointers}) if x in computed]
        for term in (each for each in passed_on if each not in self.rows):
            self.rows[term] = _rows(self.buffers, "rows", BATCH, term.width)
        stores = list(dict.fromkeys([*stores, *(Store(self.rows[x].of_row, x) for x in passed_on)]))
        # Each pointer gets a short name, for the reader.
        known = {x: self.pointers[x] for x in here if x in self.pointers}
        pointers = dict.fromkeys([*known.values(), *(each.pointer for each in stores)])
        names = {pointer: f"p{number}" for number, pointer in enumerate(pointers)}
        work = RowWork(
            [each._replace(pointer=names[each.pointer]) for each in stores],
            {term: names[pointer] for term, pointer in known.items()},
            self._symbols,
            self.scratch,
        )
        masks = sorted(self._symbols.masks[x] for x in computed if x.kind == "mask")
        for term in passed_on:
            self.holds(term, self.rows[term])
        return [
            "for (int64_t r = step.first; r < step.last; r++) {",
            *(f"real *const {name} = {pointer};" for pointer, name in names.items()),
            *(f"const Mask mask{n} = draw_mask(call, {n}, step.start + r);" for n in masks),
            *work.lines(),
            "}",
        ]

    def _products(self, products: list[Term]) -> list[str]:
        lines = []
        for term in products:
            result, operand = self.rows[term].of_step, self.rows[term.inputs[0]].of_step
            lines.append(
                f"multiply_step(team, step, {result}, {operand}, {self.matrix(term.detail)});"
            )
            self.holds(term, self.rows[term])
        wait = ["if (step.shares_products) meet(team);"] if products else []
        return [*wait, *lines, *wait]

    def matrix(self, matrix: Matrix) -> str:
        return f"{self._panels[matrix]}, {matrix.inputs}, {matrix.outputs}"

    def text(self, arrays: list[str], body: list[str]) -> list[str]:
        self.buffers.append(Buffer("scratch", THREADS, self._scratch + _LINE))
        names = [*arrays, *(each.name for each in self.buffers)]
        return [
            f"static void {self.name}_in_thread(const Call *call, Team team) {{",
            *(f"real *const {name} = call->arrays[{n}];" for n, name in enumerate(names)),
            f"real *const mine = scratch + team.rank * (int64_t){self.buffers[-1].stride};",
            *body,
            "}",
            "",
            f"void {self.name}(void *engine_context, const Call *call) {{",
            f"run_in_threads({self.name}_in_thread, call);",
            "}",
            "",
        ]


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
        self._kept = {x: _rows(self.tape, "kept_input", ALL_STEPS, x.width) for x in step.inputs}
        self._kept.update({x: _rows(self.tape, "state", HISTORY, x.width) for x in step.states})
        for term in self._products:
            rows = ALL_STEPS if term in self._before_loop else HISTORY
            self._kept[term] = _rows(self.tape, "product", rows, term.width)
        self._at_step_start = [*step.inputs, *step.states, *self._before_loop]
        for operand in (term.inputs[0] for term in self._products):
            if operand not in self._kept:
                self._kept[operand] = _rows(self.tape, "operand", HISTORY, operand.width)
        self._copies = {x: self._buffer("vector", ONE, x.width) for x in self._vectors}
        self._panels: dict[Matrix, str] = {}
        forward = [each.detail for each in self._products]
        for matrix in dict.fromkeys([*forward, *(each.transposed() for each in forward)]):
            size = matrix.inputs * _rounded_up(matrix.outputs, _WIDEST_PANEL)
            rows = ONE if matrix in forward else IN_TRAINING
            self._panels[matrix] = self._buffer("panels", rows, size)

    def _buffer(self, name: str, rows: str, size: int) -> str:
        self.tape.append(Buffer(f"{name}{len(self.tape)}", rows, size))
        return self.tape[-1].name

    def _function(self, name: str, known: list[Term]) -> _Function:
        function = _Function(name, self._symbols, self._panels)
        function.pointers.update(self._copies)
        for term in known:
            function.holds(term, self._kept[term])
        return function

    def forward(self) -> tuple[list[str], list[Buffer]]:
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
            body.append(
                f"take_steps(call, team, {_whole(self._kept[term])}, {name}, {term.width});"
            )
        stores = [Store(f"output + place(call, t, r) * {step.output.width}", step.output)]
        for state, following, first, last in zip(step.states, step.next_states, firsts, lasts):
            kept, width = self._kept[state], state.width
            body.append(f"take_states(call, team, {_whole(kept)}, {first}, {width});")
            body.append(f"pass_empty_sequences(call, team, {last}, {first}, {width});")
            in_next_step = kept._replace(first="step.kept_next").of_row
            at_end = f"{last} + call->order[r] * {width}"
            stores.append(Store(f"r < step.next_rows ? {in_next_step} : {at_end}", following))
        body.append("meet(team);")
        for term in self._before_loop:
            rows = f"{_whole(self._kept[term])}, {_whole(self._kept[term.inputs[0]])}"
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
            turns, width = _rows(function.buffers, "d_state", TWO_STEPS, state.width), state.width
            before.append(f"pass_empty_sequences(call, team, {first}, {last}, {width});")
            from_next_step = turns._replace(first="step.next_turn").of_row
            at_end, at_start = (f"{name} + call->order[r] * {width}" for name in (last, first))
            function.pointers[d_next] = f"r < step.next_rows ? {from_next_step} : {at_end}"
            gradient = gradients.get(state) or spread(number(0), width)
            stores.append(Store(f"t ? {turns.of_row} : {at_start}", gradient))

        # These gradients are kept for all steps. Two products that are added have the same one.
        d_rows: dict[Term, _Rows] = {}
        for gradient in dict.fromkeys(gradients[x] for x in self._products if x in gradients):
            d_rows[gradient] = _rows(function.buffers, "d_product", ALL_STEPS, gradient.width)
            stores.append(Store(d_rows[gradient].of_row, gradient))
            function.rows[gradient] = d_rows[gradient]

        after = ["meet(team);"]
        for term, name in zip(step.inputs, d_inputs):
            rows = _rows(function.buffers, "d_kept_input", ALL_STEPS, term.width)
            products = [x for x in self._before_loop if x.inputs[0] is term and x in gradients]
            is_stored = term in gradients or not products
            if is_stored:
                stores.append(
                    Store(rows.of_row, gradients.get(term) or spread(number(0), term.width))
                )
            after.append(f"if ({name}) {{")
            for n, each in enumerate(products):
                both = f"{_whole(rows)}, {_whole(d_rows[gradients[each]])}"
                matrix, adds = function.matrix(each.detail.transposed()), int(is_stored or n > 0)
                after.append(f"multiply_all(call, team, {both}, {matrix}, {adds});")
            after += [f"give_steps(call, team, {name}, {_whole(rows)}, {term.width});", "}"]

        widest = max((max(x.width, x.inputs[0].width) for x in self._products), default=0)
        blocks = function.scratch(_BLOCK_DEPTH * (_rounded_up(widest, _WIDEST_PANEL) + _BLOCK_ROWS))
        for term, name in zip(step.weights, d_weights):
            products = [x for x in self._products if x.detail.weight is term and x in gradients]
            after.append(f"if ({name}) {{")
            for n, each in enumerate(products):
                sides = [
                    f"{_whole(d_rows[gradients[each]])}, {each.width}",
                    f"{_whole(self._kept[each.inputs[0]])}, {each.inputs[0].width}",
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
        return [
            f"static const int {name}[] = {{{', '.join(map(str, positions))}}};"
            for positions, name in self._symbols.tables.items()
        ]


def write(step: Step) -> Program:
    """No text of the user's reaches the source: its names are ours, and the rest is numbers."""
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
