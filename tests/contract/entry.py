"""How an estimator enters the contract suite."""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Estimator:
    """`setting` is traced. `answer` names the main field; `float32` bounds its relative error."""

    name: str
    fit: Callable
    settings: tuple
    answer: str = "coef"
    float32: float = 1e-5
    differentiable: bool = True
    takes_y: bool = True
    takes_rows: bool = True
    has_setting: bool = True

    def __call__(self, X, y, setting=None, **options):
        return self.fit(X, y, self.settings[0] if setting is None else setting, **options)

    def value(self, fit):
        return getattr(getattr(fit, "fit", fit), self.answer)
