"""OpenNeuro ds002236: children's fMRI during rhyming, spelling and meaning judgements."""
