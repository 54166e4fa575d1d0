"""Joins steps into chains, and settles which chains one operator can compute."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Iterator

from ..ir.nodes import Graph, Node, Value, inherited
from ..ir.operators import activation
from .lengths import Padding, find_padding
from .parts import CELL_NAMES, UNROLLED, Part
from .patterns import rewrite
from .steps import Step

_FEEDS_ITSELF = "each step's input depends on an earlier step's output, as in a decoder"
_INTERLEAVED = "it and another recurrent part read each other's outputs from step to step"
_STATE_CHANGED = (
    "its state is changed between steps, as by a projection or a mask, or by zoneout or dropout "
    "in training"
)


@dataclass(eq=False)
class Chain:
    """Steps that share their weights, each taking the state of the one before.

    A chain with a `reason` cannot be fused, and may only group steps for the report.
    """

    steps: list[Step]
    recurrent: int | None = None
    """The index of the state among a step's operands, or None if that is not known."""
    reason: str = ""
    padding: Padding | None = None

    def inputs(self, step: Step) -> list[Value]:
        """Returns the step's operands other than the state."""
        return [each for index, each in enumerate(step.operands) if index != self.recurrent]

    @property
    def initial_states(self) -> list[Value]:
        first = self.steps[0]
        return [first.operands[self.recurrent or 0], *(first.cell_states or ())[:1]]

    def _results(self) -> list[list[Value]]:
        """Returns the values at which the fused chain is compared with the original.

        They are the steps' outputs or, with padding, what is read of the outputs and cell states.
        """
        if self.padding:
            return [[each] for each in self.padding.outputs + self.padding.cell_states]
        return [[step.output for step in self.steps]]

    def part(self) -> Part:
        """Returns the `Part` that describes the chain in the report."""
        first, known = self.steps[0], self.recurrent is not None
        spans = [first.blocks(operand)[0].columns or (0, 0) for operand in self.inputs(first)]
        return Part(
            name=first.blocks(first.operands[self.recurrent or 0])[0].weight.node.name,
            cell=CELL_NAMES[first.mode],
            form=UNROLLED,
            steps=len(self.steps),
            batch=first.output.shape[0],
            input=sum(end - start for start, end in spans) if known else 0,
            hidden=first.output.shape[1],
            reason=self.reason,
            outputs=self._results() if known else [],
            nodes=[node for step in self.steps for node in step.nodes],
        )


@rewrite("join steps")
def find_chains(graph: Graph, steps: list[Step]) -> list[Chain]:
    """Joins the steps into chains. A chain that has a `reason` cannot be fused."""
    linked = _linked(steps)
    chains = list(_cut_at_feedback(graph, [each for each in linked if len(each.steps) > 1]))
    readers, heads = graph.readers(), set(graph.heads)
    for chain in chains:
        chain.padding = find_padding(chain.steps, readers, heads)
        chain.reason = chain.reason or inner_read(chain, readers, heads)
    _break_cycles(graph, [each for each in chains if not each.reason])
    return chains + _lone_steps([each.steps[0] for each in linked if len(each.steps) == 1], steps)


def _follows(step: Step, before: Step) -> bool:
    """Says whether `step` could come right after `before`, by their kinds and known states."""
    if step.cell_states and before.cell_states:
        return step.cell_states[0] == before.cell_states[1]
    return step.mode == before.mode and step.previous in (None, before.output)


def _linked(steps: list[Step]) -> list[Chain]:
    """Groups the steps into chains, with a chain of one for a step that joins no other."""
    chains: list[Chain] = []
    ending_in: dict[Value, Chain] = {}
    for step in steps:
        for position, operand in enumerate(step.operands):
            chain = ending_in.get(operand)
            if not chain or chain.recurrent not in (None, position):
                continue
            last = chain.steps[-1]
            if last.signature != step.signature:
                continue
            if last.previous in (None, last.operands[position]) and _follows(step, last):
                del ending_in[operand]
                chain.steps.append(step)
                chain.recurrent = position
                break
        else:
            chains.append(chain := Chain([step]))
        ending_in[step.output] = chain
    return chains


