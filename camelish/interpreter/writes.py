"""The write set of a region: everything that its code could assign or mutate, whether or not it runs."""

from dataclasses import dataclass, field, replace

from camelish.interpreter.frames import Variable
from camelish.interpreter.mutations import Effect, Mutations


@dataclass(frozen=True, slots=True)
class Target:
    """Mutations of the container that the variable `name` holds, `hops` scopes out."""

    name: str
    hops: int
    mutations: Mutations
    is_owned: bool
    """Whether the variable holds a container that was created for it, and so no other with other data."""
    is_list_growth: bool
    """Whether all that `mutations` can do to a list is to add items."""


@dataclass(frozen=True, slots=True)
class Writes:
    variables: tuple[tuple[str, int], ...] = ()
    """The name and the scope of each variable that it could assign."""
    closure_variables: tuple[Variable, ...] = ()
    """Variables that it could assign in a scope that only a closure can reach."""
    targets: tuple[Target, ...] = ()
    """Mutations through variables that it does not rebind."""
    local_targets: tuple[Target, ...] = ()
    """Mutations of containers that it creates itself."""
    sweeps: Mutations = ()
    """Any other mutations, which could reach any container of their class."""
    can_exit: bool = False
    """Whether it could leave by `break`, `continue`, `return` or `raise`, and so skip later code."""
    covered_effects: frozenset[Effect] = frozenset()
    """An owned target with only these effects is labelled by the loop around the region, not by its end."""
    covered_targets: tuple[Target, ...] = field(init=False)
    """The `targets` that `covered_effects` covers."""
    marked_targets: tuple[Target, ...] = field(init=False)
    """The other `targets`."""
    can_write: bool = field(init=False)
    """Whether it could write anything that its end must label."""

    def __post_init__(self) -> None:
        covered = tuple(
            target
            for target in self.targets
            if target.is_owned and self.covered_effects.issuperset(m.effect for m in target.mutations)
        )
        marked = tuple(target for target in self.targets if target not in covered)
        parts = self.variables, self.closure_variables, marked, self.local_targets, self.sweeps
        object.__setattr__(self, "covered_targets", covered)
        object.__setattr__(self, "marked_targets", marked)
        object.__setattr__(self, "can_write", any(parts))

    def cover_effects(self, *effects: Effect) -> Writes:
        """Return this write set with `effects` as its `covered_effects`."""
        return replace(self, covered_effects=frozenset(effects)) if self.targets else self


NO_WRITES = Writes()
