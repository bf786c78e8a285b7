"""Estimators with fit and predict: a scikit-learn CRF, and dlib's labeler and segmenter."""
