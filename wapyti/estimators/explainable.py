"""Letting eli5 explain a CRF, without importing eli5."""

import sys
from typing import Any


class Explainable:
    """eli5 picks its explainer by `estimator.__class__`, and knows only sklearn-crfsuite's.

    Answering that look-up is the one moment that surely follows eli5's import, so the same
    explainer is registered for our class then.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        eli5 = sys.modules.get("eli5")
        explain = getattr(eli5, "explain_weights_sklearn_crfsuite", None)
        if eli5 and explain and Explainable not in eli5.explain_weights.registry:
            eli5.explain_weights.register(Explainable, explain)
        return type(self)
