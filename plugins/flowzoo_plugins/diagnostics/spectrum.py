"""NICE's counterpart of the eigenvalues of PCA."""

from typing import Any

from flowzoo import Diagnostic, Flow
from flowzoo_plugins.layers.scale import Scale


class Spectrum(Diagnostic):
    """A picture of the sorted scales of the last `scale` layer.

    Args:
        flow: as in `Diagnostic`.
    """

    @staticmethod
    def figure(flow: Flow) -> Any:
        from matplotlib.figure import Figure

        scales = [layer for layer in flow.layers if isinstance(layer, Scale)]
        if not scales:
            return None
        spectrum = scales[-1].spectrum().detach().cpu()
        figure = Figure((6.5, 4), layout="constrained")
        axes = figure.subplots()
        axes.semilogy(range(1, len(spectrum) + 1), spectrum)
        axes.set(xlabel="Latent coordinate, by decreasing scale", ylabel="Scale", title="Spectrum")
        axes.grid(alpha=0.3)
        return figure
