"""The sources of the methods, by the words with which the methods paragraph cites them."""

_REFERENCES = {
    "Benjamini and Hochberg, 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false "
    "discovery rate. Journal of the Royal Statistical Society B 57, 289–300.",
    "David et al., 2007": "David, S. V., Mesgarani, N. and Shamma, S. A. (2007). Estimating sparse "
    "spectro-temporal receptive fields with natural stimuli. Network 18, 191–212.",
    "Freedman and Lane, 1983": "Freedman, D. and Lane, D. (1983). A nonstochastic interpretation "
    "of reported significance levels. Journal of Business & Economic Statistics 1, 292–298.",
    "Haufe et al., 2014": "Haufe, S. et al. (2014). On the interpretation of weight vectors of "
    "linear models in multivariate neuroimaging. NeuroImage 87, 96–110.",
    "Hemerik et al., 2020": "Hemerik, J., Goeman, J. J. and Finos, L. (2020). Robust testing in "
    "generalized linear models by sign flipping score contributions. Journal of the Royal "
    "Statistical Society B 82, 841–864.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65–70.",
    "Maris and Oostenveld, 2007": "Maris, E. and Oostenveld, R. (2007). Nonparametric statistical "
    "testing of EEG- and MEG-data. Journal of Neuroscience Methods 164, 177–190.",
    "Nadeau and Bengio, 2003": "Nadeau, C. and Bengio, Y. (2003). Inference for the generalization "
    "error. Machine Learning 52, 239–281.",
    "Schoppe et al., 2016": "Schoppe, O. et al. (2016). Measuring the performance of neural "
    "models. Frontiers in Computational Neuroscience 10, 10.",
    "Smith and Nichols, 2009": "Smith, S. M. and Nichols, T. E. (2009). Threshold-free cluster "
    "enhancement. NeuroImage 44, 83–98.",
}


def list_references(text: str) -> list[str]:
    """Return the sources that a text cites."""
    return [source for citation, source in _REFERENCES.items() if citation in text]
