from torch import Tensor

import flowzoo


class Wave(flowzoo.Map):
    """y = u + a sin(u), with u = x + m and |a| < 1. It has no inverse, so the core finds one."""

    params = 2

    def forward(self, x: Tensor, params: Tensor, at: slice = flowzoo.ALL) -> tuple[Tensor, Tensor]:
        u, a = x + params[..., 0], 0.9 * params[..., 1].tanh()
        return u + a * u.sin(), (1 + a * u.cos()).log()
