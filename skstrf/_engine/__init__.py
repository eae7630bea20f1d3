"""Array code for linear models of lagged signals. Nothing here sees user input.

A *row* is one time point of the lag matrix. Rows are numbered through all trials end to end,
and a set of rows is a boolean mask. Columns run over features, then lags, as ``coef_`` does.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
