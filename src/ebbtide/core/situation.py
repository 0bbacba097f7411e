"""All that a decision depends on besides the messages and the plan."""

from msgspec import Struct

from ebbtide.core.budgets import Budgets, budgets
from ebbtide.core.conversation import Envelope
from ebbtide.core.plan import Basis, Plan, Way
from ebbtide.core.prices import Model, Prices
from ebbtide.core.toolbox import Toolbox
from ebbtide.policy import Policy


class Situation(Struct, frozen=True, kw_only=True):
    policy: Policy
    envelope: Envelope
    toolbox: Toolbox
    model: Model
    """With the window that is in force."""
    folder: str
    """Where the store's files are, if it is local."""
    stored: bool = True
    """Whether the store works."""
    assumed: bool = False
    """Whether the window is a guess."""

    @property
    def prices(self) -> Prices:
        return self.model.prices

    @property
    def labelled(self) -> bool:
        return self.toolbox.labels and self.policy.snip

    def basis(self, plan: Plan) -> Basis:
        return Basis(self.envelope.digest, self.envelope.model, self.model.window, self._way(plan))

    def _way(self, plan: Plan) -> Way:
        if not self.stored:
            return Way()
        if recall := self.toolbox.name_of("recall"):
            return Way(recall, self.toolbox.name_of("search"))
        if self.toolbox.reads_files and not (self.policy.sandboxed or plan.paths_failed):
            return Way(folder=self.folder)
        return Way()

    def budgets(self, plan: Plan) -> Budgets:
        return budgets(
            self.policy,
            window=self.model.window,
            fixed=self.envelope.weight,
            density=plan.density,
            max_output=self.model.max_output,
            counted_output=self.envelope.max_output if self.model.counts_output else 0,
            widened=plan.widened,
        )
