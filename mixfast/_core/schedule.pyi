from typing_extensions import disjoint_base

@disjoint_base
class Schedule: ...

@disjoint_base
class DecayingSchedule(Schedule):
    def __init__(self, first_gamma: float, theta: float, t0: float, lam: float) -> None: ...
