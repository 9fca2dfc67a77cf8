from torch import Tensor, distributions

import flowzoo


class Laplace(flowzoo.Prior):
    """The standard Laplace distribution."""

    def forward(self, context: Tensor | None = None) -> distributions.Distribution:
        each = distributions.Laplace(self.zeros, self.zeros + 1, validate_args=False)
        return distributions.Independent(each, 1, validate_args=False)
