"""Contract checks, for flowzoo's own tests and for plugin authors.

    from flowzoo.testing import check_component

    def test_my_layer():
        check_component("layer", "my-layer")

Each check raises an AssertionError that says what is wrong.
"""

from flowzoo.testing.checks import (
    check_density,
    check_flow,
    check_jacobian,
    check_missing,
    check_reload,
    check_round_trip,
)
from flowzoo.testing.examples import check_component, flow_around, randomize

__all__ = [
    "check_component",
    "check_density",
    "check_flow",
    "check_jacobian",
    "check_missing",
    "check_reload",
    "check_round_trip",
    "flow_around",
    "randomize",
]
