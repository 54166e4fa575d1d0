"""Writes one step of a C function, as stages: the rows' own work, and then matrix products."""

from __future__ import annotations

from .buffers import (
    BATCH,
    LINE,
    THREADS,
    Buffer,
    Rows,
    add_rows,
    rounded_up,
)
from .row_work import VIEWS, RowWork, Store, Symbols
from .terms import Matrix, Term, upstream


class Function:
    """Writes the forward or the backward C function, and lists the buffers that only it uses."""

    def __init__(self, name: str, symbols: Symbols, panels: dict[Matrix, str]) -> None:
        self.name, self._symbols, self._panels = name, symbols, panels
        self.buffers: list[Buffer] = []
        self.pointers: dict[Term, str] = {}
        """Where the present row has each term that is in memory."""
        self.rows: dict[Term, Rows] = {}
        """The buffer of each term that a product reads or writes, or that outlasts its stage."""
        self._scratch = 0

    def scratch(self, width: int) -> str:
        """Reserves `width` values of each thread's own memory, and returns their C pointer."""
        start, self._scratch = self._scratch, self._scratch + rounded_up(width, LINE)
        return f"(mine + {start})"

    def holds(self, term: Term, rows: Rows) -> None:
        """Records that the term's value is now in these rows, so it is read and not computed."""
        self.rows[term], self.pointers[term] = rows, rows.of_row

    def step(self, stores: list[Store]) -> list[str]:
        """Returns the C of one time step, in which work on rows and matrix products take turns."""
        terms = upstream([each.term for each in stores], self.pointers)
        stage_of: dict[Term, int] = {}
        for term in terms:
            inputs = () if term in self.pointers else term.inputs
            stage_of[term] = max((stage_of[x] for x in inputs), default=0)
            stage_of[term] += bool(inputs) and term.kind == "product"
        products = [x for x in terms if x.kind == "product" and x not in self.pointers]
        for term in (each for x in products for each in (*x.inputs, x) if each not in self.rows):
            self.rows[term] = add_rows(self.buffers, "rows", BATCH, term.width)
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
        """Returns a C loop over rows that writes `stores`, and saves what `later` terms read."""
        if not stores:
            return []
        here = upstream([each.term for each in stores], self.pointers)
        computed = {x for x in here if x not in self.pointers and x.kind not in VIEWS}
        passed_on = [x for x in upstream(later, {*computed, *self.pointers}) if x in computed]
        for term in (each for each in passed_on if each not in self.rows):
            self.rows[term] = add_rows(self.buffers, "rows", BATCH, term.width)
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
        """Returns the C that computes these matrix products for the present step."""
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
        """Returns three C arguments: the packed matrix, and its numbers of inputs and outputs."""
        return f"{self._panels[matrix]}, {matrix.inputs}, {matrix.outputs}"

    def text(self, arrays: list[str], body: list[str]) -> list[str]:
        """Returns the lines of the whole C function, which runs `body` in each thread."""
        self.buffers.append(Buffer("scratch", THREADS, self._scratch + LINE))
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
