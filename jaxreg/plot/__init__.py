"""Pictures of fits. This module needs matplotlib: the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes. Names are shown as they are
written: a `$` starts no formula.
"""

from jaxreg.plot._components import *  # noqa: F403
from jaxreg.plot._components import __all__ as _all0
from jaxreg.plot._graphs import *  # noqa: F403
from jaxreg.plot._graphs import __all__ as _all1
from jaxreg.plot._paths import *  # noqa: F403
from jaxreg.plot._paths import __all__ as _all2
from jaxreg.plot._residuals import *  # noqa: F403
from jaxreg.plot._residuals import __all__ as _all3

__all__ = [*_all0, *_all1, *_all2, *_all3]
