"""The learners as scikit-learn estimators.

scikit-learn validates the data, and a mixfast learner in `learner_` does the work.
"""

from mixfast._lib.checks import require_extra

require_extra("sklearn", "sklearn", "mixfast.sklearn")

from mixfast._estimators.classifier import OnlineKernelClassifier  # noqa: E402
from mixfast._estimators.regressor import OnlineKernelRegressor  # noqa: E402
from mixfast._estimators.rls import KernelRLSRegressor  # noqa: E402

__all__ = ["KernelRLSRegressor", "OnlineKernelClassifier", "OnlineKernelRegressor"]
