"""Advances an iterator. Its code runs under whatever decided that it is asked for the next item."""

from collections.abc import Iterator

from camelish.capabilities.taints import CLEAN, Taint, combine, read_through
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import ORDER, Alignment, Cell, Marker, TrackedIterator
from camelish.interpreter.writes import NO_WRITES


def announce_label(flow: Flow, label: Taint, marker: Marker = ORDER) -> Cell:
    """Return the cell that announces `label`. How far an iteration gets decides errors and indirect code."""
    flow.note_dependency(label)
    return marker, CLEAN, label


def pull_cell(flow: Flow, cells: Iterator[Cell], condition: Taint) -> Cell | None:
    """Return the next of `cells`, or None at their end, with `pc` raised by `condition`."""
    is_pure = flow.indirect_writes is NO_WRITES and flow.uses_shortcuts
    if condition is CLEAN or (is_pure and condition is flow.pc and not flow.try_depth):
        return next(cells, None)
    cell: Cell | None = flow.run_region(
        condition,
        flow.indirect_writes,
        flow.globals,
        lambda flow, env: next(cells, None),  # type: ignore[arg-type, return-value]
    )[0]
    return cell


def open_iterator(
    flow: Flow, iterator: TrackedIterator, reference: Taint
) -> tuple[Iterator[Cell], Alignment | None]:
    """Return the cells of `iterator` for one consumer, and their alignment if it is the only one."""
    if iterator.plan_index != flow.plan_index:
        raise RuntimeError("an iterator lasts only as long as its plan")
    alignment, iterator.alignment = iterator.alignment, None
    is_shared = flow.program.shares_iterators
    if iterator.is_opened and not is_shared:
        flow.report_undeclared_write()
    iterator.is_opened = True
    if reference is CLEAN and not is_shared:
        return iterator.cells, alignment
    return _iter_cells(flow, iterator, reference), None if is_shared else alignment


def _iter_cells(flow: Flow, iterator: TrackedIterator, reference: Taint) -> Iterator[Cell]:
    """In a plan that shares iterators, every dependency sweeps them, so `base` covers other consumers."""
    announced = CLEAN
    while True:
        base = flow.get_labels(iterator).base
        condition = combine(reference, base)
        if (order := combine(announced, condition)) is not announced:
            yield announce_label(flow, announced := order)
        if (cell := pull_cell(flow, iterator.cells, condition)) is None:
            return
        raw, taint, presence = cell
        if type(raw) is Marker:
            yield cell
        else:
            yield raw, read_through(read_through(taint, base), reference), combine(presence, condition)
