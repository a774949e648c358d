"""The learners as scikit-learn estimators. `mixfast.sklearn` exports them."""