def _dependence(graph: Graph, chains: list[Chain]) -> dict[Node, int]:
    """Returns, for each node, a bit mask of the chains that it depends on."""
    marks: dict[Node, int] = {}
    for index, chain in enumerate(chains):
        results = [x for s in chain.steps for x in (s.output, *(s.cell_states or ())[1:])]
        marks.update(dict.fromkeys((value.node for value in results), 1 << index))
    return inherited(graph.nodes(), marks)


def _cut_at_feedback(graph: Graph, chains: list[Chain]) -> Iterator[Chain]:
    """Cuts each chain where its own outputs become its inputs.

    An encoder that runs on into a decoder with the same weights can be fused up to there.
    """
    depends = _dependence(graph, chains)
    for index, chain in enumerate(chains):
        feeding = (
            count
            for count, step in enumerate(chain.steps)
            if any(depends[value.node] >> index & 1 for value in chain.inputs(step))
        )
        cut = next(feeding, len(chain.steps))
        cut = cut if cut > 1 else 0
        if cut:
            yield replace(chain, steps=chain.steps[:cut])
        if cut < len(chain.steps):
            yield replace(chain, steps=chain.steps[cut:], reason=_FEEDS_ITSELF)


def inner_read(chain: Chain, readers: dict[Value, list[Node]], heads: set[Value]) -> str:
    """Returns a reason not to fuse if the graph reads a gate or an earlier cell state, or "".

    The operator gives each step's output and the last cell state, and nothing else.
    """
    own = {node for step in chain.steps for node in step.nodes}
    for step in chain.steps:
        state = step.cell_states and step.cell_states[1]
        has_state = step is chain.steps[-1] or chain.padding
        allowed = (step.output, state) if has_state else (step.output,)
        inner: set[Node] = set()
        for node in step.nodes:
            value = node.out()
            if activation(value) or any(each.node in inner for each in node.inputs):
                inner.add(node)
                if value not in allowed and (value in heads or not own >= set(readers[value])):
                    kind = "cell state" if value == state else "gate"
                    return f"the graph also uses a {kind} ({node.name}), which fusing would hide"
    return ""


def _break_cycles(graph: Graph, chains: list[Chain]) -> None:
    """Marks one chain as not fusable in each cycle of chains that feed each other.

    One operator needs all its inputs at once, so two cannot feed each other step by step.
    """
    depends, waiting = _dependence(graph, chains), {}
    for index, chain in enumerate(chains):
        needed = chain.initial_states + chain.steps[0].weights
        needed += [chain.padding.lengths] if chain.padding else []
        bits = 0
        for value in needed + [each for step in chain.steps for each in chain.inputs(step)]:
            bits |= depends[value.node]
        waiting[index] = bits
    unsettled = (1 << len(chains)) - 1
    for start in range(len(chains)):
        path = [start]
        while path:
            index = path[-1]
            blocker = (waiting[index] & unsettled).bit_length() - 1
            if blocker < 0 or blocker in path or not unsettled >> index & 1:
                if blocker in path:
                    chains[index].reason = _INTERLEAVED
                unsettled &= ~(1 << path.pop())
            else:
                path.append(blocker)


def _lone_steps(lone: list[Step], steps: list[Step]) -> list[Chain]:
    """Groups the gated steps that joined no chain into chains that say why they are not fused.

    A single step without gates may be a plain dense layer, so it is left out.
    """
    by_signature: dict[Any, list[Step]] = {}
    for step in lone:
        if len(step.gates) > 1:
            by_signature.setdefault(step.signature, []).append(step)
    by_output = {step.output: step for step in steps}
    in_sequence = {
        each
        for step in steps
        for before in filter(None, map(by_output.get, step.operands))
        if _follows(step, before)
        for each in (step, before)
    }
    found: list[Chain] = []
    unshared: dict[Any, list[Step]] = {}
    for first, *rest in by_signature.values():
        if rest:
            found.append(Chain([first, *rest], reason=_STATE_CHANGED))
        elif first in in_sequence:
            unshared.setdefault((first.mode, first.output.shape), []).append(first)
        else:
            found.append(Chain([first], reason="a single step has no sequence to fuse"))
    return found + [Chain(x, reason="its steps do not share weights") for x in unshared.values()]
