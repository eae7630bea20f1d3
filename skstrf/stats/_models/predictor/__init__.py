"""Does a predictor add anything? A score test that flips the signs of stimulus segments."""
