"""Integration rules on [0, 1]."""

from flowzoo import hookimpl
from flowzoo_plugins.quadratures.exact import Exact
from flowzoo_plugins.quadratures.rules import ClenshawCurtis, GaussLegendre, Rectangle


@hookimpl
def flowzoo_quadratures() -> dict[str, type]:
    return {
        "rectangle": Rectangle,
        "clenshaw-curtis": ClenshawCurtis,
        "gauss-legendre": GaussLegendre,
        "exact": Exact,
    }
