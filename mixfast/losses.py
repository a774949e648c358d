"""Losses for `KernelLearner` and `KernelTD`. For one of your own, subclass `Loss`."""

from mixfast._learning.losses import Hinge, Huber, Logistic, Loss, Pinball, Squared

__all__ = ["Hinge", "Huber", "Logistic", "Loss", "Pinball", "Squared"]
