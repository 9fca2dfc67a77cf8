"""Named data sets."""

from flowzoo import hookimpl
from flowzoo_plugins.datasets.images import CIFAR10, MNIST, SVHN, FashionMNIST
from flowzoo_plugins.datasets.maf import MAFTable
from flowzoo_plugins.datasets.magic import Magic
from flowzoo_plugins.datasets.mixtures import Betas, EightGaussians, Gaussians1d, Gaussians5d, Grid
from flowzoo_plugins.datasets.shapes import Checkerboard, Circles, Moons, Pinwheel, Spirals


@hookimpl
def flowzoo_datasets() -> dict[str, type]:
    return {
        "mnist": MNIST,
        "fashion-mnist": FashionMNIST,
        "cifar10": CIFAR10,
        "svhn": SVHN,
        "magic": Magic,
        "maf-table": MAFTable,
        "mog1d": Gaussians1d,
        "mog5d": Gaussians5d,
        "beta1d": Betas,
        "grid": Grid,
        "moons": Moons,
        "circles": Circles,
        "spirals": Spirals,
        "pinwheel": Pinwheel,
        "checkerboard": Checkerboard,
        "eight-gaussians": EightGaussians,
    }
