"""scikit-learn's contract, over the fitted model that the layers below make."""
