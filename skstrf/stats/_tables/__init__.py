"""Tests of tables: each subject's scores, kernels and peaks."""
