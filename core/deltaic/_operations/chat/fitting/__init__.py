"""Fits a request to the model that a plan has chosen, with no I/O.

The plan's strategies are carried out first. Then the tools and the history are translated to
follow the provider's `FittingRules`. Every change is a step in the plan.
"""

from ...._planning.planner import Planned, unfit_metadata
from ...._plugin_api.turn import Turn
from ..call import ChatCall
from ..needs import Contents
from ..toolset import toolset_of
from .base import Fitting
from .carrying import fit_forms
from .order import fit_order
from .parts import fit_parts
from .state import fit_state
from .strategies import carry_out
from .tools import fit_tools


def fit(turn: Turn, planned: Planned, call: ChatCall) -> Fitting:
    """Fit the request of a call's turn. `finish` on the result gives the turn to send."""
    fitting, given = Fitting(turn, planned.rules), call.request
    for step in call.repairs:
        fitting.note(step.need, step.strategy, step.why)
        if step.strategy == "repaired":
            fitting.warnings += (f"{step.why}.",)
    carry_out(fitting, planned)
    # What was found when the call was validated still holds, unless a strategy has changed it.
    request = fitting.request
    toolset = call.toolset if request.tools is given.tools else toolset_of(request.tools)
    contents = call.contents if request.messages is given.messages else Contents(request)
    fit_state(fitting, contents, fit_tools(fitting, toolset))
    fit_forms(fitting, contents)
    fit_parts(fitting, contents)
    fit_order(fitting)
    _fit_metadata(fitting)
    return fitting


def _fit_metadata(fitting: Fitting) -> None:
    metadata, protocol = fitting.request.metadata, fitting.turn.protocol
    if metadata and (why := unfit_metadata(metadata, protocol)):
        fitting.steps = [step for step in fitting.steps if step.need != "metadata"]
        fitting.note("metadata", "dropped", why)
        fitting.set(metadata=protocol.fit_metadata(metadata))
